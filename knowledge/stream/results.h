/* results.h: what the caller is told, and when a row counts as new or gone. */
#pragma once

#include "solve.h"
#include "tally.h"

typedef KBN_ARRAY(kbn_tally_row *) kbn_tally_rows;

typedef struct {
    kbn_rete *rete;
    const kbn_stream_settings *settings;
    kbn_stream_counters *counters;
    kbn_rows rows;
    KBN_ARRAY(kbn_stream_term) cells;
    /* For a query that reports changes. */
    kbn_tally tally;
    kbn_tally_rows changed, previous;
} kbn_results;

/* It may become the listener of `rete`, so it must not move. */
void kbn_results_init(kbn_results *results, kbn_rete *rete, const kbn_stream_settings *settings,
                      kbn_stream_counters *counters);
/* Reports the matches as they stand. On a match, it says nothing if there is no news. */
void kbn_results_report(kbn_results *results, int64_t open_ms, int64_t close_ms);
void kbn_results_free(kbn_results *results);
