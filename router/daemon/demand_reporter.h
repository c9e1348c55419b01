/* demand_reporter.h: posts this site's demand to every aggregator, and takes the plan of channels from the
 * answer of the one whose map the router follows. */
#pragma once

#include "kbn/client/egress.h"
#include "kbn/router/daemon.h"
#include "kbn/router/pipeline.h"

typedef struct kbn_demand_reporter kbn_demand_reporter;

KBN_NONNULL kbn_demand_reporter *kbn_demand_reporter_open(uv_loop_t *loop, kbn_pipeline *pipeline,
                                                          const kbn_egress *egress);
/* Call it before the loop runs. Borrows `config` until the next call. */
void kbn_demand_reporter_configure(kbn_demand_reporter *reporter, const kbn_router_config *config);
/* Names the aggregator whose channels count. */
void kbn_demand_reporter_follow(kbn_demand_reporter *reporter, const char *url);
void kbn_demand_reporter_close(kbn_demand_reporter *reporter); /* Accepts NULL. */
