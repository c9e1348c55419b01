/* series.h: building and reshaping a kbn_series. */
#pragma once

#include "kbn/aggregator/history.h"
#include "kbn/model/report.h"

/* New rows, and new columns, have no values. Returns the first new row. */
size_t kbn_series_add_rows(kbn_series *series, size_t count);
/* `name` counts only for a custom metric. The column is good until the next is added. */
KBN_NONNULL kbn_column *kbn_series_ensure_column(kbn_series *series, kbn_metric metric, const char *name);

void kbn_series_add_sample(kbn_series *series, int64_t wall_ms, const kbn_link_report *link);
/* Appends the rows of `more` that lie within the times, both included. */
void kbn_series_append(kbn_series *series, const kbn_series *more, int64_t start_wall_ms,
                       int64_t end_wall_ms);

/* Makes each row a summary of itself. */
void kbn_series_make_summarised(kbn_series *series);
/* Rows of the same time keep their order. Columns go in the order of the metrics. */
void kbn_series_sort(kbn_series *series);
/* Sorts, and makes one row of all those in each step since 1970. */
void kbn_series_summarise(kbn_series *series, int64_t step_ms);

KBN_NONNULL kbn_link_past *kbn_past_ensure_link(kbn_past *past, const kbn_link_key *key);
