#include "shell/committer.h"

#include <assert.h>
#include <string.h>

#include "engine/checkpoint.h"
#include "engine/event_log.h"
#include "engine/journal_buffer.h"
#include "engine/network_edit.h"
#include "engine/recovery.h"
#include "kbn/aggregator/catalog.h"
#include "kbn/base/log.h"
#include "kbn/net/worker.h"

enum { MAX_UNSTORED_BYTES = 32 << 20, KEPT_BUFFER_BYTES = 1 << 20, RETRY_MS = 1000 };
/* A disk that takes this long for one job counts as failing. */
enum { STALLED_MS = 30000 };
enum { MAINTAIN_EVERY_MS = 10000, MIN_BUDGET_MS = 2, MAX_BUDGET_MS = 200, MAX_FINAL_MAINTENANCE_MS = 10000 };
/* Fewer samples of a link make a chunk that is mostly overhead, and more make a restart slow. */
enum { SAMPLES_PER_CHUNK = 128, SAMPLES_PER_LAST_CHUNK = 16, MIN_SEALED_SAMPLES = 2048 };
/* While many send at once, a short wait makes for far fewer commits. A lone sender never waits. */
enum { MANY_WAITERS = 4, BUSY_COMMIT_GAP_MS = 4 };
enum { SEAL_AT_LEAST_EVERY_MS = 3600000 };

typedef struct {
    kbn_done *done;
    void *context;
    uint64_t commit;
} commit_waiter;
typedef KBN_ARRAY(commit_waiter) commit_waiters;

struct kbn_committer {
    kbn_engine *engine;
    kbn_store *store;
    kbn_wakeup *wakeup;
    kbn_worker worker;
    kbn_store_status status;
    uint64_t begun, stored; /* These are the numbers of the last commits that began and that succeeded. */
    commit_waiters waiters;
    void (*notify)(void *context);
    void *notify_context;
    bool failing; /* The last commit failed, and `batch` still holds its records. */
    kbn_error failure;
    bool stalled; /* The worker has been busy for too long. */
    int64_t job_began_ms, extend_ms;
    int64_t next_commit_ms, maintain_ms, sealed_ms;
    bool commit_was_last, maintenance_failing, stopped;
    kbn_buffer catalog;
    uint64_t catalog_reloads; /* The catalog was made after so many of the engine's reloads. */
    bool is_catalog_unstored;
    /* The fields below belong to the worker while it is busy. */
    kbn_store_batch batch;
    kbn_uplink_sync *spools;
    uint64_t last_event;
    kbn_store_retention retention;
    int64_t budget_ms;
    bool succeeded, more_maintenance;
    kbn_error err;
};

static void make_catalog(kbn_committer *self, kbn_cursor before) {
    const kbn_mesh *mesh = self->engine->mesh;
    kbn_buffer catalog = {0};
    kbn_catalog_encode(mesh, before, kbn_wall_ms(),
                       KBN_MAX(mesh->aggregator.keep_samples_ms, mesh->aggregator.keep_summaries_ms),
                       &catalog);
    self->is_catalog_unstored |= catalog.size != kbn_cursor_left(before) ||
                                 memcmp(kbn_buffer_text(&catalog), before.at, catalog.size) != 0;
    kbn_buffer_free(&self->catalog);
    self->catalog = catalog;
    self->catalog_reloads = self->engine->reloads;
}

const kbn_buffer *kbn_committer_catalog(kbn_committer *self) {
    if (self->catalog_reloads != self->engine->reloads)
        make_catalog(self, kbn_cursor_of(&self->catalog));
    return &self->catalog;
}

kbn_committer *kbn_committer_open(uv_loop_t *loop, kbn_engine *engine, kbn_store *store, kbn_wakeup *wakeup) {
    int64_t now_ms = kbn_steady_ms();
    kbn_committer *self = kbn_alloc(1, sizeof *self);
    *self = (kbn_committer){.engine = engine,
                            .store = store,
                            .wakeup = wakeup,
                            .status = kbn_store_get_status(store),
                            .maintain_ms = now_ms,
                            .sealed_ms = now_ms};
    make_catalog(self, kbn_store_first_catalog(store));
    kbn_worker_open(&self->worker, loop, self);
    return self;
}

