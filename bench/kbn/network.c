/* Made-up brokers lie in a square that light in fibre crosses and recrosses in 100 ms. A random topology
 * scatters them, and prefers short links as Waxman's model does. A clustered one does that within small
 * regions, and again between the regions' first brokers. */
#include "network.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "../chance.h"
#include "kbn/base/csv.h"
#include "kbn/base/heap.h"
#include "kbn/knowledge/channel.h"

enum { SIDE_MS = 100, REGION_MS = 10, REGION_SIZE = 20, LINKS_EACH = 2, LEAST_RTT_MS = 1 };
#define REACH 0.15 /* Over this share of the square's side, a link's chance falls by a factor of e. */

typedef struct {
    double x, y;
    uint32_t node;
} place;

static void add_link(kbn_graph *graph, uint32_t from, uint32_t to, kbn_milli rtt) {
    kbn_edge edge = {from, to, .weight.cost = rtt};
    memcpy(edge.id.bytes, &graph->edges.count, sizeof graph->edges.count);
    kbn_graph_add_edge(graph, edge);
}

static place add_broker(kbn_graph *graph, kbn_random *random, place corner, double side) {
    char name[24];
    snprintf(name, sizeof name, "b%zu", graph->nodes.count);
    double x = corner.x + side * kbn_random_unit(random);
    return (place){
        .x = x, .y = corner.y + side * kbn_random_unit(random), .node = kbn_graph_add_node(graph, name)};
}

static double distance(place a, place b) {
    return hypot(a.x - b.x, a.y - b.y);
}

/* Each broker links to some of those before it, so all are connected. */
static void connect_places(kbn_graph *graph, kbn_random *random, const place *places, size_t count,
                           double side) {
    KBN_AUTO_FREE double *chances = kbn_alloc(count, sizeof *chances);
    for (size_t next = 1; next < count; next++) {
        for (size_t i = 0; i < next; i++)
            chances[i] = exp(-distance(places[i], places[next]) / (REACH * side));
        for (size_t made = 0; made < KBN_MIN(next, LINKS_EACH); made++) {
            size_t peer = kbn_chance_weighted(random, chances, next);
            chances[peer] = 0;
            kbn_milli rtt = kbn_milli_from_double(LEAST_RTT_MS + distance(places[peer], places[next]));
            add_link(graph, places[peer].node, places[next].node, rtt);
            add_link(graph, places[next].node, places[peer].node, rtt);
        }
    }
}

static void make_up(kbn_graph *graph, kbn_random *random, size_t count, size_t region_size) {
    KBN_ARRAY(place) gateways = {0};
    while (graph->nodes.count < count) {
        place region[REGION_SIZE] = {add_broker(graph, random, (place){0}, SIDE_MS)};
        place corner = {.x = region[0].x - REGION_MS / 2.0, .y = region[0].y - REGION_MS / 2.0};
        size_t size = 1;
        for (; size < region_size && graph->nodes.count < count; size++)
            region[size] = add_broker(graph, random, corner, REGION_MS);
        connect_places(graph, random, region, size, REGION_MS);
        KBN_APPEND(gateways, region[0]);
    }
    connect_places(graph, random, gateways.items, gateways.count, SIDE_MS);
    free(gateways.items);
}

static bool import(const char *path, kbn_graph *graph, kbn_error *err) {
    static const char *const columns[] = {"from", "to", "rtt_ms"};
    KBN_AUTO_CSV *csv = kbn_csv_open(path, columns, KBN_COUNT(columns), err);
    kbn_csv_step step = KBN_CSV_FAILED;
    while (csv && (step = kbn_csv_next(csv, err)) == KBN_CSV_ROW) {
        uint32_t from = kbn_graph_add_node(graph, kbn_csv_text(csv, kbn_csv_find(csv, "from")));
        uint32_t to = kbn_graph_add_node(graph, kbn_csv_text(csv, kbn_csv_find(csv, "to")));
        kbn_milli rtt;
        if (!kbn_csv_number(csv, kbn_csv_find(csv, "rtt_ms"), "ms", &rtt, err))
            return false;
        if (rtt < 0 || rtt > KBN_MAX_TREE_COST)
            return kbn_fail(err, "this is not from 0 to 1e9") ||
                   kbn_csv_locate_error(csv, kbn_csv_find(csv, "rtt_ms"), err);
        if (graph->nodes.count > KBN_MAX_CHANNEL_SITES)
            return kbn_fail(err, "%s has more than %d brokers", path, KBN_MAX_CHANNEL_SITES);
        add_link(graph, from, to, rtt);
    }
    return step == KBN_CSV_END && (graph->edges.count || kbn_fail(err, "%s has no links", path));
}

bool kbn_network_make(const kbn_scenario *scenario, kbn_graph *graph, kbn_error *err) {
    kbn_random random = {.state = (uint64_t)scenario->seed};
    bool clustered = strcmp(scenario->topology, "clustered") == 0;
    if (clustered || strcmp(scenario->topology, "random") == 0)
        make_up(graph, &random, (size_t)scenario->brokers, clustered ? REGION_SIZE : 1);
    else if (!import(scenario->topology, graph, err))
        return false;
    kbn_graph_seal(graph);
    return true;
}

static uint32_t set_of(uint32_t *parents, uint32_t node) {
    while (parents[node] != node)
        node = parents[node] = parents[parents[node]];
    return node;
}

kbn_graph kbn_network_span(const kbn_graph *graph) {
    kbn_graph tree = {0};
    KBN_AUTO_FREE uint32_t *parents = kbn_alloc(graph->nodes.count, sizeof *parents);
    for (size_t node = 0; node < graph->nodes.count; node++)
        parents[node] = kbn_graph_add_node(&tree, graph->nodes.items[node].name);
    kbn_heap heap = {0};
    for (size_t edge = 0; edge < graph->edges.count; edge++)
        kbn_heap_push(&heap, (uint64_t)graph->edges.items[edge].weight.cost, edge);
    for (kbn_heap_item item; kbn_heap_pop(&heap, &item);) {
        const kbn_edge *edge = &graph->edges.items[item.value];
        uint32_t a = set_of(parents, edge->from), b = set_of(parents, edge->to);
        if (a == b)
            continue;
        parents[a] = b;
        add_link(&tree, edge->from, edge->to, edge->weight.cost);
        add_link(&tree, edge->to, edge->from, edge->weight.cost);
    }
    free(heap.items);
    kbn_graph_seal(&tree);
    return tree;
}
