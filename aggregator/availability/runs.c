#include "availability/runs.h"

typedef KBN_ARRAY(int64_t) time_list;

static int by_first(const void *left, const void *right) {
    return KBN_ORDER(((const kbn_report_run *)left)->first_ms, ((const kbn_report_run *)right)->first_ms);
}

static int by_start(const void *left, const void *right) {
    const kbn_state_run *a = left, *b = right;
    if (a->start_ms != b->start_ms)
        return KBN_ORDER(a->start_ms, b->start_ms);
    return a->end_ms != b->end_ms ? KBN_ORDER(a->end_ms, b->end_ms) : KBN_ORDER(a->state, b->state);
}

static int by_value(const void *left, const void *right) {
    return KBN_ORDER(*(const int64_t *)left, *(const int64_t *)right);
}

/* Returns the index of the last run that begins by that time, or 0 if none does. */
static size_t run_at(const kbn_report_runs *reports, int64_t wall_ms) {
    size_t low = 0, high = reports->count;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        if (reports->items[middle].first_ms <= wall_ms)
            low = middle;
        else
            high = middle;
    }
    return low;
}

static int64_t first_after(const time_list *times, int64_t wall_ms) {
    size_t low = 0, high = times->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (times->items[middle] <= wall_ms)
            low = middle + 1;
        else
            high = middle;
    }
    return low < times->count ? times->items[low] : KBN_NEVER;
}

static void join_reports(kbn_report_runs *reports) {
    KBN_SORT(*reports, by_first);
    size_t kept = 0;
    KBN_EACH (run, *reports) {
        kbn_report_run *before = kept ? &reports->items[kept - 1] : NULL;
        if (!before || !kbn_report_run_reaches(before, run->first_ms)) {
            reports->items[kept++] = *run;
            continue;
        }
        before->full_ms = KBN_MIN(before->full_ms, run->full_ms);
        if (run->last_ms >= before->last_ms) {
            before->last_ms = run->last_ms;
            before->interval_ms = run->interval_ms;
        }
    }
    reports->count = kept;
}

/* A late report may fall within a run of others, whose single times are forgotten. It then holds until its
 * next was due, and the outer run goes on from there. */
static kbn_state_runs without_overlaps(const kbn_report_runs *reports, const kbn_state_runs *sorted) {
    kbn_state_runs out = {0};
    kbn_state_run rest = {0};
    bool has_rest = false;
    KBN_EACH (given, *sorted) {
        kbn_state_run run = *given;
        if (has_rest && rest.start_ms < run.start_ms) {
            KBN_APPEND(out, rest);
            has_rest = false;
        }
        kbn_state_run *last = out.count ? &out.items[out.count - 1] : NULL;
        if (last && last->end_ms > run.start_ms) {
            rest = has_rest ? rest : *last;
            has_rest = true;
            last->end_ms = run.start_ms;
            last->is_open = false;
        }
        has_rest = has_rest && rest.end_ms > run.end_ms;
        if (has_rest) {
            int64_t due_ms = run.is_open ? reports->items[run_at(reports, run.end_ms)].interval_ms : 0;
            rest.start_ms = run.end_ms = KBN_MIN(run.end_ms + due_ms, rest.end_ms);
            run.is_open = false;
        }
        KBN_APPEND(out, run);
    }
    if (has_rest)
        KBN_APPEND(out, rest);
    return out;
}

/* An open run is not closed across a silence, because a report that comes late may still fill that. */
static void join_states(const kbn_report_runs *reports, const time_list *full_times, kbn_state_runs *link) {
    KBN_SORT(*link, by_start);
    kbn_state_runs apart = without_overlaps(reports, link);
    link->count = 0;
    for (size_t i = 0; i < apart.count; i++) {
        kbn_state_run run = apart.items[i];
        if (run.is_open) {
            int64_t next_ms = i + 1 < apart.count ? apart.items[i + 1].start_ms : KBN_NEVER;
            int64_t full_ms = first_after(full_times, run.end_ms), end_ms = KBN_MIN(next_ms, full_ms);
            run.is_open = end_ms > reports->items[run_at(reports, run.end_ms)].last_ms;
            run.end_ms = run.is_open ? run.end_ms : end_ms;
        }
        kbn_state_run *last = link->count ? &link->items[link->count - 1] : NULL;
        if (last && last->state == run.state && last->end_ms == run.start_ms) {
            last->end_ms = run.end_ms;
            last->is_open = run.is_open;
        } else if (run.is_open || run.end_ms > run.start_ms) {
            KBN_APPEND(*link, run);
        }
    }
    free(apart.items);
}

