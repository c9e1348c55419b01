/* planner.h: repairs and improves the tree toward one destination at a time. */
#pragma once

#include "kbn/topology/graph.h"

/* A node's next hop: 1 for the first of its own edges, 2 for the second, and 0 for none. */
typedef uint16_t kbn_hop;

typedef KBN_ARRAY(uint32_t) kbn_nodes;

/* The nodes that have edges, in their order. */
typedef struct {
    size_t count;
    uint32_t *nodes;   /* The node of each column. */
    uint32_t *columns; /* The column of each node, or KBN_NO_NODE for one without edges. */
} kbn_senders;

kbn_senders kbn_senders_of(const kbn_graph *graph);
void kbn_senders_free(kbn_senders *senders);

typedef struct kbn_planner kbn_planner;

KBN_NONNULL kbn_planner *kbn_planner_new(const kbn_graph *graph,
                                         const kbn_senders *senders); /* Borrows them. */
void kbn_planner_free(kbn_planner *planner);

/* Plans one tree in full. `tree` has a hop for each sender. On entry they may be missing, or lead nowhere. */
void kbn_planner_improve(kbn_planner *planner, uint32_t destination, kbn_hop *tree);
/* Repairs a tree in time that grows only with the change. The tree must have no pins, and must have been
 * whole until the `changed` nodes or their edges changed. It looks only at what routes through them, and at
 * what gains from that. */
void kbn_planner_repair(kbn_planner *planner, uint32_t destination, kbn_hop *tree, const kbn_nodes *changed);
