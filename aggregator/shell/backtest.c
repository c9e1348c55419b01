/* A native rule sees one broker only, so it is replayed exactly, broker by broker, on a worker thread. Any
 * other needs all brokers at once and may never end: it gets means, and a child that can be killed. */
#include "kbn/aggregator/backtest.h"

#include <string.h>

#include "shell/shell.h"
#include "trial/episodes.h"
#include "trial/replay.h"

enum { MOST_STEPS = 720, LEAST_STEP_MS = 1000, MOST_EVENT_BYTES = 16 << 20, FULL_REPORT_EVERY_MS = 60000 };

typedef struct {
    char *name;
    int64_t interval_ms;
} sender;

typedef struct {
    uv_work_t work;
    kbn_aggregator *aggregator;
    kbn_backtest_done *done;
    void *context;
    kbn_mesh *labels; /* of the brokers that the reader sees */
    kbn_rule *rule;
    KBN_ARRAY(sender) senders;
    int64_t start_wall_ms, end_wall_ms, step_ms;
    size_t replayed, samples;
    kbn_past past;
    kbn_buffer events;
    bool failed;
    kbn_error err;
} backtest;

static kbn_replay replay_of(backtest *b, const kbn_mesh_broker *brokers, size_t count, int64_t interval_ms,
                            kbn_buffer *events) {
    kbn_rule *rule = kbn_rule_compile(&b->rule->spec, b->labels, &(kbn_problems){0});
    return (kbn_replay){kbn_mesh_of_labels(brokers, count), rule, interval_ms, .events = events};
}

typedef struct {
    kbn_replay replay;
    int64_t deadline_ms;
} timed_replay;

static bool is_within_bounds(const kbn_buffer *events, int64_t deadline_ms) {
    return events->size < MOST_EVENT_BYTES && kbn_steady_ms() < deadline_ms;
}

static bool replay_part(void *context, const kbn_past *past) {
    timed_replay *t = context;
    kbn_replay_add(&t->replay, past);
    return is_within_bounds(t->replay.events, t->deadline_ms);
}

/* Returns false, and leaves no events, if it could not finish. */
static bool replay_broker(backtest *b, const sender *s, int64_t deadline_ms) {
    const kbn_mesh_broker *settings = kbn_mesh_find_broker(b->labels, s->name, NULL);
    timed_replay t = {replay_of(b, settings, settings != NULL, s->interval_ms, &b->events), deadline_ms};
    size_t before = b->events.size;
    kbn_history_query query = {{.from = s->name}, b->start_wall_ms, b->end_wall_ms, .step_ms = 0};
    b->failed = !kbn_store_scan_history(b->aggregator->storing.store, &query, replay_part, &t, &b->err);
    kbn_replay_finish(&t.replay, b->end_wall_ms);
    bool whole = !b->failed && is_within_bounds(&b->events, deadline_ms);
    b->samples += whole ? t.replay.samples : 0;
    if (!whole)
        kbn_buffer_truncate(&b->events, before);
    return whole;
}

static bool read_broker(backtest *b, const sender *s, int64_t deadline_ms) {
    kbn_history_query query = {{.from = s->name}, b->start_wall_ms, b->end_wall_ms, .step_ms = b->step_ms};
    b->failed = !kbn_store_read_history(b->aggregator->storing.store, &query, &b->past, &b->err);
    return !b->failed && kbn_steady_ms() < deadline_ms;
}

static void work(uv_work_t *request) {
    backtest *b = request->data;
    int64_t deadline_ms = kbn_steady_ms() + KBN_BACKTEST_LIMIT_MS;
    while (!b->failed && b->replayed < b->senders.count &&
           (b->rule->native ? replay_broker : read_broker)(b, &b->senders.items[b->replayed], deadline_ms))
        b->replayed++;
    if (!b->failed && b->replayed < b->senders.count && (b->replayed == 0 || !b->rule->native))
        b->failed = !kbn_fail(&b->err, "that is too much history to replay in %d s; choose a shorter time",
                              KBN_BACKTEST_LIMIT_MS / 1000);
}

static bool replay_all(void *context, kbn_buffer *out, kbn_error *err) {
    backtest *b = context;
    int64_t interval_ms = b->step_ms;
    KBN_EACH (s, b->senders)
        interval_ms = KBN_MAX(interval_ms, s->interval_ms);
    kbn_replay replay = replay_of(b, b->labels->brokers.items, b->labels->brokers.count, interval_ms, out);
    kbn_replay_add(&replay, &b->past);
    kbn_replay_finish(&replay, b->end_wall_ms);
    return out->size < MOST_EVENT_BYTES || kbn_fail(err, "it would have fired too often to list");
}

