/* A broker's routing table, and why one route is as it is. */
#include "explanation.h"
#include "listing.h"
#include "pages.h"

enum { MAX_VIAS_IN_ROW = 6 };

enum { TO, NEXT, COST, DIRECT, HOPS, LINK_NAME };
static const kbn_listing_column columns[] = {
    {"to", "To", .type = KBN_WORDS},      {"next", "Next hop", .type = KBN_WORDS},
    {"cost", "Cost", KBN_AMOUNT, "ms"},   {"direct", "Direct link", KBN_AMOUNT, "ms"},
    {"hops", "Hops", .type = KBN_AMOUNT}, {.name = "link_name"},
};

typedef struct {
    const kbn_routes *routes;
    const kbn_graph *graph;
    uint32_t from;
} table;

static void read_direct_cost(const table *routes, uint32_t to, kbn_value *value) {
    const kbn_node *from = &routes->graph->nodes.items[routes->from];
    for (uint32_t i = 0; i < from->edge_count; i++) {
        const kbn_edge *edge = &routes->graph->edges.items[from->first_edge + i];
        if (edge->to == to && (value->type == KBN_ABSENT_VALUE || edge->weight.cost < value->number))
            kbn_cell_number(value, edge->weight.cost);
    }
}

static void read_route(void *context, const void *item, size_t column, kbn_value *value) {
    const table *routes = context;
    const kbn_node *nodes = routes->graph->nodes.items;
    uint32_t to = (uint32_t)((const kbn_node *)item - nodes);
    const kbn_edge *edge = kbn_routes_next(routes->routes, routes->from, to);
    if (column == TO || column == NEXT || column == LINK_NAME) {
        kbn_cell_text(value, column == LINK_NAME ? edge->name : nodes[column == TO ? to : edge->to].name);
    } else if (column == COST) {
        kbn_cell_number(value, kbn_routes_weight(routes->routes, routes->from, to).cost);
    } else if (column == DIRECT) {
        read_direct_cost(routes, to, value);
    } else {
        int64_t hops = 0;
        for (; edge; edge = kbn_routes_next(routes->routes, edge->to, to))
            hops++;
        kbn_cell_number(value, hops * 1000);
    }
}

static void add_vias(void *context, const void *item, xmlNode *row) {
    const table *routes = context;
    uint32_t to = (uint32_t)((const kbn_node *)item - routes->graph->nodes.items);
    const kbn_edge *edge = kbn_routes_next(routes->routes, routes->from, to);
    for (size_t i = 0; edge && edge->to != to && i < MAX_VIAS_IN_ROW; i++) {
        kbn_set_text(kbn_element_add(row, "via"), "broker", routes->graph->nodes.items[edge->to].name);
        edge = kbn_routes_next(routes->routes, edge->to, to);
    }
}

const char *kbn_first_visible_broker(const kbn_panel *panel) {
    KBN_EACH (broker, panel->engine->network.brokers)
        if ((*broker)->listed && kbn_sees_broker(panel->grant, (*broker)->name))
            return (*broker)->name;
    return NULL;
}

static bool build_routes(kbn_panel *panel, kbn_error *err) {
    const char *from = kbn_fields_get(&panel->options, "from");
    if (from && !kbn_find_visible_broker(panel->request, from, err))
        return false;
    if (!from)
        kbn_fields_set(&panel->options, "from", from = kbn_first_visible_broker(panel));
    kbn_set_text(panel->view, "from", from);
    bool visible = kbn_check_sees_routes(panel->request, NULL);
    kbn_set_flag(panel->view, "hidden", !visible);
    table routes = {panel->engine->routes, kbn_routes_graph(panel->engine->routes), KBN_NO_NODE};
    if (from && visible)
        routes.from = kbn_graph_find_node(routes.graph, from);
    kbn_listing_spec spec = {"route", "routes",   columns,  KBN_COUNT(columns),
                             "to",    read_route, add_vias, &routes};
    kbn_listing *listing = kbn_listing_start(panel, &spec, err);
    if (!listing)
        return false;
    for (uint32_t to = 0; routes.from != KBN_NO_NODE && to < routes.graph->nodes.count; to++)
        if (kbn_routes_next(routes.routes, routes.from, to))
            kbn_listing_offer(listing, &routes.graph->nodes.items[to]);
    if (!panel->compact)
        kbn_add_broker_choices(panel);
    return kbn_listing_finish(listing);
}

const kbn_panel_kind kbn_routes_panel = {"routes", build_routes, .cache_ms = KBN_LIVE_CACHE_MS};
const kbn_page kbn_routes_page = {"Routes", .subject = &kbn_routes_panel};

static bool build_explanation(kbn_panel *panel, kbn_error *err) {
    return kbn_explain_route(panel->request, panel->view, err);
}

const kbn_panel_kind kbn_explanation_panel = {"explanation", .build = build_explanation};
