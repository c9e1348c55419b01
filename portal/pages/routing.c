/* A broker's routing table, and why one route is as it is. */
#include "listing.h"
#include "pages.h"
#include "reader/effects.h"

enum { MAX_VIAS_IN_ROW = 6 };

enum { TO, NEXT, COST, DIRECT, HOPS, LINK_NAME, THROUGH };
static const kbn_listing_column columns[] = {
    {.name = "to", .title = "To", .type = KBN_CELL_TEXT},
    {.name = "next", .title = "Next hop", .type = KBN_CELL_TEXT},
    {.name = "cost", .title = "Cost", .type = KBN_CELL_NUMBER, .unit = "ms"},
    {.name = "direct", .title = "Direct link", .type = KBN_CELL_NUMBER, .unit = "ms"},
    {.name = "hops", .title = "Hops", .type = KBN_CELL_NUMBER},
    {.name = "link_name", .shown = true},
    {.name = "through", .shown = true},
};

static int64_t count_hops(const kbn_reader *reader, const kbn_visible_route *route) {
    int64_t count = 0;
    kbn_route_hop hop = {0};
    while (kbn_reader_next_hop(reader, route, &hop))
        count++;
    return count;
}

/* Returns the brokers on the way, as the row shows them. */
static const char *describe_way(kbn_panel *panel, const kbn_visible_route *route) {
    KBN_AUTO_BUFFER way = {0};
    kbn_route_hop hop = {0};
    for (size_t i = 0; i < MAX_VIAS_IN_ROW && kbn_reader_next_hop(panel->reader, route, &hop) && !hop.is_last;
         i++)
        kbn_buffer_printf(&way, "%s%s", i ? " → " : "", hop.to);
    return way.size ? kbn_arena_strdup(&panel->arena, way.data) : "direct";
}

static void read_route(void *context, const void *item, size_t column, kbn_value *value) {
    kbn_panel *panel = context;
    const kbn_visible_route *route = item;
    kbn_milli direct_cost;
    if (column == TO)
        kbn_cell_text(value, route->to);
    else if (column == NEXT)
        kbn_cell_text(value, route->next);
    else if (column == LINK_NAME)
        kbn_cell_text(value, route->link_name);
    else if (column == THROUGH)
        kbn_cell_text(value, describe_way(panel, route));
    else if (column == COST)
        kbn_cell_number(value, kbn_reader_route_cost(panel->reader, route));
    else if (column == HOPS)
        kbn_cell_number(value, count_hops(panel->reader, route) * 1000);
    else if (column == DIRECT && kbn_reader_direct_cost(panel->reader, route, &direct_cost))
        kbn_cell_number(value, direct_cost);
}

static void add_details(void *context, const void *item, xmlNode *row) {
    const kbn_panel *panel = context;
    kbn_reader_describe_steering(panel->reader, item, row);
    kbn_route_hop hop = {0};
    for (size_t i = 0; i < MAX_VIAS_IN_ROW && kbn_reader_next_hop(panel->reader, item, &hop) && !hop.is_last;
         i++)
        kbn_set_text(kbn_element_add(row, "via"), "broker", hop.to);
}

static bool build_routes(kbn_panel *panel, kbn_error *err) {
    const char *from;
    if (!kbn_choose_broker(panel, &from, err))
        return false;
    kbn_set_text(panel->view, "from", from);
    kbn_set_flag(panel->view, "hidden", !kbn_reader_check_routes(panel->reader, NULL));
    kbn_listing_spec spec = {.row_name = "route",
                             .page = "routes",
                             .columns = columns,
                             .column_count = KBN_COUNT(columns),
                             .default_sort = "to",
                             .read = read_route,
                             .extend = add_details,
                             .context = panel};
    kbn_listing *listing = kbn_listing_start(panel, &spec, err);
    if (!listing)
        return false;
    KBN_AUTO(kbn_visible_routes_free) kbn_visible_routes routes = {0};
    if (from)
        routes = kbn_reader_routes_from(panel->reader, from);
    KBN_EACH (route, routes)
        kbn_listing_offer(listing, route);
    if (!panel->compact)
        kbn_add_broker_choices(panel);
    return kbn_listing_finish(listing);
}

const kbn_panel_kind kbn_routes_panel = {
    .name = "routes", .build = build_routes, .cache_ms = KBN_LIVE_CACHE_MS};
const kbn_page kbn_routes_page = {
    .title = "Routes", .subject = &kbn_routes_panel, .add_more = kbn_add_drains_and_pins};

static bool build_explanation(kbn_panel *panel, kbn_error *err) {
    const char *from = kbn_fields_require(&panel->request->fields, "from", err);
    const char *to = from ? kbn_fields_require(&panel->request->fields, "to", err) : NULL;
    return to && kbn_reader_explain_route(panel->reader, from, to, panel->view, err);
}

const kbn_panel_kind kbn_explanation_panel = {.name = "explanation", .build = build_explanation};
