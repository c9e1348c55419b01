/* filter.h: JMS selectors, with tests of meaning and of bags. */
#pragma once

#include "kbn/knowledge/content.h"

enum { KBN_MAX_FILTER_BYTES = 8192, KBN_MAX_FILTER_DEPTH = 32, KBN_MAX_BAG_ITEMS = 64 };

typedef struct kbn_filter kbn_filter;

/* The filter borrows the ontology. A blank text matches everything. An error starts with "column N: ". */
kbn_filter *kbn_filter_parse(const char *text, const kbn_ontology *ontology, kbn_error *err);
void kbn_filter_free(kbn_filter *filter); /* Accepts NULL. */

/* Fails if the filter takes an MQTT message's topic or a user property for anything but a text. */
bool kbn_filter_check_types(const kbn_filter *filter, kbn_error *err);

/* Evaluates the filter without an index. This function defines what a filter means. */
bool kbn_filter_matches(const kbn_filter *filter, kbn_content *message);

/* Sets `coverers[i]` to a filter that matches all that filter i does, and that is its own coverer. It may
 * overlook a covering, and never claims a false one. Without `by_meaning`, that holds under any ontology
 * that knows the filters' terms. All filters must be of one ontology. */
void kbn_filters_cover(const kbn_filter *const *filters, size_t count, bool by_meaning, size_t *coverers);

/* These test covering for one pair at a time, for sets that change. A form is a filter's disjunctive normal
 * form, and borrows the filter. */
typedef struct kbn_filter_form kbn_filter_form;
KBN_NONNULL kbn_filter_form *kbn_filter_form_new(const kbn_filter *filter, bool by_meaning);
void kbn_filter_form_free(kbn_filter_form *form); /* Accepts NULL. */
bool kbn_filter_covers(const kbn_filter_form *wide, const kbn_filter_form *narrow);

/* Returns whether another ontology could make the filter match other messages. */
bool kbn_filter_reads_ontology(const kbn_filter *filter);
