/* plan.h: from the network to new routes, in three steps, so that the long one can leave the loop. */
#pragma once

#include "engine/work.h"

/* One plan lists so many changes in full, and of each further broker only the first few. */
enum { KBN_MAX_LISTED_CHANGES = 100000, KBN_FEW_CHANGES = 8 };

typedef struct {
    size_t first, listed, omitted;
} kbn_table_change;

typedef struct {
    kbn_graph graph;
    const kbn_routes *previous;
    bool hurried, complete; /* see kbn_routes_follow() */
    atomic_bool enough;
    kbn_routes *routes;
    KBN_ARRAY(kbn_route_change) changes;
    KBN_ARRAY(kbn_table_change) tables;
} kbn_plan;

/* With `all_links`, those off the map are in it too. */
void kbn_engine_draw_graph(kbn_engine *engine, bool all_links, kbn_graph *graph);

/* Only one plan may be under way. */
void kbn_plan_begin(kbn_engine *engine, kbn_plan *plan);
void kbn_plan_run(kbn_plan *plan); /* On any thread. */
void kbn_plan_adopt(kbn_engine *engine, kbn_plan *plan, kbn_instant now);
void kbn_engine_plan_now(kbn_engine *engine, kbn_instant now);

/* reason.c: says why a next hop has moved. The texts live in `arena`. */
void kbn_reroute_explain(const kbn_engine *engine, const kbn_plan *plan, const kbn_route_change *change,
                         kbn_reroute *reroute, kbn_arena *arena);