static kbn_store_retention retention_of(const kbn_engine *engine) {
    const kbn_aggregator_settings *settings = &engine->mesh->aggregator;
    return (kbn_store_retention){.keep_samples_ms = settings->keep_samples_ms,
                                 .keep_summaries_ms = settings->keep_summaries_ms,
                                 .max_bytes = settings->max_disk_bytes};
}

bool kbn_committer_can_store(const kbn_committer *self, kbn_error *err) {
    if (self->stopped)
        return kbn_fail_as(err, KBN_FAULT_UNAVAILABLE, "the aggregator is stopping");
    if (self->failing)
        return kbn_fail_as(err, KBN_FAULT_UNAVAILABLE, "%s", self->failure.text);
    if (self->stalled)
        return kbn_fail_as(err, KBN_FAULT_UNAVAILABLE, "the disk has not answered for %d s",
                           STALLED_MS / 1000);
    if (self->engine->journal->records.size > MAX_UNSTORED_BYTES)
        return kbn_fail_as(err, KBN_FAULT_UNAVAILABLE, "the disk cannot keep up with the reports");
    return true;
}

static bool is_failing(const kbn_committer *self) {
    return self->failing || self->stalled;
}

/* The worker only reads the batch. */
bool kbn_committer_may_preview(const kbn_committer *self) {
    return is_failing(self) && !self->stopped &&
           self->batch.records.size + self->engine->journal->records.size <= 2 * (size_t)MAX_UNSTORED_BYTES;
}

static bool has_unstored_changes(const kbn_committer *self) {
    const kbn_journal_buffer *journal = self->engine->journal;
    return journal->records.size || journal->wants_checkpoint || self->is_catalog_unstored || self->failing;
}

uint64_t kbn_committer_covering_commit(const kbn_committer *self) {
    return has_unstored_changes(self) ? self->begun + 1 : self->begun;
}

bool kbn_committer_has_stored(const kbn_committer *self, uint64_t commit) {
    return commit <= self->stored;
}

kbn_history_reach kbn_committer_history_reach(const kbn_committer *self) {
    return self->status.reach;
}

void kbn_committer_on_events(kbn_committer *self, void (*notify)(void *context), void *context) {
    self->notify = notify;
    self->notify_context = context;
}

void kbn_committer_when_stored(kbn_committer *self, kbn_done *done, void *context) {
    KBN_APPEND(
        self->waiters,
        (commit_waiter){.done = done, .context = context, .commit = kbn_committer_covering_commit(self)});
    kbn_wakeup_request(self->wakeup);
}

void kbn_committer_release_waiters(kbn_committer *self) {
    /* A callback may begin a new wait, so the list is taken out first. */
    commit_waiters waiting = self->waiters;
    self->waiters = (commit_waiters){0};
    KBN_EACH (waiter, waiting) {
        kbn_error err;
        if (kbn_committer_has_stored(self, waiter->commit))
            waiter->done(waiter->context, NULL);
        else if ((is_failing(self) || self->stopped) && !kbn_committer_can_store(self, &err))
            waiter->done(waiter->context, &err);
        else
            KBN_APPEND(self->waiters, *waiter);
    }
    free(waiting.items);
}

static bool is_time_to_seal(const kbn_committer *self, kbn_instant now) {
    int64_t links = (int64_t)self->engine->network.link_count;
    int64_t samples_per_link = self->stopped ? SAMPLES_PER_LAST_CHUNK : SAMPLES_PER_CHUNK;
    if (self->status.unsealed_samples >= KBN_MAX(links * samples_per_link, MIN_SEALED_SAMPLES))
        return true;
    kbn_store_retention retention = retention_of(self->engine);
    if (self->status.unsealed_bytes >= kbn_store_max_journal_bytes(&retention))
        return true;
    return self->status.unsealed_bytes &&
           now.steady_ms - self->sealed_ms >= KBN_MIN(SEAL_AT_LEAST_EVERY_MS, retention.keep_samples_ms);
}

