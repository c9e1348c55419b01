/* context.h: what all of a router's logic shares: the settings, the time and the counters.
 * No logic reads a clock. Whoever owns the context sets `now` before each call into the logic. */
#pragma once

#include "kbn/base/clock.h"
#include "kbn/base/random.h"
#include "kbn/model/router_status.h"

typedef struct {
    const kbn_mesh *mesh; /* the mesh file */
    kbn_instant now;
    uint64_t boot;         /* It tells this boot of the host, and so its steady clock, from others. */
    bool has_rebooted;     /* The host has booted since the router last ran. */
    int64_t age_offset_ms; /* from the steady clock to the age clock */
    int64_t wake_ms;       /* The logic must step again by this time, on the steady clock. */
    kbn_random random;
    int64_t counters[KBN_ROUTER_COUNTER_COUNT];
    kbn_error causes[KBN_ROUTER_COUNTER_COUNT]; /* the latest text that was reported for each counter */
    uint64_t reports[KBN_ROUTER_COUNTER_COUNT]; /* how many texts each has had, for the program's log */
} kbn_router_context;

/* The age clock dates what is stored. It never steps, and it goes on through restarts: see age_clock.h. */
static inline int64_t kbn_router_age_clock_ms(const kbn_router_context *context) {
    return context->now.steady_ms + context->age_offset_ms;
}

/* Asks for another step no later than `at_ms`. Outside a step it has no effect, since one follows anyway. */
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

/* Reports something that has happened: adds `count` to the counter, and keeps the text as its cause, for the
 * program's log and the aggregators. */
void kbn_router_report(kbn_router_context *context, kbn_router_counter counter, int64_t count,
                       const char *format, ...) KBN_PRINTF(4, 5);
/* Reports a state: the gauge is 1 while there is a `cause`, and 0 after NULL. The same cause is logged once.
 */
void kbn_router_set_condition(kbn_router_context *context, kbn_router_counter gauge, const char *cause);
