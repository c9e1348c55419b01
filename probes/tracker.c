#include "tracker.h"

#include <math.h>

#define MIN_SILENCE_NS KBN_SECOND_NS
#define FIRST_SILENCE_NS (3 * KBN_SECOND_NS) /* This applies before the round trip is known. */
#define LATEST_REPLY_NS (10 * KBN_SECOND_NS)
#define FALSE_DOWN_CHANCE 1e-8
enum { MIN_MISSES = 3, MAX_MISSES = 100, MAX_REORDERING = 64 };
enum { MIN_RARE_MISSES = 5 }; /* An idle radio takes seconds to wake. */

kbn_tracker kbn_tracker_new(int64_t interval_ns, uint32_t first_seq, int64_t now_ns) {
    uint64_t capacity = 2 * (uint64_t)KBN_LOSS_WINDOW + (uint64_t)(LATEST_REPLY_NS / interval_ns);
    return (kbn_tracker){.interval_ns = interval_ns,
                         .first_seq = first_seq,
                         .ring = kbn_alloc(capacity, sizeof(kbn_probe)),
                         .capacity = capacity,
                         .state = KBN_LINK_UNKNOWN,
                         .suspect = true,
                         .heard_ns = now_ns,
                         .sample_stride = 1};
}

void kbn_tracker_free(kbn_tracker *tracker) {
    free(tracker->ring);
    free(tracker->samples.items);
}

static int64_t timeout_ns(const kbn_tracker *tracker) {
    return tracker->answered ? KBN_MAX(MIN_SILENCE_NS, 3 * tracker->rtt_ns) : FIRST_SILENCE_NS;
}

static int32_t ahead(uint32_t seq, uint32_t of) {
    return (int32_t)(seq - of);
}

/* Returns the gaps in the reflector's count that no lost probe accounts for yet. Replies to the newest probes
 * are left out, since a gap among those may still fill. */
static int64_t unexplained_gaps(const kbn_tracker *tracker, int64_t now_ns, int64_t *unanswered) {
    uint32_t horizon = kbn_tracker_probe(tracker, tracker->settled)->far_seq;
    uint64_t from =
        KBN_MAX(kbn_tracker_oldest(tracker), tracker->settled - KBN_MIN(tracker->settled, MAX_REORDERING));
    for (uint64_t number = from; number < tracker->sent; number++) {
        const kbn_probe *probe = kbn_tracker_probe(tracker, number);
        *unanswered += probe->outcome == KBN_PROBE_WAITING;
        if (probe->outcome == KBN_PROBE_ANSWERED && now_ns - probe->sent_ns > timeout_ns(tracker) / 2 &&
            ahead(probe->far_seq, horizon) > 0)
            horizon = probe->far_seq;
    }
    uint32_t seen = tracker->far.seen;
    for (uint64_t number = from; number < tracker->sent; number++) {
        const kbn_probe *probe = kbn_tracker_probe(tracker, number);
        if (probe->outcome != KBN_PROBE_ANSWERED)
            continue;
        seen -= ahead(probe->far_seq, horizon) > 0;
        seen -= probe->copy_ahead && ahead(probe->far_seq, horizon) > -probe->copy_ahead;
    }
    return ahead(horizon - tracker->far.first + 1, seen + tracker->far.explained);
}

/* Gives the run of losses that ends before `settled` their directions. */
static void attribute_losses(kbn_tracker *tracker, int64_t now_ns) {
    int64_t lost = (int64_t)tracker->unattributed, unanswered = 0;
    int64_t gaps = unexplained_gaps(tracker, now_ns, &unanswered), lost_in = KBN_MAX(0, KBN_MIN(gaps, lost));
    /* More gaps than probes that could own them come from duplicates, and must not be held against later
     * ones. */
    tracker->far.explained += (uint32_t)(gaps - KBN_MAX(0, KBN_MIN(gaps - lost_in, unanswered)));
    for (uint64_t number = tracker->settled; lost && number-- > kbn_tracker_oldest(tracker);) {
        kbn_probe *probe = kbn_tracker_probe(tracker, number);
        if (probe->outcome != KBN_PROBE_LOST)
            continue;
        bool in = lost_in > 0;
        lost--;
        lost_in -= in;
        probe->outcome = in ? KBN_PROBE_LOST_IN : KBN_PROBE_LOST_OUT;
        if (probe->disturbance == KBN_MAYBE_DROPPED)
            probe->outcome = KBN_PROBE_EXCLUDED;
        else if (in)
            tracker->new_lost_in++;
        else
            tracker->new_lost_out++;
    }
    tracker->new_lost_in += lost_in; /* These probes have left the ring. */
    tracker->new_lost_out += lost - lost_in;
}

