/* The table of brokers, and one broker's page. */
#include "listing.h"
#include "pages.h"
#include "reader/routes.h"
#include "typed.h"

enum { HEALTH, ID, SINCE, REPORTED, LINKS, TROUBLED, CLIENTS };
static const kbn_listing_column columns[] = {
    {.name = "health", .title = "State", .type = KBN_CELL_RANKED},
    {.name = "id", .title = "Broker", .type = KBN_CELL_TEXT},
    {.name = "since", .title = "For", .type = KBN_CELL_TIME},
    {.name = "reported", .title = "Last report", .type = KBN_CELL_TIME},
    {.name = "links", .title = "Links", .type = KBN_CELL_NUMBER},
    {.name = "troubled", .title = "In trouble", .type = KBN_CELL_NUMBER},
    {.name = "clients", .title = "Clients", .type = KBN_CELL_NUMBER},
};

/* Counts the links to clients for that column, and those to brokers for the others. */
static int64_t count_links(const kbn_reader *reader, const kbn_visible_broker *broker, size_t column) {
    kbn_link_kind kind = column == CLIENTS ? KBN_KIND_CLIENT : KBN_KIND_BROKER;
    int64_t count = 0;
    KBN_EACH_LINK (link, broker) {
        if (kbn_visible_link_key(link)->kind != kind)
            continue;
        if (column != TROUBLED || kbn_reader_link_condition(reader, link).health != KBN_HEALTH_UP)
            count++;
    }
    return count;
}

static void read_broker(void *context, const void *item, size_t column, kbn_value *value) {
    const kbn_panel *panel = context;
    const kbn_visible_broker *broker = item;
    int64_t reported_wall_ms = kbn_visible_broker_facts(broker).reported_wall_ms;
    kbn_condition condition = kbn_reader_broker_condition(panel->reader, broker);
    if (column == HEALTH)
        kbn_cell_ranked(value, kbn_health_names[condition.health], condition.health);
    else if (column == ID)
        kbn_cell_text(value, kbn_visible_broker_name(broker));
    else if (column == SINCE)
        kbn_cell_number(value, condition.since_wall_ms);
    else if (column != REPORTED)
        kbn_cell_number(value, 1000 * count_links(panel->reader, broker, column));
    else if (reported_wall_ms)
        kbn_cell_number(value, reported_wall_ms);
}

static bool build_brokers(kbn_panel *panel, kbn_error *err) {
    kbn_listing_spec spec = {.row_name = "broker",
                             .page = "brokers",
                             .columns = columns,
                             .column_count = KBN_COUNT(columns),
                             .default_sort = "health",
                             .read = read_broker,
                             .context = panel};
    kbn_listing *listing = kbn_listing_start(panel, &spec, err);
    if (!listing)
        return false;
    KBN_EACH_LISTED_BROKER (broker, panel->reader)
        kbn_listing_offer(listing, broker);
    return kbn_listing_finish(listing);
}

static const kbn_panel_kind brokers_panel = {
    .name = "brokers", .build = build_brokers, .cache_ms = KBN_LIVE_CACHE_MS};
const kbn_page kbn_brokers_page = {.title = "Brokers", .subject = &brokers_panel};

static const kbn_visible_broker *named_broker(const kbn_request *request, kbn_error *err) {
    const char *name = kbn_fields_require(&request->fields, "name", err);
    return name ? kbn_reader_find_broker(&request->reader, name, err) : NULL;
}

static void add_router(kbn_panel *panel, const kbn_router_record *router, const char *broker) {
    kbn_describe_router(panel->reader, router, broker, kbn_element_add(panel->view, "router"));
    for (const kbn_counter_info *info = kbn_router_counters;
         info < kbn_router_counters + KBN_ROUTER_COUNTER_COUNT; info++) {
        xmlNode *counter = kbn_element_add(panel->view, "counter");
        kbn_set_text(counter, "name", info->name);
        kbn_set_text(counter, "help", info->help);
        kbn_set_flag(counter, "trouble", info->trouble);
    }
}

