/* filter.h: JMS selectors, with tests of meaning and of bags. */
#pragma once

#include "kbn/knowledge/message.h"

enum { KBN_MAX_FILTER_BYTES = 8192, KBN_MAX_FILTER_DEPTH = 32, KBN_MAX_BAG_ITEMS = 64 };

typedef struct kbn_filter kbn_filter;

/* The filter borrows the ontology. A blank text matches everything. An error starts with "column N: ". */
kbn_filter *kbn_filter_parse(const char *text, const kbn_ontology *ontology, kbn_error *err);
void kbn_filter_free(kbn_filter *filter); /* Accepts NULL. */

/* The plain evaluator, which defines what a filter means. */
bool kbn_filter_matches(const kbn_filter *filter, kbn_message *message);

/* Sets `coverers[i]` to a filter that matches all that filter i does, and that is its own coverer. It may
 * overlook a covering, and never claims a false one. Without `by_meaning`, that holds under any ontology
 * that knows the filters' terms. All filters must be of one ontology. */
void kbn_filters_cover(const kbn_filter *const *filters, size_t count, bool by_meaning, size_t *coverers);