static void settle(kbn_tracker *tracker, int64_t now_ns) {
    for (; tracker->settled < tracker->sent; tracker->settled++) {
        kbn_probe *probe = kbn_tracker_probe(tracker, tracker->settled);
        if (probe->outcome == KBN_PROBE_WAITING) {
            bool crowded = tracker->sent - tracker->settled + KBN_LOSS_WINDOW >= tracker->capacity;
            if (now_ns - probe->sent_ns < timeout_ns(tracker) && !crowded)
                return;
            probe->outcome = KBN_PROBE_LOST;
            tracker->unattributed++;
        } else if (probe->outcome == KBN_PROBE_ANSWERED && tracker->unattributed) {
            if (tracker->far.counts)
                attribute_losses(tracker, now_ns);
            tracker->unattributed = 0;
        }
    }
}

uint32_t kbn_tracker_next_seq(const kbn_tracker *tracker) {
    return tracker->first_seq + (uint32_t)tracker->sent;
}

void kbn_tracker_sent(kbn_tracker *tracker, uint64_t stamp, int64_t sent_ns) {
    settle(tracker, sent_ns);
    kbn_probe *probe = kbn_tracker_probe(tracker, tracker->sent++);
    *probe = (kbn_probe){.stamp = stamp, .sent_ns = sent_ns};
    if (sent_ns < tracker->queued_until_ns)
        probe->disturbance = KBN_MAYBE_DELAYED;
    for (kbn_disturbance level = KBN_MAYBE_DELAYED; level < KBN_DISTURBANCE_COUNT; level++)
        if (sent_ns < tracker->disturbed_until_ns[level])
            probe->disturbance = (uint8_t)level;
    tracker->new_sent++;
}

static bool far_count_restarted(const kbn_tracker *tracker, uint64_t number, const kbn_probe_reply *reply) {
    const kbn_reflector_count *far = &tracker->far;
    if (number <= far->highest_probe)
        return false;
    if (!far->counts || reply->far_seq == reply->seq)
        return far->counts != (reply->far_seq != reply->seq) && ahead(reply->far_seq, far->highest) != 1;
    int64_t probes = (int64_t)(number - far->highest_probe), moved = ahead(reply->far_seq, far->highest);
    if (moved <= 0 && reply->far_seq < probes && reply->far_received_ns > far->highest_ns)
        return true;
    return llabs(moved) > 4 * probes + (int64_t)tracker->capacity;
}

/* Nobody was there to answer the probes before this one, which is not the link's doing. */
static void start_far_count(kbn_tracker *tracker, uint64_t number, const kbn_probe_reply *reply) {
    for (uint64_t before = kbn_tracker_oldest(tracker); before < number; before++) {
        kbn_probe *probe = kbn_tracker_probe(tracker, before);
        if (probe->outcome == KBN_PROBE_WAITING ||
            (probe->outcome == KBN_PROBE_LOST && before >= tracker->answered))
            probe->outcome = KBN_PROBE_EXCLUDED;
        probe->far_seq = reply->far_seq - 1;
        probe->copy_ahead = 0;
    }
    tracker->settled = KBN_MAX(tracker->settled, number);
    tracker->unattributed = tracker->settled - number;
    tracker->far = (kbn_reflector_count){.counts = reply->far_seq != reply->seq,
                                         .first = reply->far_seq,
                                         .highest = reply->far_seq,
                                         .highest_probe = number,
                                         .highest_ns = reply->far_received_ns,
                                         .seen = 0,
                                         .explained = 0};
}

