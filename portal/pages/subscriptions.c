/* The sites' subscriptions by meaning, the KBN table that they make at each broker, and what they save. */
#include <string.h>

#include "listing.h"
#include "pages.h"
#include "reader/routes.h"
#include "typed.h"

enum { LONG_LISTS_BYTES = 1 << 20 };

/* With a NULL site, it offers those of all sites. */
static void offer_subscriptions(const kbn_reader *reader, const char *site, bool only_table_entries,
                                kbn_listing *listing) {
    KBN_EACH_BROKER (broker, reader) {
        const kbn_visible_demand *demand = kbn_reader_demand(reader, broker);
        if (!demand || (site && strcmp(site, kbn_visible_broker_name(broker)) != 0))
            continue;
        KBN_EACH_SUBSCRIPTION (subscription, demand) {
            kbn_site_subscription facts = kbn_reader_subscription_facts(reader, subscription);
            if (!only_table_entries || (!facts.covered_by && !facts.error))
                kbn_listing_offer(listing, subscription);
        }
    }
}

/* Searching long lists would hold up reports. */
static bool build_if_short(kbn_panel *panel) {
    return kbn_reader_sizes(panel->reader).subscription_bytes <= LONG_LISTS_BYTES &&
           panel->kind->build(panel, NULL);
}

/* ---- Subscriptions ---- */

enum { STATE, SITE, NAME, TOPIC, WHERE, COVERED_BY, MAX_DELAY, MATCHES, UNTIL };
static const kbn_listing_column subscription_columns[] = {
    {.name = "state", .title = "State", .type = KBN_CELL_RANKED},
    {.name = "site", .title = "Site", .type = KBN_CELL_TEXT},
    {.name = "name", .title = "Subscription", .type = KBN_CELL_TEXT},
    {.name = "topic", .title = "Topic", .type = KBN_CELL_TEXT},
    {.name = "where", .title = "Filter", .type = KBN_CELL_TEXT},
    {.name = "covered_by", .title = "Covered by", .type = KBN_CELL_TEXT},
    {.name = "max_delay", .title = "Delay bound", .type = KBN_CELL_NUMBER, .unit = "ms"},
    {.name = "matches", .title = "Matches", .type = KBN_CELL_NUMBER},
    {.name = "until", .type = KBN_CELL_TIME},
};

static void read_state(const kbn_site_subscription *subscription, bool stale, kbn_value *value) {
    if (stale)
        kbn_cell_ranked(value, "unknown", 1);
    else if (subscription->error)
        kbn_cell_ranked(value, "stopped", 0);
    else if (!subscription->active)
        kbn_cell_ranked(value, "pending", 0);
    else
        kbn_cell_ranked(value, "active", subscription->pending ? 2 : 3);
}

static void read_subscription(void *context, const void *item, size_t column, kbn_value *value) {
    const kbn_panel *panel = context;
    kbn_site_subscription facts = kbn_reader_subscription_facts(panel->reader, item);
    const char *const texts[] = {[SITE] = facts.site,
                                 [NAME] = facts.name,
                                 [TOPIC] = facts.topic,
                                 [WHERE] = facts.query ? facts.query : facts.where,
                                 [COVERED_BY] = facts.covered_by};
    if (column == STATE)
        read_state(&facts, kbn_reader_subscription_is_stale(panel->reader, item), value);
    else if (column <= COVERED_BY)
        kbn_cell_text(value, texts[column]);
    else if (column == MATCHES)
        kbn_cell_number(value, facts.matches * 1000);
    else if (column == MAX_DELAY && facts.max_delay_ms)
        kbn_cell_number(value, facts.max_delay_ms * 1000);
    else if (column == UNTIL && facts.until_wall_ms)
        kbn_cell_number(value, facts.until_wall_ms);
}

static void add_details(void *context, const void *item, xmlNode *row) {
    const kbn_panel *panel = context;
    kbn_site_subscription facts = kbn_reader_subscription_facts(panel->reader, item);
    kbn_set_text(row, "kind", facts.query ? "query" : "filter");
    kbn_set_text(row, "error", facts.error);
    if (!facts.pending)
        return;
    kbn_set_integer(row, "pending_sites", facts.pending);
    kbn_set_text(row, "first_pending", facts.first_pending);
}

static bool build_subscriptions(kbn_panel *panel, kbn_error *err) {
    if (!kbn_take_name(panel->reader, &panel->options, "from", KBN_NAME_OF_BROKER, err))
        return false;
    const char *site = kbn_fields_get(&panel->options, "from");
    kbn_listing_spec spec = {.row_name = "subscription",
                             .page = "subscriptions",
                             .columns = subscription_columns,
                             .column_count = KBN_COUNT(subscription_columns),
                             .default_sort = "state",
                             .read = read_subscription,
                             .extend = add_details,
                             .context = panel};
    kbn_listing *listing = kbn_listing_start(panel, &spec, err);
    if (!listing)
        return false;
    kbn_set_text(panel->view, "from", site);
    kbn_set_flag(panel->view, "hidden", !kbn_reader_sees_routers(panel->reader));
    offer_subscriptions(panel->reader, site, false, listing);
    return kbn_listing_finish(listing);
}

