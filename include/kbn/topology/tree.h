/* tree.h: a cheap tree from one broker to several others, within their bounds on delay. */
#pragma once

#include "kbn/topology/graph.h"

#define KBN_ANY_DELAY INT64_MAX
#define KBN_MAX_TREE_COST INT64_C(1000000000000) /* An edge that costs more counts as this. */

typedef struct {
    uint32_t node;
    kbn_milli max_delay; /* It counts from the root, in ms, or is KBN_ANY_DELAY. */
} kbn_tree_member;

typedef struct {
    const kbn_graph *graph;
    const kbn_milli *delays; /* Each edge's one-way delay. With NULL, that is half of its cost. */
    uint32_t root;
    const kbn_tree_member *members;
    size_t member_count;
    /* How many edges the search for a cheaper tree may look at. With 0, members join in their order, each at
     * the nearest point of the tree so far. */
    uint64_t effort;
} kbn_tree_request;

typedef struct {
    const kbn_edge **inbound; /* Each node's edge, which is NULL for the root and outside the tree. */
    kbn_milli *delays;        /* Each node's delay from the root. */
    kbn_milli cost;
    size_t unreachable; /* It counts the members that are left out. */
    size_t late;        /* It counts the members whose bound no path meets. Each gets its fastest path. */
} kbn_tree;

/* Plans a Steiner tree, which points into the graph. The same request always gives the same tree. */
kbn_tree kbn_tree_plan(const kbn_tree_request *request);
void kbn_tree_free(kbn_tree *tree);
