#include "link_quality.h"

#include <math.h>

enum {
    MIN_RTT_CHANGE_MS = 10,
    /* By the end of the first hold, the round trip shows whether the link has stayed slow. */
    MIN_LATE_HOLD_MS = 2500,
    MAX_LATE_HOLD_MS = 30000,
    MIN_FULL_HOLD_MS = 10000,
    MAX_FULL_HOLD_MS = 80000,
    RECURS_WITHIN_MS = 60000,
    /* Nothing else shows that a link has got wider, so after this long it is tried again. */
    RETRY_FULL_MS = 300000,
    FITS_PCT = 75,
};

/* A trouble that comes back soon after its hold is held twice as long. */
static int64_t next_hold_ms(int64_t hold_ms, int64_t since_end_ms, int64_t least_ms, int64_t most_ms) {
    return hold_ms && since_end_ms < RECURS_WITHIN_MS ? KBN_MIN(2 * hold_ms, most_ms) : least_ms;
}

void kbn_link_quality_reset(kbn_link_quality *quality, const kbn_link_sender *sender) {
    quality->rtt_ms = sender->trip.least_ms;
    quality->late_ms = 0;
}

static bool review_rtt(kbn_link_quality *quality, kbn_link_facts facts) {
    const kbn_round_trip *trip = &facts.sender->trip;
    int64_t change_ms = llabs(trip->least_ms - quality->rtt_ms),
            longer_ms = KBN_MAX(trip->least_ms, quality->rtt_ms);
    /* Timeouts follow the round trip too, so even an only way tells when it has doubled. */
    int64_t share_ms = longer_ms / (facts.is_only_way ? 2 : 4);
    if ((double)change_ms < MIN_RTT_CHANGE_MS + 3 * trip->jitter_ms || change_ms < share_ms)
        return false;
    quality->rtt_ms = trip->least_ms;
    return true;
}

static bool review_lateness(kbn_link_quality *quality, kbn_link_facts facts) {
    int64_t overdue_ms = facts.is_only_way ? 0 : facts.sender->overdue_ms;
    if (!overdue_ms) {
        bool ends = quality->late_ms && facts.now_ms >= quality->late_until_ms;
        if (ends)
            quality->late_ms = 0;
        return ends;
    }
    if (!quality->late_ms)
        quality->late_hold_ms = next_hold_ms(quality->late_hold_ms, facts.now_ms - quality->late_until_ms,
                                             MIN_LATE_HOLD_MS, MAX_LATE_HOLD_MS);
    quality->late_until_ms = facts.now_ms + quality->late_hold_ms;
    if (overdue_ms < 2 * quality->late_ms)
        return false;
    quality->late_ms = overdue_ms;
    return true;
}

/* One short burst is over before another route would help. */
static bool is_overloaded(kbn_link_quality *quality, kbn_link_facts facts) {
    const kbn_saturation *saturation = &facts.sender->saturation;
    if (!kbn_is_saturated(saturation))
        return false;
    if (saturation->since_ms != quality->episode_ms) {
        quality->earlier_episode_ms = quality->episode_ms;
        quality->episode_ms = saturation->since_ms;
    }
    bool recurs =
        quality->earlier_episode_ms && facts.now_ms - quality->earlier_episode_ms < MIN_FULL_HOLD_MS;
    return quality->full_bytes_per_ms > 0 || quality->late_ms || recurs ||
           facts.now_ms - saturation->since_ms >= facts.sender->dead_after_ms * 3 / 2;
}

static bool review_fullness(kbn_link_quality *quality, kbn_link_facts facts) {
    double capacity = quality->full_bytes_per_ms, seen = facts.sender->saturation.bytes_per_ms;
    if (is_overloaded(quality, facts)) {
        if (capacity == 0)
            quality->full_hold_ms = next_hold_ms(quality->full_hold_ms, facts.now_ms - quality->freed_ms,
                                                 MIN_FULL_HOLD_MS, MAX_FULL_HOLD_MS);
        quality->saturated_ms = quality->overloaded_ms = facts.now_ms;
        if (fabs(seen - capacity) < capacity / 3)
            return false;
        quality->full_bytes_per_ms = seen;
        return true;
    }
    if (capacity == 0)
        return false;
    double load = kbn_load_bytes_per_ms(&facts.sender->load, facts.now_ms) + facts.displaced_bytes_per_ms;
    if (100 * load > FITS_PCT * capacity)
        quality->overloaded_ms = facts.now_ms;
    if (facts.now_ms - quality->overloaded_ms < quality->full_hold_ms &&
        facts.now_ms - quality->saturated_ms < RETRY_FULL_MS)
        return false;
    quality->full_bytes_per_ms = 0;
    quality->freed_ms = facts.now_ms;
    return true;
}

bool kbn_link_quality_review(kbn_link_quality *quality, kbn_link_facts facts) {
    bool has_news = review_rtt(quality, facts);
    has_news |= review_lateness(quality, facts);
    has_news |= review_fullness(quality, facts) && !facts.is_only_way;
    return has_news;
}
