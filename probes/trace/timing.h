/* timing.h: says when a link is traced, and when its MTU is checked. No clock or I/O.
 *
 * A link is traced as soon as it is no longer as it was at its last traceroute. Each cause has an allowance
 * of its own, so a link that flaps or jitters costs a bounded amount, and a cut is still traced at once. */
#pragma once

#include "trace/mtu.h"

typedef enum {
    KBN_TRACE_ROUTINE,
    KBN_TRACE_CHANGE, /* The delay, the number of hops or the MTU has changed, or a trouble has ended. */
    KBN_TRACE_LOSS,
    KBN_TRACE_CUT,
    KBN_TRACE_CAUSE_COUNT,
} kbn_trace_cause;

/* This is what the link's own probes show. */
typedef struct {
    bool is_up, is_down;               /* Neither holds at first, or while the link is suspect. */
    double loss;                       /* It runs from 0 to 1. */
    int64_t least_rtt_ns, most_rtt_ns; /* These are of the last few replies, or 0 without any. */
    uint8_t distance;                  /* So many hops are crossed. It is 0 if the far end does not say. */
} kbn_link_signs;

/* Set `is_thrifty`, and zero the rest. */
typedef struct {
    bool is_thrifty;
    bool is_lossy;
    bool has_changed; /* The owner sets this for a change that the signs do not show. */
    /* The link was like this at its last traceroute. */
    bool was_down, was_lossy;
    int64_t rtt_ns;
    uint8_t distance;

    int64_t next_routine_ns, cut_gap_ns;
    int64_t paid_until_ns[KBN_TRACE_CAUSE_COUNT];
    int64_t next_mtu_check_ns;
} kbn_trace_timing;

/* Returns whether the link should be traced now, and why. */
bool kbn_trace_timing_is_due(kbn_trace_timing *timing, const kbn_link_signs *signs, int64_t now_ns,
                             kbn_trace_cause *cause);
void kbn_trace_timing_note_start(kbn_trace_timing *timing, kbn_trace_cause cause, const kbn_link_signs *signs,
                                 int64_t now_ns);
/* Takes the result, which has no hops if the survey has failed. */
void kbn_trace_timing_note_end(kbn_trace_timing *timing, const kbn_traceroute *result, int64_t now_ns);
/* `chance`, from 0 to 1, spreads the links' checks. */
void kbn_trace_timing_note_mtu_check(kbn_trace_timing *timing, double chance, int64_t now_ns);
