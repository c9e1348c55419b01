/* status_reporter.h: posts the router's counters to every aggregator, every two seconds. */
#pragma once

#include "kbn/router/daemon.h"
#include "kbn/router/pipeline.h"

typedef struct kbn_status_reporter kbn_status_reporter;

KBN_NONNULL kbn_status_reporter *kbn_status_reporter_open(uv_loop_t *loop, kbn_pipeline *pipeline);
/* Borrows `config` until the next call. */
void kbn_status_reporter_configure(kbn_status_reporter *reporter, const kbn_router_config *config);
/* Brings the next report forward. */
void kbn_status_reporter_hurry(kbn_status_reporter *reporter);
void kbn_status_reporter_close(kbn_status_reporter *reporter); /* Accepts NULL. */
