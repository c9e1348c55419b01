#include "engine/pattern_runner.h"

#include <string.h>

#include "engine/alerts.h"
#include "engine/change_log.h"
#include "engine/schedule.h"
#include "kbn/base/text.h"
#include "rules/program.h"

/* The stream engine bounds the work of one push, so a burst of events is split into pushes of this size. */
enum { TRIPLES_PER_PUSH = 4096 };

/* A finding is a link, a broker or some other value that result rows name. Each has one alert. */
typedef struct {
    char *about;                    /* This is NULL for a link or a broker, and for ASK. */
    char *summary, *latest_summary; /* These are of its first row, and of its newest. */
    size_t rows;
    bool changed, of_subject;
    char key[]; /* This is the IRI of a link or a broker, or else the value. */
} finding;

typedef struct {
    kbn_rule *rule;
    kbn_stream *stream; /* This is NULL before the run starts, and while it is stopped. */
    int64_t start_ms;   /* This is on the steady clock. The times below are the change log's. */
    int64_t warm_ms;    /* By then the run has seen a whole window. It is KBN_NEVER afterwards. */
    int64_t drained_ms; /* From then on the windows are empty, so no tick is needed. */
    bool stopped_before, overflowed;
    kbn_table findings;
    KBN_ARRAY(finding *) changed;
} pattern_run;

struct kbn_pattern_runner {
    KBN_ARRAY(pattern_run *) runs;
};

static const kbn_pattern *pattern_of(const pattern_run *run) {
    return run->rule->program->pattern;
}

static void finding_free(void *found) {
    free(((finding *)found)->about);
    free(((finding *)found)->summary);
    free(((finding *)found)->latest_summary);
    free(found);
}

static void reset_run(pattern_run *run) {
    kbn_stream_free(run->stream);
    kbn_table_clear(&run->findings, finding_free);
    free(run->changed.items);
    *run = (pattern_run){.rule = run->rule};
}

static void set_rows(pattern_run *run, finding *found, size_t rows) {
    found->rows = rows;
    if (!found->changed)
        KBN_APPEND(run->changed, found);
    found->changed = true;
}

/* Returns NULL if there is no room for another finding. */
static finding *ensure_finding(pattern_run *run, const kbn_stream_term *term) {
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    kbn_link_key subject;
    bool of_subject = kbn_subject_of_term(term, &arena, &subject);
    KBN_AUTO_FREE char *about = of_subject ? NULL : kbn_pattern_value(term);
    const char *key = of_subject ? term->text : about;
    finding *found = kbn_table_get_text(&run->findings, key);
    if (found || kbn_table_count(&run->findings) == KBN_MAX_PATTERN_ALERTS)
        return found;
    size_t size = strlen(key) + 1;
    found = kbn_alloc(1, sizeof *found + size);
    memcpy(found->key, key, size);
    found->of_subject = of_subject;
    found->about = about && *about ? kbn_strdup(about) : NULL;
    kbn_table_put_text(&run->findings, key, found);
    return found;
}

static void count_row(pattern_run *run, const kbn_stream_term *row, const kbn_stream_term *term, bool ended) {
    finding *found = term->text ? ensure_finding(run, term) : NULL;
    run->overflowed |= term->text && !found;
    if (!found || (ended && !found->rows))
        return;
    if (!ended) {
        free(found->latest_summary);
        found->latest_summary = kbn_pattern_summary(run->rule, row);
        if (!found->rows)
            kbn_string_set(&found->summary, found->latest_summary);
    }
    set_rows(run, found, ended ? found->rows - 1 : found->rows + 1);
}

static void on_result(void *context, const kbn_stream_result *result) {
    pattern_run *run = context;
    const kbn_pattern *pattern = pattern_of(run);
    if (result->shape->timing == KBN_STREAM_ON_CLOSE) {
        KBN_TABLE_EACH (finding, found, run->findings)
            set_rows(run, found, 0);
    }
    kbn_stream_term yes = kbn_stream_literal("", NULL);
    for (size_t i = 0; i < result->row_count && !run->overflowed; i++) {
        if (!pattern->on.count)
            count_row(run, NULL, &yes, result->ended);
        KBN_EACH (column, pattern->on) {
            const kbn_stream_term *row = result->cells + i * result->shape->variable_count;
            count_row(run, row, &row[*column], result->ended);
        }
    }
}

static void update_alert(kbn_engine *engine, kbn_rule *rule, const finding *found, kbn_instant now) {
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    kbn_link_key subject = {0};
    kbn_stream_term iri = kbn_stream_iri(found->key);
    kbn_target target;
    if (found->of_subject)
        kbn_subject_of_term(&iri, &arena, &subject);
    else if (found->about && rule->spec.action.kind != KBN_ACTION_NONE && !rule->failure)
        rule->failure = kbn_strdup("its action does nothing for an alert that is on no link or broker");
    if (kbn_target_find(&engine->network, &subject, &target))
        kbn_alerts_update(engine, rule, target,
                          (kbn_rule_result){.selected = found->rows > 0,
                                            .summary = found->summary,
                                            .latest_summary = found->latest_summary,
                                            .about = found->about},
                          now);
}