static void count_far_seq(kbn_tracker *tracker, uint64_t number, const kbn_probe_reply *reply) {
    kbn_reflector_count *far = &tracker->far;
    /* A reply that the first one overtook lies before the count's start. */
    far->seen += ahead(reply->far_seq, far->first) >= 0 || far->seen > INT32_MAX / 2;
    if (ahead(reply->far_seq, far->highest) > 0) {
        far->highest = reply->far_seq;
        far->highest_probe = number;
        far->highest_ns = reply->far_received_ns;
    }
}

static void revoke_loss(kbn_tracker *tracker, const kbn_probe *probe, uint64_t number) {
    if (probe->outcome == KBN_PROBE_LOST &&
        tracker->settled - number <= tracker->unattributed + MAX_REORDERING)
        tracker->unattributed -= tracker->unattributed > 0;
    tracker->new_lost_out -= probe->outcome == KBN_PROBE_LOST_OUT;
    tracker->new_lost_in -= probe->outcome == KBN_PROBE_LOST_IN;
    tracker->far.explained -= probe->outcome == KBN_PROBE_LOST_IN;
}

/* A long interval keeps every second sample, then every fourth, and so on. */
static void keep_sample(kbn_tracker *tracker, kbn_delay_sample sample) {
    if (tracker->samples_offered++ % tracker->sample_stride)
        return;
    if (tracker->samples.count == KBN_MAX_INTERVAL_SAMPLES) {
        tracker->samples.count /= 2;
        tracker->sample_stride *= 2;
        for (size_t i = 0; i < tracker->samples.count; i++)
            tracker->samples.items[i] = tracker->samples.items[2 * i];
    }
    KBN_APPEND(tracker->samples, sample);
}

static void time_probe(kbn_tracker *tracker, kbn_probe *probe, const kbn_probe_reply *reply) {
    probe->rtt_ns = reply->arrived_ns - probe->sent_ns - reply->held_ns;
    probe->out_ns = reply->far_received_ns - probe->sent_ns;
    probe->timed = !probe->disturbance;
    /* The estimate rises at once and falls slowly, because it sets the timeout. */
    tracker->rtt_ns = KBN_MAX(probe->rtt_ns, tracker->rtt_ns + (probe->rtt_ns - tracker->rtt_ns) / 4);
    if (!probe->timed)
        return;
    keep_sample(tracker, (kbn_delay_sample){.rtt_ns = probe->rtt_ns, .out_ns = probe->out_ns});
    if (reply->clock_error_ns < 0 || reply->clock_error_ns > KBN_MAX(KBN_MS_NS, probe->rtt_ns / 10) ||
        probe->out_ns < 0 || probe->out_ns > probe->rtt_ns)
        tracker->clocks_unreliable = true;
}

static void come_up(kbn_tracker *tracker, uint64_t number, int64_t now_ns) {
    if (tracker->state == KBN_LINK_DOWN)
        for (uint64_t lost = KBN_MAX(tracker->answered, kbn_tracker_oldest(tracker)); lost < number; lost++)
            kbn_tracker_probe(tracker, lost)->in_outage = true;
    tracker->state = KBN_LINK_UP;
    tracker->suspect = false;
    tracker->answered = KBN_MAX(tracker->answered, number + 1);
    kbn_tracker_reset_silence(tracker, now_ns);
}

bool kbn_tracker_replied(kbn_tracker *tracker, const kbn_probe_reply *reply) {
    uint64_t age = kbn_tracker_next_seq(tracker) - reply->seq, number = tracker->sent - age;
    if (age == 0 || age > tracker->sent - kbn_tracker_oldest(tracker))
        return false;
    kbn_probe *probe = kbn_tracker_probe(tracker, number);
    if (probe->stamp != reply->stamp)
        return false;
    if (probe->outcome == KBN_PROBE_ANSWERED) {
        /* Other reflectors count each copy of a probe. */
        int32_t copy_ahead = ahead(reply->far_seq, probe->far_seq);
        if (copy_ahead && copy_ahead == (int8_t)copy_ahead && !probe->copy_ahead) {
            probe->copy_ahead = (int8_t)copy_ahead;
            count_far_seq(tracker, number, reply);
        }
        return true;
    }
    if (reply->held_ns < 0 || reply->held_ns > reply->arrived_ns - probe->sent_ns) {
        tracker->impossible_replies++;
        if (probe->outcome == KBN_PROBE_WAITING) {
            tracker->far.explained++;
            probe->outcome = KBN_PROBE_EXCLUDED;
        }
        return true;
    }
    if (!tracker->answered || far_count_restarted(tracker, number, reply))
        start_far_count(tracker, number, reply);
    count_far_seq(tracker, number, reply);
    revoke_loss(tracker, probe, number);
    probe->outcome = KBN_PROBE_ANSWERED;
    probe->far_seq = reply->far_seq;
    time_probe(tracker, probe, reply);
    come_up(tracker, number, reply->arrived_ns);
    return true;
}

