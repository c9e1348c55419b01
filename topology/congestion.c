/* Monitors show that a link is saturated in one of two ways. Its throughput may have reached its measured
 * bandwidth. But a link can narrow between two tests, and then a queue looks like any other delay, and routes
 * leave it for that. It was our own queue if it left with the traffic, and if that traffic is more on its new
 * way than the link had let through, or the same happens again. */
#include "kbn/topology/congestion.h"

#include <math.h>

#include "kbn/base/memory.h"
#include "kbn/base/units.h"

/* A router charges the same: a fixed part, and the time that a backlog of this size takes. */
#define FULL_COST_MS 500.0
#define BACKLOG_BITS (256e3 * 8)
#define FITS_SHARE 0.75

#define LEAST_QUEUE_MS 10.0
#define LEAST_QUEUE_SHARE 0.25
#define OVERFLOW_LOSS_PCT 2.0
/* Throughput counts payload and bandwidth whole packets, so the first never quite reaches the second. */
#define NEARLY_ALL 0.8
#define ALL 0.9
/* Rates that differ by less than this factor are taken to be the same. */
#define SAME_RATE 1.15
/* Less than this is a link's idle chatter, and fills no queue. */
#define LEAST_LOAD_MBPS 0.02

enum {
    /* This is one fewer than a new level of delay takes, so that routes leave for the right reason. */
    REPORTS_TO_CONFIRM = 2,
    /* A delay that outlasts the traffic by more reports than this has another cause. */
    REPORTS_TO_DRAIN = 3,
    FIRST_HOLD_MS = 10000,
    LONGEST_HOLD_MS = 80000,
    RECURS_WITHIN_MS = 60000,
    /* The link may have got wider, or the other links' gain may be their own traffic, so it is tried again.
       That is rarely needed where tests agree with its capacity, and those links were quiet before. */
    RETRY_MS = 300000,
    RETRY_CERTAIN_MS = 1800000,
};

static bool are_same(double a_mbps, double b_mbps) {
    return a_mbps <= SAME_RATE * b_mbps && b_mbps <= SAME_RATE * a_mbps;
}

static bool shows_queue(const kbn_congestion *link, const kbn_load_sample *sample) {
    double usual_ms = link->usual_rtt_ms, limit_mbps = sample->bandwidth_mbps;
    if (sample->rtt_ms > usual_ms + fmax(LEAST_QUEUE_MS, LEAST_QUEUE_SHARE * usual_ms))
        return true;
    if (limit_mbps == 0)
        return false;
    /* A policer drops in place of queueing, and fair queueing lets the probes pass. */
    if (sample->loss_pct >= OVERFLOW_LOSS_PCT && sample->throughput_mbps >= NEARLY_ALL * limit_mbps)
        return true;
    return sample->throughput_mbps >= ALL * limit_mbps && sample->throughput_mbps <= SAME_RATE * limit_mbps;
}

static bool is_at_limit(const kbn_congestion *link, const kbn_load_sample *sample) {
    return (sample->bandwidth_mbps > 0 && sample->throughput_mbps >= NEARLY_ALL * sample->bandwidth_mbps) ||
           (link->is_full && sample->throughput_mbps >= NEARLY_ALL * link->capacity_mbps);
}

static bool has_traffic_left(const kbn_congestion *link, const kbn_load_sample *sample) {
    return sample->throughput_mbps < link->queue.carried_mbps / 2;
}

static void extend_queue(kbn_congestion *link, const kbn_load_sample *sample) {
    double *carried_mbps = &link->queue.carried_mbps;
    if (link->queue.reports_since)
        link->queue.reports = link->queue.reports_since = 0;
    if (link->queue.reports == 0 && !link->is_full)
        link->others = sample->others;
    /* The first report covers time before the queue too, and a low one later has seen the traffic leave. */
    if (link->queue.reports < REPORTS_TO_CONFIRM)
        *carried_mbps = sample->throughput_mbps;
    else if (sample->throughput_mbps >= NEARLY_ALL * *carried_mbps)
        *carried_mbps = (*carried_mbps + sample->throughput_mbps) / 2;
    link->queue.reports = KBN_MIN(link->queue.reports + 1, REPORTS_TO_CONFIRM);
    if (has_traffic_left(link, sample))
        link->queue.idle_reports = KBN_MIN(link->queue.idle_reports + 1, REPORTS_TO_DRAIN + 1);
    else
        link->queue.idle_reports = 0;
}

/* Call these two with a report that shows no queue. */
static bool has_left_with_traffic(const kbn_congestion *link, const kbn_load_sample *sample) {
    return link->queue.reports == REPORTS_TO_CONFIRM && link->queue.idle_reports <= REPORTS_TO_DRAIN &&
           link->queue.carried_mbps >= LEAST_LOAD_MBPS && has_traffic_left(link, sample);
}

static bool was_own_queue(const kbn_congestion *link, const kbn_load_sample *sample, double offered_mbps,
                          int64_t now_ms) {
    int64_t earlier_ms = KBN_MAX(link->suspected_ms, link->freed_ms);
    bool recurs = earlier_ms && now_ms - earlier_ms < RECURS_WITHIN_MS;
    return has_left_with_traffic(link, sample) &&
           (recurs || offered_mbps > SAME_RATE * link->queue.carried_mbps);
}

/* The report in which a queue runs empty still counts its bytes, and has only part of the load on its new
 * way. So a queue is remembered for as long as routes take to believe that its delay has gone. */
static void age_queue(kbn_congestion *link, const kbn_load_sample *sample, int64_t now_ms) {
    if (link->queue.reports == REPORTS_TO_CONFIRM && ++link->queue.reports_since < REPORTS_TO_DRAIN)
        return;
    if (has_left_with_traffic(link, sample))
        link->suspected_ms = now_ms;
    link->queue.reports = link->queue.idle_reports = link->queue.reports_since = 0;
}

