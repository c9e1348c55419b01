/* search.h: what someone has typed into a filter. Letter case never matters. */
#pragma once

#include "kbn/base/memory.h"

/* Each further word would cost a pass over all rows, so the rest of a longer filter counts as one word. */
enum { KBN_MAX_SEARCH_WORDS = 8 };

typedef struct {
    kbn_strings words;
    /* With an arrow in the filter, the words before this index stand to its left. */
    bool has_arrow;
    size_t arrow;
} kbn_search;

/* Splits the text, which may be NULL, at blanks and at an arrow, "→" or "->". The caller frees the result. */
kbn_search kbn_search_parse(const char *text);
void kbn_search_free(kbn_search *search);
/* Returns whether the text holds any of the words, or there are none. */
bool kbn_search_finds_any(const kbn_search *search, const char *text);
