/* history.h: a link's history, as a table with a row for each time and a column for each metric. */
#pragma once

#include "kbn/base/arena.h"
#include "kbn/base/table.h"
#include "kbn/model/link.h"

enum { KBN_MAX_HISTORY_ROWS = 200000, KBN_MAX_HISTORY_COLUMNS = 128, KBN_SUMMARY_STEP_MS = 300000 };
#define KBN_NO_VALUE INT64_MIN

typedef struct {
    char name[KBN_MAX_CUSTOM_NAME + 1];
    kbn_metric metric; /* This is KBN_METRIC_COUNT for a custom metric, and for a broker's. */
    /* There is one value for each row, which is KBN_NO_VALUE where nothing was measured. Where a row stands
     * for several samples, it is their mean, or their sum for a metric that adds up. */
    kbn_milli *values;
    kbn_milli *least, *most; /* These are NULL unless the series is summarised. */
} kbn_column;

/* A zeroed series is empty. */
typedef struct {
    size_t rows, capacity;
    bool summarised;
    int64_t *wall_ms; /* The oldest row comes first. A summary has the time at which its step starts. */
    /* Each is a kbn_link_state. In a summary, down wins over unknown, and unknown over up. */
    int64_t *states;
    /* This is how many samples each row stands for, or NULL unless the series is summarised. */
    int64_t *samples;
    KBN_ARRAY(kbn_column) columns;
} kbn_series;

/* Returns the column of that name, or NULL. */
const kbn_column *kbn_series_find(const kbn_series *series, const char *name);
void kbn_series_free(kbn_series *series);

/* A broker's own values are kept as those of a link to itself, which no report can have. That series' state
 * is the broker's `service`. */
kbn_link_key kbn_broker_series_key(const char *broker);
bool kbn_is_broker_series(const kbn_link_key *key);

typedef struct {
    kbn_link_key link;
    bool with_broker;                   /* Without this, a broker's own series is never read. */
    int64_t start_wall_ms, end_wall_ms; /* Both times are included. */
    int64_t step_ms;                    /* A step of 0 gives the samples as they were reported. */
    bool parallel_too; /* This asks for every link between the two ends, of any name and kind. */
    /* These are earlier names of its two ends, whose history it goes on with. They are empty if there are
     * none. */
    char former_from[KBN_MAX_NAME + 1], former_to[KBN_MAX_NAME + 1];
} kbn_history_query;

typedef struct {
    kbn_link_key key;
    kbn_series series;
} kbn_link_history;

/* This is the history of several links. A zeroed value has none. */
typedef struct {
    kbn_table links; /* This holds a kbn_link_history for each link. */
    kbn_arena arena;
} kbn_histories;

void kbn_histories_free(kbn_histories *past);

/* This says how far back history reaches. Both times are KBN_NEVER while there is none. */
typedef struct {
    int64_t since_wall_ms;
    int64_t samples_since_wall_ms; /* Before this time there are only summaries. */
    int64_t bytes;                 /* This is the size of the whole store. */
} kbn_history_reach;
