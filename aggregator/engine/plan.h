/* plan.h: computes new routes from the network in three steps, so that the slow one can run on another
 * thread. */
#pragma once

#include "kbn/aggregator/engine.h"

/* One plan lists this many changed next hops in full. For each further broker it lists only the first few. */
enum { KBN_MAX_LISTED_CHANGES = 100000, KBN_FEW_CHANGES = 8 };

/* This is the range of `changes` that belongs to one broker's routing table. */
typedef struct {
    size_t first, listed, omitted;
} kbn_table_change;

typedef struct {
    kbn_graph graph;
    const kbn_routes *previous;
    bool urgent, complete; /* These two and `enough` are as in kbn_routes_update(). */
    atomic_bool enough;
    kbn_routes *routes;
    KBN_ARRAY(kbn_route_change) changes;
    KBN_ARRAY(kbn_table_change) tables;
} kbn_plan;

/* Builds the graph that routes are computed on. With `all_links` it includes the unusable links too. */
void kbn_plan_build_graph(kbn_engine *engine, bool all_links, kbn_graph *graph);

/* Copies the network into a graph. Only one plan may be under way at a time. */
void kbn_plan_begin(kbn_engine *engine, kbn_plan *plan);
/* Computes the routes, and how they differ from the last ones. Any thread may call it. */
void kbn_plan_run(kbn_plan *plan);
/* Gives the engine the new routes, emits an event for each table that changed, and empties the plan. */
void kbn_plan_adopt(kbn_engine *engine, kbn_plan *plan, kbn_instant now);
/* Does all three steps on this thread. */
void kbn_plan_run_now(kbn_engine *engine, kbn_instant now);