/* The page shows these in a part of their own, and not among the labels. */
static void add_readings(const xmlNode *broker, xmlNode *view) {
    for (const xmlAttr *attribute = broker->properties; attribute; attribute = attribute->next) {
        const char *name = (const char *)attribute->name;
        kbn_broker_metric metric = kbn_broker_metric_find(name);
        bool is_built_in = metric < KBN_BROKER_METRIC_COUNT;
        if (!is_built_in && !kbn_metric_is_custom(name))
            continue;
        xmlNode *reading = kbn_element_add(view, "reading");
        kbn_set_text(reading, "name", name);
        kbn_set_text(reading, "title", is_built_in ? kbn_broker_metrics[metric].title : name);
        kbn_set_text(reading, "unit", is_built_in ? kbn_broker_metrics[metric].unit->symbol : "");
    }
}

static bool build_broker(kbn_panel *panel, kbn_error *err) {
    const kbn_visible_broker *broker = named_broker(panel->request, err);
    if (!broker)
        return false;
    kbn_broker_facts facts = kbn_visible_broker_facts(broker);
    add_readings(kbn_reader_add_broker(panel->reader, broker, panel->view), panel->view);
    kbn_condition condition = kbn_reader_broker_condition(panel->reader, broker);
    kbn_set_text(panel->view, "health", kbn_health_names[condition.health]);
    if (facts.listed)
        kbn_set_time(panel->view, "since", condition.since_wall_ms);
    kbn_set_flag(panel->view, "in_mesh", facts.in_mesh);
    const kbn_router_record *router = kbn_reader_router(panel->reader, broker);
    if (router)
        add_router(panel, router, kbn_visible_broker_name(broker));
    return true;
}

/* `end` is the option that gets the name of the broker: "from", "to", or "broker" for either. */
static kbn_panel *add_panel_for_broker(kbn_request *request, const kbn_panel_kind *kind, const char *end,
                                       const char *title) {
    kbn_panel *panel = kbn_page_add_compact(request, kind);
    kbn_fields_set(&panel->options, end, kbn_fields_get(&request->fields, "name"));
    kbn_fields_set(&panel->options, "title", title);
    return panel;
}

static bool add_related_panels(kbn_request *request, kbn_error *err) {
    if (!kbn_take_name(&request->reader, &request->fields, "name", KBN_NAME_OF_BROKER, err))
        return false;
    const kbn_visible_broker *broker = named_broker(request, err);
    if (!broker)
        return false;
    kbn_page_set_title(request, kbn_visible_broker_name(broker));
    add_panel_for_broker(request, &kbn_alerts_panel, "broker", NULL);
    if (kbn_visible_broker_facts(broker).has_own_values) {
        kbn_panel *charts = kbn_page_add(request, &kbn_charts_panel);
        kbn_fields_set(&charts->options, "name", NULL);
        kbn_fields_set(&charts->options, "broker", kbn_visible_broker_name(broker));
    }
    add_panel_for_broker(request, &kbn_links_panel, "from", "Links out");
    add_panel_for_broker(request, &kbn_links_panel, "to", "Links in");
    if (kbn_reader_check_routes(&request->reader, NULL))
        add_panel_for_broker(request, &kbn_routes_panel, "from", "Routing table");
    if (kbn_reader_has_flows(&request->reader, kbn_visible_broker_name(broker)))
        add_panel_for_broker(request, &kbn_flows_panel, "broker", "Flows");
    if (kbn_reader_demand(&request->reader, broker)) {
        add_panel_for_broker(request, &kbn_subscriptions_panel, "from", "Subscriptions");
        add_panel_for_broker(request, &kbn_table_panel, "from", "KBN table");
    }
    kbn_fields_set(&add_panel_for_broker(request, &kbn_links_panel, "from", "Clients")->options, "kind",
                   "client");
    add_panel_for_broker(request, &kbn_timeline_panel, "broker", NULL);
    return true;
}

static const kbn_panel_kind broker_panel = {.name = "broker-facts", .build = build_broker};
const kbn_page kbn_broker_page = {
    .title = "Broker", .subject = &broker_panel, .add_more = add_related_panels};
