#include "kbn/topology/routes.h"

#include <string.h>

#include "planner.h"

struct kbn_routes {
    kbn_graph graph;
    /* Only a node with edges has a column, so far ends that report nothing cost little. */
    kbn_senders senders;
    kbn_hop *hops; /* a row for each destination */
};

static kbn_hop *tree_of(const kbn_routes *routes, uint32_t destination) {
    return routes->hops + destination * routes->senders.count;
}

static size_t hop_count(const kbn_routes *routes) {
    return routes->graph.nodes.count * routes->senders.count;
}

static kbn_hop hop_of(const kbn_routes *routes, uint32_t from, uint32_t to) {
    uint32_t column = routes->senders.columns[from];
    return column == KBN_NO_NODE ? 0 : tree_of(routes, to)[column];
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

/* What the nodes and edges of an older graph have become. */
typedef struct {
    uint32_t *nodes; /* by old node, KBN_NO_NODE for one that is gone */
    kbn_hop *hops;   /* by old edge, 0 for one that is gone */
    bool same;
} translation;

static translation translate(const kbn_graph *old, const kbn_graph *graph) {
    translation t = {kbn_alloc(old->nodes.count, sizeof *t.nodes),
                     kbn_alloc(old->edges.count, sizeof *t.hops), old->nodes.count == graph->nodes.count};
    for (uint32_t i = 0; i < old->nodes.count; i++) {
        const kbn_node *was = &old->nodes.items[i];
        t.nodes[i] = kbn_graph_find_node(graph, was->name);
        t.same &= t.nodes[i] == i;
        if (t.nodes[i] == KBN_NO_NODE)
            continue;
        const kbn_node *node = &graph->nodes.items[t.nodes[i]];
        t.same &= was->edge_count || !node->edge_count; /* or the columns move */
        /* Edges mostly keep their order, so each search goes on where the last one ended. */
        for (uint32_t e = 0, at = 0; e < was->edge_count; e++) {
            kbn_hop *hop = &t.hops[was->first_edge + e];
            for (uint32_t tries = 0; tries < node->edge_count && !*hop;
                 tries++, at = (at + 1) % node->edge_count)
                if (kbn_uuid_equal(graph->edges.items[node->first_edge + at].id,
                                   old->edges.items[was->first_edge + e].id))
                    *hop = (kbn_hop)(at + 1);
            t.same &= *hop == e + 1;
        }
    }
    return t;
}

static void translation_free(translation *t) {
    free(t->nodes);
    free(t->hops);
}

kbn_routes *kbn_routes_carry(const kbn_routes *previous, kbn_graph *graph) {
    kbn_routes *routes = routes_over(graph);
    if (!previous)
        return routes;
    size_t count = previous->graph.nodes.count;
    KBN_AUTO(translation_free) translation t = translate(&previous->graph, &routes->graph);
    if (t.same) {
        memcpy(routes->hops, previous->hops, hop_count(routes) * sizeof *routes->hops);
        return routes;
    }
    for (uint32_t to = 0; to < count; to++) {
        if (t.nodes[to] == KBN_NO_NODE)
            continue;
        const kbn_hop *old = tree_of(previous, to);
        kbn_hop *tree = tree_of(routes, t.nodes[to]);
        for (size_t column = 0; column < previous->senders.count; column++) {
            uint32_t from = previous->senders.nodes[column];
            kbn_hop hop =
                old[column] ? t.hops[previous->graph.nodes.items[from].first_edge + old[column] - 1] : 0;
            if (hop)
                tree[routes->senders.columns[t.nodes[from]]] = hop;
        }
    }
    return routes;
}

kbn_routes *kbn_routes_copy(const kbn_routes *routes) {
    kbn_graph graph = kbn_graph_copy(&routes->graph);
    return kbn_routes_carry(routes, &graph);
}

void kbn_routes_improve(kbn_routes *routes, const atomic_bool *enough) {
    kbn_planner *planner = kbn_planner_new(&routes->graph, &routes->senders);
    for (uint32_t to = 0; to < routes->graph.nodes.count && !(enough && atomic_load(enough)); to++)
        kbn_planner_improve(planner, to, tree_of(routes, to));
    kbn_planner_free(planner);
}

kbn_routes *kbn_routes_plan(const kbn_routes *previous, kbn_graph *graph) {
    kbn_routes *routes = kbn_routes_carry(previous, graph);
    kbn_routes_improve(routes, NULL);
    return routes;
}

const kbn_edge *kbn_routes_next(const kbn_routes *routes, uint32_t from, uint32_t to) {
    kbn_hop hop = from == KBN_NO_NODE || to == KBN_NO_NODE ? 0 : hop_of(routes, from, to);
    return hop ? &routes->graph.edges.items[routes->graph.nodes.items[from].first_edge + hop - 1] : NULL;
}

void kbn_routes_set(kbn_routes *routes, uint32_t from, uint32_t to, const kbn_edge *next) {
    const kbn_graph *graph = &routes->graph;
    if (graph->nodes.items[from].edge_count)
        tree_of(routes, to)[routes->senders.columns[from]] =
            (kbn_hop)(next ? next - graph->edges.items - graph->nodes.items[from].first_edge + 1 : 0);
}

static void add_weight(kbn_weight *sum, kbn_weight part) {
    sum->cost += part.cost;
    sum->avoided |= part.avoided;
}

bool kbn_routes_weight_over(const kbn_routes *routes, const kbn_edge *first, uint32_t to,
                            kbn_weight *weight) {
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
    kbn_routes_weight_over(routes, kbn_routes_next(routes, from, to), to, &weight);
    return weight;
}

/* By node, whether its table may differ. This reads the hops in the order in which they lie. */
static bool *find_changed(const kbn_routes *previous, const kbn_routes *routes, const translation *t) {
    size_t count = routes->graph.nodes.count;
    bool *changed = kbn_alloc(count, sizeof *changed);
    const kbn_senders *senders = &routes->senders;
    memset(changed, !t->same, count);
    for (uint32_t to = 0; t->same && to < count; to++) {
        const kbn_hop *before = tree_of(previous, to), *after = tree_of(routes, to);
        if (memcmp(before, after, senders->count * sizeof *after) == 0)
            continue;
        for (size_t column = 0; column < senders->count; column++)
            changed[senders->nodes[column]] |= before[column] != after[column];
    }
    return changed;
}

static bool has_edges(const kbn_graph *graph, uint32_t node) {
    return node != KBN_NO_NODE && graph->nodes.items[node].edge_count;
}

void kbn_routes_compare(const kbn_routes *previous, const kbn_routes *routes, kbn_route_change_visitor *visit,
                        void *context) {
    const kbn_graph *old = &previous->graph, *graph = &routes->graph;
    /* Every node of either graph, with its number in each. */
    typedef struct {
        const char *name;
        uint32_t before, after;
    } pairing;
    KBN_ARRAY(pairing) nodes = {0};
    for (uint32_t i = 0; i < graph->nodes.count; i++) {
        const char *name = graph->nodes.items[i].name;
        KBN_APPEND(nodes, (pairing){name, kbn_graph_find_node(old, name), i});
    }
    for (uint32_t i = 0; i < old->nodes.count; i++)
        if (kbn_graph_find_node(graph, old->nodes.items[i].name) == KBN_NO_NODE)
            KBN_APPEND(nodes, (pairing){old->nodes.items[i].name, i, KBN_NO_NODE});

    KBN_AUTO(translation_free) translation t = translate(old, graph);
    KBN_AUTO_FREE kbn_route_change *changes = kbn_alloc(nodes.count, sizeof *changes);
    KBN_AUTO_FREE bool *changed = find_changed(previous, routes, &t);
    KBN_EACH (from, nodes) {
        if ((from->after != KBN_NO_NODE && !changed[from->after]) ||
            (!has_edges(old, from->before) && !has_edges(graph, from->after)))
            continue;
        size_t count = 0;
        KBN_EACH (to, nodes) {
            const kbn_edge *before = kbn_routes_next(previous, from->before, to->before);
            const kbn_edge *after = kbn_routes_next(routes, from->after, to->after);
            if (before && after ? t.hops[before - old->edges.items] != hop_of(routes, from->after, to->after)
                                : before || after)
                changes[count++] = (kbn_route_change){from->name, to->name, before, after};
        }
        if (count)
            visit(changes, count, context);
    }
    free(nodes.items);
}

static void put_weight(kbn_buffer *out, kbn_weight weight) {
    kbn_put_int(out, weight.cost);
    kbn_put_uint(out, weight.avoided);
}

static kbn_weight get_weight(kbn_cursor *in) {
    kbn_milli cost = kbn_get_int(in);
    return (kbn_weight){cost, kbn_get_below(in, 2)};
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
            tree_of(routes, to)[column] = (kbn_hop)kbn_get_below(
                in, routes->graph.nodes.items[routes->senders.nodes[column]].edge_count + 1);
    if (!in->failed)
        return routes;
    kbn_routes_free(routes);
    return NULL;
}
