#include "engine/recovery.h"
#include "shell/shell.h"

/* A tick looks at every link and alert, so many deadlines in a row share one. */
enum { LINKS_PER_TICK_MS = 1000, READER_CHILDREN = 2, RULE_CHILDREN = 2 };

static void on_awake(uv_idle_t *handle) {
    uv_idle_stop(handle);
}

void kbn_aggregator_wake(kbn_aggregator *aggregator) {
    if (!aggregator->stopped)
        uv_idle_start(&aggregator->stay_awake, on_awake);
}

/* A late alarm shows that we were not running: in a paused machine, say. Reports then wait to be read, and
 * their senders may have backed off for about as long. */
static void on_alarm(uv_timer_t *alarm) {
    enum { PAUSE_MS = 1000 };
    kbn_aggregator *aggregator = alarm->data;
    int64_t now_ms = kbn_steady_ms(), late_ms = now_ms - aggregator->alarm_ms;
    if (late_ms >= PAUSE_MS)
        kbn_engine_await_senders(aggregator->engine,
                                 now_ms + KBN_MIN(PAUSE_MS + late_ms, KBN_RECONNECT_GRACE_MS));
    aggregator->alarm_ms = KBN_NEVER;
}

static int64_t next_tick_ms(const kbn_aggregator *aggregator) {
    const kbn_engine *engine = aggregator->engine;
    size_t size = engine->network.link_count + kbn_table_count(&engine->alerts);
    return KBN_MAX(engine->work->due_ms, aggregator->ticked_ms + (int64_t)(size / LINKS_PER_TICK_MS));
}

static int64_t look_at_notifier(kbn_aggregator *aggregator, kbn_instant now) {
    return kbn_cluster_may_notify(&aggregator->cluster) ? kbn_notifier_look(aggregator->notifier, now)
                                                        : KBN_NEVER;
}

static void before_sleep(uv_prepare_t *handle) {
    kbn_aggregator *aggregator = handle->data;
    kbn_instant now = kbn_now();
    if (now.steady_ms >= next_tick_ms(aggregator)) {
        kbn_engine_tick(aggregator->engine, now);
        aggregator->ticked_ms = now.steady_ms;
    }
    kbn_storing_release(aggregator);
    kbn_background_release(aggregator, now);
    if (aggregator->stopped)
        return;
    /* Storing comes last, as the others may give it something to store. */
    static int64_t (*const looks[])(kbn_aggregator *, kbn_instant) = {
        kbn_cluster_look, look_at_notifier, kbn_background_look, kbn_coordinating_look, kbn_storing_look};
    int64_t next_ms = next_tick_ms(aggregator);
    for (size_t i = 0; i < KBN_COUNT(looks); i++) {
        int64_t wanted_ms = looks[i](aggregator, now);
        next_ms = KBN_MIN(next_ms, wanted_ms);
    }
    next_ms = KBN_MAX(next_ms, now.steady_ms + 1);
    if (next_ms < aggregator->alarm_ms) {
        aggregator->alarm_ms = next_ms;
        uv_update_time(handle->loop);
        uv_timer_start(&aggregator->alarm, on_alarm, (uint64_t)(next_ms - now.steady_ms), 0);
    }
}

static bool recover(void *recovery, kbn_record_kind kind, kbn_cursor content) {
    return kbn_recovery_add(recovery, kind, content);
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
    kbn_instant now = kbn_now();
    kbn_aggregator *a = kbn_alloc(1, sizeof *a);
    *a = (kbn_aggregator){
        .engine = kbn_recovery_finish(&recovery, mesh, rules, now),
        .alarm_ms = KBN_NEVER,
        .storing = {store, .status = kbn_store_get_status(store), .maintain_ms = now.steady_ms,
                    .sealed_ms = now.steady_ms},
        .together.aggregator = a,
        .alone.aggregator = a,
        .rule_children = {loop, .most_running = RULE_CHILDREN},
        .reader_children = {loop, .most_running = READER_CHILDREN},
    };
    a->notifier = kbn_notifier_open(loop, a->engine, store);
    kbn_worker_open(&a->storing.worker, loop, a);
    kbn_worker_open(&a->planning.worker, loop, a);
    kbn_worker_open(&a->coordinating.worker, loop, a);
    uv_prepare_init(loop, &a->before_sleep);
    uv_idle_init(loop, &a->stay_awake);
    uv_timer_init(loop, &a->alarm);
    a->before_sleep.data = a->alarm.data = a;
    uv_prepare_start(&a->before_sleep, before_sleep);
    return a;
}