static bool is_healthy(const pattern_run *run) {
    return !run->overflowed && !kbn_stream_failure(run->stream);
}

static void update_alerts(kbn_engine *engine, pattern_run *run, kbn_instant now) {
    if (!is_healthy(run))
        return;
    KBN_EACH (entry, run->changed) {
        finding *found = *entry;
        update_alert(engine, run->rule, found, now);
        found->changed = false;
        if (!found->rows)
            finding_free(kbn_table_remove_text(&run->findings, found->key));
    }
    run->changed.count = 0;
}

/* Raises the pattern-stopped alert for the pattern, or resolves it if `cause` is NULL. */
static void update_stopped_alert(kbn_engine *engine, kbn_rule *rule, const char *cause, kbn_instant now) {
    KBN_AUTO_FREE char *summary =
        cause ? kbn_format("the pattern %s has stopped: %s", rule->spec.name, cause) : NULL;
    kbn_alerts_update(
        engine, kbn_rules_find(&engine->rules, KBN_PATTERN_STOPPED), (kbn_target){0},
        (kbn_rule_result){.selected = cause != NULL, .summary = summary, .about = rule->spec.name}, now);
}

/* The pattern's alerts stay as they are, since nothing is known of them any more. */
static void stop(kbn_engine *engine, pattern_run *run, const char *cause, kbn_instant now) {
    kbn_string_set(&run->rule->failure, cause);
    update_stopped_alert(engine, run->rule, cause, now);
    reset_run(run);
    run->stopped_before = true;
    run->start_ms = now.steady_ms + KBN_PATTERN_RETRY_MS;
}

/* Resolves the alerts from before the run's start that no row has confirmed. */
static void finish_warm_up(kbn_engine *engine, pattern_run *run, kbn_instant now) {
    KBN_TABLE_EACH (kbn_alert, alert, engine->alerts) {
        if (alert->rule != run->rule)
            continue;
        KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
        const char *key = alert->broker ? kbn_subject_iri(&alert->facts.subject, &arena) : alert->about;
        if (!kbn_table_get_text(&run->findings, key ? key : ""))
            kbn_alert_resolve(engine, alert, now);
    }
    update_stopped_alert(engine, run->rule, NULL, now);
    if (run->stopped_before)
        kbn_string_set(&run->rule->failure, NULL);
    run->warm_ms = KBN_NEVER;
}

static bool wants(const pattern_run *run, const kbn_change_event *change) {
    return pattern_of(run)->kinds & KBN_CHANGE_BIT(change->kind) &&
           !(change->follows_cost && run->rule->spec.action.kind != KBN_ACTION_NONE);
}

/* Returns how old an event can be and still be part of a current row. */
static int64_t lookback_ms(const pattern_run *run) {
    const kbn_stream_shape *shape = kbn_stream_query_shape(pattern_of(run)->query);
    return shape->range_ms + shape->step_ms;
}

/* Pushes the next change events that share one time and that the pattern reads. Returns false at the end. */
static bool feed(pattern_run *run, kbn_cursor *in, int64_t since_ms) {
    KBN_AUTO(kbn_triple_batch_free) kbn_triple_batch batch = {0};
    int64_t time_ms = 0;
    kbn_change_event next;
    for (kbn_cursor ahead = *in;
         batch.triples.count < TRIPLES_PER_PUSH && kbn_change_event_next(&ahead, &next); *in = ahead) {
        if (batch.triples.count && next.time_ms != time_ms)
            break;
        time_ms = next.time_ms;
        if (time_ms >= since_ms && wants(run, &next))
            kbn_change_event_to_triples(&next, &batch);
    }
    if (!batch.triples.count)
        return false;
    kbn_stream_push(run->stream, NULL, time_ms, batch.triples.items, batch.triples.count);
    run->drained_ms = KBN_MAX(run->drained_ms, time_ms + lookback_ms(run));
    return is_healthy(run);
}

