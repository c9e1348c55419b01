/* tree_search.h: the two steps that make a tree: it is grown by cheapest paths, and repaired to meet its
 * bounds. */
#pragma once

#include "kbn/base/heap.h"
#include "kbn/topology/paths.h"
#include "kbn/topology/tree.h"

/* A tree is an inbound edge for each node, or KBN_NO_EDGE. */
typedef struct {
    const kbn_graph *graph;
    size_t nodes, edges;
    uint32_t root;
    uint32_t *heads;            /* Each edge's far end. */
    kbn_milli *prices, *delays; /* Each edge has both, with KBN_FAR if it may not be used. */
    kbn_milli *bounds;          /* Each member's bound on delay, and -1 for other nodes. */
    uint32_t *fastest;          /* The tree of the fastest paths. */
    kbn_milli *least_delays;
    uint64_t steps;
    /* The rest is scratch space, with an item for each node. */
    kbn_milli *distances;
    uint32_t *via, *path;
    bool *marked;
    kbn_heap heap;
} kbn_tree_search;

/* Sets `distances` and `via` to the shortest paths from the root. */
void kbn_tree_shortest_paths(kbn_tree_search *s, const kbn_milli *weights);
/* Joins nodes to the tree, each by the cheapest path from any point of it. With `order` they join in that
 * order, and otherwise the nearest first: all members, and `steiner_node` unless that is KBN_NO_NODE. */
void kbn_tree_grow(kbn_tree_search *s, const kbn_milli *weights, const kbn_tree_request *order,
                   uint32_t steiner_node, uint32_t *tree);
/* Grafts faster paths where a bound is broken, cuts what leads to no member, and returns the price. */
kbn_milli kbn_tree_repair(kbn_tree_search *s, uint32_t *tree);
/* Sets `distances` to the delays in the tree. */
void kbn_tree_compute_delays(kbn_tree_search *s, const uint32_t *tree);
