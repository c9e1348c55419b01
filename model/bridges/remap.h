/* remap.h: sets of topics with a change of prefix, and what becomes of them when one follows another.
 * A bridge's "topic" line, a chain of such lines and a flow are each one of these. */
#pragma once

#include "kbn/base/arena.h"

/* It takes each topic that matches `filter`, matches no exception and starts with `strip`. It replaces
 * `strip` with `add`. The filter starts with `strip`, and is still a valid filter after that change.
 * So a remap of "a/#" that strips "a/" does not take the topic "a", although the filter matches it. */
typedef struct {
    const char *filter;
    const char **exceptions; /* They are sorted, and none covers another. */
    size_t exception_count;
    const char *strip, *add; /* Neither is NULL. */
} kbn_remap;

/* Results live in the arena. Hostile input can make their number explode, so `steps` counts the time and
 * the memory that have been spent, and no result holds once kbn_remap_space_is_spent(). */
typedef struct {
    kbn_arena arena;
    size_t steps;
} kbn_remap_space;

bool kbn_remap_space_is_spent(const kbn_remap_space *space);

/* Returns the remap that takes a filter's topics as they are. It borrows the filter. */
kbn_remap kbn_remap_of(const char *filter);
/* Returns the filter for the topics that come out. */
KBN_NONNULL const char *kbn_remap_image(kbn_remap_space *space, const kbn_remap *remap);
/* Returns "a" for a remap of "a/#" that strips "a/". It returns NULL if there is no such topic. */
const char *kbn_remap_parent(kbn_remap_space *space, const kbn_remap *remap);

/* Stops taking the topics that match `filter`. Copies of the remap stay as they are. */
void kbn_remap_exclude(kbn_remap_space *space, kbn_remap *remap, const char *filter);
bool kbn_remap_is_empty(kbn_remap_space *space, const kbn_remap *remap);
/* Makes the remap that does `first` and then `second`. It returns false if no topic passes both. */
bool kbn_remap_compose(kbn_remap_space *space, const kbn_remap *first, const kbn_remap *second,
                       kbn_remap *both);

/* Returns whether both turn some topic into the same topic. */
bool kbn_remap_overlaps(kbn_remap_space *space, const kbn_remap *a, const kbn_remap *b);
/* Returns whether `wide` does all that `narrow` does. */
bool kbn_remap_covers(kbn_remap_space *space, const kbn_remap *wide, const kbn_remap *narrow);
/* Returns the same remap, without the whole levels that it would strip only to add them again. */
kbn_remap kbn_remap_shorten(kbn_remap_space *space, const kbn_remap *remap);
