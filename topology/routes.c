#include "kbn/topology/routes.h"

#include "hops.h"

/* Repairing around one node costs about as much as planning this many in full. */
enum { NODES_PER_CHANGED = 32 };
/* An urgent plan still lets a share of the trees follow drift, or a stream of faults would starve them. It
 * takes more where that is a matter of milliseconds. */
enum { URGENT_SHARE = 16, QUICK_EDGES = 2000000 };

static size_t hop_count(const kbn_routes *routes) {
    return routes->graph.nodes.count * routes->senders.count;
}

static kbn_hop hop_of(const kbn_routes *routes, uint32_t from, uint32_t to) {
    uint32_t column = routes->senders.columns[from];
    return column == KBN_NO_NODE ? 0 : kbn_tree_of(routes, to)[column];
}

static kbn_routes *routes_over(kbn_graph *graph) {
    kbn_routes *routes = kbn_alloc(1, sizeof *routes);
    routes->graph = *graph;
    routes->senders = kbn_senders_of(graph);
    routes->hops = kbn_alloc(hop_count(routes), sizeof *routes->hops);
    *graph = (kbn_graph){0};
    return routes;
}

void kbn_routes_free(kbn_routes *routes) {
    if (!routes)
        return;
    kbn_graph_free(&routes->graph);
    kbn_senders_free(&routes->senders);
    free(routes->hops);
    free(routes);
}

const kbn_graph *kbn_routes_graph(const kbn_routes *routes) {
    return &routes->graph;
}

kbn_routes *kbn_routes_carry(const kbn_routes *previous, kbn_graph *graph) {
    kbn_routes *routes = routes_over(graph);
    if (!previous)
        return routes;
    KBN_AUTO(kbn_translation_free) kbn_translation t = kbn_translation_new(previous, routes);
    for (uint32_t to = 0; to < previous->graph.nodes.count; to++)
        if (t.nodes[to] != KBN_NO_NODE)
            kbn_translate_tree(&t, kbn_tree_of(previous, to), kbn_tree_of(routes, t.nodes[to]));
    routes->next_tree = previous->next_tree;
    return routes;
}

kbn_routes *kbn_routes_copy(const kbn_routes *routes) {
    kbn_graph graph = kbn_graph_copy(&routes->graph);
    return kbn_routes_carry(routes, &graph);
}

/* Returns the nodes that are new, whose cost has jumped, or that have gained or lost an edge. */
static kbn_nodes find_changed(const kbn_translation *t) {
    const kbn_graph *graph = &t->to->graph;
    KBN_AUTO_FREE bool *same = kbn_alloc(graph->nodes.count, sizeof *same);
    for (size_t i = 0; i < t->from->graph.nodes.count; i++)
        if (t->nodes[i] != KBN_NO_NODE)
            same[t->nodes[i]] = true;
    KBN_EACH (old, t->reshaped)
        if (t->nodes[*old] != KBN_NO_NODE)
            same[t->nodes[*old]] = false;
    kbn_nodes changed = {0};
    for (uint32_t node = 0; node < graph->nodes.count; node++)
        if (!same[node] || graph->nodes.items[node].cost_jumped)
            KBN_APPEND(changed, node);
    return changed;
}

/* Returns for each destination whether it has a pin or had one. Whether a pin holds depends on the whole
 * tree. */
static bool *find_pinned(const kbn_translation *t) {
    bool *pinned = kbn_alloc(t->to->graph.nodes.count, sizeof *pinned);
    KBN_EACH (pin, t->to->graph.pins)
        pinned[pin->to] = true;
    KBN_EACH (pin, t->from->graph.pins)
        if (t->nodes[pin->to] != KBN_NO_NODE)
            pinned[t->nodes[pin->to]] = true;
    return pinned;
}

bool kbn_routes_update(kbn_routes *routes, const kbn_routes *previous, bool urgent,
                       const atomic_bool *enough) {
    KBN_AUTO(kbn_translation_free) kbn_translation t = kbn_translation_new(previous, routes);
    KBN_AUTO_FREE bool *pinned = find_pinned(&t);
    kbn_nodes changed = find_changed(&t);
    bool can_repair = changed.count * NODES_PER_CHANGED <= routes->senders.count, in_turn = true;
    size_t count = routes->graph.nodes.count, first = routes->next_tree;
    size_t turns =
        urgent ? KBN_MAX(count / URGENT_SHARE, QUICK_EDGES / (routes->graph.edges.count + 1)) : count;
    kbn_planner *planner = kbn_planner_new(&routes->graph, &routes->senders);
    for (size_t i = 0; i < count; i++) {
        uint32_t to = (uint32_t)((first + i) % count);
        in_turn &= !can_repair || (i < turns && !atomic_load(enough));
        if (in_turn)
            routes->next_tree = to + 1;
        if (in_turn || pinned[to])
            kbn_planner_improve(planner, to, kbn_tree_of(routes, to));
        else
            kbn_planner_repair(planner, to, kbn_tree_of(routes, to), &changed);
    }
    kbn_planner_free(planner);
    free(changed.items);
    return in_turn;
}

