/* Group commit: whatever arrives while one commit is written goes into the next. */
#include <unistd.h>

#include "engine/recovery.h"
#include "kbn/base/log.h"
#include "shell/shell.h"

enum { MOST_UNSTORED_BYTES = 32 << 20, KEPT_BUFFER_BYTES = 1 << 20, RETRY_MS = 1000 };
enum { MAINTAIN_EVERY_MS = 10000, LEAST_BUDGET_MS = 2, MOST_BUDGET_MS = 200 };
/* Fewer samples of a link make a chunk that is mostly overhead, and more make a restart slow. */
enum { SAMPLES_PER_CHUNK = 128, SAMPLES_PER_LAST_CHUNK = 16, FEWEST_SEALED_SAMPLES = 2048 };
/* While many send at once, a short wait makes for far fewer commits. A lone sender never waits. */
enum { CROWD = 4, CROWDED_COMMIT_GAP_MS = 4 };
enum { SEAL_AT_LEAST_EVERY_MS = 3600000 };

static kbn_retention retention_of(const kbn_engine *engine) {
    const kbn_aggregator_settings *settings = &engine->mesh->aggregator;
    return (kbn_retention){settings->keep_samples_ms, settings->keep_summaries_ms, settings->max_disk_bytes};
}

bool kbn_aggregator_can_store(const kbn_aggregator *aggregator, kbn_error *err) {
    if (aggregator->stopped)
        return kbn_fail_as(err, KBN_FAULT_UNAVAILABLE, "the aggregator is stopping");
    if (aggregator->storing.failing)
        return kbn_fail_as(err, KBN_FAULT_UNAVAILABLE, "%s", aggregator->storing.failure.text);
    if (aggregator->engine->work->records.size > MOST_UNSTORED_BYTES)
        return kbn_fail_as(err, KBN_FAULT_UNAVAILABLE, "the disk cannot keep up with the reports");
    return true;
}

static bool has_news(const kbn_aggregator *aggregator) {
    const kbn_engine_work *work = aggregator->engine->work;
    return work->records.size || work->wants_checkpoint || aggregator->storing.failing;
}

uint64_t kbn_storing_next_commit(const kbn_aggregator *aggregator) {
    return aggregator->storing.begun + has_news(aggregator);
}

void kbn_aggregator_when_stored(kbn_aggregator *aggregator, kbn_done *done, void *context) {
    kbn_storing *s = &aggregator->storing;
    KBN_APPEND(s->waiters, (kbn_waiter){done, context, .commit = kbn_storing_next_commit(aggregator)});
    kbn_aggregator_wake(aggregator);
}

void kbn_storing_release(kbn_aggregator *aggregator) {
    kbn_storing *s = &aggregator->storing;
    kbn_waiters waiting = s->waiters;
    s->waiters = (kbn_waiters){0};
    KBN_EACH (waiter, waiting) {
        kbn_error err;
        if (waiter->commit <= s->stored)
            waiter->done(waiter->context, NULL);
        else if ((s->failing || aggregator->stopped) && !kbn_aggregator_can_store(aggregator, &err))
            waiter->done(waiter->context, &err);
        else
            KBN_APPEND(s->waiters, *waiter);
    }
    free(waiting.items);
}

static bool is_worth_sealing(const kbn_aggregator *aggregator, int64_t samples_per_link) {
    int64_t links = (int64_t)aggregator->engine->network.link_count;
    return aggregator->storing.status.unsealed_samples >=
           KBN_MAX(links * samples_per_link, FEWEST_SEALED_SAMPLES);
}

static bool is_time_to_seal(const kbn_aggregator *aggregator, kbn_instant now) {
    const kbn_storing *s = &aggregator->storing;
    kbn_retention retention = retention_of(aggregator->engine);
    return is_worth_sealing(aggregator, aggregator->stopped ? SAMPLES_PER_LAST_CHUNK : SAMPLES_PER_CHUNK) ||
           s->status.unsealed_bytes >= kbn_retention_journal_bytes(&retention) ||
           (s->status.unsealed_bytes &&
            now.steady_ms - s->sealed_ms >= KBN_MIN(SEAL_AT_LEAST_EVERY_MS, retention.keep_samples_ms));
}

static void prepare_commit(kbn_aggregator *aggregator, kbn_instant now) {
    kbn_storing *s = &aggregator->storing;
    kbn_engine_work *work = aggregator->engine->work;
    if (s->commit.records.size) {
        kbn_buffer_add(&s->commit.records, kbn_buffer_text(&work->records), work->records.size);
        kbn_buffer_truncate(&work->records, 0);
    } else {
        kbn_buffer spare = s->commit.records;
        s->commit.records = work->records;
        work->records = spare;
    }
    s->commit.seal = !s->failing && is_time_to_seal(aggregator, now);
    if (s->commit.seal || work->wants_checkpoint)
        kbn_checkpoint_encode(aggregator->engine, now, &s->commit.checkpoint);
    work->wants_checkpoint = false;
    if (aggregator->cluster.uplink)
        kbn_uplink_begin_sync(aggregator->cluster.uplink, &s->spools);
    s->last_event = aggregator->engine->events.newest;
    s->commit_was_last = true;
    s->begun++;
    s->next_commit_ms = now.steady_ms + (s->waiters.count >= CROWD ? CROWDED_COMMIT_GAP_MS : 0);
}

