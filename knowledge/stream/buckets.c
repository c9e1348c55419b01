#include "buckets.h"

static void put(kbn_buckets *buckets, kbn_bucket_link *link) {
    link->back = &buckets->heads[link->hash & (buckets->size - 1)];
    if ((link->next = *link->back))
        link->next->back = &link->next;
    *link->back = link;
}

static void grow(kbn_buckets *buckets, kbn_budget *budget) {
    kbn_buckets old = *buckets;
    buckets->size = KBN_MAX(2 * old.size, 16);
    buckets->heads = kbn_alloc(buckets->size, sizeof(void *));
    kbn_budget_resize(budget, old.size * sizeof(void *), buckets->size * sizeof(void *));
    for (size_t i = 0; i < old.size; i++) {
        for (kbn_bucket_link *link = old.heads[i], *next; link; link = next) {
            next = link->next;
            put(buckets, link);
        }
    }
    free(old.heads);
}

void kbn_buckets_add(kbn_buckets *buckets, kbn_budget *budget, kbn_bucket_link *link, uint32_t hash) {
    if (2 * buckets->count++ >= buckets->size)
        grow(buckets, budget);
    link->hash = hash;
    put(buckets, link);
}

void kbn_buckets_free(kbn_buckets *buckets, void (*release)(void *link)) {
    for (size_t i = 0; release && i < buckets->size; i++) {
        for (kbn_bucket_link *link = buckets->heads[i], *next; link; link = next) {
            next = link->next;
            release(link);
        }
    }
    free(buckets->heads);
    *buckets = (kbn_buckets){0};
}
