/* lexicon.h: interns byte strings, giving each distinct one a number from 1 up. A zeroed lexicon is empty.
 * Any number of threads may read one that no longer grows. */
#pragma once

#include "kbn/base/arena.h"

typedef struct {
    const char *bytes; /* A NUL follows them, and they never move. */
    uint32_t size, hash;
} kbn_word;

typedef struct {
    KBN_ARRAY(kbn_word) words; /* Number N is at index N - 1. */
    uint32_t *slots;
    size_t slot_count, bytes;
    kbn_arena arena;
} kbn_lexicon;

uint32_t kbn_lexicon_add(kbn_lexicon *lexicon, const void *bytes, size_t size);
uint32_t kbn_lexicon_find(const kbn_lexicon *lexicon, const void *bytes,
                          size_t size); /* Returns 0 if absent. */
void kbn_lexicon_free(kbn_lexicon *lexicon);

/* The lexicon's hash. The stream engine hashes its terms with it too, and the rows of a GROUP BY come out in
 * the order of those hashes. So replacing it by kbn_hash() would reorder results. */
uint32_t kbn_lexicon_hash(const void *data, size_t size);
