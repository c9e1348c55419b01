/* results.h: reports results to the caller, and decides when a row counts as new or gone. */
#pragma once

#include "multiset.h"
#include "solve.h"

typedef KBN_ARRAY(kbn_multiset_row *) kbn_multiset_rows;

typedef struct {
    kbn_rete *rete;
    const kbn_stream_settings *settings;
    kbn_stream_counters *counters;
    kbn_rows rows;
    KBN_ARRAY(kbn_stream_term) cells;
    /* Only a query that reports changes uses these. */
    kbn_multiset row_counts;
    kbn_multiset_rows changed, previous;
} kbn_results;

/* `results` may become the listener of `rete`, so it must not move. */
void kbn_results_init(kbn_results *results, kbn_rete *rete, const kbn_stream_settings *settings,
                      kbn_stream_counters *counters);
/* Reports the matches as they stand. For results on a match, it reports nothing if no row has changed. */
void kbn_results_report(kbn_results *results, int64_t open_ms, int64_t close_ms);
void kbn_results_free(kbn_results *results);