/* Returns the link's own throughput, and what the other links have gained since its queue began. */
static double offered_load(const kbn_congestion *link, const kbn_load_sample *sample) {
    double out_mbps = sample->others.out_mbps - link->others.out_mbps;
    double in_mbps = sample->others.in_mbps - link->others.in_mbps;
    return sample->throughput_mbps + fmax(fmax(out_mbps, in_mbps), 0);
}

static void mark_full(kbn_congestion *link, double capacity_mbps, int64_t now_ms) {
    if (!link->is_full) {
        bool recurs = link->hold_ms && now_ms - link->freed_ms < RECURS_WITHIN_MS;
        link->hold_ms = recurs ? KBN_MIN(2 * link->hold_ms, LONGEST_HOLD_MS) : FIRST_HOLD_MS;
    }
    link->is_full = true;
    link->capacity_mbps = capacity_mbps;
    link->saturated_ms = link->overloaded_ms = now_ms;
}

static void mark_free(kbn_congestion *link, int64_t now_ms) {
    if (link->is_full)
        link->freed_ms = now_ms;
    link->is_full = false;
}

static bool is_certain(const kbn_congestion *link) {
    return link->bandwidth_mbps > 0 && link->capacity_mbps >= NEARLY_ALL * link->bandwidth_mbps &&
           fmax(link->others.out_mbps, link->others.in_mbps) < (1 - FITS_SHARE) * link->capacity_mbps;
}

static void review_full(kbn_congestion *link, const kbn_load_sample *sample, int64_t now_ms) {
    if (sample->bandwidth_mbps > 0 && !are_same(sample->bandwidth_mbps, link->bandwidth_mbps)) {
        link->bandwidth_mbps = sample->bandwidth_mbps;
        link->capacity_mbps = ALL * sample->bandwidth_mbps;
    }
    if (!kbn_congestion_fits(link))
        link->overloaded_ms = now_ms;
    if (now_ms - link->overloaded_ms >= link->hold_ms ||
        now_ms - link->saturated_ms >= (is_certain(link) ? RETRY_CERTAIN_MS : RETRY_MS))
        mark_free(link, now_ms);
}

void kbn_congestion_add(kbn_congestion *link, const kbn_load_sample *sample, int64_t now_ms) {
    if (!link->is_full && !link->queue.reports)
        link->usual_rtt_ms = sample->usual_rtt_ms;
    bool has_queue = shows_queue(link, sample);
    if (has_queue)
        extend_queue(link, sample);
    double offered_mbps = offered_load(link, sample), carried_mbps = link->queue.carried_mbps;
    link->is_saturated = has_queue && link->queue.reports == REPORTS_TO_CONFIRM && is_at_limit(link, sample);
    if (link->is_saturated ||
        (!has_queue && !link->is_full && was_own_queue(link, sample, offered_mbps, now_ms))) {
        /* A capacity that followed every report would move the cost with it. */
        bool is_known = link->is_full && are_same(carried_mbps, link->capacity_mbps);
        mark_full(link, is_known ? link->capacity_mbps : carried_mbps, now_ms);
        link->bandwidth_mbps = sample->bandwidth_mbps;
    }
    if (!has_queue)
        age_queue(link, sample, now_ms);
    if (link->is_full) {
        link->offered_mbps = offered_mbps;
        review_full(link, sample, now_ms);
    }
}

void kbn_congestion_set(kbn_congestion *link, bool is_saturated, double capacity_mbps, double offered_mbps,
                        int64_t now_ms) {
    link->is_saturated = is_saturated;
    link->queue.reports = is_saturated ? REPORTS_TO_CONFIRM : 0;
    link->queue.idle_reports = link->queue.reports_since = 0;
    link->queue.carried_mbps = capacity_mbps;
    if (capacity_mbps > 0) {
        mark_full(link, capacity_mbps, now_ms);
        link->offered_mbps = offered_mbps;
    } else {
        mark_free(link, now_ms);
    }
}

bool kbn_congestion_fits(const kbn_congestion *link) {
    return link->offered_mbps <= FITS_SHARE * link->capacity_mbps;
}

double kbn_congestion_cost(const kbn_congestion *link) {
    return link->is_full ? FULL_COST_MS + BACKLOG_BITS / (1000 * fmax(link->capacity_mbps, 0.001)) : 0;
}

static kbn_number_text rounded(double mbps) {
    kbn_milli rate = kbn_milli_from_double(mbps), step = 1;
    while (rate >= 100 * step && step < 1000)
        step *= 10;
    return kbn_milli_format((rate + step / 2) / step * step);
}

void kbn_congestion_describe(const kbn_congestion *link, kbn_buffer *out) {
    kbn_number_text capacity = rounded(link->capacity_mbps), offered = rounded(link->offered_mbps);
    bool fits = kbn_congestion_fits(link);
    if (!link->is_full && fits)
        kbn_buffer_printf(out, "has room again: it carries %s Mbit/s, and its load is %s", capacity.text,
                          offered.text);
    else if (!link->is_full)
        kbn_buffer_printf(out, "is tried again, in case it now carries more than %s Mbit/s", capacity.text);
    else if (link->is_saturated && link->offered_mbps <= SAME_RATE * link->capacity_mbps)
        kbn_buffer_printf(out, "is full: it is given more than the %s Mbit/s that it carries", capacity.text);
    else if (fits)
        kbn_buffer_printf(out, "was full: it carries %s Mbit/s, and its load of %s must fit for a while",
                          capacity.text, offered.text);
    else
        kbn_buffer_printf(out, "is full: it carries %s Mbit/s, and its load is %s", capacity.text,
                          offered.text);
}
