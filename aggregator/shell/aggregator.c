/* The aggregator owns the engine, the store and the parts of the shell. At the end of each turn of the event
 * loop it polls every part: each starts what the engine needs, and returns the time of its next poll. No part
 * calls back into this file. */
#include "kbn/aggregator/aggregator.h"

#include "availability/query.h"
#include "engine/incident_review.h"
#include "engine/journal_buffer.h"
#include "engine/network_edit.h"
#include "engine/recovery.h"
#include "engine/schedule.h"
#include "notify/notifier.h"
#include "shell/background.h"
#include "shell/backtester.h"
#include "shell/channel_planner.h"
#include "shell/cluster.h"

/* A tick visits every link and alert, so in a large network several deadlines share one tick. */
enum { LINKS_PER_TICK_MS = 1000 };
/* So does a review of incidents, at a higher cost for each. */
enum { LINKS_PER_REVIEW_MS = 50, ALERTS_PER_REVIEW_MS = 5, MAX_REVIEW_GAP_MS = 1000 };
enum { READER_CHILDREN = 2 };
/* A timer that is this late shows that the process was not running. */
enum { PAUSE_MS = 1000 };

struct kbn_aggregator {
    kbn_engine *engine;
    kbn_store *store;
    uv_prepare_t before_sleep;
    uv_timer_t timer;
    kbn_wakeup wakeup;
    int64_t timer_ms, ticked_ms, reviewed_ms;
    bool stopped;
    kbn_committer *committer;
    kbn_background *background;
    kbn_channel_planner *channel_planner;
    kbn_notifier *notifier;
    kbn_cluster *cluster;
    kbn_isolation reader_children;
    kbn_backtester backtester;
};

/* After a pause, such as that of a virtual machine, reports wait to be read, and their senders may have
 * backed off for about as long. Their brokers are not silent. */
static void on_timer(uv_timer_t *timer) {
    kbn_aggregator *aggregator = timer->data;
    int64_t now_ms = kbn_steady_ms(), late_ms = now_ms - aggregator->timer_ms;
    if (late_ms >= PAUSE_MS)
        kbn_network_extend_deadlines(&aggregator->engine->network,
                                     now_ms + KBN_MIN(PAUSE_MS + late_ms, KBN_RECONNECT_GRACE_MS));
    aggregator->timer_ms = KBN_NEVER;
}

static int64_t next_tick_ms(const kbn_aggregator *aggregator) {
    const kbn_engine *engine = aggregator->engine;
    size_t size = engine->network.link_count + kbn_table_count(&engine->alerts);
    return KBN_MAX(engine->schedule->next_tick_ms,
                   aggregator->ticked_ms + (int64_t)(size / LINKS_PER_TICK_MS));
}

static int64_t next_review_ms(const kbn_aggregator *aggregator) {
    const kbn_engine *engine = aggregator->engine;
    size_t gap_ms = engine->network.link_count / LINKS_PER_REVIEW_MS +
                    kbn_table_count(&engine->alerts) / ALERTS_PER_REVIEW_MS;
    return KBN_MAX(engine->schedule->incidents_due_ms,
                   aggregator->reviewed_ms + (int64_t)KBN_MIN(gap_ms, MAX_REVIEW_GAP_MS));
}

static int64_t earlier(int64_t a_ms, int64_t b_ms) {
    return KBN_MIN(a_ms, b_ms);
}

/* Returns the time at which some part wants its next poll. */
static int64_t poll_parts(kbn_aggregator *aggregator, kbn_instant now) {
    int64_t next_ms = next_tick_ms(aggregator);
    next_ms = earlier(next_ms, kbn_cluster_poll(aggregator->cluster, now));
    if (kbn_cluster_may_notify(aggregator->cluster))
        next_ms = earlier(
            next_ms, kbn_notifier_poll(aggregator->notifier, kbn_cluster_turn(aggregator->cluster), now));
    next_ms = earlier(next_ms, kbn_background_poll(aggregator->background, now));
    next_ms = earlier(next_ms, kbn_channel_planner_poll(aggregator->channel_planner, now));
    next_ms = earlier(next_ms, next_review_ms(aggregator));
    /* The committer comes last, because the others may give it something to store. */
    return earlier(next_ms,
                   kbn_committer_poll(aggregator->committer, kbn_cluster_uplink(aggregator->cluster), now));
}

