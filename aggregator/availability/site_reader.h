/* site_reader.h: reads the timelines and histograms of one site's links from the store. */
#pragma once

#include "availability/figures.h"
#include "store/store.h"

/* Set the first four fields, and zero the rest. */
typedef struct {
    kbn_store *store;
    const kbn_catalog *catalog;
    kbn_time_range range;
    int64_t now_wall_ms;
    KBN_ARRAY(kbn_measured_link *) links; /* These are the links of the sites that have been read. */
    size_t changes;                       /* Their timelines have so many spans. */
    kbn_arena arena;
} kbn_site_reader;

/* Adds the links of a site, with what was stored under its earlier name. The links borrow `site`. A site that
 * `is_gone` has left the network. It fails if there are now too many links or changes. */
bool kbn_site_reader_add(kbn_site_reader *reader, const char *site, bool is_gone, kbn_error *err);
/* Sets `*wall_ms` to the time of the site's oldest report, or to KBN_NEVER. */
bool kbn_site_reader_first_report(const kbn_site_reader *reader, const char *site, int64_t *wall_ms,
                                  kbn_error *err);
void kbn_site_reader_free(kbn_site_reader *reader);