const kbn_panel_kind kbn_subscriptions_panel = {.name = "subscriptions",
                                                .build = build_subscriptions,
                                                .isolated = true,
                                                .try_on_loop = build_if_short,
                                                .cache_ms = KBN_LIVE_CACHE_MS};

/* ---- A broker's KBN table ---- */

enum { TO, NEXT, ENTRY_TOPIC, ENTRY_WHERE };
static const kbn_listing_column entry_columns[] = {
    {.name = "to", .title = "For", .type = KBN_CELL_TEXT},
    {.name = "next", .title = "Next hop", .type = KBN_CELL_TEXT},
    {.name = "topic", .title = "Topic", .type = KBN_CELL_TEXT},
    {.name = "where", .title = "Filter", .type = KBN_CELL_TEXT},
};

/* The broker whose table is shown, which is NULL if the reader sees none. */
typedef struct {
    const kbn_reader *reader;
    const char *broker;
} table_owner;

static void read_entry(void *context, const void *item, size_t column, kbn_value *value) {
    const table_owner *owner = context;
    kbn_site_subscription entry = kbn_reader_subscription_facts(owner->reader, item);
    kbn_visible_route route;
    if (column == TO)
        kbn_cell_text(value, entry.site);
    else if (column == ENTRY_TOPIC)
        kbn_cell_text(value, entry.topic);
    else if (column == ENTRY_WHERE)
        kbn_cell_text(value, entry.where);
    else if (owner->broker &&
             kbn_reader_find_route(owner->reader, owner->broker, entry.site, &route) == KBN_LOOKUP_FOUND)
        kbn_cell_text(value, route.next);
}

static bool build_table(kbn_panel *panel, kbn_error *err) {
    const char *from;
    if (!kbn_choose_broker(panel, &from, err))
        return false;
    table_owner owner = {.reader = panel->reader, .broker = from};
    kbn_listing_spec spec = {.row_name = "entry",
                             .page = "kbn-table",
                             .columns = entry_columns,
                             .column_count = KBN_COUNT(entry_columns),
                             .default_sort = "to",
                             .read = read_entry,
                             .context = &owner};
    kbn_listing *listing = kbn_listing_start(panel, &spec, err);
    if (!listing)
        return false;
    kbn_set_text(panel->view, "from", from);
    kbn_set_flag(panel->view, "hidden", !kbn_reader_sees_routers(panel->reader));
    offer_subscriptions(panel->reader, NULL, true, listing);
    if (!panel->compact)
        kbn_add_broker_choices(panel);
    return kbn_listing_finish(listing);
}

const kbn_panel_kind kbn_table_panel = {.name = "kbn-table",
                                        .build = build_table,
                                        .isolated = true,
                                        .try_on_loop = build_if_short,
                                        .cache_ms = KBN_LIVE_CACHE_MS};

/* ---- Savings ---- */

static bool build_savings(kbn_panel *panel, kbn_error *err) {
    (void)err;
    static const kbn_router_counter shown[] = {KBN_ROUTER_SCREENED,   KBN_ROUTER_WITHHELD,
                                               KBN_ROUTER_CHANNELLED, KBN_ROUTER_ROUTES_COST,
                                               KBN_ROUTER_TREES_COST, KBN_ROUTER_MATCHED};
    int64_t sums[KBN_COUNT(shown)] = {0}, subscriptions = 0, uncovered = 0;
    KBN_EACH_BROKER (broker, panel->reader) {
        const kbn_visible_demand *demand = kbn_reader_demand(panel->reader, broker);
        if (!demand)
            continue;
        const kbn_router_record *router = kbn_reader_router(panel->reader, broker);
        for (size_t i = 0; i < KBN_COUNT(shown); i++)
            sums[i] = KBN_MIN(sums[i] + router->status.counters[shown[i]], KBN_MILLI_LIMIT);
        subscriptions += (int64_t)kbn_visible_demand_count(demand);
        uncovered += (int64_t)kbn_visible_demand_count_uncovered(demand);
    }
    kbn_set_text(panel->view, "page", panel->request->path + 1);
    kbn_set_integer(panel->view, "subscriptions", subscriptions);
    kbn_set_integer(panel->view, "announced", uncovered);
    for (size_t i = 0; i < KBN_COUNT(shown); i++)
        kbn_set_integer(panel->view, kbn_router_counters[shown[i]].name, sums[i]);
    return true;
}

static const kbn_panel_kind savings_panel = {.name = "savings", .build = build_savings};

bool kbn_add_savings(kbn_request *request, kbn_error *err) {
    (void)err;
    kbn_page_add_compact(request, &savings_panel);
    return true;
}

const kbn_page kbn_subscriptions_page = {
    .title = "Subscriptions", .subject = &kbn_subscriptions_panel, .add_more = kbn_add_savings};
const kbn_page kbn_table_page = {
    .title = "KBN table", .subject = &kbn_table_panel, .add_more = kbn_add_savings};
