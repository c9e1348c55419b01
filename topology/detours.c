/* This is the first round of Yen's algorithm for the k shortest paths. */
#include "kbn/topology/detours.h"

#include <string.h>

#include "kbn/base/heap.h"

/* One avoided link or broker outweighs any cost. */
#define AVOIDANCE (UINT64_C(1) << 48)

static uint64_t key_of(kbn_weight weight) {
    return (uint64_t)weight.cost + (weight.avoided ? AVOIDANCE : 0);
}

static uint64_t key_of_crossing(const kbn_graph *graph, const kbn_edge *edge, uint32_t to) {
    return key_of(edge->weight) + (edge->to == to ? 0 : key_of(graph->nodes.items[edge->to].transit));
}

static void weigh(const kbn_graph *graph, uint32_t to, kbn_detour *path) {
    uint64_t key = 0;
    KBN_EACH (edge, path->edges)
        key += key_of_crossing(graph, *edge, to);
    path->weight = (kbn_weight){.cost = (kbn_milli)(key % AVOIDANCE), .avoided = key >= AVOIDANCE};
}

/* Runs Dijkstra's algorithm from the start of the route's edge `fork`, without that edge and the brokers
 * before it. Fills in the edge by which each node is reached. */
static void search(const kbn_graph *graph, const kbn_detour *route, size_t fork, uint32_t to,
                   const kbn_edge **inbound) {
    KBN_AUTO_FREE uint64_t *distances = kbn_alloc(graph->nodes.count, sizeof *distances);
    memset(distances, 0xff, graph->nodes.count * sizeof *distances);
    for (size_t i = 0; i <= fork; i++)
        distances[route->edges.items[i]->from] = 0;
    kbn_heap heap = {0};
    kbn_heap_push(&heap, 0, route->edges.items[fork]->from);
    for (kbn_heap_item item; kbn_heap_pop(&heap, &item) && item.value != to;) {
        const kbn_node *node = &graph->nodes.items[item.value];
        for (uint32_t i = 0; item.key == distances[item.value] && i < node->edge_count; i++) {
            const kbn_edge *edge = &graph->edges.items[node->first_edge + i];
            uint64_t key = item.key + key_of_crossing(graph, edge, to);
            if (edge == route->edges.items[fork] || key >= distances[edge->to] ||
                (edge->to != to && graph->nodes.items[edge->to].no_transit))
                continue;
            distances[edge->to] = key;
            inbound[edge->to] = edge;
            kbn_heap_push(&heap, key, edge->to);
        }
    }
    free(heap.items);
}

/* Returns a path without edges if there is no detour. */
static kbn_detour find_detour(const kbn_graph *graph, const kbn_detour *route, size_t fork, uint32_t to) {
    KBN_AUTO_FREE const kbn_edge **inbound = kbn_alloc(graph->nodes.count, sizeof(kbn_edge *));
    search(graph, route, fork, to, inbound);
    kbn_detour detour = {.fork = fork};
    for (size_t i = 0; inbound[to] && i < fork; i++)
        KBN_APPEND(detour.edges, route->edges.items[i]);
    for (const kbn_edge *edge = inbound[to]; edge; edge = inbound[edge->from])
        KBN_INSERT(detour.edges, fork, edge);
    weigh(graph, to, &detour);
    return detour;
}

static int compare_paths(const void *left, const void *right) {
    const kbn_detour *a = left, *b = right;
    int order = KBN_ORDER(key_of(a->weight), key_of(b->weight));
    return order ? order : KBN_ORDER(a->fork, b->fork);
}

kbn_detours kbn_detours_find(const kbn_routes *routes, uint32_t from, uint32_t to) {
    const kbn_graph *graph = kbn_routes_graph(routes);
    kbn_detours paths = {0};
    kbn_detour route = {0};
    for (const kbn_edge *edge; (edge = kbn_routes_next(routes, from, to)); from = edge->to)
        KBN_APPEND(route.edges, edge);
    if (!route.edges.count)
        return paths;
    weigh(graph, to, &route);
    for (size_t fork = 0; fork < route.edges.count; fork++) {
        kbn_detour detour = find_detour(graph, &route, fork, to);
        if (detour.edges.count)
            KBN_APPEND(paths, detour);
    }
    KBN_SORT(paths, compare_paths);
    KBN_INSERT(paths, 0, route);
    return paths;
}

void kbn_detours_free(kbn_detours *paths) {
    KBN_EACH (path, *paths)
        free(path->edges.items);
    free(paths->items);
}
