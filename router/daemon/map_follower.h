/* map_follower.h: follows one aggregator at a time. It gives that one's map to the core and keeps a copy on
 * disk, passes this site's alerts and reroutes on to the broker, and applies remedies. Forwarding waits for
 * none of it. */
#pragma once

#include "demand_reporter.h"
#include "status_reporter.h"

typedef struct kbn_map_follower kbn_map_follower;

/* Gives the core the saved map, if `config` names a folder and an aggregator. It tells both reporters when it
 * has connected. */
KBN_NONNULL kbn_map_follower *kbn_map_follower_open(uv_loop_t *loop, const kbn_router_config *config,
                                                    kbn_pipeline *pipeline, const kbn_egress *egress,
                                                    kbn_status_reporter *status, kbn_demand_reporter *demand);
/* Borrows `config` until the next call. */
void kbn_map_follower_configure(kbn_map_follower *follower, const kbn_router_config *config);
/* The version of the latest map, or "". */
KBN_NONNULL const char *kbn_map_follower_version(const kbn_map_follower *follower);
void kbn_map_follower_close(kbn_map_follower *follower); /* Accepts NULL. */
