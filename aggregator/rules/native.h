/* native.h: expressions about one link or broker, evaluated on our structs exactly as libxml2 would on the
 * document. */
#pragma once

#include "kbn/aggregator/attributes.h"
#include "rules/xpath.h"

typedef struct kbn_native kbn_native;

typedef struct {
    kbn_arena *arena;    /* holds the results, and the trees that they came from */
    const char *why_not; /* set when a result is NULL */
} kbn_native_compiler;

/* For a path that selects links or brokers by predicates, the test that each of them passes. */
const kbn_native *kbn_native_selection(kbn_native_compiler *compiler, const kbn_xpath *tree, bool *of_links);
/* For an expression whose context is a link, or a broker. */
const kbn_native *kbn_native_expression(kbn_native_compiler *compiler, const kbn_xpath *tree, bool on_link);

bool kbn_native_test(const kbn_native *native, const kbn_subject *subject);
void kbn_native_write(const kbn_native *native, const kbn_subject *subject, kbn_buffer *out);

/* Bounds on two metrics, outside which a test cannot hold. Most links fail most rules right here. */
typedef struct {
    kbn_metric_set needs;
    uint8_t metrics[2];
    kbn_milli least[2], most[2];
} kbn_guard;

kbn_guard kbn_native_guard(const kbn_native *native);
/* Makes `wide` pass all that `other` does too. Does nothing and is false unless both bound the same metrics.
 */
bool kbn_guard_widen(kbn_guard *wide, const kbn_guard *other);

static inline bool kbn_guard_passes(const kbn_guard *guard, const kbn_values *values) {
    kbn_milli first = values->of[guard->metrics[0]], second = values->of[guard->metrics[1]];
    return first >= guard->least[0] && first <= guard->most[0] && second >= guard->least[1] &&
           second <= guard->most[1] && (values->present & guard->needs) == guard->needs;
}
