/* tally.h: how often each different row occurs. It holds the rows' terms. */
#pragma once

#include "symbols.h"

typedef struct kbn_tally_row kbn_tally_row;
struct kbn_tally_row {
    kbn_bucket_link link;
    size_t count;
    size_t reported; /* the count at the last report */
    bool changed;    /* since then */
    kbn_symbol *cells[];
};

typedef struct {
    kbn_symbols *symbols;
    size_t width;
    kbn_buckets rows;
} kbn_tally;

/* Finds the row, or adds it with a count of 0. */
KBN_NONNULL kbn_tally_row *kbn_tally_find(kbn_tally *tally, kbn_symbol *const *cells);
void kbn_tally_remove(kbn_tally *tally, kbn_tally_row *row);
void kbn_tally_free(kbn_tally *tally);
