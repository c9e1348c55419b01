/* attributes.h: made-up filters and messages over flat attributes, with no ontology, all from one seed.
 *
 * Both choose their attributes by Zipf's law. Every other attribute is a text, which filters test for
 * equality. The rest are whole numbers, which they also test with < and >. */
#pragma once

#include "kbn/base/buffer.h"
#include "kbn/base/random.h"

enum { KBN_MAX_ATTRIBUTES = 1000 };

typedef struct {
    int64_t attributes;
    int64_t carried;    /* by each message; at most `attributes` */
    int64_t tests;      /* A filter has this many, or one more or fewer, each on another attribute. */
    int64_t ranges_pct; /* of the numeric tests */
    int64_t values;     /* of each attribute */
    bool skewed;        /* Values follow Zipf's law too, and are otherwise equally likely. */
} kbn_attribute_workload;

/* Appends a filter, and returns the number of its predicates. */
size_t kbn_attributes_filter(const kbn_attribute_workload *workload, kbn_random *random, kbn_buffer *out);
void kbn_attributes_message(const kbn_attribute_workload *workload, kbn_random *random, kbn_buffer *out);
