/* figures.h: sums links' timelines and histograms up as the rows of an answer. No clock or I/O. */
#pragma once

#include "availability/histogram.h"
#include "availability/runs.h"
#include "kbn/aggregator/catalog.h"

typedef struct {
    kbn_link_key key;
    kbn_timeline_spans spans; /* They may reach beyond the range. */
    kbn_histogram histogram;  /* This is of the range alone. */
    bool is_rough;
} kbn_measured_link;

/* Fills in `availability`, whose range is set, from links that `grant` sees, in the order of their keys. It
 * fails if no link has the label that the query groups by. */
bool kbn_figures_make(kbn_measured_link *const *links, size_t count, const kbn_availability_query *query,
                      const kbn_catalog *catalog, const kbn_grant *grant, kbn_availability *availability,
                      kbn_error *err);
