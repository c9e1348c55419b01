/* tables.h: the filters that all sites announce, kept in one index as subscriptions come and go. */
#pragma once

#include "events.h"
#include "kbn/knowledge/channel.h"
#include "kbn/knowledge/index.h"

typedef KBN_ARRAY(kbn_tree_member) kbn_bench_sites;

typedef struct {
    const kbn_bench_traffic *traffic;
    kbn_index *index;
    kbn_content *content;
    kbn_filter_numbers *at_site;   /* Each site has the indexes of its subscribers. */
    kbn_filter_numbers announcers; /* It maps a filter's number in `index` to its subscriber. */
    uint32_t *numbers; /* Each subscriber has its filter's number plus 1, or 0 if not announced. */
    bool *listed;      /* It is indexed by site. */
    size_t sites, announced;
    /* The last message matched these subscribers, at these sites. */
    kbn_filter_numbers matched;
    kbn_bench_sites wanting;
} kbn_bench_tables;

kbn_bench_tables kbn_bench_tables_make(const kbn_bench_traffic *traffic, size_t sites);
void kbn_bench_tables_refresh(kbn_bench_tables *tables, uint32_t site);
void kbn_bench_tables_match(kbn_bench_tables *tables, const kbn_buffer *payload);
/* Returns whether trying every active filter on the last message finds the same sites. */
bool kbn_bench_tables_verify(kbn_bench_tables *tables);
/* For each subscriber in `positions`, sets `coverers[i]` to a subscriber whose filter covers its own. It
 * returns how many are covered only by themselves. */
size_t kbn_bench_tables_cover(const kbn_bench_tables *tables, const kbn_filter_numbers *positions,
                              size_t *coverers);
void kbn_bench_tables_free(kbn_bench_tables *tables);
