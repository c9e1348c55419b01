/* index.h: finds the filters that match a message, without looking at most of them. */
#pragma once

#include "kbn/knowledge/filter.h"

typedef struct kbn_index kbn_index;
typedef KBN_ARRAY(uint32_t) kbn_filter_numbers;

/* The index borrows the ontology, which must be that of all its filters. */
KBN_NONNULL kbn_index *kbn_index_new(const kbn_ontology *ontology);
void kbn_index_free(kbn_index *index); /* Accepts NULL. */

/* Borrows the filter until it is removed, and returns its number. Numbers count up from 0, and those of
 * removed filters are used again.
 */
uint32_t kbn_index_add(kbn_index *index, const kbn_filter *filter);
void kbn_index_remove(kbn_index *index, uint32_t number);

/* Returns the numbers of exactly the filters for which kbn_filter_matches() is true, in ascending order. The
 * list is good until the next call. */
KBN_NONNULL const kbn_filter_numbers *kbn_index_match(kbn_index *index, kbn_content *message);