double kbn_tracker_loss_chance(const kbn_tracker *tracker) {
    double probes = 0, lost = 0, lost_again = 0;
    bool previous = false;
    for (uint64_t number = kbn_tracker_oldest(tracker); number < tracker->answered; number++) {
        const kbn_probe *probe = kbn_tracker_probe(tracker, number);
        if (probe->in_outage || probe->outcome == KBN_PROBE_EXCLUDED ||
            probe->disturbance == KBN_MAYBE_DROPPED)
            continue;
        bool missing = probe->outcome != KBN_PROBE_ANSWERED;
        probes++;
        lost += missing;
        lost_again += missing && previous;
        previous = missing;
    }
    /* The first figure is for losses that come singly, the second for those that come in bursts. */
    return fmin(0.99, fmax((lost + sqrt(lost)) / (probes + 1), lost_again / (lost + 3)));
}

/* Counting probes as well as time keeps a stall of this process from looking like silence. */
static bool missed_enough(const kbn_tracker *tracker, int64_t now_ns) {
    double chance = kbn_tracker_loss_chance(tracker);
    int64_t by_chance =
        chance > 0 ? (int64_t)fmin(MAX_MISSES, ceil(log(FALSE_DOWN_CHANCE) / log(chance))) : 0;
    int64_t least = tracker->rare && tracker->answered ? MIN_RARE_MISSES : MIN_MISSES;
    int64_t by_time = KBN_MAX(least, MIN_SILENCE_NS * 7 / 10 / tracker->interval_ns);
    uint64_t last = tracker->answered + (uint64_t)KBN_MAX(by_chance, by_time) - 1;
    int64_t due_ns = KBN_MAX(2 * tracker->rtt_ns, KBN_MIN(tracker->interval_ns, MIN_SILENCE_NS));
    return last < tracker->sent && (last < kbn_tracker_oldest(tracker) ||
                                    now_ns - kbn_tracker_probe(tracker, last)->sent_ns >= due_ns);
}

void kbn_tracker_advance(kbn_tracker *tracker, int64_t now_ns) {
    settle(tracker, now_ns);
    int64_t silence_ns = now_ns - tracker->heard_ns;
    uint64_t misses_to_suspect = tracker->skips_slots ? 3 : 2;
    if (tracker->state == KBN_LINK_DOWN || silence_ns < timeout_ns(tracker) / 2)
        return;
    tracker->suspect |= tracker->sent >= tracker->answered + misses_to_suspect;
    if (silence_ns >= KBN_MAX(timeout_ns(tracker), tracker->burst_ns) && missed_enough(tracker, now_ns))
        tracker->state = KBN_LINK_DOWN;
}

void kbn_tracker_disturb(kbn_tracker *tracker, kbn_disturbance disturbance, int64_t now_ns,
                         int64_t until_ns) {
    if (now_ns >= tracker->disturbed_until_ns[disturbance]) {
        for (uint64_t number = KBN_MAX(tracker->answered, tracker->settled); number < tracker->sent;
             number++) {
            kbn_probe *probe = kbn_tracker_probe(tracker, number);
            probe->disturbance = KBN_MAX(probe->disturbance, (uint8_t)disturbance);
        }
    }
    tracker->disturbed_until_ns[disturbance] = until_ns;
}

void kbn_tracker_reset_silence(kbn_tracker *tracker, int64_t now_ns) {
    tracker->heard_ns = KBN_MAX(tracker->heard_ns, now_ns);
}