void kbn_aggregator_stop(kbn_aggregator *aggregator) {
    if (aggregator->stopped)
        return;
    /* First, so that those who wait for the next commit are not yet told that there is none. */
    kbn_worker_close(&aggregator->storing.worker);
    aggregator->stopped = true;
    kbn_cluster_stop(&aggregator->cluster);
    kbn_notifier_close(aggregator->notifier);
    kbn_background_stop(aggregator);
    kbn_worker_close(&aggregator->coordinating.worker);
    kbn_storing_stop(aggregator);
    uv_close((uv_handle_t *)&aggregator->before_sleep, NULL);
    uv_close((uv_handle_t *)&aggregator->stay_awake, NULL);
    uv_close((uv_handle_t *)&aggregator->alarm, NULL);
}

void kbn_aggregator_free(kbn_aggregator *aggregator) {
    if (!aggregator)
        return;
    /* For whoever began to wait after the stop. */
    kbn_storing_release(aggregator);
    kbn_background_release(aggregator, kbn_now());
    kbn_store_close(aggregator->storing.store);
    kbn_buffer_free(&aggregator->storing.commit.records);
    kbn_coordinating_free(&aggregator->coordinating);
    free(aggregator->storing.spools.items);
    kbn_engine_free(aggregator->engine);
    free(aggregator->together.rules.items);
    free(aggregator->alone.rules.items);
    free(aggregator);
}

kbn_engine *kbn_aggregator_engine(kbn_aggregator *aggregator) {
    return aggregator->engine;
}

const char *kbn_aggregator_id(const kbn_aggregator *aggregator) {
    return kbn_store_id(aggregator->storing.store);
}

const char *kbn_aggregator_store_path(const kbn_aggregator *aggregator) {
    return kbn_store_path(aggregator->storing.store);
}

static bool take(kbn_aggregator *aggregator, const kbn_grant *grant, const kbn_report_batch *batch,
                 int64_t sender_wall_ms, kbn_error *err) {
    KBN_EACH (report, batch->reports)
        if (!kbn_may_report(grant, report->broker))
            return kbn_fail_as(err, KBN_FAULT_DENIED, "this token may not report for \"%s\"", report->broker);
    return kbn_engine_take(aggregator->engine, batch->reports.items, batch->reports.count, sender_wall_ms,
                           kbn_now(), err);
}

bool kbn_aggregator_ingest(kbn_aggregator *aggregator, const kbn_grant *grant, const char *body, size_t size,
                           int64_t sender_wall_ms, kbn_error *err) {
    KBN_AUTO(kbn_report_batch_free) kbn_report_batch batch = {0};
    const kbn_buffer *records = &aggregator->engine->work->records;
    size_t size_before = records->size;
    bool taken = kbn_aggregator_can_store(aggregator, err) && kbn_report_parse(body, size, &batch, err) &&
                 take(aggregator, grant, &batch, sender_wall_ms, err);
    if (aggregator->cluster.uplink)
        kbn_uplink_take(aggregator->cluster.uplink,
                        kbn_cursor_over(kbn_buffer_text(records) + size_before, records->size - size_before));
    aggregator->engine->counters.refused_requests += !taken;
    aggregator->engine->counters.ignored_attributes += taken ? batch.ignored : 0;
    return taken;
}

void kbn_aggregator_on_events(kbn_aggregator *aggregator, void (*notify)(void *context), void *context) {
    aggregator->notify = notify;
    aggregator->notify_context = context;
}

void kbn_aggregator_isolate(kbn_aggregator *aggregator, int64_t limit_ms, kbn_isolated_job *job,
                            kbn_isolated_done *done, void *context) {
    kbn_isolation_add(&aggregator->reader_children, limit_ms, job, done, context);
}

bool kbn_aggregator_read_history(kbn_aggregator *aggregator, const kbn_history_query *query,
                                 kbn_series *series, kbn_error *err) {
    KBN_AUTO(kbn_past_free) kbn_past past = {0};
    if (!kbn_store_read_history(aggregator->storing.store, query, &past, err))
        return false;
    KBN_TABLE_EACH (kbn_link_past, link, past.links) {
        *series = link->series;
        link->series = (kbn_series){0};
        return true;
    }
    return kbn_fail_as(err, KBN_FAULT_MISSING, "there is no link %s", kbn_link_describe(&query->link).text);
}

bool kbn_aggregator_read_past(kbn_aggregator *aggregator, const kbn_history_query *query, kbn_past *past,
                              kbn_error *err) {
    return kbn_store_read_history(aggregator->storing.store, query, past, err);
}

bool kbn_aggregator_read_events(kbn_aggregator *aggregator, uint64_t before, kbn_event_visitor *visit,
                                void *context, kbn_error *err) {
    return kbn_store_read_events(aggregator->storing.store, before, visit, context, err);
}

kbn_history_reach kbn_aggregator_history_reach(const kbn_aggregator *aggregator) {
    return aggregator->storing.status.reach;
}
