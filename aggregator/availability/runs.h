/* runs.h: when a site reported, and in which state it gave each link. No clock or I/O.
 *
 * A run stands for many reports. Runs can be made from any part of the reports and put together in any order,
 * so a report that comes days late gives the same result as one that came at once. */
#pragma once

#include "kbn/base/clock.h"
#include "kbn/model/report.h"

/* Reports of one site, between which it did not fall silent. */
typedef struct {
    int64_t first_ms, last_ms;
    int64_t interval_ms; /* This is that of the last report. */
    int64_t full_ms;     /* The first of them that lists all links has this time, or it is KBN_NEVER. */
} kbn_report_run;
typedef KBN_ARRAY(kbn_report_run) kbn_report_runs;

/* Reports that agree on one link's state. */
typedef struct {
    /* A run ends with the first report that gives another state, or that retires the link. While no such
     * report is known, it is open, and `end_ms` is the time of its own last report. */
    int64_t start_ms, end_ms;
    kbn_link_state state;
    bool is_open;
} kbn_state_run;
typedef KBN_ARRAY(kbn_state_run) kbn_state_runs;

/* Returns whether a report of that time goes on with the run. */
static inline bool kbn_report_run_reaches(const kbn_report_run *run, int64_t wall_ms) {
    return wall_ms <= run->last_ms + kbn_silent_after_ms(run->interval_ms);
}

/* Sorts a site's runs, joins those that follow each other, and does the same for each of its `count` links.
 */
void kbn_runs_join(kbn_report_runs *reports, kbn_state_runs *const *links, size_t count);

/* The first three phases are the states of a link. */
typedef enum {
    KBN_PHASE_UP = KBN_LINK_UP,
    KBN_PHASE_DOWN = KBN_LINK_DOWN,
    KBN_PHASE_UNKNOWN = KBN_LINK_UNKNOWN,
    KBN_PHASE_SILENT,  /* Its site does not report. */
    KBN_PHASE_CUT_OFF, /* Its site does not report, and the links into that are down. */
    KBN_PHASE_ABSENT,  /* There is no such link. */
} kbn_phase;

typedef struct {
    int64_t start_ms, end_ms; /* The end is not included. */
} kbn_time_range;

typedef struct {
    int64_t start_ms, end_ms;
    kbn_phase phase;
} kbn_phase_span;
/* A timeline's spans rise and do not overlap. The link is absent between them. */
typedef KBN_ARRAY(kbn_phase_span) kbn_timeline_spans;

/* Appends a span, unless it is empty. It joins one of the same phase that it touches. */
void kbn_spans_add(kbn_timeline_spans *spans, kbn_phase_span span);
/* Returns for how much of the range the link was up. */
int64_t kbn_spans_time_up(const kbn_timeline_spans *spans, kbn_time_range range);

/* Makes a link's timeline within `window` from runs that have been joined. A site that `is_gone` is not
 * awaited after its last report, so its links end there. */
void kbn_runs_to_spans(const kbn_report_runs *reports, const kbn_state_runs *link, kbn_time_range window,
                       int64_t now_wall_ms, bool is_gone, kbn_timeline_spans *spans);
