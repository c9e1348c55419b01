/* rollup.h: what availability needs of one site's reports in one hour. No clock or I/O.
 *
 * States are kept to the millisecond, as runs. Round trips and loss are kept for each slice of five minutes,
 * weighted by the time for which each value stood. Two rollups of one hour can be merged. */
#pragma once

#include "availability/runs.h"
#include "kbn/aggregator/history.h"

/* These are part of the stored format. A weight counts in units of KBN_WEIGHT_MS. */
enum { KBN_ROLLUP_MS = 3600000, KBN_SLICE_MS = 300000, KBN_SLICES = 12, KBN_WEIGHT_MS = 100 };

typedef struct {
    unsigned slice, bin;
    int64_t weight;
} kbn_delay_count;

typedef struct {
    int64_t sum, weight; /* The sum is that of each loss times its weight. */
} kbn_loss_sum;

typedef struct {
    const char *to, *name;
    kbn_state_runs runs;
    KBN_ARRAY(kbn_delay_count) delays; /* They rise by slice, and then by bin. */
    kbn_loss_sum loss[KBN_SLICES];
} kbn_link_rollup;

/* A zeroed rollup is empty. */
typedef struct {
    int64_t start_ms; /* This is a whole hour. */
    bool is_rough;    /* A part of it was estimated from history that an earlier release had stored. */
    kbn_report_runs reports;
    KBN_ARRAY(kbn_link_rollup *) links;
    kbn_table index; /* This finds the first so many links by name. It is filled when it is needed. */
    kbn_arena arena;
} kbn_rollup;

typedef void kbn_rollup_visitor(void *context, const kbn_rollup *rollup);

/* Adds a link that the rollup does not have, and copies the names. */
KBN_NONNULL kbn_link_rollup *kbn_rollup_add_link(kbn_rollup *rollup, const char *to, const char *name);
/* Returns the link, and adds it if need be. */
KBN_NONNULL kbn_link_rollup *kbn_rollup_ensure_link(kbn_rollup *rollup, const char *to, const char *name);
void kbn_link_rollup_add_delay(kbn_link_rollup *link, kbn_delay_count count);
/* Adds another rollup of the same hour. Call kbn_rollup_join() after the last. */
void kbn_rollup_merge(kbn_rollup *rollup, const kbn_rollup *more);
void kbn_rollup_join(kbn_rollup *rollup);
/* Leaves it empty. */
void kbn_rollup_free(kbn_rollup *rollup);