static void before_sleep(uv_prepare_t *handle) {
    kbn_aggregator *aggregator = handle->data;
    kbn_instant now = kbn_now();
    if (now.steady_ms >= next_tick_ms(aggregator)) {
        kbn_engine_tick(aggregator->engine, now);
        aggregator->ticked_ms = now.steady_ms;
    }
    kbn_committer_review(aggregator->committer, now);
    if (now.steady_ms >= next_review_ms(aggregator) && !aggregator->stopped) {
        kbn_incidents_review(aggregator->engine, now);
        aggregator->reviewed_ms = kbn_steady_ms();
    }
    kbn_committer_release_waiters(aggregator->committer);
    kbn_background_release_waiters(aggregator->background, now);
    if (aggregator->stopped)
        return;
    int64_t next_ms = poll_parts(aggregator, now);
    next_ms = KBN_MAX(next_ms, now.steady_ms + 1);
    if (next_ms < aggregator->timer_ms) {
        aggregator->timer_ms = next_ms;
        uv_update_time(handle->loop);
        uv_timer_start(&aggregator->timer, on_timer, (uint64_t)(next_ms - now.steady_ms), 0);
    }
}

static bool recover(void *recovery, kbn_record_kind kind, kbn_cursor content) {
    return kbn_recovery_add(recovery, kind, content);
}

static void open_parts(kbn_aggregator *aggregator, uv_loop_t *loop) {
    kbn_engine *engine = aggregator->engine;
    kbn_wakeup *wakeup = &aggregator->wakeup;
    kbn_wakeup_open(wakeup, loop);
    aggregator->notifier = kbn_notifier_open(loop, engine, aggregator->store);
    aggregator->committer = kbn_committer_open(loop, engine, aggregator->store, wakeup);
    aggregator->background = kbn_background_open(loop, engine, wakeup);
    aggregator->channel_planner = kbn_channel_planner_open(loop, engine);
    aggregator->cluster = kbn_cluster_open(loop, engine, aggregator->committer, wakeup);
    aggregator->reader_children = (kbn_isolation){.loop = loop, .max_running = READER_CHILDREN};
    aggregator->backtester = (kbn_backtester){.loop = loop,
                                              .engine = engine,
                                              .store = aggregator->store,
                                              .committer = aggregator->committer,
                                              .children = &aggregator->reader_children};
}

kbn_aggregator *kbn_aggregator_open(uv_loop_t *loop, const char *folder, kbn_mesh *mesh, kbn_rules rules,
                                    kbn_error *err) {
    KBN_AUTO(kbn_recovery_free) kbn_recovery recovery = {0};
    kbn_store *store = kbn_store_open(folder, err);
    if (!store || !kbn_store_replay(store, recover, &recovery, err)) {
        kbn_store_close(store);
        kbn_rules_free(&rules);
        kbn_mesh_free(mesh);
        return NULL;
    }
    kbn_aggregator *aggregator = kbn_alloc(1, sizeof *aggregator);
    *aggregator = (kbn_aggregator){.engine = kbn_recovery_finish(&recovery, mesh, rules, kbn_now()),
                                   .store = store,
                                   .timer_ms = KBN_NEVER};
    open_parts(aggregator, loop);
    uv_prepare_init(loop, &aggregator->before_sleep);
    uv_timer_init(loop, &aggregator->timer);
    aggregator->before_sleep.data = aggregator->timer.data = aggregator;
    uv_prepare_start(&aggregator->before_sleep, before_sleep);
    return aggregator;
}

