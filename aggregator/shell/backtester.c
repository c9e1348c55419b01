#include "shell/backtester.h"

#include <string.h>

#include "rule_testing/episodes.h"
#include "rule_testing/replay.h"
#include "rules/program.h"

enum { MAX_STEPS = 720, MIN_STEP_MS = 1000, MAX_EVENT_BYTES = 16 << 20, FULL_REPORT_EVERY_MS = 60000 };

typedef struct {
    char *name;
    int64_t interval_ms;
} reporting_broker;

typedef struct {
    uv_work_t work;
    kbn_backtester *backtester;
    kbn_backtest_done *done;
    void *context;
    kbn_mesh *labels; /* This holds the names and labels of the brokers that the reader sees. */
    kbn_rule *rule;
    KBN_ARRAY(reporting_broker) brokers;
    int64_t start_wall_ms, end_wall_ms, step_ms;
    size_t replayed, samples;
    kbn_histories past;
    kbn_buffer events;
    bool failed;
    kbn_error err;
} backtest;

static kbn_replay replay_of(backtest *job, const kbn_mesh_broker *brokers, size_t count, int64_t interval_ms,
                            kbn_buffer *events) {
    kbn_rule *rule = kbn_rule_compile(&job->rule->spec, job->labels, &(kbn_problems){0});
    return (kbn_replay){.mesh = kbn_mesh_of_labels(brokers, count),
                        .rule = rule,
                        .interval_ms = interval_ms,
                        .events = events};
}

typedef struct {
    kbn_replay replay;
    int64_t deadline_ms;
} timed_replay;

static bool is_within_bounds(const kbn_buffer *events, int64_t deadline_ms) {
    return events->size < MAX_EVENT_BYTES && kbn_steady_ms() < deadline_ms;
}

static bool replay_part(void *context, const kbn_histories *past) {
    timed_replay *timed = context;
    kbn_replay_add(&timed->replay, past);
    return is_within_bounds(timed->replay.events, timed->deadline_ms);
}

/* Returns false, and leaves none of the broker's events, if it could not finish. */
static bool replay_broker(backtest *job, const reporting_broker *broker, int64_t deadline_ms) {
    const kbn_mesh_broker *settings = kbn_mesh_find_broker(job->labels, broker->name, NULL);
    timed_replay timed = {.replay =
                              replay_of(job, settings, settings != NULL, broker->interval_ms, &job->events),
                          .deadline_ms = deadline_ms};
    size_t before = job->events.size;
    kbn_history_query query = {.link = {.from = broker->name},
                               .with_broker = true,
                               .start_wall_ms = job->start_wall_ms,
                               .end_wall_ms = job->end_wall_ms,
                               .step_ms = 0};
    job->failed = !kbn_store_scan_history(job->backtester->store, &query, replay_part, &timed, &job->err);
    kbn_replay_finish(&timed.replay, job->end_wall_ms);
    bool whole = !job->failed && is_within_bounds(&job->events, deadline_ms);
    job->samples += whole ? timed.replay.samples : 0;
    if (!whole)
        kbn_buffer_truncate(&job->events, before);
    return whole;
}

static bool read_broker(backtest *job, const reporting_broker *broker, int64_t deadline_ms) {
    kbn_history_query query = {.link = {.from = broker->name},
                               .with_broker = true,
                               .start_wall_ms = job->start_wall_ms,
                               .end_wall_ms = job->end_wall_ms,
                               .step_ms = job->step_ms};
    job->failed = !kbn_store_read_history(job->backtester->store, &query, &job->past, &job->err);
    return !job->failed && kbn_steady_ms() < deadline_ms;
}

static void work(uv_work_t *request) {
    backtest *job = request->data;
    int64_t deadline_ms = kbn_steady_ms() + KBN_BACKTEST_LIMIT_MS;
    while (!job->failed && job->replayed < job->brokers.count) {
        const reporting_broker *broker = &job->brokers.items[job->replayed];
        bool finished = job->rule->native ? replay_broker(job, broker, deadline_ms)
                                          : read_broker(job, broker, deadline_ms);
        if (!finished)
            break;
        job->replayed++;
    }
    if (!job->failed && job->replayed < job->brokers.count && (job->replayed == 0 || !job->rule->native))
        job->failed =
            !kbn_fail(&job->err, "that is too much history to replay in %d s; choose a shorter time",
                      KBN_BACKTEST_LIMIT_MS / 1000);
}

static bool replay_all(void *context, kbn_buffer *out, kbn_error *err) {
    backtest *job = context;
    int64_t interval_ms = job->step_ms;
    KBN_EACH (broker, job->brokers)
        interval_ms = KBN_MAX(interval_ms, broker->interval_ms);
    kbn_replay replay =
        replay_of(job, job->labels->brokers.items, job->labels->brokers.count, interval_ms, out);
    kbn_replay_add(&replay, &job->past);
    kbn_replay_finish(&replay, job->end_wall_ms);
    return out->size < MAX_EVENT_BYTES || kbn_fail(err, "it would have fired too often to list");
}

