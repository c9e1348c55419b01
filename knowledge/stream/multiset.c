#include "multiset.h"

#include <string.h>

static size_t size_of_row(const kbn_multiset *row_counts) {
    return sizeof(kbn_multiset_row) + row_counts->width * sizeof(void *);
}

kbn_multiset_row *kbn_multiset_find(kbn_multiset *row_counts, kbn_symbol *const *cells) {
    kbn_budget *budget = row_counts->symbols->budget;
    uint32_t hash = 0;
    for (size_t i = 0; i < row_counts->width; i++)
        hash = kbn_symbol_mix(hash, cells[i]);
    for (kbn_bucket_link *link = kbn_buckets_first(&row_counts->rows, hash);
         link && kbn_budget_charge(budget, 1); link = link->next) {
        kbn_multiset_row *row = KBN_OWNER(kbn_multiset_row, link, link);
        if (link->hash == hash && memcmp(row->cells, cells, row_counts->width * sizeof(void *)) == 0)
            return row;
    }
    kbn_budget_charge(budget, 2 + row_counts->width / 4);
    kbn_multiset_row *row = kbn_budget_alloc(budget, size_of_row(row_counts));
    row->count = row->reported = 0;
    row->changed = false;
    for (size_t i = 0; i < row_counts->width; i++)
        row->cells[i] = kbn_symbol_hold(cells[i]);
    kbn_buckets_add(&row_counts->rows, budget, &row->link, hash);
    return row;
}

void kbn_multiset_remove(kbn_multiset *row_counts, kbn_multiset_row *row) {
    kbn_buckets_remove(&row_counts->rows, &row->link);
    for (size_t i = 0; i < row_counts->width; i++)
        kbn_symbol_release(row_counts->symbols, row->cells[i]);
    kbn_budget_free(row_counts->symbols->budget, row, size_of_row(row_counts));
}

void kbn_multiset_free(kbn_multiset *row_counts) {
    for (size_t i = 0; i < row_counts->rows.size; i++) {
        for (kbn_bucket_link *link = row_counts->rows.heads[i], *next; link; link = next) {
            next = link->next;
            kbn_multiset_remove(row_counts, KBN_OWNER(kbn_multiset_row, link, link));
        }
    }
    kbn_budget_resize(row_counts->symbols->budget, row_counts->rows.size * sizeof(void *), 0);
    kbn_buckets_free(&row_counts->rows, NULL);
}
