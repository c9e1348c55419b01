/* tree_search.h: the two ways in which a tree is made: grown by cheapest paths, and mended to meet its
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
    uint32_t *heads;            /* by edge: its far end */
    kbn_milli *prices, *delays; /* by edge; KBN_FAR for one that may not be used */
    kbn_milli *bounds;          /* by node: a member's bound on delay, or -1 */
    uint32_t *fastest;          /* the tree of the fastest paths */
    kbn_milli *least_delays;
    uint64_t work;
    /* Scratch, by node: */
    kbn_milli *distances;
    uint32_t *via, *path;
    bool *marked;
    kbn_heap heap;
} kbn_tree_search;

/* Sets `distances` and `via` to the shortest paths from the root. */
void kbn_tree_shortest_paths(kbn_tree_search *s, const kbn_milli *weights);
/* Joins nodes to the tree, each by the cheapest path from any point of it. With `order` they join in that
 * order, and otherwise the nearest first: all members, and `guest` unless that is KBN_NO_NODE. */
void kbn_tree_grow(kbn_tree_search *s, const kbn_milli *weights, const kbn_tree_request *order,
                   uint32_t guest, uint32_t *tree);
/* Grafts faster paths where a bound is broken, cuts what leads to no member, and returns the price. */
kbn_milli kbn_tree_mend(kbn_tree_search *s, uint32_t *tree);
/* Sets `distances` to the delays in the tree. */
void kbn_tree_time(kbn_tree_search *s, const uint32_t *tree);
