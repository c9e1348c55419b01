/* tables.h: the filters that all sites announce, kept in one index as subscriptions come and go. */
#pragma once

#include "events.h"
#include "kbn/knowledge/channel.h"
#include "kbn/knowledge/index.h"

typedef KBN_ARRAY(kbn_tree_member) kbn_site_list;

typedef struct {
    const kbn_bench_traffic *traffic;
    kbn_index *index;
    kbn_content *content;
    kbn_filter_numbers *at_site;   /* by site: its subscribers' positions */
    kbn_filter_numbers announcers; /* by number in the index: the position */
    uint32_t *numbers;             /* by position: one more than its number, if it is announced */
    bool *listed;                  /* by site */
    size_t sites, announced;
    /* Of the last message: */
    kbn_filter_numbers matched; /* positions */
    kbn_site_list wanting;
} kbn_bench_tables;

kbn_bench_tables kbn_bench_tables_make(const kbn_bench_traffic *traffic, size_t sites);
void kbn_bench_tables_refresh(kbn_bench_tables *tables, uint32_t site);
void kbn_bench_tables_match(kbn_bench_tables *tables, const kbn_buffer *payload);
/* Whether trying every active filter on the last message finds the same sites. */
bool kbn_bench_tables_verify(kbn_bench_tables *tables);
/* Sets `coverers[i]` to a position, for each of the positions, and returns how many are their own. */
size_t kbn_bench_tables_cover(const kbn_bench_tables *tables, const kbn_filter_numbers *positions,
                              size_t *coverers);
void kbn_bench_tables_free(kbn_bench_tables *tables);
