/* series.h: builds and reshapes a kbn_series. */
#pragma once

#include "kbn/aggregator/history.h"
#include "kbn/model/report.h"

/* Adds rows without values, and returns the index of the first. */
size_t kbn_series_add_rows(kbn_series *series, size_t count);
/* Returns the metric's column, and adds it if need be. `name` counts only for a custom metric. The pointer is
 * valid until the next column is added. */
KBN_NONNULL kbn_column *kbn_series_ensure_column(kbn_series *series, kbn_metric metric, const char *name);

void kbn_series_add_sample(kbn_series *series, int64_t wall_ms, const kbn_link_report *link);
/* Appends the rows of `more` that lie within the times, both included. */
void kbn_series_append(kbn_series *series, const kbn_series *more, int64_t start_wall_ms,
                       int64_t end_wall_ms);

/* Sorts the rows by time, keeping the order of equal ones, and the columns by metric. */
void kbn_series_sort(kbn_series *series);
/* Sorts, and makes one row of all those in each step since 1970. */
void kbn_series_summarise(kbn_series *series, int64_t step_ms);

/* Returns the link's entry, and adds an empty one if need be. */
KBN_NONNULL kbn_link_history *kbn_histories_ensure_link(kbn_histories *past, const kbn_link_key *key);
