/* The table of links, and one link's page. */
#include <string.h>

#include "listing.h"
#include "pages.h"
#include "reader/paths.h"

enum { HEALTH, FROM, TO, SINCE, NAME, KIND, REASON, FIXED_COLUMNS };
enum { MAX_COLUMNS = FIXED_COLUMNS + KBN_METRIC_COUNT + 8 };

typedef struct {
    const kbn_panel *panel;
    bool slowest_first;
    kbn_checked_metric rtt;
    kbn_listing_column columns[MAX_COLUMNS];
    kbn_checked_attribute attributes[MAX_COLUMNS];
    size_t count;
} table;

static void read_link(void *context, const void *item, size_t column, kbn_value *value) {
    const table *links = context;
    const kbn_visible_link *link = item;
    if (column != HEALTH && column != SINCE) {
        kbn_reader_read_attribute(links->panel->reader, link, &links->attributes[column], value);
        return;
    }
    kbn_condition condition = kbn_reader_link_condition(links->panel->reader, link);
    if (column == SINCE) {
        kbn_cell_number(value, condition.since_wall_ms);
        return;
    }
    int64_t rank = (int64_t)condition.health * (INT64_C(1) << 40);
    kbn_milli rtt;
    if (links->slowest_first && kbn_visible_link_metric(link, links->rtt, &rtt))
        rank -= rtt;
    kbn_cell_ranked(value, kbn_health_names[condition.health], rank);
}

static void add_column(table *links, kbn_listing_column column) {
    for (size_t i = 0; i < links->count; i++)
        if (strcmp(links->columns[i].name, column.name) == 0)
            return;
    if (links->count == MAX_COLUMNS)
        return;
    links->attributes[links->count] = kbn_reader_link_attribute(links->panel->reader, column.name);
    links->columns[links->count++] = column;
}

static void add_quantity(table *links, const char *name) {
    kbn_quantity quantity;
    if (name && kbn_find_quantity(links->panel, name, &quantity, NULL))
        add_column(links, (kbn_listing_column){.name = quantity.name,
                                               .title = quantity.title,
                                               .type = KBN_CELL_NUMBER,
                                               .unit = quantity.unit});
}

static void choose_columns(table *links) {
    static const kbn_listing_column fixed[FIXED_COLUMNS] = {
        {.name = "health", .title = "State", .type = KBN_CELL_RANKED},
        {.name = "from", .title = "From", .type = KBN_CELL_TEXT},
        {.name = "to", .title = "To", .type = KBN_CELL_TEXT},
        {.name = "since", .title = "For", .type = KBN_CELL_TIME},
        {.name = "name", .shown = true},
        {.name = "kind"},
        {.name = "reason"},
    };
    static const char *const brief[] = {"rtt_ms", "baseline_rtt_ms", "loss_pct"};
    static const char *const more[] = {"jitter_ms", "bandwidth_mbps", "cost"};
    const kbn_panel *panel = links->panel;
    for (size_t i = 0; i < FIXED_COLUMNS; i++)
        add_column(links, fixed[i]);
    for (size_t i = 0; i < KBN_COUNT(brief); i++)
        add_quantity(links, brief[i]);
    for (size_t i = 0; i < KBN_COUNT(more) && !panel->compact; i++)
        add_quantity(links, more[i]);
    add_quantity(links, kbn_fields_get(&panel->options, "metric"));
    KBN_EACH (metric, *kbn_reader_metric_limit(panel->reader))
        add_quantity(links, *metric);
    for (size_t metric = 0; metric < KBN_METRIC_COUNT && panel->request->media == KBN_CSV; metric++)
        add_quantity(links, kbn_metrics[metric].name);
}

static bool build_links(kbn_panel *panel, kbn_error *err) {
    if (!kbn_take_subject(panel, err))
        return false;
    const char *from = kbn_fields_get(&panel->options, "from"), *to = kbn_fields_get(&panel->options, "to");
    size_t kind = KBN_KIND_BROKER;
    bool only_unhealthy = false;
    if (!kbn_fields_get_word(&panel->options, "kind", kbn_link_kind_names, KBN_LINK_KIND_COUNT, &kind, err) ||
        !kbn_fields_get_switch(&panel->options, "trouble", &only_unhealthy, err))
        return false;
    table links = {.panel = panel,
                   .slowest_first = panel->compact && !from,
                   .rtt = kbn_reader_metric(panel->reader, KBN_RTT)};
    choose_columns(&links);
    kbn_listing_spec spec = {.row_name = "link",
                             .page = "links",
                             .columns = links.columns,
                             .column_count = links.count,
                             .default_sort = "health",
                             .read = read_link,
                             .context = &links};
    kbn_listing *listing = kbn_listing_start(panel, &spec, err);
    if (!listing)
        return false;
    KBN_EACH_BROKER (broker, panel->reader) {
        if (from && strcmp(from, kbn_visible_broker_name(broker)) != 0)
            continue;
        KBN_EACH_LINK (link, broker) {
            const kbn_link_key *key = kbn_visible_link_key(link);
            if (key->kind != kind || (to && strcmp(to, key->to) != 0))
                continue;
            if (!only_unhealthy || kbn_reader_link_condition(panel->reader, link).health != KBN_HEALTH_UP)
                kbn_listing_offer(listing, link);
        }
    }
    return kbn_listing_finish(listing);
}

