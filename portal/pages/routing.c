/* A broker's routing table, and why one route is as it is. */
#include <string.h>

#include "detours.h"
#include "listing.h"
#include "pages.h"

enum { MAX_ALTERNATIVES = 2, MAX_VIAS_IN_ROW = 6 };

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

static const char *first_visible_broker(const kbn_panel *panel) {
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
        kbn_fields_set(&panel->options, "from", from = first_visible_broker(panel));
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

static bool is_pinned(const kbn_graph *graph, const kbn_edge *edge, uint32_t to) {
    KBN_EACH (pin, graph->pins)
        if (pin->from == edge->from && pin->to == to && pin->next == edge->to)
            return true;
    return false;
}

static xmlNode *add_path(const kbn_panel *panel, const char *name, const kbn_path *path) {
    const kbn_node *nodes = kbn_routes_graph(panel->engine->routes)->nodes.items;
    xmlNode *element = kbn_element_add(panel->view, name);
    kbn_set_milli(element, "cost", path->weight.cost);
    kbn_set_integer(element, "fork", (int64_t)path->fork + 1);
    KBN_EACH (edge, path->edges) {
        xmlNode *hop = kbn_element_add(element, "hop");
        kbn_set_text(hop, "from", nodes[(*edge)->from].name);
        kbn_set_text(hop, "to", nodes[(*edge)->to].name);
        if (kbn_sees_broker(panel->grant, nodes[(*edge)->from].name)) {
            kbn_set_text(hop, "name", (*edge)->name);
            kbn_set_milli(hop, "cost", (*edge)->weight.cost);
        }
    }
    return element;
}

static const char *why_it_lost(const kbn_graph *graph, const kbn_path *loser, const kbn_path *route,
                               uint32_t to) {
    if (is_pinned(graph, route->edges.items[loser->fork], to))
        return "pinned";
    if (loser->weight.avoided && !route->weight.avoided)
        return "avoided";
    return loser->weight.cost > route->weight.cost ? "costlier" : "within-margin";
}

static void add_paths(kbn_panel *panel, uint32_t from, uint32_t to) {
    const kbn_graph *graph = kbn_routes_graph(panel->engine->routes);
    KBN_AUTO(kbn_paths_free) kbn_paths paths = kbn_paths_find(panel->engine->routes, from, to);
    if (!paths.count)
        return;
    const kbn_path *route = &paths.items[0];
    kbn_set_flag(add_path(panel, "chosen", route), "pinned", is_pinned(graph, route->edges.items[0], to));
    if (!kbn_sees_all_brokers(panel->grant)) /* the other paths are made of other brokers' links */
        return;
    kbn_set_milli(panel->view, "margin_pct", kbn_milli_from_double(graph->margin * 100));
    for (size_t i = 1; i < paths.count && i <= MAX_ALTERNATIVES; i++) {
        xmlNode *element = add_path(panel, "alternative", &paths.items[i]);
        kbn_set_text(element, "lost", why_it_lost(graph, &paths.items[i], route, to));
        kbn_set_milli(element, "more", paths.items[i].weight.cost - route->weight.cost);
    }
}

/* Direct links that are off the map, which is the first thing that anyone asks. */
static void add_unusable(const kbn_panel *panel, const kbn_broker *from, const char *to) {
    KBN_EACH (each, from->links) {
        const kbn_link *link = *each;
        kbn_milli cost;
        if (!link->to || strcmp(link->key.to, to) != 0 || kbn_link_cost(&panel->engine->network, link, &cost))
            continue;
        xmlNode *element = kbn_element_add(panel->view, "unusable");
        kbn_describe_subject(&link->key, element);
        kbn_set_text(element, "why", link->held ? "held" : link->out ? "down" : "disabled");
    }
}

static bool build_explanation(kbn_panel *panel, kbn_error *err) {
    const char *from_name = kbn_fields_require(&panel->options, "from", err);
    const char *to_name = from_name ? kbn_fields_require(&panel->options, "to", err) : NULL;
    const kbn_broker *broker = to_name ? kbn_find_visible_broker(panel->request, from_name, err) : NULL;
    if (!broker || !kbn_check_sees_routes(panel->request, err))
        return false;
    kbn_panel_echo(panel, (const char *[]){"from", "to", NULL});
    add_unusable(panel, broker, to_name);
    const kbn_graph *graph = kbn_routes_graph(panel->engine->routes);
    uint32_t from = kbn_graph_find_node(graph, from_name), to = kbn_graph_find_node(graph, to_name);
    if (from != KBN_NO_NODE && to != KBN_NO_NODE)
        add_paths(panel, from, to);
    return true;
}

const kbn_panel_kind kbn_explanation_panel = {"explanation", .build = build_explanation};
