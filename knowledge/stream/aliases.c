#include "aliases.h"

#include <string.h>

enum { NAMES_PER_BUCKET = 4, CACHE_LINE = 64 };

/* Its name follows, so it is not aligned. */
typedef struct {
    uint32_t hash, length;
    kbn_symbol *meaning;
} entry;

kbn_aliases kbn_aliases_make(kbn_budget *budget, const kbn_alias *list, size_t count) {
    size_t buckets = 1;
    while (buckets * NAMES_PER_BUCKET < count)
        buckets *= 2;
    kbn_aliases made = {.starts = kbn_alloc(buckets + 1, sizeof(uint32_t)), .mask = (uint32_t)buckets - 1};
    for (const kbn_alias *at = list; at && at < list + count; at++)
        made.starts[kbn_lexicon_hash(at->text, at->length) & made.mask] +=
            (uint32_t)(sizeof(entry) + at->length);
    /* Each start is first its bucket's end, and moves back as the bucket fills. */
    for (size_t i = 1; i <= buckets; i++)
        made.starts[i] += made.starts[i - 1];
    made.entries = kbn_alloc(made.starts[buckets], 1);
    kbn_budget_resize(budget, 0, made.starts[buckets] + buckets * sizeof(uint32_t));
    for (const kbn_alias *at = list; at && at < list + count; at++) {
        entry head = {.hash = kbn_lexicon_hash(at->text, at->length),
                      .length = (uint32_t)at->length,
                      .meaning = at->meaning};
        char *place =
            made.entries + (made.starts[head.hash & made.mask] -= (uint32_t)sizeof head + head.length);
        memcpy(place, &head, sizeof head);
        memcpy(place + sizeof head, at->text, at->length);
    }
    return made;
}

kbn_symbol *kbn_aliases_find(const kbn_aliases *aliases, const char *text, size_t length) {
    if (!aliases->starts)
        return NULL;
    uint32_t hash = kbn_lexicon_hash(text, length);
    const uint32_t *bucket = &aliases->starts[hash & aliases->mask];
    entry head;
    for (size_t at = bucket[0]; at < bucket[1]; at += sizeof head + head.length) {
        memcpy(&head, aliases->entries + at, sizeof head);
        if (head.hash == hash && head.length == length &&
            memcmp(aliases->entries + at + sizeof head, text, length) == 0)
            return head.meaning;
    }
    return NULL;
}

void kbn_aliases_prefetch(const kbn_aliases *aliases, const char *text, size_t length) {
    if (!aliases->starts)
        return;
    const uint32_t *bucket = &aliases->starts[kbn_lexicon_hash(text, length) & aliases->mask];
    for (size_t at = bucket[0]; at < bucket[1] + CACHE_LINE; at += CACHE_LINE)
        __builtin_prefetch(aliases->entries + KBN_MIN(at, bucket[1]), 0, 0);
}

void kbn_aliases_free(kbn_aliases *aliases) {
    free(aliases->starts);
    free(aliases->entries);
}
