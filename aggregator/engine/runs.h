/* runs.h: finds duplicate and late reports. A run is one life of a monitor, which numbers its reports.
 * A broker's kbn_runs remembers which numbers have arrived. NULL means that none has. */
#pragma once

#include "kbn/aggregator/network.h"

/* Beyond these limits the oldest is forgotten, so a report is at worst counted twice, and never dropped. */
enum { KBN_MAX_RUNS = 16, KBN_MAX_RUN_GAPS = 64 };

typedef enum {
    KBN_REPORT_CURRENT,
    KBN_REPORT_LATE, /* A newer report has been applied, so this one goes only into history. */
    KBN_REPORT_DUPLICATE,
} kbn_report_order;

/* Notes the report's number, and says where it stands among the others. */
kbn_report_order kbn_runs_add_report(kbn_runs **runs, const kbn_report *report);
/* Returns whether the report is newer than all that have been applied. It then counts as applied, but not as
 * arrived, so it is late and no duplicate when it comes again. */
bool kbn_runs_preview_report(kbn_runs **runs, const kbn_report *report);
void kbn_runs_free(kbn_runs *runs);

void kbn_runs_encode(const kbn_runs *runs, kbn_buffer *out);
kbn_runs *kbn_runs_decode(kbn_cursor *in);
