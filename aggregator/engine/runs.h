/* runs.h: which reports of a broker's latest runs have arrived. NULL means none. */
#pragma once

#include "kbn/aggregator/network.h"

/* Beyond these the oldest is forgotten, so a report is at worst counted twice and never dropped. */
enum { KBN_MAX_RUNS = 16, KBN_MAX_RUN_GAPS = 64 };

typedef enum {
    KBN_ARRIVAL_CURRENT,
    KBN_ARRIVAL_LATE, /* only for history */
    KBN_ARRIVAL_REPEAT,
} kbn_arrival;

kbn_arrival kbn_runs_note(kbn_runs **runs, const kbn_report *report);
void kbn_runs_free(kbn_runs *runs);

void kbn_runs_encode(const kbn_runs *runs, kbn_buffer *out);
kbn_runs *kbn_runs_decode(kbn_cursor *in);