/* The parents' spools come first: a report that the store has is a repeat, and is not spooled again. */
static void commit(void *context) {
    kbn_storing *s = &((kbn_aggregator *)context)->storing;
    KBN_EACH (descriptor, s->spools) {
        if (fdatasync(*descriptor) != 0)
            kbn_log_warning(
                "a parent's spool cannot be synced, so a power cut could lose its newest reports");
        close(*descriptor);
    }
    s->spools.count = 0;
    s->succeeded = kbn_store_commit(s->store, &s->commit, &s->err);
}

static void on_failure(kbn_aggregator *aggregator) {
    kbn_storing *s = &aggregator->storing;
    if (!s->failing)
        kbn_log_error("%s; refusing reports until it works again", s->err.text);
    s->failing = true;
    s->failure = s->err;
    s->next_commit_ms = kbn_steady_ms() + RETRY_MS;
    /* Those whose reports we refuse are not silent. */
    kbn_engine_await_senders(aggregator->engine, s->next_commit_ms + KBN_RECONNECT_GRACE_MS);
    aggregator->engine->work->wants_checkpoint |= s->commit.checkpoint.size > 0;
}

static void on_success(kbn_aggregator *aggregator) {
    kbn_storing *s = &aggregator->storing;
    if (s->failing)
        kbn_log_info("the store works again");
    s->failing = false;
    s->stored = s->begun;
    if (s->commit.seal)
        s->sealed_ms = s->maintain_ms = kbn_steady_ms();
    kbn_buffer_truncate(&s->commit.records, 0);
    if (s->commit.records.capacity > KEPT_BUFFER_BYTES)
        kbn_buffer_free(&s->commit.records);
    kbn_event_log *events = &aggregator->engine->events;
    bool news = s->last_event > events->stored;
    events->stored = s->last_event;
    if (news && aggregator->notify && !aggregator->stopped)
        aggregator->notify(aggregator->notify_context);
}

static void on_committed(void *context) {
    kbn_aggregator *aggregator = context;
    kbn_storing *s = &aggregator->storing;
    s->status = kbn_store_get_status(s->store);
    (s->succeeded ? on_success : on_failure)(aggregator);
    kbn_buffer_free(&s->commit.checkpoint);
    kbn_storing_release(aggregator);
}

static void maintain(void *context) {
    kbn_storing *s = &((kbn_aggregator *)context)->storing;
    s->succeeded =
        kbn_store_maintain(s->store, &s->retention, kbn_wall_ms(), s->budget_ms, false, &s->more, &s->err);
}

static void on_maintained(void *context) {
    kbn_storing *s = &((kbn_aggregator *)context)->storing;
    if (!s->succeeded && !s->maintenance_failing)
        kbn_log_warning("history cannot be tidied: %s", s->err.text);
    s->maintenance_failing = !s->succeeded;
    s->status = kbn_store_get_status(s->store);
    s->maintain_ms = kbn_steady_ms() + (s->succeeded && s->more ? 0 : MAINTAIN_EVERY_MS);
}

/* Commits and maintenance take turns, and maintenance may take as long as it had to wait. */
int64_t kbn_storing_look(kbn_aggregator *aggregator, kbn_instant now) {
    kbn_storing *s = &aggregator->storing;
    if (s->worker.busy)
        return KBN_NEVER;
    int64_t commit_ms =
        has_news(aggregator) || is_time_to_seal(aggregator, now) ? s->next_commit_ms : KBN_NEVER;
    bool may_commit = now.steady_ms >= commit_ms;
    if (now.steady_ms >= s->maintain_ms && (s->commit_was_last || !may_commit)) {
        int64_t waited_ms = now.steady_ms - s->maintain_ms;
        s->budget_ms = KBN_MAX(LEAST_BUDGET_MS, KBN_MIN(waited_ms, MOST_BUDGET_MS));
        s->retention = retention_of(aggregator->engine);
        s->commit_was_last = false;
        kbn_worker_run(&s->worker, maintain, on_maintained);
    } else if (may_commit) {
        prepare_commit(aggregator, now);
        kbn_worker_run(&s->worker, commit, on_committed);
    }
    return s->worker.busy ? KBN_NEVER : KBN_MIN(s->maintain_ms, commit_ms);
}

void kbn_storing_stop(kbn_aggregator *aggregator) {
    enum { MOST_TIDYING_MS = 10000 };
    kbn_storing *s = &aggregator->storing;
    aggregator->engine->work->wants_checkpoint = true;
    prepare_commit(aggregator, kbn_now());
    commit(aggregator);
    on_committed(aggregator);
    s->retention = retention_of(aggregator->engine);
    int64_t end_ms = kbn_steady_ms() + MOST_TIDYING_MS;
    for (bool more = s->succeeded; more && kbn_steady_ms() < end_ms;)
        more =
            kbn_store_maintain(s->store, &s->retention, kbn_wall_ms(), MOST_BUDGET_MS, true, &more, NULL) &&
            more;
}
