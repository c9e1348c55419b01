#include "routes.h"

#include "kbn/topology/map.h"
#include "status.h"
#include "uncut.h"

static const kbn_routes *routes_of(const kbn_reader *reader) {
    return engine_of(reader)->routes;
}

static const kbn_graph *graph_of(const kbn_reader *reader) {
    return kbn_routes_graph(routes_of(reader));
}

bool kbn_reader_check_routes(const kbn_reader *reader, kbn_error *err) {
    return kbn_sees_derived(reader->grant, network_of(reader)->cost_reads) ||
           kbn_fail_as(err, KBN_FAULT_DENIED, "routes derive from metrics that this account may not see");
}

/* Returns the node of a broker whose routes the reader sees, or else KBN_NO_NODE. */
static uint32_t find_origin(const kbn_reader *reader, const char *name) {
    if (!kbn_sees_broker(reader->grant, name) || !kbn_reader_check_routes(reader, NULL))
        return KBN_NO_NODE;
    return kbn_graph_find_node(graph_of(reader), name);
}

static kbn_visible_route make_route(const kbn_graph *graph, const kbn_edge *first, uint32_t to) {
    return (kbn_visible_route){.to = graph->nodes.items[to].name,
                               .next = graph->nodes.items[first->to].name,
                               .link_name = first->name,
                               .link_id = &first->id,
                               .from_node = first->from,
                               .to_node = to};
}

kbn_visible_routes kbn_reader_routes_from(const kbn_reader *reader, const char *from) {
    const kbn_graph *graph = graph_of(reader);
    kbn_visible_routes table = {0};
    uint32_t origin = find_origin(reader, from);
    for (uint32_t to = 0; origin != KBN_NO_NODE && to < graph->nodes.count; to++) {
        const kbn_edge *first = kbn_routes_next(routes_of(reader), origin, to);
        if (first)
            KBN_APPEND(table, make_route(graph, first, to));
    }
    return table;
}

void kbn_visible_routes_free(kbn_visible_routes *routes) {
    free(routes->items);
}

size_t kbn_reader_count_routes_from(const kbn_reader *reader, const char *from) {
    size_t count = 0, node_count = graph_of(reader)->nodes.count;
    uint32_t origin = find_origin(reader, from);
    for (uint32_t to = 0; origin != KBN_NO_NODE && to < node_count; to++)
        if (kbn_routes_next(routes_of(reader), origin, to))
            count++;
    return count;
}

kbn_route_lookup kbn_reader_find_route(const kbn_reader *reader, const char *from, const char *to,
                                       kbn_visible_route *route) {
    uint32_t origin = find_origin(reader, from), destination = kbn_graph_find_node(graph_of(reader), to);
    if (origin == KBN_NO_NODE || destination == KBN_NO_NODE)
        return KBN_LOOKUP_UNKNOWN;
    const kbn_edge *first = kbn_routes_next(routes_of(reader), origin, destination);
    if (!first)
        return KBN_LOOKUP_UNREACHABLE;
    *route = make_route(graph_of(reader), first, destination);
    return KBN_LOOKUP_FOUND;
}

kbn_milli kbn_reader_route_cost(const kbn_reader *reader, const kbn_visible_route *route) {
    return kbn_routes_weight(routes_of(reader), route->from_node, route->to_node).cost;
}

bool kbn_reader_direct_cost(const kbn_reader *reader, const kbn_visible_route *route, kbn_milli *cost) {
    const kbn_graph *graph = graph_of(reader);
    const kbn_node *from = &graph->nodes.items[route->from_node];
    bool found = false;
    for (uint32_t i = 0; i < from->edge_count; i++) {
        const kbn_edge *edge = &graph->edges.items[from->first_edge + i];
        if (edge->to == route->to_node && (!found || edge->weight.cost < *cost)) {
            *cost = edge->weight.cost;
            found = true;
        }
    }
    return found;
}

bool kbn_reader_next_hop(const kbn_reader *reader, const kbn_visible_route *route, kbn_route_hop *hop) {
    uint32_t from = hop->to ? hop->to_node : route->from_node;
    const kbn_edge *edge = hop->is_last ? NULL : kbn_routes_next(routes_of(reader), from, route->to_node);
    if (!edge)
        return false;
    *hop = (kbn_route_hop){.to = graph_of(reader)->nodes.items[edge->to].name,
                           .link_id = &edge->id,
                           .is_last = edge->to == route->to_node,
                           .to_node = edge->to};
    return true;
}

/* A router falls back on any link that its heartbeats cross, on the map or not, unless the map bans it. */
static void add_disabled_links(const kbn_network *network, kbn_map_source *source) {
    KBN_EACH (broker, network->brokers)
        KBN_EACH (link, (*broker)->links)
            if ((*link)->steering.strongest == KBN_DISABLE)
                KBN_APPEND(source->disabled, (*link)->id);
}

xmlNode *kbn_reader_map(const kbn_reader *reader, kbn_error *err) {
    if (reader->grant->role != KBN_BROKER_ROLE && reader->grant->role != KBN_ADMIN) {
        kbn_error_set(err, KBN_FAULT_DENIED, "only a broker or an administrator may read the map");
        return NULL;
    }
    kbn_version_text version = kbn_reader_routes_version(reader);
    const kbn_overrides *overrides = &engine_of(reader)->overrides;
    kbn_map_source source = {
        .version = version.text,
        .routes = routes_of(reader),
        .overrides = {.items = overrides->active.items, .count = overrides->active.count}};
    add_disabled_links(network_of(reader), &source);
    xmlNode *map = kbn_map_describe(&source);
    free(source.disabled.items);
    return map;
}
