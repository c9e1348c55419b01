/* lexicon.h: gives each different run of bytes a number, from 1 up. Zeroed means empty.
 * Any number of threads may read one that no longer grows. */
#pragma once

#include "kbn/base/arena.h"

typedef struct {
    const char *bytes; /* with a NUL after them; they never move */
    uint32_t size, hash;
} kbn_word;

typedef struct {
    KBN_ARRAY(kbn_word) words; /* number N is at N - 1 */
    uint32_t *slots;
    size_t slot_count, bytes;
    kbn_arena arena;
} kbn_lexicon;

uint32_t kbn_lexicon_add(kbn_lexicon *lexicon, const void *bytes, size_t size);
uint32_t kbn_lexicon_find(const kbn_lexicon *lexicon, const void *bytes, size_t size); /* 0 if absent. */
void kbn_lexicon_free(kbn_lexicon *lexicon);

/* The hash that it files words by. */
uint32_t kbn_lexicon_hash(const void *data, size_t size);
