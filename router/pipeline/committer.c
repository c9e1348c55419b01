#include "committer.h"

#include <assert.h>

#include "kbn/base/log.h"

enum {
    MIN_RETRY_MS = 20, /* A full disk often has room again as soon as the log has released something. */
    MAX_RETRY_MS = 1000,
    MAX_PENDING_BYTES = 8 << 20,
    /* A disk that is full for less than this only holds messages up. */
    LASTING_MS = 1000,
};

static int64_t now_ms(const kbn_router_committer *committer) {
    return committer->parts->context.now.steady_ms;
}

static void note_failure(const kbn_router_committer *committer, kbn_committed_spool *spool) {
    if (!spool->is_failing) {
        spool->failing_since_ms = now_ms(committer);
        kbn_log_warning("%s; trying again", spool->failure.text);
    }
    spool->is_failing = true;
    int64_t lasted_ms = now_ms(committer) - spool->failing_since_ms;
    spool->retry_ms = now_ms(committer) + KBN_MIN(KBN_MAX(lasted_ms, MIN_RETRY_MS), MAX_RETRY_MS);
}

static void begin_job(const kbn_router_committer *committer, kbn_committed_spool *spool,
                      kbn_spool_commit *commit) {
    if (!spool->spool || (!commit->needs_sync && !spool->is_failing))
        return;
    commit->failed = now_ms(committer) < spool->retry_ms;
    if (commit->failed)
        return;
    spool->job = kbn_spool_begin_sync(spool->spool, &spool->failure);
    commit->failed = !spool->job;
    if (commit->failed)
        note_failure(committer, spool);
}

static void end_job(const kbn_router_committer *committer, kbn_committed_spool *spool,
                    kbn_spool_commit *commit) {
    if (!spool->job)
        return;
    commit->failed = !kbn_spool_end_sync(spool->spool, spool->job, &spool->failure);
    spool->job = NULL;
    if (!commit->failed) {
        spool->is_failing = false;
        return;
    }
    /* One failed sync may be the only warning that a disk gives. */
    if (!spool->is_failing)
        kbn_router_report(&committer->parts->context, KBN_ROUTER_FAILURES, 1,
                          "a sync has failed (%s), and the records are written anew; check the disk",
                          spool->failure.text);
    note_failure(committer, spool);
}

static void report_condition(const kbn_router_committer *committer) {
    const kbn_committed_spool *spool = committer->journal.is_failing ? &committer->journal : &committer->log;
    KBN_AUTO_FREE char *cause = NULL;
    if (spool->is_failing && now_ms(committer) - spool->failing_since_ms >= LASTING_MS)
        cause = kbn_format("%s; until the disk has room and works, new messages are left with the broker%s",
                           spool->failure.text,
                           spool == &committer->journal ? ", and deliveries stop at the first of QoS 2" : "");
    kbn_router_set_condition(&committer->parts->context, KBN_ROUTER_DISK_FAILING, cause);
}

void kbn_router_committer_finish(kbn_router_committer *committer) {
    assert(committer->is_running);
    committer->is_running = false;
    end_job(committer, &committer->log, &committer->commit.log);
    end_job(committer, &committer->journal, &committer->commit.journal);
    report_condition(committer);
    kbn_core_finish_commit(committer->parts->core, &committer->commit);
}

bool kbn_router_committer_begin(kbn_router_committer *committer) {
    const kbn_pipeline_host *host = &committer->parts->host;
    if (committer->is_running)
        return false;
    committer->is_running = true;
    committer->commit = kbn_core_prepare_commit(committer->parts->core);
    begin_job(committer, &committer->log, &committer->commit.log);
    begin_job(committer, &committer->journal, &committer->commit.journal);
    bool needs_disk = committer->log.job || committer->journal.job;
    if (needs_disk)
        host->run_sync(host->context, committer->log.job, committer->journal.job);
    else
        kbn_router_committer_finish(committer);
    return needs_disk;
}

int64_t kbn_router_committer_retry_ms(const kbn_router_committer *committer) {
    if (committer->is_running)
        return KBN_NEVER;
    return KBN_MIN(committer->log.is_failing ? committer->log.retry_ms : KBN_NEVER,
                   committer->journal.is_failing ? committer->journal.retry_ms : KBN_NEVER);
}

kbn_broker_intake kbn_router_committer_intake(const kbn_router_committer *committer) {
    if (kbn_spool_status_of(committer->log.spool).pending_bytes < MAX_PENDING_BYTES &&
        !committer->parts->context.counters[KBN_ROUTER_DISK_FAILING])
        return KBN_INTAKE_OPEN;
    return committer->log.is_failing || committer->journal.is_failing ? KBN_INTAKE_CLOSED : KBN_INTAKE_PAUSED;
}

void kbn_router_committer_free(kbn_router_committer *committer) {
    if (committer->log.job)
        kbn_spool_end_sync(NULL, committer->log.job, NULL);
    if (committer->journal.job)
        kbn_spool_end_sync(NULL, committer->journal.job, NULL);
}
