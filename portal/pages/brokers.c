/* The table of brokers, and one broker's page. */
#include "health.h"
#include "kbn/aggregator/coordinator.h"
#include "listing.h"
#include "pages.h"

enum { HEALTH, ID, SINCE, REPORTED, LINKS, TROUBLED, CLIENTS };
static const kbn_listing_column columns[] = {
    {"health", "State", .type = KBN_RANKED},    {"id", "Broker", .type = KBN_WORDS},
    {"since", "For", .type = KBN_MOMENT},       {"reported", "Last report", .type = KBN_MOMENT},
    {"links", "Links", .type = KBN_AMOUNT},     {"troubled", "In trouble", .type = KBN_AMOUNT},
    {"clients", "Clients", .type = KBN_AMOUNT},
};

static int64_t count_links(const kbn_grant *grant, const kbn_broker *broker, size_t column) {
    int64_t count = 0;
    KBN_EACH (link, broker->links)
        if (((*link)->key.kind == KBN_KIND_CLIENT) == (column == CLIENTS))
            count += column != TROUBLED || kbn_link_condition(grant, *link).health != KBN_HEALTH_UP;
    return count;
}

static void read_broker(void *context, const void *item, size_t column, kbn_value *value) {
    const kbn_panel *panel = context;
    const kbn_broker *broker = item;
    kbn_condition condition = kbn_broker_condition(panel->grant, broker);
    if (column == HEALTH)
        kbn_cell_ranked(value, kbn_health_names[condition.health], condition.health);
    else if (column == ID)
        kbn_cell_text(value, broker->name);
    else if (column == SINCE)
        kbn_cell_number(value, condition.since_wall_ms);
    else if (column != REPORTED)
        kbn_cell_number(value, 1000 * count_links(panel->grant, broker, column));
    else if (broker->reported_wall_ms)
        kbn_cell_number(value, broker->reported_wall_ms);
}

static bool build_brokers(kbn_panel *panel, kbn_error *err) {
    kbn_listing_spec spec = {"broker", "brokers",   columns,         KBN_COUNT(columns),
                             "health", read_broker, .context = panel};
    kbn_listing *listing = kbn_listing_start(panel, &spec, err);
    if (!listing)
        return false;
    KBN_EACH (broker, panel->engine->network.brokers)
        if ((*broker)->listed && kbn_sees_broker(panel->grant, (*broker)->name))
            kbn_listing_offer(listing, *broker);
    return kbn_listing_finish(listing);
}

static const kbn_panel_kind brokers_panel = {"brokers", build_brokers, .cache_ms = KBN_LIVE_CACHE_MS};
const kbn_page kbn_brokers_page = {"Brokers", .subject = &brokers_panel};

static const kbn_broker *named_broker(const kbn_request *request, kbn_error *err) {
    const char *name = kbn_fields_require(&request->fields, "name", err);
    return name ? kbn_find_visible_broker(request, name, err) : NULL;
}

static void add_router(kbn_panel *panel, const kbn_broker *broker) {
    kbn_describe_router(broker, kbn_element_add(panel->view, "router"));
    for (const kbn_counter_info *info = kbn_router_counters;
         info < kbn_router_counters + KBN_ROUTER_COUNTER_COUNT; info++) {
        xmlNode *counter = kbn_element_add(panel->view, "counter");
        kbn_set_text(counter, "name", info->name);
        kbn_set_text(counter, "help", info->help);
        kbn_set_flag(counter, "trouble", info->trouble);
    }
}

static bool build_broker(kbn_panel *panel, kbn_error *err) {
    const kbn_broker *broker = named_broker(panel->request, err);
    if (!broker)
        return false;
    kbn_lens lens = kbn_lens_make(&panel->engine->network, panel->grant);
    kbn_view_broker(&lens, broker, panel->view);
    kbn_condition condition = kbn_broker_condition(panel->grant, broker);
    kbn_set_text(panel->view, "health", kbn_health_names[condition.health]);
    if (broker->listed)
        kbn_set_time(panel->view, "since", condition.since_wall_ms);
    kbn_set_flag(panel->view, "in_mesh", broker->in_mesh);
    if (kbn_visible_router(panel->grant, broker))
        add_router(panel, broker);
    return true;
}

static kbn_panel *add_about(kbn_request *request, const kbn_panel_kind *kind, const char *end,
                            const char *title) {
    kbn_panel *panel = kbn_page_add_compact(request, kind);
    kbn_fields_set(&panel->options, end, kbn_fields_get(&request->fields, "name"));
    kbn_fields_set(&panel->options, "title", title);
    return panel;
}

static bool add_surroundings(kbn_request *request, kbn_error *err) {
    const kbn_broker *broker = named_broker(request, err);
    if (!broker)
        return false;
    kbn_page_set_title(request, broker->name);
    add_about(request, &kbn_alerts_panel, "from", NULL);
    add_about(request, &kbn_links_panel, "from", "Links out");
    add_about(request, &kbn_links_panel, "to", "Links in");
    if (kbn_check_sees_routes(request, NULL))
        add_about(request, &kbn_routes_panel, "from", "Routing table");
    if (kbn_visible_router(request->grant, broker) &&
        kbn_table_get_text(&kbn_aggregator_coordinator(request->portal->aggregator)->demands, broker->name)) {
        add_about(request, &kbn_subscriptions_panel, "from", "Subscriptions");
        add_about(request, &kbn_table_panel, "from", "KBN table");
    }
    kbn_fields_set(&add_about(request, &kbn_links_panel, "from", "Clients")->options, "kind", "client");
    add_about(request, &kbn_timeline_panel, "from", NULL);
    return true;
}

static const kbn_panel_kind broker_panel = {"broker-facts", .build = build_broker};
const kbn_page kbn_broker_page = {"Broker", &broker_panel, add_surroundings};
