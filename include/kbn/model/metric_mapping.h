/* metric_mapping.h: which series of a Prometheus endpoint make up each of a broker's values. */
#pragma once

#include "kbn/base/arena.h"
#include "kbn/base/buffer.h"
#include "kbn/model/metric.h"

enum { KBN_MAX_MAPPING_TERMS = 8, KBN_MAX_TERM_MATCHERS = 4, KBN_MAX_METRIC_MAPPINGS = 1000 };

typedef struct {
    const char *label, *value;
    bool is_negated;
} kbn_label_matcher;

/* A term is the sum of all series of one name that pass its matchers. */
typedef struct {
    const char *series;
    bool is_subtracted;
    kbn_label_matcher matchers[KBN_MAX_TERM_MATCHERS];
    size_t matcher_count;
} kbn_mapping_term;

typedef struct {
    const char *name; /* This is a broker's metric, or an x_ name. */
    const char *text; /* This is the expression as it was written. */
    const kbn_mapping_term *terms;
    size_t term_count;
} kbn_mapped_value;

typedef struct {
    bool is_nats; /* The endpoint is a NATS server's monitoring port, which needs no terms. */
    KBN_ARRAY(kbn_mapped_value) values;
} kbn_metric_mapping;

/* Reads an expression such as `a{x="y"} + b - c`. The result lives in `arena`, and borrows `name`. */
bool kbn_mapped_value_parse(const char *name, const char *text, kbn_arena *arena, kbn_mapped_value *value,
                            kbn_error *err);
/* Returns whether the value of this name is a rate, so that what is read for it is a counter. */
bool kbn_metric_is_rate(const char *name);
/* Makes the shipped mapping of this name in `arena`, or returns NULL if there is none. "nats" needs no arena.
 */
const kbn_metric_mapping *kbn_metric_mapping_shipped(const char *name, kbn_arena *arena);

/* These two read the parts that an expression shares with Prometheus's text format. The first returns the
 * length of the series' or label's name at `text`. The second appends a quoted value without its escapes, and
 * returns what follows it, or NULL if the line has none there. */
size_t kbn_series_name_length(const char *text);
const char *kbn_label_value_read(const char *text, kbn_buffer *out);
