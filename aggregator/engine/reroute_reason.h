/* reroute_reason.h: says in words why a next hop has changed. */
#pragma once

#include "engine/plan.h"

/* Sets the reroute's reasons from one of its changes. The texts live in `arena`. */
void kbn_reroute_explain(const kbn_engine *engine, const kbn_plan *plan, const kbn_route_change *change,
                         kbn_reroute *reroute, kbn_arena *arena);
