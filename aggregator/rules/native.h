/* native.h: expressions about one link or broker, evaluated on our structs exactly as libxml2 would on the
 * document. */
#pragma once

#include "kbn/aggregator/attributes.h"
#include "rules/xpath.h"

typedef struct kbn_native kbn_native;

typedef struct {
    kbn_arena *arena;    /* This holds the results, and the trees that they came from. */
    const char *why_not; /* This says why a result was NULL. */
} kbn_native_compiler;

/* Compiles a path that selects links or brokers by predicates into the test that each must pass. Returns NULL
 * if it cannot be native. */
const kbn_native *kbn_native_selection(kbn_native_compiler *compiler, const kbn_xpath *tree, bool *of_links);
/* Compiles an expression whose context is a link or a broker. Returns NULL if it cannot be native. */
const kbn_native *kbn_native_expression(kbn_native_compiler *compiler, const kbn_xpath *tree, bool on_link);

/* These evaluate an expression on a subject: as a boolean, and as text that is appended to `out`. */
bool kbn_native_test(const kbn_native *native, const kbn_subject *subject);
void kbn_native_write(const kbn_native *native, const kbn_subject *subject, kbn_buffer *out);

/* A guard bounds two metrics, and its test cannot hold outside the bounds. Most links fail most rules right
 * here. */
typedef struct {
    kbn_metric_set needs;
    unsigned rarities; /* See kbn_link_rarities(). */
    uint8_t metrics[2];
    kbn_milli least[2], most[2];
} kbn_guard;

kbn_guard kbn_native_guard(const kbn_native *native);
/* Widens `wide` to pass all that `other` passes. Returns false, and does nothing, unless both bound the same
 * metrics. */
bool kbn_guard_widen(kbn_guard *wide, const kbn_guard *other);

static inline bool kbn_guard_passes(const kbn_guard *guard, const kbn_values *values, unsigned rarities) {
    kbn_milli first = values->of[guard->metrics[0]], second = values->of[guard->metrics[1]];
    return first >= guard->least[0] && first <= guard->most[0] && second >= guard->least[1] &&
           second <= guard->most[1] && (values->present & guard->needs) == guard->needs &&
           (rarities & guard->rarities) == guard->rarities;
}
