/* The sites' subscriptions by meaning, the KBN table that they make at each broker, and what they save. */
#include <string.h>

#include "kbn/aggregator/coordinator.h"
#include "listing.h"
#include "pages.h"

enum { LONG_LISTS_BYTES = 1 << 20 };

static const kbn_coordinator *coordinator_of(const kbn_panel *panel) {
    return kbn_aggregator_coordinator(panel->request->portal->aggregator);
}

/* NULL if it has told of none, or is hidden. */
static const kbn_site_demand *demand_of(const kbn_panel *panel, const kbn_broker *broker) {
    return kbn_visible_router(panel->grant, broker)
               ? kbn_table_get_text(&coordinator_of(panel)->demands, broker->name)
               : NULL;
}

static void offer_subscriptions(const kbn_panel *panel, const char *site, bool only_widest,
                                kbn_listing *listing) {
    KBN_EACH (broker, panel->engine->network.brokers) {
        const kbn_site_demand *demand = demand_of(panel, *broker);
        if (!demand || (site && strcmp(site, demand->site) != 0))
            continue;
        KBN_EACH (subscription, demand->subscriptions)
            if (!only_widest || !(subscription->covered_by || subscription->error))
                kbn_listing_offer(listing, subscription);
    }
}

/* Searching long lists would hold up reports. */
static bool build_if_short(kbn_panel *panel) {
    return coordinator_of(panel)->bytes <= LONG_LISTS_BYTES && panel->kind->build(panel, NULL);
}

/* ---- Subscriptions ---- */

enum { STATE, SITE, NAME, TOPIC, WHERE, COVERED_BY, MAX_DELAY, MATCHES, UNTIL };
static const kbn_listing_column subscription_columns[] = {
    {"state", "State", .type = KBN_RANKED},
    {"site", "Site", .type = KBN_WORDS},
    {"name", "Subscription", .type = KBN_WORDS},
    {"topic", "Topic", .type = KBN_WORDS},
    {"where", "Filter", .type = KBN_WORDS},
    {"covered_by", "Covered by", .type = KBN_WORDS},
    {"max_delay", "Delay bound", KBN_AMOUNT, "ms"},
    {"matches", "Matches", .type = KBN_AMOUNT},
    {"until", .type = KBN_MOMENT},
};

static void read_state(const kbn_panel *panel, const kbn_site_subscription *subscription, kbn_value *value) {
    const kbn_site_demand *demand = kbn_table_get_text(&coordinator_of(panel)->demands, subscription->site);
    if (kbn_steady_ms() >= demand->fresh_until_ms)
        kbn_cell_ranked(value, "unknown", 1);
    else if (subscription->error)
        kbn_cell_ranked(value, "stopped", 0);
    else if (!subscription->active)
        kbn_cell_ranked(value, "pending", 0);
    else
        kbn_cell_ranked(value, "active", subscription->pending && kbn_sees_all_brokers(panel->grant) ? 2 : 3);
}

static void read_subscription(void *context, const void *item, size_t column, kbn_value *value) {
    const kbn_site_subscription *of = item;
    const char *const texts[] = {
        [SITE] = of->site, of->name, of->topic, of->query ? of->query : of->where, of->covered_by};
    if (column == STATE)
        read_state(context, of, value);
    else if (column <= COVERED_BY)
        kbn_cell_text(value, texts[column]);
    else if (column == MATCHES)
        kbn_cell_number(value, of->matches * 1000);
    else if (column == MAX_DELAY && of->max_delay_ms)
        kbn_cell_number(value, of->max_delay_ms * 1000);
    else if (column == UNTIL && of->until_wall_ms)
        kbn_cell_number(value, of->until_wall_ms);
}

static void add_details(void *context, const void *item, xmlNode *row) {
    const kbn_site_subscription *subscription = item;
    kbn_set_text(row, "kind", subscription->query ? "query" : "filter");
    kbn_set_text(row, "error", subscription->error);
    if (!subscription->pending || !kbn_sees_all_brokers(((const kbn_panel *)context)->grant))
        return;
    kbn_set_integer(row, "pending_sites", subscription->pending);
    kbn_set_text(row, "first_pending", subscription->first_pending);
}

static bool build_subscriptions(kbn_panel *panel, kbn_error *err) {
    const char *site = kbn_fields_get(&panel->options, "from");
    if (site && !kbn_find_visible_broker(panel->request, site, err))
        return false;
    kbn_listing_spec spec = {
        "subscription", "subscriptions",   subscription_columns, KBN_COUNT(subscription_columns),
        "state",        read_subscription, add_details,          panel};
    kbn_listing *listing = kbn_listing_start(panel, &spec, err);
    if (!listing)
        return false;
    kbn_set_text(panel->view, "from", site);
    kbn_set_flag(panel->view, "hidden", panel->grant->metrics.count);
    offer_subscriptions(panel, site, false, listing);
    return kbn_listing_finish(listing);
}

