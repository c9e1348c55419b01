/* status_reporter.h: posts the router's counters to every aggregator, every two seconds. Over a metered
 * uplink it does so seldom, and at once when a link or a trouble has changed. */
#pragma once

#include "kbn/client/egress.h"
#include "kbn/router/daemon.h"
#include "kbn/router/pipeline.h"
#include "letter_tally.h"

typedef struct kbn_status_reporter kbn_status_reporter;

/* It tells `egress` which links are down. It borrows `letters`, which may be NULL. */
KBN_NONNULL kbn_status_reporter *kbn_status_reporter_open(uv_loop_t *loop, kbn_pipeline *pipeline,
                                                          kbn_egress *egress,
                                                          const kbn_letter_tally *letters);
/* Borrows `config` until the next call. */
void kbn_status_reporter_configure(kbn_status_reporter *reporter, const kbn_router_config *config);
/* Says that the status may have changed, which brings the next report forward if that is worth its bytes. */
void kbn_status_reporter_review(kbn_status_reporter *reporter);
/* Brings the next report forward in any case. */
void kbn_status_reporter_hurry(kbn_status_reporter *reporter);
void kbn_status_reporter_close(kbn_status_reporter *reporter); /* Accepts NULL. */
