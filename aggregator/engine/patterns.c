#include "engine/patterns.h"

#include <string.h>

#include "engine/alerting.h"
#include "engine/chronicle.h"
#include "kbn/base/text.h"

/* The stream engine bounds the work of one push, which a storm of one moment must not exceed. */
enum { TRIPLES_PER_PUSH = 4096 };

/* What rows name: a link, a broker, or some other value. */
typedef struct {
    char *about; /* NULL for a link or broker, and for ASK */
    char *summary;
    size_t rows;
    bool changed, of_subject;
    char key[]; /* the IRI of a link or broker, or else the value */
} finding;

struct kbn_pattern_run {
    kbn_rule *rule;
    kbn_stream *stream; /* NULL before it starts, and while it is stopped */
    int64_t start_ms;   /* on the steady clock; the times below are the chronicle's */
    int64_t sure_ms;    /* from then on it has seen a whole window; KBN_NEVER once that is dealt with */
    int64_t quiet_ms;   /* from then on its windows are empty */
    bool stopped_before, overflowed;
    kbn_table findings;
    KBN_ARRAY(finding *) changed;
};

static const kbn_pattern *pattern_of(const kbn_pattern_run *run) {
    return run->rule->program->pattern;
}

static void finding_free(void *found) {
    free(((finding *)found)->about);
    free(((finding *)found)->summary);
    free(found);
}

static void release(kbn_pattern_run *run) {
    kbn_stream_free(run->stream);
    kbn_table_clear(&run->findings, finding_free);
    free(run->changed.items);
    *run = (kbn_pattern_run){.rule = run->rule};
}

static void set_rows(kbn_pattern_run *run, finding *found, size_t rows) {
    found->rows = rows;
    if (!found->changed)
        KBN_APPEND(run->changed, found);
    found->changed = true;
}