kbn_routes *kbn_routes_plan(const kbn_routes *previous, kbn_graph *graph) {
    kbn_routes *routes = kbn_routes_carry(previous, graph);
    kbn_planner *planner = kbn_planner_new(&routes->graph, &routes->senders);
    for (uint32_t to = 0; to < routes->graph.nodes.count; to++)
        kbn_planner_improve(planner, to, kbn_tree_of(routes, to));
    kbn_planner_free(planner);
    return routes;
}

const kbn_edge *kbn_routes_next(const kbn_routes *routes, uint32_t from, uint32_t to) {
    kbn_hop hop = from == KBN_NO_NODE || to == KBN_NO_NODE ? 0 : hop_of(routes, from, to);
    return hop ? &routes->graph.edges.items[routes->graph.nodes.items[from].first_edge + hop - 1] : NULL;
}

void kbn_routes_set(kbn_routes *routes, uint32_t from, uint32_t to, const kbn_edge *next) {
    const kbn_graph *graph = &routes->graph;
    if (graph->nodes.items[from].edge_count)
        kbn_tree_of(routes, to)[routes->senders.columns[from]] =
            (kbn_hop)(next ? next - graph->edges.items - graph->nodes.items[from].first_edge + 1 : 0);
}

static void add_weight(kbn_weight *sum, kbn_weight part) {
    sum->cost += part.cost;
    sum->avoided |= part.avoided;
}

/* Sums the route to `to` that begins with the edge `first`. It returns false if that does not arrive. */
static bool weigh_route(const kbn_routes *routes, const kbn_edge *first, uint32_t to, kbn_weight *weight) {
    *weight = (kbn_weight){0};
    size_t hops_left = routes->graph.nodes.count;
    for (const kbn_edge *edge = first; edge && hops_left--; edge = kbn_routes_next(routes, edge->to, to)) {
        const kbn_node *node = &routes->graph.nodes.items[edge->to];
        add_weight(weight, edge->weight);
        if (edge->to == to)
            return true;
        if (node->no_transit || edge->to == first->from)
            return false;
        add_weight(weight, node->transit);
    }
    return false;
}

kbn_weight kbn_routes_weight(const kbn_routes *routes, uint32_t from, uint32_t to) {
    kbn_weight weight;
    weigh_route(routes, kbn_routes_next(routes, from, to), to, &weight);
    return weight;
}

static void put_weight(kbn_buffer *out, kbn_weight weight) {
    kbn_put_int(out, weight.cost);
    kbn_put_uint(out, weight.avoided);
}

static kbn_weight get_weight(kbn_cursor *in) {
    kbn_milli cost = kbn_get_int(in);
    return (kbn_weight){.cost = cost, .avoided = kbn_get_below(in, 2)};
}

void kbn_routes_encode(const kbn_routes *routes, kbn_buffer *out) {
    const kbn_graph *graph = &routes->graph;
    kbn_put_uint(out, graph->nodes.count);
    KBN_EACH (node, graph->nodes)
        kbn_put_string(out, node->name);
    kbn_put_uint(out, graph->edges.count);
    KBN_EACH (edge, graph->edges) {
        kbn_put_uint(out, edge->from);
        kbn_put_uint(out, edge->to);
        put_weight(out, edge->weight);
        kbn_put_uuid(out, edge->id);
        kbn_put_string(out, edge->name);
    }
    for (size_t i = 0; i < hop_count(routes); i++)
        kbn_put_uint(out, routes->hops[i]);
}

kbn_routes *kbn_routes_decode(kbn_cursor *in) {
    kbn_graph graph = {0};
    for (size_t left = kbn_get_below(in, KBN_MAX_BROKERS + 1); left; left--)
        kbn_graph_add_node(&graph, kbn_get_text(in));
    size_t nodes = graph.nodes.count;
    for (size_t left = kbn_get_count(in); left; left--) {
        kbn_edge edge = {.from = kbn_get_below(in, nodes)};
        edge.to = kbn_get_below(in, nodes);
        edge.weight = get_weight(in);
        edge.id = kbn_get_uuid(in);
        edge.name = kbn_get_string(in);
        if (!in->failed)
            kbn_graph_add_edge(&graph, edge);
    }
    kbn_graph_seal(&graph);
    kbn_routes *routes = routes_over(&graph);
    for (uint32_t to = 0; to < nodes; to++)
        for (size_t column = 0; column < routes->senders.count; column++)
            kbn_tree_of(routes, to)[column] = (kbn_hop)kbn_get_below(
                in, routes->graph.nodes.items[routes->senders.nodes[column]].edge_count + 1);
    if (!in->failed)
        return routes;
    kbn_routes_free(routes);
    return NULL;
}