/* The new records go behind those of a failed commit. Usually there are none, and the buffers are swapped. */
static void take_records(kbn_store_batch *batch, kbn_journal_buffer *journal) {
    if (batch->records.size) {
        kbn_buffer_add(&batch->records, kbn_buffer_text(&journal->records), journal->records.size);
        kbn_buffer_truncate(&journal->records, 0);
    } else {
        kbn_buffer spare = batch->records;
        batch->records = journal->records;
        journal->records = spare;
    }
}

/* A failed commit leaves its catalog in the batch, unless there is a newer one. */
static void take_catalog(kbn_committer *self) {
    const kbn_buffer *catalog = kbn_committer_catalog(self);
    if (!self->is_catalog_unstored)
        return;
    kbn_buffer_truncate(&self->batch.catalog, 0);
    kbn_buffer_add(&self->batch.catalog, kbn_buffer_text(catalog), catalog->size);
    self->batch.has_catalog = true;
    self->is_catalog_unstored = false;
}

static void prepare_commit(kbn_committer *self, kbn_uplink *uplink, kbn_instant now) {
    assert(self->failing ? self->stored < self->begun : self->stored == self->begun);
    assert(self->failing || self->batch.records.size == 0);
    assert(self->batch.checkpoint.size == 0);
    kbn_journal_buffer *journal = self->engine->journal;
    take_records(&self->batch, journal);
    take_catalog(self);
    self->batch.seal = !self->failing && is_time_to_seal(self, now);
    if (self->batch.seal || journal->wants_checkpoint)
        kbn_checkpoint_encode(self->engine, now, &self->batch.checkpoint);
    journal->wants_checkpoint = false;
    if (uplink)
        self->spools = kbn_uplink_begin_sync(uplink);
    self->last_event = self->engine->events.newest;
    self->commit_was_last = true;
    self->begun++;
    self->next_commit_ms = now.steady_ms + (self->waiters.count >= MANY_WAITERS ? BUSY_COMMIT_GAP_MS : 0);
}

/* The parents' spools are synced first, because a report that the store has is a duplicate when it comes
 * again, and is not spooled again. */
static void commit(void *context) {
    kbn_committer *self = context;
    kbn_uplink_run_sync(self->spools);
    self->succeeded = kbn_store_commit(self->store, &self->batch, &self->err);
}

static void on_failure(kbn_committer *self) {
    if (!self->failing)
        kbn_log_error("%s; refusing reports until it works again", self->err.text);
    self->failing = true;
    self->failure = self->err;
    self->next_commit_ms = kbn_steady_ms() + RETRY_MS;
    if (self->batch.checkpoint.size)
        self->engine->journal->wants_checkpoint = true;
}

static void notify_of_events(const kbn_committer *self, uint64_t released_before) {
    if (self->engine->events.released > released_before && self->notify && !self->stopped)
        self->notify(self->notify_context);
}

static void on_success(kbn_committer *self) {
    if (self->failing)
        kbn_log_info("the store works again");
    self->failing = false;
    self->stored = self->begun;
    if (self->batch.seal)
        self->sealed_ms = self->maintain_ms = kbn_steady_ms();
    self->batch.has_catalog = false;
    kbn_buffer_free(&self->batch.catalog);
    kbn_buffer_truncate(&self->batch.records, 0);
    if (self->batch.records.capacity > KEPT_BUFFER_BYTES)
        kbn_buffer_free(&self->batch.records);
    uint64_t released = self->engine->events.released;
    kbn_event_log_mark_stored(&self->engine->events, self->last_event);
    notify_of_events(self, released);
}

static void on_committed(void *context) {
    kbn_committer *self = context;
    kbn_uplink_end_sync(self->spools);
    self->spools = NULL;
    self->status = kbn_store_get_status(self->store);
    if (self->succeeded)
        on_success(self);
    else
        on_failure(self);
    kbn_buffer_free(&self->batch.checkpoint);
    kbn_committer_release_waiters(self);
}

static void maintain(void *context) {
    kbn_committer *self = context;
    self->succeeded = kbn_store_maintain(self->store, &self->retention, kbn_wall_ms(), self->budget_ms, false,
                                         &self->more_maintenance, &self->err);
}

