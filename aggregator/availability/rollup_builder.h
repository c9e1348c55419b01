/* rollup_builder.h: makes rollups of one site's reports. Links to clients are left out. No clock or I/O. */
#pragma once

#include "availability/rollup.h"
#include "kbn/model/report.h"

/* What the latest report to list a link has said of it. */
typedef struct {
    kbn_link_rollup *link;
    int bin;        /* This is negative without a round trip. */
    kbn_milli loss; /* This is negative without a loss. */
} kbn_standing_link;
typedef KBN_ARRAY(kbn_standing_link) kbn_standing_links;

/* Set the first three fields, and zero the rest, which is private. */
typedef struct {
    kbn_rollup_visitor *visit; /* This gets each rollup when its hour is over. */
    void *context;
    bool is_rough;
    kbn_rollup rollup;
    kbn_standing_links standing, spare; /* Links are in the order of a report's. */
    int64_t gap_ms;                     /* This is the latest time between two reports of the run, or 0. */
} kbn_rollup_builder;

/* Adds a report that is no older than the one before. Its links are in the order of kbn_report_sort(). */
void kbn_rollup_builder_add(kbn_rollup_builder *builder, int64_t wall_ms, const kbn_report *report);
/* Visits the last rollup, and frees what the builder holds. */
void kbn_rollup_builder_finish(kbn_rollup_builder *builder);
