/* range_table.h: rules out most of a node's entries, 64 at a time, by their ranges.
 *
 * The keys of each variable that many entries bound are cut into buckets. A bucket has a row with a bit for
 * each entry, which is set unless the entry refuses every key of that bucket. A message takes the AND of one
 * row for each variable, and only the entries that are left need to be read. */
#pragma once

#include "filter/predicate_nodes.h"

/* The table describes the entries as they are now. The caller frees it with free(). */
KBN_NONNULL kbn_range_table *kbn_range_table_new(const kbn_predicate_entry *entries, size_t count);
/* Sets a bit in `words`, of which there are enough for all entries, for each that these keys may meet. */
void kbn_range_table_find(const kbn_range_table *table, const kbn_key *keys, uint64_t *words);
