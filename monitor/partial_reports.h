/* partial_reports.h: leaves out of a report the links that have not changed, and the broker's own values if
 * they have not. It has no clock or I/O. */
#pragma once

#include "kbn/base/table.h"
#include "kbn/model/report.h"

enum { KBN_FULL_REPORT_MS = 60000 };

/* This is what was last reported of each link. A zeroed value means nothing. */
typedef struct {
    kbn_table links;
    kbn_service *service;
    int64_t full_due_ms;
} kbn_partial_reports;

/* Takes a full report, and makes it partial unless `min_change_pct` is 0, `need_full` is set, a link has gone
 * or a full one is due. The counts of a link that is left out are added to its next appearance. */
void kbn_partial_reports_trim(kbn_partial_reports *state, kbn_report *report, kbn_milli min_change_pct,
                              bool need_full, int64_t now_ms);
void kbn_partial_reports_free(kbn_partial_reports *state);
