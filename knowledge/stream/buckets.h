/* buckets.h: a hash table whose entries carry their own link, so that one is removed without a search.
 * Equal hashes may repeat. A zeroed table is empty. */
#pragma once

#include "budget.h"

typedef struct kbn_bucket_link kbn_bucket_link;
struct kbn_bucket_link {
    kbn_bucket_link *next, **back;
    uint32_t hash;
};

typedef struct {
    kbn_bucket_link **heads;
    size_t size, count;
} kbn_buckets;

/* Gives the entry whose `member` is `link`. */
#define KBN_OWNER(type, member, link) ((type *)(void *)((char *)(link)-offsetof(type, member)))

/* Returns the list that has every entry of this hash, among others. */
static inline kbn_bucket_link *kbn_buckets_first(const kbn_buckets *buckets, uint32_t hash) {
    return buckets->size ? buckets->heads[hash & (buckets->size - 1)] : NULL;
}

static inline void kbn_buckets_remove(kbn_buckets *buckets, kbn_bucket_link *link) {
    if ((*link->back = link->next))
        link->next->back = link->back;
    link->back = NULL;
    buckets->count--;
}

/* The order of joined and grouped rows depends on this, so kbn_hash_number() cannot replace it. */
static inline uint32_t kbn_bucket_hash_mix(uint32_t hash, uint64_t value) {
    return (uint32_t)((((uint64_t)hash << 32 | hash) ^ value ^ value >> 29) * UINT64_C(0x9e3779b97f4a7c15) >>
                      32);
}

void kbn_buckets_add(kbn_buckets *buckets, kbn_budget *budget, kbn_bucket_link *link, uint32_t hash);
/* `release`, unless NULL, gets each entry, and must not remove it. */
void kbn_buckets_free(kbn_buckets *buckets, void (*release)(void *link));