void kbn_runs_join(kbn_report_runs *reports, kbn_state_runs *const *links, size_t count) {
    time_list full_times = {0};
    KBN_EACH (run, *reports)
        KBN_APPEND(full_times, run->full_ms);
    KBN_SORT(full_times, by_value);
    join_reports(reports);
    for (size_t i = 0; i < count && reports->count; i++)
        join_states(reports, &full_times, links[i]);
    free(full_times.items);
}

void kbn_spans_add(kbn_timeline_spans *spans, kbn_phase_span span) {
    if (span.end_ms <= span.start_ms)
        return;
    kbn_phase_span *last = spans->count ? &spans->items[spans->count - 1] : NULL;
    if (last && last->phase == span.phase && last->end_ms == span.start_ms)
        last->end_ms = span.end_ms;
    else
        KBN_APPEND(*spans, span);
}

int64_t kbn_spans_time_up(const kbn_timeline_spans *spans, kbn_time_range range) {
    size_t low = 0, high = spans->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (spans->items[middle].end_ms <= range.start_ms)
            low = middle + 1;
        else
            high = middle;
    }
    int64_t up_ms = 0;
    for (; low < spans->count && spans->items[low].start_ms < range.end_ms; low++) {
        const kbn_phase_span *span = &spans->items[low];
        int64_t length_ms = KBN_MIN(span->end_ms, range.end_ms) - KBN_MAX(span->start_ms, range.start_ms);
        if (span->phase == KBN_PHASE_UP && length_ms > 0)
            up_ms += length_ms;
    }
    return up_ms;
}

/* Once a site has missed so many reports that it is silent, it has been so since the first of them was due.
 */
static int64_t heard_until(const kbn_report_runs *reports, size_t index, int64_t now_wall_ms) {
    const kbn_report_run *run = &reports->items[index];
    bool is_awaited = index + 1 == reports->count && kbn_report_run_reaches(run, now_wall_ms);
    return is_awaited ? KBN_NEVER : run->last_ms + run->interval_ms;
}

/* An open run lasts through partial reports and through silence, until a report lists all links. */
static int64_t end_of_open_run(const kbn_report_runs *reports, int64_t last_ms, int64_t next_run_ms) {
    for (size_t i = run_at(reports, last_ms); i < reports->count && reports->items[i].first_ms < next_run_ms;
         i++)
        if (reports->items[i].full_ms > last_ms && reports->items[i].full_ms != KBN_NEVER)
            return KBN_MIN(reports->items[i].full_ms, next_run_ms);
    return next_run_ms;
}

void kbn_runs_to_spans(const kbn_report_runs *reports, const kbn_state_runs *link, kbn_time_range window,
                       int64_t now_wall_ms, bool is_gone, kbn_timeline_spans *spans) {
    if (!reports->count)
        return;
    if (is_gone) {
        const kbn_report_run *last = &reports->items[reports->count - 1];
        window.end_ms = KBN_MIN(window.end_ms, last->last_ms + last->interval_ms);
    }
    for (size_t i = 0; i < link->count; i++) {
        const kbn_state_run *run = &link->items[i];
        int64_t at_ms = KBN_MAX(run->start_ms, window.start_ms), end_ms = run->end_ms;
        if (run->is_open)
            end_ms = end_of_open_run(reports, end_ms, i + 1 < link->count ? run[1].start_ms : KBN_NEVER);
        end_ms = KBN_MIN(end_ms, window.end_ms);
        for (size_t index = run_at(reports, at_ms); at_ms < end_ms; index++) {
            int64_t next_ms = index + 1 < reports->count ? reports->items[index + 1].first_ms : KBN_NEVER;
            int64_t until_ms = KBN_MIN(next_ms, end_ms), silent_ms = heard_until(reports, index, now_wall_ms);
            silent_ms = KBN_MAX(at_ms, KBN_MIN(silent_ms, until_ms));
            kbn_spans_add(spans, (kbn_phase_span){
                                     .start_ms = at_ms, .end_ms = silent_ms, .phase = (kbn_phase)run->state});
            kbn_spans_add(spans, (kbn_phase_span){
                                     .start_ms = silent_ms, .end_ms = until_ms, .phase = KBN_PHASE_SILENT});
            at_ms = until_ms;
        }
    }
}
