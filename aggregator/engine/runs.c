#include "engine/runs.h"

#include <string.h>

typedef struct {
    int64_t first, last;
} seq_range;

/* The runs form a list, with the most recently heard first. */
struct kbn_runs {
    kbn_runs *next;
    char *name;
    int64_t current_seq;
    KBN_ARRAY(seq_range) seen; /* The ranges rise and do not touch. */
};

void kbn_runs_free(kbn_runs *runs) {
    for (kbn_runs *next; runs; runs = next) {
        next = runs->next;
        free(runs->name);
        free(runs->seen.items);
        free(runs);
    }
}

static kbn_runs *run_named(const char *name) {
    kbn_runs *run = kbn_alloc(1, sizeof *run);
    *run = (kbn_runs){.name = kbn_strdup(name), .current_seq = KBN_NOT_GIVEN};
    return run;
}

static kbn_runs *bring_to_front(kbn_runs **runs, const char *name) {
    kbn_runs **slot = runs;
    for (size_t passed = 1; *slot && strcmp((*slot)->name, name) != 0; passed++) {
        if (passed < KBN_MAX_RUNS) {
            slot = &(*slot)->next;
        } else {
            kbn_runs_free(*slot);
            *slot = NULL;
        }
    }
    kbn_runs *run = *slot ? *slot : run_named(name);
    *slot = run->next;
    run->next = *runs;
    return *runs = run;
}

/* Returns false if the number had been seen before. */
static bool mark_seen(kbn_runs *run, int64_t seq) {
    size_t above = run->seen.count;
    while (above && run->seen.items[above - 1].first > seq)
        above--;
    seq_range *lower = above ? &run->seen.items[above - 1] : NULL;
    if (lower && lower->last >= seq)
        return false;
    bool joins_upper = above < run->seen.count && run->seen.items[above].first - 1 == seq;
    if (lower && lower->last + 1 == seq) {
        lower->last = joins_upper ? run->seen.items[above].last : seq;
        if (joins_upper)
            KBN_REMOVE(run->seen, above);
    } else if (joins_upper) {
        run->seen.items[above].first = seq;
    } else {
        KBN_INSERT(run->seen, above, (seq_range){.first = seq, .last = seq});
        if (run->seen.count > KBN_MAX_RUN_GAPS + 1)
            KBN_REMOVE(run->seen, above == 0 ? 1 : 0); /* The oldest range but the new one goes. */
    }
    return true;
}

/* Returns whether the report is the run's current one now. */
static bool advance(kbn_runs *run, const kbn_report *report) {
    if (report->backlog || report->seq <= run->current_seq)
        return false;
    run->current_seq = report->seq;
    return true;
}

kbn_report_order kbn_runs_add_report(kbn_runs **runs, const kbn_report *report) {
    if (!report->run || report->seq == KBN_NOT_GIVEN)
        return report->backlog ? KBN_REPORT_LATE : KBN_REPORT_CURRENT;
    kbn_runs *run = bring_to_front(runs, report->run);
    if (!mark_seen(run, report->seq))
        return KBN_REPORT_DUPLICATE;
    return advance(run, report) ? KBN_REPORT_CURRENT : KBN_REPORT_LATE;
}

bool kbn_runs_preview_report(kbn_runs **runs, const kbn_report *report) {
    if (!report->run || report->seq == KBN_NOT_GIVEN)
        return !report->backlog;
    return advance(bring_to_front(runs, report->run), report);
}

void kbn_runs_encode(const kbn_runs *runs, kbn_buffer *out) {
    for (; runs; runs = runs->next) {
        kbn_put_string(out, runs->name);
        kbn_put_int(out, runs->current_seq);
        kbn_put_uint(out, runs->seen.count);
        KBN_EACH (seen, runs->seen) {
            kbn_put_int(out, seen->first);
            kbn_put_int(out, seen->last);
        }
    }
    kbn_put_string(out, NULL);
}

kbn_runs *kbn_runs_decode(kbn_cursor *in) {
    kbn_runs *runs = NULL, **last = &runs;
    for (const char *name; (name = kbn_get_string(in)) && !in->failed;) {
        kbn_runs *run = *last = run_named(name);
        last = &run->next;
        run->current_seq = kbn_get_int(in);
        for (size_t left = kbn_get_count(in); left; left--) {
            int64_t first = kbn_get_int(in);
            KBN_APPEND(run->seen, (seq_range){.first = first, .last = kbn_get_int(in)});
        }
    }
    return runs;
}
