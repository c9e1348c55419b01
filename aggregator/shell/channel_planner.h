/* channel_planner.h: plans the channels on a thread of its own: periodically, and soon after the demand or
 * the links have changed. It owns the coordinator, which holds the demand and the latest plan. */
#pragma once

#include "kbn/aggregator/coordinator.h"

typedef struct kbn_channel_planner kbn_channel_planner;

/* Borrows the engine. */
KBN_NONNULL kbn_channel_planner *kbn_channel_planner_open(uv_loop_t *loop, const kbn_engine *engine);
KBN_NONNULL kbn_coordinator *kbn_channel_planner_coordinator(kbn_channel_planner *planner);
/* Starts a plan if one is due, and returns the time of the next poll. */
int64_t kbn_channel_planner_poll(kbn_channel_planner *planner, kbn_instant now);
/* Waits for the plan under way, and ends the thread. The coordinator stays until the planner is freed. */
void kbn_channel_planner_stop(kbn_channel_planner *planner);
void kbn_channel_planner_free(kbn_channel_planner *planner);