const kbn_panel_kind kbn_subscriptions_panel = {"subscriptions", build_subscriptions, .isolated = true,
                                                .shortcut = build_if_short, .cache_ms = KBN_LIVE_CACHE_MS};

/* ---- A broker's KBN table ---- */

enum { TO, NEXT, ENTRY_TOPIC, ENTRY_WHERE };
static const kbn_listing_column entry_columns[] = {
    {"to", "For", .type = KBN_WORDS},
    {"next", "Next hop", .type = KBN_WORDS},
    {"topic", "Topic", .type = KBN_WORDS},
    {"where", "Filter", .type = KBN_WORDS},
};

typedef struct {
    const kbn_routes *routes;
    uint32_t from;
} outlook;

static const char *next_hop(const outlook *at, const char *site) {
    const kbn_graph *graph = kbn_routes_graph(at->routes);
    uint32_t to = kbn_graph_find_node(graph, site);
    const kbn_edge *edge =
        at->from == KBN_NO_NODE || to == KBN_NO_NODE ? NULL : kbn_routes_next(at->routes, at->from, to);
    return edge ? graph->nodes.items[edge->to].name : NULL;
}

static void read_entry(void *context, const void *item, size_t column, kbn_value *value) {
    const kbn_site_subscription *of = item;
    const char *const texts[] = {[TO] = of->site, [ENTRY_TOPIC] = of->topic, of->where};
    kbn_cell_text(value, column == NEXT ? next_hop(context, of->site) : texts[column]);
}

static bool build_table(kbn_panel *panel, kbn_error *err) {
    const char *from = kbn_fields_get(&panel->options, "from");
    if (from && !kbn_find_visible_broker(panel->request, from, err))
        return false;
    if (!from)
        kbn_fields_set(&panel->options, "from", from = kbn_first_visible_broker(panel));
    const kbn_routes *routes = panel->engine->routes;
    outlook at = {routes, from ? kbn_graph_find_node(kbn_routes_graph(routes), from) : KBN_NO_NODE};
    kbn_listing_spec spec = {"entry", "kbn-table", entry_columns, KBN_COUNT(entry_columns),
                             "to",    read_entry,  .context = &at};
    kbn_listing *listing = kbn_listing_start(panel, &spec, err);
    if (!listing)
        return false;
    kbn_set_text(panel->view, "from", from);
    kbn_set_flag(panel->view, "hidden", panel->grant->metrics.count);
    offer_subscriptions(panel, NULL, true, listing);
    if (!panel->compact)
        kbn_add_broker_choices(panel);
    return kbn_listing_finish(listing);
}

const kbn_panel_kind kbn_table_panel = {"kbn-table", build_table, .isolated = true,
                                        .shortcut = build_if_short, .cache_ms = KBN_LIVE_CACHE_MS};

/* ---- Savings ---- */

static bool build_savings(kbn_panel *panel, kbn_error *err) {
    (void)err;
    static const kbn_router_counter shown[] = {KBN_ROUTER_SCREENED,   KBN_ROUTER_WITHHELD,
                                               KBN_ROUTER_CHANNELLED, KBN_ROUTER_ROUTES_COST,
                                               KBN_ROUTER_TREES_COST, KBN_ROUTER_MATCHED};
    int64_t sums[KBN_COUNT(shown)] = {0}, subscriptions = 0, widest = 0;
    KBN_EACH (broker, panel->engine->network.brokers) {
        const kbn_site_demand *demand = demand_of(panel, *broker);
        if (!demand)
            continue;
        for (size_t i = 0; i < KBN_COUNT(shown); i++)
            sums[i] = KBN_MIN(sums[i] + (*broker)->router->status.counters[shown[i]], KBN_MILLI_LIMIT);
        subscriptions += (int64_t)demand->subscriptions.count;
        KBN_EACH (subscription, demand->subscriptions)
            widest += !subscription->covered_by;
    }
    kbn_set_text(panel->view, "page", panel->request->path + 1);
    kbn_set_integer(panel->view, "subscriptions", subscriptions);
    kbn_set_integer(panel->view, "announced", widest);
    for (size_t i = 0; i < KBN_COUNT(shown); i++)
        kbn_set_integer(panel->view, kbn_router_counters[shown[i]].name, sums[i]);
    return true;
}

static const kbn_panel_kind savings_panel = {"savings", .build = build_savings};

bool kbn_add_savings(kbn_request *request, kbn_error *err) {
    (void)err;
    kbn_page_add_compact(request, &savings_panel);
    return true;
}

const kbn_page kbn_subscriptions_page = {"Subscriptions", &kbn_subscriptions_panel, kbn_add_savings};
const kbn_page kbn_table_page = {"KBN table", &kbn_table_panel, kbn_add_savings};