static xmlNode *result_of(const backtest *b, const kbn_buffer *events) {
    xmlNode *root = kbn_document_new("backtest");
    size_t samples = b->samples;
    KBN_TABLE_EACH (kbn_link_past, link, b->past.links)
        samples += link->series.rows;
    kbn_set_text(root, "rule", b->rule->spec.name);
    kbn_set_time(root, "start", b->start_wall_ms);
    kbn_set_time(root, "end", b->end_wall_ms);
    kbn_set_integer(root, "samples", (int64_t)samples);
    kbn_set_integer(root, "brokers", (int64_t)b->replayed);
    kbn_set_integer(root, "brokers_skipped", (int64_t)(b->senders.count - b->replayed));
    if (!b->rule->native)
        kbn_set_integer(root, "step_ms", b->step_ms);
    kbn_episodes_view(kbn_cursor_of(events), b->end_wall_ms, root);
    return root;
}

static void finish(void *context, kbn_buffer *events, const kbn_error *err) {
    backtest *b = context;
    b->aggregator->backtests--;
    b->done(b->context, err ? NULL : result_of(b, events), err);
    KBN_EACH (s, b->senders)
        free(s->name);
    free(b->senders.items);
    kbn_mesh_free(b->labels);
    kbn_rule_free(b->rule);
    kbn_past_free(&b->past);
    kbn_buffer_free(&b->events);
    free(b);
}

static void after_work(uv_work_t *request, int status) {
    (void)status;
    backtest *b = request->data;
    if (b->failed || b->rule->native)
        finish(b, &b->events, b->failed ? &b->err : NULL);
    else
        kbn_aggregator_isolate(b->aggregator, KBN_BACKTEST_LIMIT_MS, replay_all, finish, b);
}

static kbn_mesh *visible_labels(const kbn_mesh *mesh, const kbn_grant *grant) {
    KBN_ARRAY(kbn_mesh_broker) visible = {0};
    KBN_EACH (broker, mesh->brokers)
        if (kbn_sees_broker(grant, broker->name))
            KBN_APPEND(visible, *broker);
    kbn_mesh *labels = kbn_mesh_of_labels(visible.items, visible.count);
    free(visible.items);
    return labels;
}

static bool check(backtest *b, const kbn_grant *grant, const kbn_rule_spec *spec) {
    const kbn_engine *engine = b->aggregator->engine;
    if (b->aggregator->backtests > KBN_MAX_BACKTESTS)
        return kbn_fail_as(&b->err, KBN_FAULT_UNAVAILABLE, "the limit of %d backtests at once is reached",
                           KBN_MAX_BACKTESTS);
    if (b->start_wall_ms > b->end_wall_ms)
        return kbn_fail(&b->err, "the start is after the end, or after now");
    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    b->labels = visible_labels(engine->mesh, grant);
    b->rule = kbn_rule_compile(spec, b->labels, &problems);
    if (!b->rule)
        return kbn_fail(&b->err, "%s", problems.lines.items[0] + strspn(problems.lines.items[0], ": "));
    return (kbn_sees_derived(grant, b->rule->reads) &&
            (!b->rule->program->reads_cost || kbn_sees_derived(grant, engine->network.cost_reads))) ||
           kbn_fail_as(&b->err, KBN_FAULT_DENIED, "the rule reads metrics that you may not see");
}

/* Copies all that the worker needs, since the engine goes on changing. */
static void prepare(backtest *b, const kbn_grant *grant) {
    const kbn_engine *engine = b->aggregator->engine;
    int64_t least_interval_ms = engine->mesh->monitor.min_change_pct ? FULL_REPORT_EVERY_MS : 0, links = 1;
    KBN_EACH (entry, engine->network.brokers) {
        const kbn_broker *broker = *entry;
        if (!broker->reported_wall_ms || !kbn_sees_broker(grant, broker->name))
            continue;
        KBN_APPEND(b->senders,
                   (sender){kbn_strdup(broker->name), KBN_MAX(broker->interval_ms, least_interval_ms)});
        links += (int64_t)broker->links.count;
    }
    int64_t since_ms = KBN_MAX(b->start_wall_ms, kbn_aggregator_history_reach(b->aggregator).since_wall_ms);
    int64_t steps = KBN_MAX(1, KBN_MIN(KBN_MAX_HISTORY_ROWS / 2 / links, MOST_STEPS));
    b->step_ms = (KBN_MAX(b->end_wall_ms - since_ms, 0) / steps / LEAST_STEP_MS + 1) * LEAST_STEP_MS;
}

void kbn_aggregator_backtest(kbn_aggregator *aggregator, const kbn_grant *grant, const kbn_rule_spec *spec,
                             int64_t start_wall_ms, int64_t end_wall_ms, kbn_backtest_done *done,
                             void *context) {
    backtest *b = kbn_alloc(1, sizeof *b);
    int64_t now_ms = kbn_wall_ms();
    *b = (backtest){{.data = b},
                    aggregator,
                    done,
                    context,
                    .start_wall_ms = start_wall_ms,
                    .end_wall_ms = KBN_MIN(end_wall_ms, now_ms)};
    aggregator->backtests++;
    b->failed = !check(b, grant, spec);
    if (!b->failed)
        prepare(b, grant);
    uv_queue_work(aggregator->alarm.loop, &b->work, work, after_work);
}