const kbn_panel_kind kbn_links_panel = {
    .name = "links", .build = build_links, .grows_with_links = true, .cache_ms = KBN_LIVE_CACHE_MS};
const kbn_page kbn_links_page = {.title = "Links", .subject = &kbn_links_panel};

static void add_readings(kbn_panel *panel, const kbn_visible_link *link) {
    xmlNode *element = kbn_reader_add_link(panel->reader, link, panel->view);
    for (const xmlAttr *attribute = element->properties; attribute; attribute = attribute->next) {
        kbn_quantity quantity;
        if (!kbn_find_quantity(panel, (const char *)attribute->name, &quantity, NULL))
            continue;
        xmlNode *reading = kbn_element_add(panel->view, "reading");
        kbn_set_text(reading, "name", quantity.name);
        kbn_set_text(reading, "title", quantity.title);
        kbn_set_text(reading, "unit", quantity.unit);
    }
    kbn_condition condition = kbn_reader_link_condition(panel->reader, link);
    kbn_set_text(panel->view, "health", kbn_health_names[condition.health]);
    kbn_set_time(panel->view, "since", condition.since_wall_ms);
    kbn_set_time(panel->view, "reported", kbn_visible_link_reported_wall_ms(link));
    const kbn_link_key *key = kbn_visible_link_key(link);
    xmlNode *fault = kbn_element_add(panel->view, "path-fault");
    kbn_describe_subject(key, fault);
    kbn_reader_describe_path_fault(panel->reader, link, fault);
    kbn_link_key back = {.from = key->to, .to = key->from, .name = key->name, .kind = key->kind};
    if (kbn_reader_find_link(panel->reader, &back))
        kbn_describe_subject(&back, kbn_element_add(panel->view, "reverse"));
}

/* A retired link still has its history, so it is the charts that know whether there ever was one. */
static bool build_link(kbn_panel *panel, kbn_error *err) {
    kbn_link_key key;
    if (!kbn_read_link_key(&panel->options, &key, err) || !kbn_reader_check_link(panel->reader, &key, err))
        return false;
    kbn_describe_subject(&key, panel->view);
    kbn_mark_if_gone(panel->reader, panel->view);
    const kbn_visible_link *link = kbn_reader_find_link(panel->reader, &key);
    if (link)
        add_readings(panel, link);
    return true;
}

static bool build_path(kbn_panel *panel, kbn_error *err) {
    kbn_link_key key;
    if (!kbn_read_link_key(&panel->options, &key, err))
        return false;
    const kbn_visible_link *link = kbn_reader_find_link(panel->reader, &key);
    if (link)
        kbn_reader_describe_path(panel->reader, link, panel->view);
    return true;
}

static const kbn_panel_kind path_panel = {.name = "path", .build = build_path};

static bool add_history(kbn_request *request, kbn_error *err) {
    kbn_link_key key;
    if (!kbn_read_link_key(&request->fields, &key, err))
        return false;
    kbn_page_set_title(request, kbn_link_describe(&key).text);
    kbn_page_add(request, &kbn_charts_panel)->required = true;
    const kbn_visible_link *link = kbn_reader_find_link(&request->reader, &key);
    if (link && kbn_reader_sees_path(&request->reader, link))
        kbn_page_add(request, &path_panel);
    kbn_panel_set_link(kbn_page_add_compact(request, &kbn_alerts_panel), &key);
    kbn_panel_set_link(kbn_page_add_compact(request, &kbn_timeline_panel), &key);
    return true;
}

static const kbn_panel_kind link_panel = {.name = "link-facts", .build = build_link};
const kbn_page kbn_link_page = {.title = "Link", .subject = &link_panel, .add_more = add_history};
