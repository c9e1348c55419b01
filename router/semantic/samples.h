/* samples.h: which sets of other sites' filters this site's messages have lately matched, and how many bytes
 * each set got. Filters that match the same messages can share a channel. */
#pragma once

#include "kbn/base/table.h"
#include "kbn/model/json.h"

/* Zero it, and set `aged_ms` to the present. */
typedef struct {
    kbn_table by_filters;
    size_t filter_count; /* in all sets, with repeats */
    int64_t aged_ms;
    KBN_ARRAY(uint64_t) matched; /* The caller appends the ids of the filters that one message matches. */
} kbn_match_samples;

/* Counts a message of this size for the set in `matched`, and empties that. */
void kbn_match_samples_count(kbn_match_samples *samples, size_t bytes);
/* Lets the counts fade, and forgets the sets that have faded away. */
void kbn_match_samples_age(kbn_match_samples *samples, int64_t now_ms);
/* Returns the "samples" of a demand, which the caller releases. */
json_t *kbn_match_samples_to_json(const kbn_match_samples *samples);
void kbn_match_samples_free(kbn_match_samples *samples);
