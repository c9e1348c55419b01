/* context.h: what all of a router's logic shares: the settings, the time and the counters.
 * No logic reads a clock. Whoever owns the context sets `now` before each call into the logic. */
#pragma once

#include "kbn/base/clock.h"
#include "kbn/base/random.h"
#include "kbn/model/router_status.h"

typedef struct {
    const kbn_mesh *mesh; /* the mesh file */
    kbn_instant now;
    int64_t wake_ms; /* The logic must step again by this time, on the steady clock. */
    kbn_random random;
    int64_t counters[KBN_ROUTER_COUNTER_COUNT];
    uint64_t error_count; /* how often kbn_router_report() was called */
    kbn_error last_error, causes[KBN_ROUTER_COUNTER_COUNT];
} kbn_router_context;

/* Asks for another step no later than `at_ms`. It counts only during a step. */
static inline void kbn_router_wake_at(kbn_router_context *context, int64_t at_ms) {
    context->wake_ms = KBN_MIN(context->wake_ms, at_ms);
}

static inline void kbn_router_wake_now(kbn_router_context *context) {
    kbn_router_wake_at(context, context->now.steady_ms);
}

/* Returns whether `at_ms` has come. If it has not, this asks for a step at that time. */
static inline bool kbn_router_is_due(kbn_router_context *context, int64_t at_ms) {
    if (at_ms <= context->now.steady_ms)
        return true;
    kbn_router_wake_at(context, at_ms);
    return false;
}

/* Reports an error: adds `count` to the counter, and keeps the text for the log and the aggregators. */
void kbn_router_report(kbn_router_context *context, kbn_router_counter counter, int64_t count,
                       const char *format, ...) KBN_PRINTF(4, 5);