void kbn_aggregator_stop(kbn_aggregator *aggregator) {
    if (aggregator->stopped)
        return;
    kbn_committer_stop(aggregator->committer);
    aggregator->stopped = true;
    kbn_wakeup_close(&aggregator->wakeup);
    kbn_cluster_stop(aggregator->cluster);
    kbn_notifier_close(aggregator->notifier);
    kbn_isolation_stop(&aggregator->reader_children);
    kbn_background_stop(aggregator->background);
    kbn_channel_planner_stop(aggregator->channel_planner);
    kbn_committer_flush(aggregator->committer);
    uv_close((uv_handle_t *)&aggregator->before_sleep, NULL);
    uv_close((uv_handle_t *)&aggregator->timer, NULL);
}

void kbn_aggregator_free(kbn_aggregator *aggregator) {
    if (!aggregator)
        return;
    /* Callbacks may still use any part, so all who began to wait after the stop are called first. */
    kbn_committer_release_waiters(aggregator->committer);
    kbn_background_release_waiters(aggregator->background, kbn_now());
    kbn_cluster_free(aggregator->cluster);
    kbn_channel_planner_free(aggregator->channel_planner);
    kbn_background_free(aggregator->background);
    kbn_committer_free(aggregator->committer);
    kbn_store_close(aggregator->store);
    kbn_engine_free(aggregator->engine);
    free(aggregator);
}

static bool read_batch(const kbn_grant *grant, const char *body, size_t size, kbn_report_batch *batch,
                       kbn_error *err) {
    if (!kbn_report_parse(body, size, batch, err))
        return false;
    KBN_EACH (report, batch->reports)
        if (!kbn_may_report(grant, report->broker))
            return kbn_fail_as(err, KBN_FAULT_DENIED, "this token may not report for \"%s\"", report->broker);
    return true;
}

bool kbn_aggregator_ingest(kbn_aggregator *aggregator, const kbn_grant *grant, const char *body, size_t size,
                           int64_t sender_wall_ms, kbn_error *err) {
    KBN_AUTO(kbn_report_batch_free) kbn_report_batch batch = {0};
    kbn_engine *engine = aggregator->engine;
    if (kbn_committer_may_preview(aggregator->committer) && read_batch(grant, body, size, &batch, NULL))
        kbn_engine_preview(engine, batch.reports.items, batch.reports.count, sender_wall_ms, kbn_now());
    const kbn_buffer *records = &engine->journal->records;
    size_t size_before = records->size;
    bool accepted =
        kbn_aggregator_can_store(aggregator, err) && read_batch(grant, body, size, &batch, err) &&
        kbn_engine_ingest(engine, batch.reports.items, batch.reports.count, sender_wall_ms, kbn_now(), err);
    /* The parents get the reports that were journalled just now, which leaves out duplicates. */
    kbn_uplink *uplink = kbn_cluster_uplink(aggregator->cluster);
    if (uplink)
        kbn_uplink_forward(
            uplink, kbn_cursor_over(kbn_buffer_text(records) + size_before, records->size - size_before));
    if (accepted)
        engine->counters.ignored_attributes += batch.ignored;
    else
        engine->counters.refused_requests++;
    return accepted;
}

kbn_engine *kbn_aggregator_engine(kbn_aggregator *aggregator) {
    return aggregator->engine;
}

const char *kbn_aggregator_id(const kbn_aggregator *aggregator) {
    return kbn_store_id(aggregator->store);
}

const char *kbn_aggregator_store_path(const kbn_aggregator *aggregator) {
    return kbn_store_path(aggregator->store);
}

bool kbn_aggregator_can_store(const kbn_aggregator *aggregator, kbn_error *err) {
    return kbn_committer_can_store(aggregator->committer, err);
}

void kbn_aggregator_when_stored(kbn_aggregator *aggregator, kbn_done *done, void *context) {
    kbn_committer_when_stored(aggregator->committer, done, context);
}

void kbn_aggregator_when_settled(kbn_aggregator *aggregator, kbn_done *done, void *context) {
    kbn_background_when_settled(aggregator->background, done, context);
}

void kbn_aggregator_on_events(kbn_aggregator *aggregator, void (*notify)(void *context), void *context) {
    kbn_committer_on_events(aggregator->committer, notify, context);
}

void kbn_aggregator_isolate(kbn_aggregator *aggregator, int64_t limit_ms, kbn_isolated_job *job,
                            kbn_isolated_done *done, void *context) {
    kbn_isolation_add(&aggregator->reader_children, limit_ms, job, done, context);
}

