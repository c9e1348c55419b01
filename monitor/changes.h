/* changes.h: leaves out of a report the links that have not moved. No clock or I/O. */
#pragma once

#include "kbn/base/table.h"
#include "kbn/model/report.h"

enum { KBN_FULL_REPORT_MS = 60000 };

/* What was last reported of each link. Zeroed means nothing. */
typedef struct {
    kbn_table links;
    int64_t full_due_ms;
} kbn_changes;

/* Takes a full report, and makes it partial unless `min_change_pct` is 0, `need_full` is set, a link has gone
 * or a full one is due. The counts of a link that is left out are added to its next appearance. */
void kbn_changes_thin(kbn_changes *changes, kbn_report *report, kbn_milli min_change_pct, bool need_full,
                      int64_t now_ms);
void kbn_changes_free(kbn_changes *changes);