static xmlNode *result_of(const backtest *job, const kbn_buffer *events) {
    xmlNode *root = kbn_document_new("backtest");
    size_t samples = job->samples;
    KBN_TABLE_EACH (kbn_link_history, link, job->past.links)
        samples += link->series.rows;
    kbn_set_text(root, "rule", job->rule->spec.name);
    kbn_set_time(root, "start", job->start_wall_ms);
    kbn_set_time(root, "end", job->end_wall_ms);
    kbn_set_integer(root, "samples", (int64_t)samples);
    kbn_set_integer(root, "brokers", (int64_t)job->replayed);
    kbn_set_integer(root, "brokers_skipped", (int64_t)(job->brokers.count - job->replayed));
    if (!job->rule->native)
        kbn_set_integer(root, "step_ms", job->step_ms);
    kbn_episodes_view(kbn_cursor_of(events), job->end_wall_ms, root);
    return root;
}

static void finish(void *context, kbn_buffer *events, const kbn_error *err) {
    backtest *job = context;
    job->backtester->running--;
    job->done(job->context, err ? NULL : result_of(job, events), err);
    KBN_EACH (broker, job->brokers)
        free(broker->name);
    free(job->brokers.items);
    kbn_mesh_free(job->labels);
    kbn_rule_free(job->rule);
    kbn_histories_free(&job->past);
    kbn_buffer_free(&job->events);
    free(job);
}

static void after_work(uv_work_t *request, int status) {
    (void)status;
    backtest *job = request->data;
    if (job->failed || job->rule->native)
        finish(job, &job->events, job->failed ? &job->err : NULL);
    else
        kbn_isolation_add(job->backtester->children, KBN_BACKTEST_LIMIT_MS, replay_all, finish, job);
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

static bool check(backtest *job, const kbn_grant *grant, const kbn_rule_spec *spec) {
    const kbn_engine *engine = job->backtester->engine;
    if (job->backtester->running > KBN_MAX_BACKTESTS)
        return kbn_fail_as(&job->err, KBN_FAULT_UNAVAILABLE, "the limit of %d backtests at once is reached",
                           KBN_MAX_BACKTESTS);
    if (job->start_wall_ms > job->end_wall_ms)
        return kbn_fail(&job->err, "the start is after the end, or after now");
    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    job->labels = visible_labels(engine->mesh, grant);
    job->rule = kbn_rule_compile(spec, job->labels, &problems);
    if (!job->rule)
        return kbn_fail(&job->err, "%s", problems.lines.items[0] + strspn(problems.lines.items[0], ": "));
    return (kbn_sees_derived(grant, job->rule->reads) &&
            (!job->rule->program->reads_cost || kbn_sees_derived(grant, engine->network.cost_reads))) ||
           kbn_fail_as(&job->err, KBN_FAULT_DENIED, "the rule reads metrics that you may not see");
}

/* Copies all that the worker needs, since the engine goes on changing. */
static void prepare(backtest *job, const kbn_grant *grant) {
    const kbn_engine *engine = job->backtester->engine;
    int64_t min_interval_ms = engine->mesh->monitor.min_change_pct ? FULL_REPORT_EVERY_MS : 0, links = 1;
    KBN_EACH (entry, engine->network.brokers) {
        const kbn_broker *broker = *entry;
        if (!broker->reported_wall_ms || !kbn_sees_broker(grant, broker->name))
            continue;
        KBN_APPEND(job->brokers,
                   (reporting_broker){.name = kbn_strdup(broker->name),
                                      .interval_ms = KBN_MAX(broker->interval_ms, min_interval_ms)});
        links += (int64_t)broker->links.count + (broker->service != NULL);
    }
    int64_t since_ms =
        KBN_MAX(job->start_wall_ms, kbn_committer_history_reach(job->backtester->committer).since_wall_ms);
    int64_t steps = KBN_MAX(1, KBN_MIN(KBN_MAX_HISTORY_ROWS / 2 / links, MAX_STEPS));
    job->step_ms = (KBN_MAX(job->end_wall_ms - since_ms, 0) / steps / MIN_STEP_MS + 1) * MIN_STEP_MS;
}

void kbn_backtester_start(kbn_backtester *backtester, const kbn_grant *grant, const kbn_rule_spec *spec,
                          int64_t start_wall_ms, int64_t end_wall_ms, kbn_backtest_done *done,
                          void *context) {
    backtest *job = kbn_alloc(1, sizeof *job);
    int64_t now_ms = kbn_wall_ms();
    *job = (backtest){.work = {.data = job},
                      .backtester = backtester,
                      .done = done,
                      .context = context,
                      .start_wall_ms = start_wall_ms,
                      .end_wall_ms = KBN_MIN(end_wall_ms, now_ms)};
    backtester->running++;
    job->failed = !check(job, grant, spec);
    if (!job->failed)
        prepare(job, grant);
    uv_queue_work(backtester->loop, &job->work, work, after_work);
}
