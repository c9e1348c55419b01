#include "trace/timing.h"

#define MINUTE_NS (60 * KBN_SECOND_NS)
#define HOUR_NS (60 * MINUTE_NS)
#define DAY_NS (24 * HOUR_NS)
#define NO_LONGER_LOSSY 0.015

/* So many traceroutes may come at once, and then one in each gap. */
typedef struct {
    int burst;
    int64_t gap_ns;
} allowance;

typedef struct {
    int64_t routine_ns, first_cut_gap_ns, retry_ns, mtu_check_ns;
    double lossy;
    /* The delay has changed if it has moved by this much, and by this share of what it was. */
    int64_t notable_delay_ns;
    double notable_share;
    allowance allowances[KBN_TRACE_CAUSE_COUNT];
} policy;

static const policy ordinary = {
    .routine_ns = 15 * MINUTE_NS,
    .first_cut_gap_ns = 30 * KBN_SECOND_NS,
    .retry_ns = MINUTE_NS,
    .mtu_check_ns = 45 * KBN_SECOND_NS,
    .lossy = 0.04,
    .notable_delay_ns = 15 * KBN_MS_NS,
    .notable_share = 0.125,
    .allowances = {[KBN_TRACE_ROUTINE] = {.burst = 1, .gap_ns = 0},
                   [KBN_TRACE_CHANGE] = {.burst = 8, .gap_ns = 3 * MINUTE_NS},
                   [KBN_TRACE_LOSS] = {.burst = 3, .gap_ns = 10 * MINUTE_NS},
                   [KBN_TRACE_CUT] = {.burst = 8, .gap_ns = MINUTE_NS}},
};

static const policy thrifty = {
    .routine_ns = DAY_NS,
    .first_cut_gap_ns = DAY_NS,
    .retry_ns = DAY_NS,
    .mtu_check_ns = 6 * HOUR_NS,
    .lossy = 0.06,
    .notable_delay_ns = 40 * KBN_MS_NS,
    .notable_share = 0.5,
    .allowances = {[KBN_TRACE_ROUTINE] = {.burst = 1, .gap_ns = 0},
                   [KBN_TRACE_CHANGE] = {.burst = 3, .gap_ns = DAY_NS},
                   [KBN_TRACE_LOSS] = {.burst = 1, .gap_ns = 14 * DAY_NS},
                   [KBN_TRACE_CUT] = {.burst = 3, .gap_ns = DAY_NS}},
};

static const policy *policy_of(const kbn_trace_timing *timing) {
    return timing->is_thrifty ? &thrifty : &ordinary;
}

static bool can_afford(const kbn_trace_timing *timing, kbn_trace_cause cause, int64_t now_ns) {
    const allowance *allowed = &policy_of(timing)->allowances[cause];
    return timing->paid_until_ns[cause] <= now_ns + (allowed->burst - 1) * allowed->gap_ns;
}

static bool has_delay_moved(const kbn_trace_timing *timing, const kbn_link_signs *signs) {
    const policy *rules = policy_of(timing);
    int64_t notable_ns =
        KBN_MAX(rules->notable_delay_ns, (int64_t)(rules->notable_share * (double)timing->rtt_ns));
    return timing->rtt_ns && signs->least_rtt_ns &&
           (signs->least_rtt_ns > timing->rtt_ns + notable_ns ||
            signs->most_rtt_ns < timing->rtt_ns - notable_ns);
}

static bool has_changed(const kbn_trace_timing *timing, const kbn_link_signs *signs) {
    return timing->has_changed || timing->was_down || timing->was_lossy != timing->is_lossy ||
           has_delay_moved(timing, signs) || (timing->distance && signs->distance != timing->distance);
}

bool kbn_trace_timing_is_due(kbn_trace_timing *timing, const kbn_link_signs *signs, int64_t now_ns,
                             kbn_trace_cause *cause) {
    bool is_routine = now_ns >= timing->next_routine_ns;
    if (!signs->is_up) {
        *cause = timing->was_down ? KBN_TRACE_ROUTINE : KBN_TRACE_CUT;
        return signs->is_down && (is_routine || !timing->was_down) && can_afford(timing, *cause, now_ns);
    }
    timing->is_lossy = signs->loss >= (timing->is_lossy ? NO_LONGER_LOSSY : policy_of(timing)->lossy);
    bool is_changed = has_changed(timing, signs);
    if (!is_changed && !is_routine)
        return false;
    if (timing->is_lossy && can_afford(timing, KBN_TRACE_LOSS, now_ns)) {
        *cause = KBN_TRACE_LOSS;
        return true;
    }
    /* A short traceroute would forget where the loss is, so a lossy link waits for its allowance. */
    bool may_be_short = !timing->is_lossy || timing->was_down || timing->has_changed;
    *cause = is_changed && may_be_short && can_afford(timing, KBN_TRACE_CHANGE, now_ns) ? KBN_TRACE_CHANGE
                                                                                        : KBN_TRACE_ROUTINE;
    return *cause == KBN_TRACE_CHANGE || (is_routine && (may_be_short || timing->is_thrifty));
}

void kbn_trace_timing_note_start(kbn_trace_timing *timing, kbn_trace_cause cause, const kbn_link_signs *signs,
                                 int64_t now_ns) {
    const policy *rules = policy_of(timing);
    timing->paid_until_ns[cause] =
        KBN_MAX(timing->paid_until_ns[cause], now_ns) + rules->allowances[cause].gap_ns;
    /* Routes take a while to settle after a cut, so it is traced again, less and less often. */
    timing->cut_gap_ns =
        timing->was_down ? KBN_MIN(2 * timing->cut_gap_ns, rules->routine_ns) : rules->first_cut_gap_ns;
    timing->next_routine_ns = now_ns + (signs->is_down ? timing->cut_gap_ns : rules->routine_ns);
    /* The link may have come back by another way. */
    if (!timing->is_thrifty && signs->is_up &&
        (timing->was_down || (timing->distance && signs->distance != timing->distance)))
        timing->next_mtu_check_ns = 0;
    timing->has_changed = false;
    timing->was_down = signs->is_down;
    timing->was_lossy = cause == KBN_TRACE_LOSS;
    timing->rtt_ns = (signs->least_rtt_ns + signs->most_rtt_ns) / 2;
    timing->distance = signs->distance;
    /* Until the survey has its own round trip, any recent one counts as unchanged. */
    if (signs->most_rtt_ns - signs->least_rtt_ns > rules->notable_delay_ns)
        timing->rtt_ns = 0;
}

void kbn_trace_timing_note_end(kbn_trace_timing *timing, const kbn_traceroute *result, int64_t now_ns) {
    if (!result->hop_count) {
        timing->next_routine_ns = now_ns + policy_of(timing)->retry_ns;
        return;
    }
    int32_t rtt_us = result->hops[result->hop_count - 1].rtt_us;
    if (rtt_us != KBN_NOT_MEASURED)
        timing->rtt_ns = rtt_us * INT64_C(1000) + 1;
}

void kbn_trace_timing_note_mtu_check(kbn_trace_timing *timing, double chance, int64_t now_ns) {
    timing->next_mtu_check_ns =
        now_ns + (int64_t)((double)policy_of(timing)->mtu_check_ns * (0.9 + 0.2 * chance));
}
