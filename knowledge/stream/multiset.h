/* multiset.h: counts how often each distinct row occurs. It holds the rows' terms. */
#pragma once

#include "symbols.h"

typedef struct kbn_multiset_row kbn_multiset_row;
struct kbn_multiset_row {
    kbn_bucket_link link;
    size_t count;
    size_t reported; /* This was the count at the last report. */
    bool changed;    /* The count has changed since that report. */
    kbn_symbol *cells[];
};

typedef struct {
    kbn_symbols *symbols;
    size_t width;
    kbn_buckets rows;
} kbn_multiset;

/* Finds the row, or adds it with a count of 0. */
KBN_NONNULL kbn_multiset_row *kbn_multiset_find(kbn_multiset *row_counts, kbn_symbol *const *cells);
void kbn_multiset_remove(kbn_multiset *row_counts, kbn_multiset_row *row);
void kbn_multiset_free(kbn_multiset *row_counts);