/* A run that restarts after a stop begins empty, or the same events would stop it again. */
static void start(kbn_engine *engine, pattern_run *run, const kbn_rdf_graph *background, kbn_instant now) {
    const kbn_change_log *log = engine->change_log;
    int64_t time_ms = now.steady_ms + log->clock_offset_ms;
    kbn_error err;
    run->stream = kbn_stream_new(pattern_of(run)->query,
                                 &(kbn_stream_settings){.schema = background,
                                                        .background = background,
                                                        .most_empty_windows = 1,
                                                        .report_ends = true,
                                                        .on_result = on_result,
                                                        .context = run},
                                 &err);
    if (!run->stream) {
        stop(engine, run, err.text, now);
        return;
    }
    run->drained_ms = time_ms + lookback_ms(run);
    run->warm_ms = (run->stopped_before ? time_ms : log->complete_since_ms) + lookback_ms(run);
    kbn_cursor past = kbn_cursor_over(kbn_buffer_text(&log->events), log->consumed);
    while (!run->stopped_before && feed(run, &past, time_ms - lookback_ms(run)))
        continue;
}

static void start_due_runs(kbn_engine *engine, kbn_instant now) {
    size_t due = 0;
    KBN_EACH (run, engine->pattern_runner->runs)
        due += !(*run)->stream && (*run)->start_ms <= now.steady_ms;
    if (!due)
        return;
    KBN_AUTO_RDF_GRAPH background = kbn_rdf_graph_make();
    kbn_error err;
    bool loaded = kbn_background_graph_load(engine->mesh, &background, &err);
    KBN_EACH (run, engine->pattern_runner->runs) {
        if ((*run)->stream || (*run)->start_ms > now.steady_ms)
            continue;
        if (loaded)
            start(engine, *run, &background, now);
        else
            stop(engine, *run, err.text, now);
    }
}

static void run_to_now(kbn_engine *engine, pattern_run *run, kbn_instant now) {
    const kbn_change_log *log = engine->change_log;
    int64_t time_ms = now.steady_ms + log->clock_offset_ms;
    /* A pattern's alerts add nothing to the change log, so this cursor stays valid. */
    kbn_cursor unread =
        kbn_cursor_over(kbn_buffer_text(&log->events) + log->consumed, log->events.size - log->consumed);
    while (feed(run, &unread, 0))
        update_alerts(engine, run, now);
    kbn_stream_advance(run->stream, time_ms);
    update_alerts(engine, run, now);
    if (!is_healthy(run)) {
        KBN_AUTO_FREE char *cause = run->overflowed
                                        ? kbn_format("it would have over %d alerts", KBN_MAX_PATTERN_ALERTS)
                                        : kbn_strdup(kbn_stream_failure(run->stream)->text);
        stop(engine, run, cause, now);
        return;
    }
    if (time_ms >= run->warm_ms)
        finish_warm_up(engine, run, now);
    int64_t due_ms =
        KBN_MIN(run->warm_ms, time_ms <= run->drained_ms ? kbn_stream_due_ms(run->stream) : KBN_NEVER);
    if (due_ms != KBN_NEVER)
        kbn_schedule_tick(engine->schedule, due_ms - log->clock_offset_ms);
}

void kbn_patterns_tick(kbn_engine *engine, kbn_instant now) {
    if (!engine->pattern_runner)
        return;
    /* The restated alerts are consumed right below, so they need no further tick. */
    int64_t next_tick_ms = engine->schedule->next_tick_ms;
    kbn_change_log_restate_alerts(engine, now);
    engine->schedule->next_tick_ms = next_tick_ms;
    start_due_runs(engine, now);
    KBN_EACH (run, engine->pattern_runner->runs) {
        if ((*run)->stream)
            run_to_now(engine, *run, now);
        if (!(*run)->stream)
            kbn_schedule_tick(engine->schedule, (*run)->start_ms);
    }
    kbn_change_log_mark_consumed(engine->change_log);
    if (kbn_table_count(&engine->alerts))
        kbn_schedule_tick(engine->schedule, engine->change_log->restate_ms);
}

void kbn_patterns_uninstall(kbn_engine *engine) {
    struct kbn_pattern_runner *runner = engine->pattern_runner;
    if (!runner)
        return;
    KBN_EACH (run, runner->runs) {
        reset_run(*run);
        free(*run);
    }
    free(runner->runs.items);
    free(runner);
    engine->pattern_runner = NULL;
}

void kbn_patterns_install(kbn_engine *engine, kbn_instant now) {
    struct kbn_pattern_runner runner = {0};
    KBN_EACH (rule, engine->rules) {
        if (!(*rule)->program || !(*rule)->program->pattern)
            continue;
        pattern_run *run = kbn_alloc(1, sizeof *run);
        *run = (pattern_run){.rule = *rule, .start_ms = now.steady_ms};
        KBN_APPEND(runner.runs, run);
    }
    if (!runner.runs.count) {
        kbn_change_log_free(engine->change_log);
        engine->change_log = NULL;
        return;
    }
    engine->pattern_runner = kbn_memdup(&runner, sizeof runner);
    if (!engine->change_log)
        engine->change_log = kbn_change_log_new(&engine->network, now);
    kbn_schedule_tick(engine->schedule, now.steady_ms);
}
