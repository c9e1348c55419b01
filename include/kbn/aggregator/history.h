/* history.h: one link's past, as a table with a row for each time and a column for each metric. */
#pragma once

#include "kbn/base/arena.h"
#include "kbn/base/table.h"
#include "kbn/model/link.h"

enum { KBN_MAX_HISTORY_ROWS = 200000, KBN_MAX_HISTORY_COLUMNS = 128, KBN_SUMMARY_STEP_MS = 300000 };
#define KBN_NO_VALUE INT64_MIN

typedef struct {
    char name[KBN_MAX_CUSTOM_NAME + 1];
    kbn_metric metric; /* KBN_METRIC_COUNT for a custom one */
    /* One for each row, KBN_NO_VALUE where nothing was measured. Where a row stands for several samples,
     * `values` is their mean, or their sum for a metric that adds up. */
    kbn_milli *values;
    kbn_milli *least, *most; /* NULL unless the series is summarised */
} kbn_column;

/* Zeroed means empty. */
typedef struct {
    size_t rows, capacity;
    bool summarised;
    int64_t *wall_ms; /* oldest first; the start of the step, if summarised */
    int64_t *states;  /* kbn_link_state; of several: down, else unknown, else up */
    int64_t *samples; /* how many each row stands for; NULL unless summarised */
    KBN_ARRAY(kbn_column) columns;
} kbn_series;

const kbn_column *kbn_series_find(const kbn_series *series, const char *name); /* Or NULL. */
void kbn_series_free(kbn_series *series);

typedef struct {
    kbn_link_key link;
    int64_t start_wall_ms, end_wall_ms; /* both included */
    int64_t step_ms;                    /* 0 for the samples as reported */
    bool parallel_too;                  /* every link between the two ends, of any name and kind */
} kbn_history_query;

typedef struct {
    kbn_link_key key;
    kbn_series series;
} kbn_link_past;

/* The past of several links. Zeroed means none. */
typedef struct {
    kbn_table links; /* of kbn_link_past */
    kbn_arena arena;
} kbn_past;

void kbn_past_free(kbn_past *past);

/* How far back history reaches. Both times are KBN_NEVER while there is none. */
typedef struct {
    int64_t since_wall_ms;
    int64_t samples_since_wall_ms; /* before that there are only summaries */
    int64_t bytes;                 /* of the whole store */
} kbn_history_reach;
