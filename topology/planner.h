/* planner.h: mends and improves the tree toward one destination at a time. */
#pragma once

#include "kbn/topology/graph.h"

/* A node's next hop: 1 for the first of its own edges, 2 for the second, and 0 for none. */
typedef uint16_t kbn_hop;

typedef struct kbn_planner kbn_planner;

KBN_NONNULL kbn_planner *kbn_planner_new(const kbn_graph *graph); /* Borrows it. */
void kbn_planner_free(kbn_planner *planner);

/* `hops` has one for each node. On entry they may be missing, or lead nowhere. */
void kbn_planner_improve(kbn_planner *planner, uint32_t destination, kbn_hop *hops);
