/* isolation.h: jobs in forked children. A fork is a snapshot that costs the parent almost nothing, and a
 * child can be killed where libxml2 cannot be stopped. */
#pragma once

#include "kbn/aggregator/aggregator.h"

typedef struct kbn_isolated_process kbn_isolated_process;

/* Set `loop` and `max_running`, and zero the rest. */
typedef struct {
    uv_loop_t *loop;
    size_t max_running;
    KBN_ARRAY(kbn_isolated_process *) children; /* in order of arrival */
    bool stopped;
} kbn_isolation;

void kbn_isolation_add(kbn_isolation *isolation, int64_t limit_ms, kbn_isolated_job *job,
                       kbn_isolated_done *done, void *context);
/* Ends every job with an error, later ones too. */
void kbn_isolation_stop(kbn_isolation *isolation);