/* NULL if there is no room for another. */
static finding *need_finding(kbn_pattern_run *run, const kbn_stream_term *term) {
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

static void count_row(kbn_pattern_run *run, const kbn_stream_term *row, const kbn_stream_term *term,
                      bool ended) {
    finding *found = term->text ? need_finding(run, term) : NULL;
    run->overflowed |= term->text && !found;
    if (!found || (ended && !found->rows))
        return;
    if (!ended && !found->rows) {
        free(found->summary);
        found->summary = kbn_pattern_summary(run->rule, row);
    }
    set_rows(run, found, ended ? found->rows - 1 : found->rows + 1);
}

static void on_result(void *context, const kbn_stream_result *result) {
    kbn_pattern_run *run = context;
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

static void judge(kbn_engine *engine, kbn_rule *rule, const finding *found, kbn_instant now) {
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    kbn_link_key subject = {0};
    kbn_stream_term iri = kbn_stream_iri(found->key);
    kbn_target target;
    if (found->of_subject)
        kbn_subject_of_term(&iri, &arena, &subject);
    else if (found->about && rule->spec.action.kind != KBN_ACTION_NONE && !rule->failure)
        rule->failure = kbn_strdup("its action does nothing for an alert that is on no link or broker");
    if (kbn_target_find(engine, &subject, &target))
        kbn_alerts_judge(engine, rule, target,
                         (kbn_verdict){found->rows > 0, .summary = found->summary, .about = found->about},
                         now);
}

static bool is_sound(const kbn_pattern_run *run) {
    return !run->overflowed && !kbn_stream_failure(run->stream);
}

static void judge_changes(kbn_engine *engine, kbn_pattern_run *run, kbn_instant now) {
    if (!is_sound(run))
        return;
    KBN_EACH (entry, run->changed) {
        finding *found = *entry;
        judge(engine, run->rule, found, now);
        found->changed = false;
        if (!found->rows)
            finding_free(kbn_table_remove_text(&run->findings, found->key));
    }
    run->changed.count = 0;
}

/* With a NULL cause, it runs again. */
static void tell_of_stop(kbn_engine *engine, kbn_rule *rule, const char *cause, kbn_instant now) {
    KBN_AUTO_FREE char *summary =
        cause ? kbn_format("the pattern %s has stopped: %s", rule->spec.name, cause) : NULL;
    kbn_alerts_judge(engine, kbn_rules_find(&engine->rules, KBN_PATTERN_STOPPED), (kbn_target){0},
                     (kbn_verdict){cause != NULL, .summary = summary, .about = rule->spec.name}, now);
}

/* Its alerts stay as they are, since nothing is known of them. */
static void stop(kbn_engine *engine, kbn_pattern_run *run, const char *cause, kbn_instant now) {
    kbn_string_set(&run->rule->failure, cause);
    tell_of_stop(engine, run->rule, cause, now);
    release(run);
    run->stopped_before = true;
    run->start_ms = now.steady_ms + KBN_PATTERN_RETRY_MS;
}

/* Ends the alerts from before its start that no row has confirmed. */
static void become_sure(kbn_engine *engine, kbn_pattern_run *run, kbn_instant now) {
    KBN_TABLE_EACH (kbn_alert, alert, engine->alerts) {
        if (alert->rule != run->rule)
            continue;
        KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
        const char *key = alert->broker ? kbn_subject_iri(&alert->facts.subject, &arena) : alert->about;
        if (!kbn_table_get_text(&run->findings, key ? key : ""))
            kbn_alert_end(engine, alert, now);
    }
    tell_of_stop(engine, run->rule, NULL, now);
    if (run->stopped_before)
        kbn_string_set(&run->rule->failure, NULL);
    run->sure_ms = KBN_NEVER;
}

static bool wants(const kbn_pattern_run *run, const kbn_happening *happening) {
    return pattern_of(run)->kinds & KBN_HAPPENING_BIT(happening->kind) &&
           !(happening->follows_cost && run->rule->spec.action.kind != KBN_ACTION_NONE);
}

/* How far back the rows of now can reach. */
static int64_t reach_ms(const kbn_pattern_run *run) {
    const kbn_stream_shape *shape = kbn_stream_query_shape(pattern_of(run)->query);
    return shape->range_ms + shape->step_ms;
}

/* Pushes the next happenings of one time that it wants, and moves on. False at the end. */
static bool feed(kbn_pattern_run *run, kbn_cursor *in, int64_t since_ms) {
    KBN_AUTO(kbn_statements_free) kbn_statements batch = {0};
    int64_t time_ms = 0;
    kbn_happening next;
    for (kbn_cursor ahead = *in; batch.triples.count < TRIPLES_PER_PUSH && kbn_happening_next(&ahead, &next);
         *in = ahead) {
        if (batch.triples.count && next.time_ms != time_ms)
            break;
        time_ms = next.time_ms;
        if (time_ms >= since_ms && wants(run, &next))
            kbn_happening_state(&next, &batch);
    }
    if (!batch.triples.count)
        return false;
    kbn_stream_push(run->stream, NULL, time_ms, batch.triples.items, batch.triples.count);
    run->quiet_ms = KBN_MAX(run->quiet_ms, time_ms + reach_ms(run));
    return is_sound(run);
}

/* One that starts again after a stop begins empty, or the same past would stop it again. */
static void start(kbn_engine *engine, kbn_pattern_run *run, const kbn_rdf_graph *background,
                  kbn_instant now) {
    const kbn_chronicle *chronicle = engine->work->chronicle;
    int64_t time_ms = now.steady_ms + chronicle->clock_offset_ms;
    kbn_error err;
    run->stream = kbn_stream_new(pattern_of(run)->query,
                                 &(kbn_stream_settings){background, background, .most_empty_windows = 1,
                                                        .report_ends = true, on_result, run},
                                 &err);
    if (!run->stream) {
        stop(engine, run, err.text, now);
        return;
    }
    run->quiet_ms = time_ms + reach_ms(run);
    run->sure_ms = (run->stopped_before ? time_ms : chronicle->whole_since_ms) + reach_ms(run);
    kbn_cursor past = kbn_cursor_over(kbn_buffer_text(&chronicle->happenings), chronicle->fed);
    while (!run->stopped_before && feed(run, &past, time_ms - reach_ms(run)))
        continue;
}

static void start_those_due(kbn_engine *engine, kbn_instant now) {
    size_t due = 0;
    KBN_EACH (run, engine->work->patterns)
        due += !(*run)->stream && (*run)->start_ms <= now.steady_ms;
    if (!due)
        return;
    KBN_AUTO_RDF_GRAPH background = kbn_rdf_graph_make();
    kbn_error err;
    bool loaded = kbn_background_load(engine->mesh, &background, &err);
    KBN_EACH (run, engine->work->patterns) {
        if ((*run)->stream || (*run)->start_ms > now.steady_ms)
            continue;
        if (loaded)
            start(engine, *run, &background, now);
        else
            stop(engine, *run, err.text, now);
    }
}

static void run_to_now(kbn_engine *engine, kbn_pattern_run *run, kbn_instant now) {
    const kbn_chronicle *chronicle = engine->work->chronicle;
    int64_t time_ms = now.steady_ms + chronicle->clock_offset_ms;
    /* Its own alerts add nothing to the chronicle, so the bytes stay where they are. */
    kbn_cursor news = kbn_cursor_over(kbn_buffer_text(&chronicle->happenings) + chronicle->fed,
                                      chronicle->happenings.size - chronicle->fed);
    while (feed(run, &news, 0))
        judge_changes(engine, run, now);
    kbn_stream_advance(run->stream, time_ms);
    judge_changes(engine, run, now);
    if (!is_sound(run)) {
        KBN_AUTO_FREE char *cause = run->overflowed
                                        ? kbn_format("it would have over %d alerts", KBN_MAX_PATTERN_ALERTS)
                                        : kbn_strdup(kbn_stream_failure(run->stream)->text);
        stop(engine, run, cause, now);
        return;
    }
    if (time_ms >= run->sure_ms)
        become_sure(engine, run, now);
    int64_t due_ms =
        KBN_MIN(run->sure_ms, time_ms <= run->quiet_ms ? kbn_stream_due_ms(run->stream) : KBN_NEVER);
    if (due_ms != KBN_NEVER)
        kbn_engine_due(engine, due_ms - chronicle->clock_offset_ms);
}

void kbn_patterns_tick(kbn_engine *engine, kbn_instant now) {
    kbn_engine_work *work = engine->work;
    if (!work->chronicle)
        return;
    int64_t due_ms = work->due_ms;
    kbn_chronicle_tick(engine, now);
    work->due_ms = due_ms; /* what that noted is fed right now */
    start_those_due(engine, now);
    KBN_EACH (run, work->patterns) {
        if ((*run)->stream)
            run_to_now(engine, *run, now);
        if (!(*run)->stream)
            kbn_engine_due(engine, (*run)->start_ms);
    }
    kbn_chronicle_settle(work->chronicle);
    if (kbn_table_count(&engine->alerts))
        kbn_engine_due(engine, work->chronicle->restate_ms);
}

void kbn_patterns_drop(kbn_engine_work *work) {
    KBN_EACH (run, work->patterns) {
        release(*run);
        free(*run);
    }
    free(work->patterns.items);
    memset(&work->patterns, 0, sizeof work->patterns);
}

void kbn_patterns_install(kbn_engine *engine, kbn_instant now) {
    kbn_engine_work *work = engine->work;
    KBN_EACH (rule, engine->rules) {
        if (!(*rule)->program || !(*rule)->program->pattern)
            continue;
        kbn_pattern_run *run = kbn_alloc(1, sizeof *run);
        *run = (kbn_pattern_run){*rule, .start_ms = now.steady_ms};
        KBN_APPEND(work->patterns, run);
    }
    if (!work->patterns.count) {
        kbn_chronicle_free(work->chronicle);
        work->chronicle = NULL;
        return;
    }
    work->chronicle = work->chronicle ? work->chronicle : kbn_chronicle_new(&engine->network, now);
    kbn_engine_due(engine, now.steady_ms);
}
