/* aliases.h: a table from names to symbols, filled once and then only read.
 * Each bucket's names lie side by side, so a look-up goes to memory once where kbn_lexicon's goes three
 * times. With tens of thousands of classes, that is most of what a schema costs. A zeroed table is empty. */
#pragma once

#include "symbols.h"

typedef struct {
    const char *text;
    size_t length;
    kbn_symbol *meaning;
} kbn_alias;

typedef struct {
    uint32_t *starts; /* The offset of each bucket in `entries`, and then of their end. */
    uint32_t mask;
    char *entries;
} kbn_aliases;

/* Copies the names, which all differ. */
kbn_aliases kbn_aliases_make(kbn_budget *budget, const kbn_alias *list, size_t count);
kbn_symbol *kbn_aliases_find(const kbn_aliases *aliases, const char *text,
                             size_t length); /* Returns NULL if absent. */
/* Prefetches what that look-up will read, just once, while the caller does something else. */
void kbn_aliases_prefetch(const kbn_aliases *aliases, const char *text, size_t length);
void kbn_aliases_free(kbn_aliases *aliases);
