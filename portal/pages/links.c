/* The table of links, and one link's page. */
#include <string.h>

#include "health.h"
#include "listing.h"
#include "pages.h"

enum { HEALTH, FROM, TO, SINCE, NAME, KIND, REASON, FIXED_COLUMNS };
enum { MAX_COLUMNS = FIXED_COLUMNS + KBN_METRIC_COUNT + 8 };

typedef struct {
    const kbn_panel *panel;
    bool slowest_first;
    kbn_listing_column columns[MAX_COLUMNS];
    kbn_attribute attributes[MAX_COLUMNS];
    size_t count;
} table;

static void read_link(void *context, const void *item, size_t column, kbn_value *value) {
    const table *links = context;
    const kbn_link *link = item;
    if (column != HEALTH && column != SINCE) {
        kbn_attribute_read(links->attributes[column],
                           &(kbn_subject){&links->panel->engine->network, link->from, link}, value);
        return;
    }
    kbn_condition condition = kbn_link_condition(links->panel->grant, link);
    bool by_delay = links->slowest_first && kbn_values_has(&link->values, KBN_RTT);
    if (column == SINCE)
        kbn_cell_number(value, condition.since_wall_ms);
    else
        kbn_cell_ranked(value, kbn_health_names[condition.health],
                        (int64_t)condition.health * (INT64_C(1) << 40) -
                            (by_delay ? link->values.of[KBN_RTT] : 0));
}

static void add_column(table *links, kbn_listing_column column) {
    for (size_t i = 0; i < links->count; i++)
        if (strcmp(links->columns[i].name, column.name) == 0)
            return;
    if (links->count == MAX_COLUMNS)
        return;
    links->attributes[links->count] = kbn_link_attribute(column.name);
    links->columns[links->count++] = column;
}

static void add_quantity(table *links, const char *name) {
    kbn_quantity quantity;
    if (name && kbn_find_quantity(links->panel, name, &quantity, NULL))
        add_column(links, (kbn_listing_column){quantity.name, quantity.title, KBN_AMOUNT, quantity.unit});
}

static void choose_columns(table *links) {
    static const kbn_listing_column fixed[FIXED_COLUMNS] = {
        {"health", "State", .type = KBN_RANKED},
        {"from", "From", .type = KBN_WORDS},
        {"to", "To", .type = KBN_WORDS},
        {"since", "For", .type = KBN_MOMENT},
        {.name = "name"},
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
    KBN_EACH (metric, panel->grant->metrics)
        add_quantity(links, *metric);
    for (size_t metric = 0; metric < KBN_METRIC_COUNT && panel->request->media == KBN_CSV; metric++)
        add_quantity(links, kbn_metrics[metric].name);
}

static bool build_links(kbn_panel *panel, kbn_error *err) {
    const char *from = kbn_fields_get(&panel->options, "from"), *to = kbn_fields_get(&panel->options, "to");
    size_t kind = KBN_KIND_BROKER;
    bool only_trouble = false;
    if (!kbn_fields_get_word(&panel->options, "kind", kbn_link_kind_names, KBN_LINK_KIND_COUNT, &kind, err) ||
        !kbn_fields_get_switch(&panel->options, "trouble", &only_trouble, err))
        return false;
    table links = {panel,
                   .slowest_first = panel->compact && !from && kbn_sees_metric(panel->grant, "rtt_ms")};
    choose_columns(&links);
    kbn_listing_spec spec = {"link",   "links",   links.columns,    links.count,
                             "health", read_link, .context = &links};
    kbn_listing *listing = kbn_listing_start(panel, &spec, err);
    if (!listing)
        return false;
    KBN_EACH (broker, panel->engine->network.brokers) {
        if (!kbn_sees_broker(panel->grant, (*broker)->name) || (from && strcmp(from, (*broker)->name) != 0))
            continue;
        KBN_EACH (link, (*broker)->links)
            if ((*link)->key.kind == kind && (!to || strcmp(to, (*link)->key.to) == 0) &&
                (!only_trouble || kbn_link_condition(panel->grant, *link).health != KBN_HEALTH_UP))
                kbn_listing_offer(listing, *link);
    }
    return kbn_listing_finish(listing);
}

const kbn_panel_kind kbn_links_panel = {"links", build_links, .grows_with_links = true,
                                        .cache_ms = KBN_LIVE_CACHE_MS};
const kbn_page kbn_links_page = {"Links", .subject = &kbn_links_panel};

static void add_readings(kbn_panel *panel, const kbn_link *link) {
    kbn_lens lens = kbn_lens_make(&panel->engine->network, panel->grant);
    xmlNode *element = kbn_view_link(&lens, link, panel->view);
    for (const xmlAttr *attribute = element->properties; attribute; attribute = attribute->next) {
        kbn_quantity quantity;
        if (!kbn_find_quantity(panel, (const char *)attribute->name, &quantity, NULL))
            continue;
        xmlNode *reading = kbn_element_add(panel->view, "reading");
        kbn_set_text(reading, "name", quantity.name);
        kbn_set_text(reading, "title", quantity.title);
        kbn_set_text(reading, "unit", quantity.unit);
    }
    kbn_condition condition = kbn_link_condition(panel->grant, link);
    kbn_set_text(panel->view, "health", kbn_health_names[condition.health]);
    kbn_set_time(panel->view, "since", condition.since_wall_ms);
    kbn_set_time(panel->view, "reported", link->reported.wall_ms);
    kbn_link_key back = {link->key.to, link->key.from, link->key.name, link->key.kind};
    if (kbn_sees_broker(panel->grant, back.from) && kbn_network_find_link(&panel->engine->network, &back))
        kbn_describe_subject(&back, kbn_element_add(panel->view, "reverse"));
}

/* A retired link still has its history, so it is the charts that know whether there ever was one. */
static bool build_link(kbn_panel *panel, kbn_error *err) {
    kbn_link_key key;
    if (!kbn_read_link_key(&panel->options, &key, err))
        return false;
    if (!kbn_sees_broker(panel->grant, key.from))
        return kbn_fail_no_link(&key, err);
    kbn_describe_subject(&key, panel->view);
    const kbn_link *link = kbn_network_find_link(&panel->engine->network, &key);
    if (link)
        add_readings(panel, link);
    return true;
}

static bool add_history(kbn_request *request, kbn_error *err) {
    kbn_link_key key;
    if (!kbn_read_link_key(&request->fields, &key, err))
        return false;
    kbn_page_set_title(request, kbn_link_describe(&key).text);
    kbn_page_add(request, &kbn_charts_panel)->vital = true;
    kbn_panel_set_link(kbn_page_add_compact(request, &kbn_alerts_panel), &key);
    kbn_panel_set_link(kbn_page_add_compact(request, &kbn_timeline_panel), &key);
    return true;
}

static const kbn_panel_kind link_panel = {"link-facts", .build = build_link};
const kbn_page kbn_link_page = {"Link", &link_panel, add_history};
