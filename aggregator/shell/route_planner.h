/* route_planner.h: plans routes on a thread of its own, at a pace that leaves the CPU to the reports.
 * Plans are numbered from 1. A reader may wait for one, which then runs at once and to its end. */
#pragma once

#include <uv.h>

#include "kbn/aggregator/engine.h"

typedef struct kbn_route_planner kbn_route_planner;

/* Borrows the engine. */
KBN_NONNULL kbn_route_planner *kbn_route_planner_open(uv_loop_t *loop, kbn_engine *engine);
/* Starts a plan if the engine needs one and it is due. Returns the time of the next poll. The flags say
 * whether a reader waits for the latest plan that has begun, or for the one after it. */
int64_t kbn_route_planner_poll(kbn_route_planner *planner, bool latest_awaited, bool next_awaited,
                               kbn_instant now);
/* Returns the number of the latest plan that has begun. */
uint64_t kbn_route_planner_latest(const kbn_route_planner *planner);
/* Returns the number of the plan that a reader should wait for to see current routes, or 0 for none. */
uint64_t kbn_route_planner_plan_to_await(const kbn_route_planner *planner);
bool kbn_route_planner_has_finished(const kbn_route_planner *planner, uint64_t plan);
/* Waits for the plan under way, gives it to the engine, and frees the planner. */
void kbn_route_planner_close(kbn_route_planner *planner);