bool kbn_aggregator_read_history(kbn_aggregator *aggregator, const kbn_history_query *query,
                                 kbn_series *series, kbn_error *err) {
    KBN_AUTO(kbn_histories_free) kbn_histories past = {0};
    if (!kbn_store_read_history(aggregator->store, query, &past, err))
        return false;
    KBN_TABLE_EACH (kbn_link_history, link, past.links) {
        *series = link->series;
        link->series = (kbn_series){0};
        return true;
    }
    return kbn_fail_as(err, KBN_FAULT_MISSING, "there is no link %s", kbn_link_describe(&query->link).text);
}

bool kbn_aggregator_read_histories(kbn_aggregator *aggregator, const kbn_history_query *query,
                                   kbn_histories *past, kbn_error *err) {
    return kbn_store_read_history(aggregator->store, query, past, err);
}

bool kbn_aggregator_read_events(kbn_aggregator *aggregator, uint64_t before, kbn_event_visitor *visit,
                                void *context, kbn_error *err) {
    return kbn_store_read_events(aggregator->store, before, visit, context, err);
}

void kbn_aggregator_copy_catalog(kbn_aggregator *aggregator, kbn_buffer *out) {
    const kbn_buffer *catalog = kbn_committer_catalog(aggregator->committer);
    kbn_buffer_add(out, kbn_buffer_text(catalog), catalog->size);
}

kbn_availability_snapshot kbn_aggregator_snapshot_for_availability(kbn_aggregator *aggregator) {
    /* The present millisecond counts, so that a report that has just been taken does. */
    kbn_availability_snapshot snapshot = {.wall_ms = kbn_wall_ms() + 1};
    kbn_aggregator_copy_catalog(aggregator, &snapshot.catalog);
    KBN_EACH (broker, aggregator->engine->network.brokers)
        if ((*broker)->listed)
            kbn_strings_add(&snapshot.sites, (*broker)->name);
    return snapshot;
}

bool kbn_aggregator_read_availability(kbn_aggregator *aggregator, const kbn_availability_snapshot *snapshot,
                                      const kbn_grant *grant, const kbn_availability_query *query,
                                      kbn_availability *availability, kbn_error *err) {
    return kbn_availability_read(aggregator->store, snapshot, grant, query, availability, err);
}

kbn_history_reach kbn_aggregator_history_reach(const kbn_aggregator *aggregator) {
    return kbn_committer_history_reach(aggregator->committer);
}

void kbn_aggregator_backtest(kbn_aggregator *aggregator, const kbn_grant *grant, const kbn_rule_spec *spec,
                             int64_t start_wall_ms, int64_t end_wall_ms, kbn_backtest_done *done,
                             void *context) {
    kbn_backtester_start(&aggregator->backtester, grant, spec, start_wall_ms, end_wall_ms, done, context);
}

kbn_coordinator *kbn_aggregator_coordinator(kbn_aggregator *aggregator) {
    return kbn_channel_planner_coordinator(aggregator->channel_planner);
}

bool kbn_aggregator_join(kbn_aggregator *aggregator, const kbn_cluster_secrets *secrets, kbn_error *err) {
    return kbn_cluster_configure(aggregator->cluster, secrets, kbn_store_path(aggregator->store), err);
}

const kbn_contacts *kbn_aggregator_contacts(const kbn_aggregator *aggregator) {
    return kbn_cluster_contacts(aggregator->cluster);
}

bool kbn_aggregator_is_peer_key(const kbn_aggregator *aggregator, const char *secret) {
    return kbn_cluster_is_peer_key(aggregator->cluster, secret);
}

bool kbn_aggregator_answer_peer(kbn_aggregator *aggregator, const kbn_buffer *question, kbn_buffer *answer,
                                kbn_error *err) {
    return kbn_cluster_answer_peer(aggregator->cluster, question, answer, err);
}

void kbn_aggregator_when_shared(kbn_aggregator *aggregator, kbn_done *done, void *context) {
    kbn_cluster_when_shared(aggregator->cluster, done, context);
}
