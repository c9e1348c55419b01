/* committer.h: carries out the core's commits, one at a time, and tries again after the disk has failed.
 * The log and the journal fail apart: deliveries need only the journal, which keeps room on a full disk. */
#pragma once

#include "wiring.h"

typedef struct {
    kbn_spool *spool; /* or NULL */
    kbn_spool_sync_job *job;
    bool is_failing;
    int64_t failing_since_ms, retry_ms;
    kbn_error failure;
} kbn_committed_spool;

/* Set `parts` and the two spools, and zero the rest. */
typedef struct {
    kbn_router_parts *parts;
    kbn_committed_spool log, journal;
    kbn_core_commit commit;
    bool is_running;
} kbn_router_committer;

/* Begins a commit, unless one is running. Returns whether it has begun one that waits for the disk. */
bool kbn_router_committer_begin(kbn_router_committer *committer);
/* The host has run the jobs. */
void kbn_router_committer_finish(kbn_router_committer *committer);
/* Returns when a failed sync is to be tried again, or KBN_NEVER. */
int64_t kbn_router_committer_retry_ms(const kbn_router_committer *committer);
/* Says whether the disk is fit for more of the broker's messages. */
kbn_broker_intake kbn_router_committer_intake(const kbn_router_committer *committer);
/* Frees the jobs of a commit that will never finish. */
void kbn_router_committer_free(kbn_router_committer *committer);
