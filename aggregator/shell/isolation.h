/* isolation.h: runs jobs in forked children. A fork is a snapshot that costs the parent almost nothing, and a
 * child can be killed where libxml2 cannot be stopped. */
#pragma once

#include "kbn/aggregator/aggregator.h"

typedef struct kbn_isolated_process kbn_isolated_process;

/* Set `loop` and `max_running`, and zero the rest. */
typedef struct {
    uv_loop_t *loop;
    size_t max_running;
    KBN_ARRAY(kbn_isolated_process *) children; /* These are in the order of their arrival. */
    bool stopped;
} kbn_isolation;

/* Queues a job. See kbn_aggregator_isolate(). */
void kbn_isolation_add(kbn_isolation *isolation, int64_t limit_ms, kbn_isolated_job *job,
                       kbn_isolated_done *done, void *context);
/* Ends every job with an error, and so those that are added later. */
void kbn_isolation_stop(kbn_isolation *isolation);