static void on_maintained(void *context) {
    kbn_committer *self = context;
    if (!self->succeeded && !self->maintenance_failing)
        kbn_log_warning("history cannot be tidied: %s", self->err.text);
    self->maintenance_failing = !self->succeeded;
    self->status = kbn_store_get_status(self->store);
    self->maintain_ms = kbn_steady_ms() + (self->succeeded && self->more_maintenance ? 0 : MAINTAIN_EVERY_MS);
}

void kbn_committer_review(kbn_committer *self, kbn_instant now) {
    kbn_engine *engine = self->engine;
    bool was_stalled = self->stalled, was_failing = engine->network.store_is_failing;
    self->stalled = self->worker.busy && now.steady_ms - self->job_began_ms >= STALLED_MS;
    if (self->stalled && !was_stalled)
        kbn_log_error("the disk has not answered for %d s; refusing reports until it does",
                      STALLED_MS / 1000);
    /* A broker is not silent while its reports are left in the stream, or are refused unseen. */
    bool is_blind = engine->mesh->jetstream.urls.count || !kbn_committer_may_preview(self);
    if (is_failing(self) && (!was_failing || (is_blind && now.steady_ms >= self->extend_ms))) {
        self->extend_ms = now.steady_ms + RETRY_MS;
        kbn_network_extend_deadlines(&engine->network, self->extend_ms + KBN_RECONNECT_GRACE_MS);
    }
    kbn_engine_set_store_failing(engine, is_failing(self), now);
    uint64_t released = engine->events.released;
    if (is_failing(self))
        engine->events.released = engine->events.newest;
    notify_of_events(self, released);
}

/* Commits and maintenance take turns, and maintenance may take as long as it had to wait. */
int64_t kbn_committer_poll(kbn_committer *self, kbn_uplink *uplink, kbn_instant now) {
    if (self->worker.busy)
        return self->stalled ? now.steady_ms + RETRY_MS : self->job_began_ms + STALLED_MS;
    self->job_began_ms = now.steady_ms;
    int64_t commit_ms =
        has_unstored_changes(self) || is_time_to_seal(self, now) ? self->next_commit_ms : KBN_NEVER;
    bool may_commit = now.steady_ms >= commit_ms;
    if (now.steady_ms >= self->maintain_ms && (self->commit_was_last || !may_commit)) {
        int64_t waited_ms = now.steady_ms - self->maintain_ms;
        self->budget_ms = KBN_MAX(MIN_BUDGET_MS, KBN_MIN(waited_ms, MAX_BUDGET_MS));
        self->retention = retention_of(self->engine);
        self->commit_was_last = false;
        kbn_worker_run(&self->worker, maintain, on_maintained);
    } else if (may_commit) {
        prepare_commit(self, uplink, now);
        kbn_worker_run(&self->worker, commit, on_committed);
    }
    return self->worker.busy ? now.steady_ms + STALLED_MS : KBN_MIN(self->maintain_ms, commit_ms);
}

void kbn_committer_stop(kbn_committer *self) {
    /* The flag is set second, so that those who wait for the final commit are not told that there is none. */
    kbn_worker_close(&self->worker);
    self->stopped = true;
}

void kbn_committer_flush(kbn_committer *self) {
    assert(self->stopped);
    self->engine->journal->wants_checkpoint = true;
    prepare_commit(self, NULL, kbn_now());
    commit(self);
    on_committed(self);
    kbn_store_retention retention = retention_of(self->engine);
    int64_t end_ms = kbn_steady_ms() + MAX_FINAL_MAINTENANCE_MS;
    for (bool more = self->succeeded; more && kbn_steady_ms() < end_ms;)
        if (!kbn_store_maintain(self->store, &retention, kbn_wall_ms(), MAX_BUDGET_MS, true, &more, NULL))
            break;
}

void kbn_committer_free(kbn_committer *self) {
    free(self->waiters.items);
    kbn_buffer_free(&self->batch.records);
    kbn_buffer_free(&self->batch.catalog);
    kbn_buffer_free(&self->catalog);
    free(self);
}
