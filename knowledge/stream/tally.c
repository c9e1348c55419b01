#include "tally.h"

#include <string.h>

static size_t size_of_row(const kbn_tally *tally) {
    return sizeof(kbn_tally_row) + tally->width * sizeof(void *);
}

kbn_tally_row *kbn_tally_find(kbn_tally *tally, kbn_symbol *const *cells) {
    kbn_budget *budget = tally->symbols->budget;
    uint32_t hash = 0;
    for (size_t i = 0; i < tally->width; i++)
        hash = kbn_symbol_mix(hash, cells[i]);
    for (kbn_bucket_link *link = kbn_buckets_first(&tally->rows, hash); link && kbn_budget_work(budget, 1);
         link = link->next) {
        kbn_tally_row *row = KBN_OWNER(kbn_tally_row, link, link);
        if (link->hash == hash && memcmp(row->cells, cells, tally->width * sizeof(void *)) == 0)
            return row;
    }
    kbn_budget_work(budget, 2 + tally->width / 4);
    kbn_tally_row *row = kbn_budget_alloc(budget, size_of_row(tally));
    row->count = row->reported = 0;
    row->changed = false;
    for (size_t i = 0; i < tally->width; i++)
        row->cells[i] = kbn_symbol_hold(cells[i]);
    kbn_buckets_add(&tally->rows, budget, &row->link, hash);
    return row;
}

void kbn_tally_remove(kbn_tally *tally, kbn_tally_row *row) {
    kbn_buckets_remove(&tally->rows, &row->link);
    for (size_t i = 0; i < tally->width; i++)
        kbn_symbol_release(tally->symbols, row->cells[i]);
    kbn_budget_free(tally->symbols->budget, row, size_of_row(tally));
}

void kbn_tally_free(kbn_tally *tally) {
    for (size_t i = 0; i < tally->rows.size; i++) {
        for (kbn_bucket_link *link = tally->rows.heads[i], *next; link; link = next) {
            next = link->next;
            kbn_tally_remove(tally, KBN_OWNER(kbn_tally_row, link, link));
        }
    }
    kbn_budget_resize(tally->symbols->budget, tally->rows.size * sizeof(void *), 0);
    kbn_buckets_free(&tally->rows, NULL);
}
