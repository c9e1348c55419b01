/* tracker.h: what became of one link's probes. It is told of each probe, each reply and the time, and works
 * out which were lost in which direction, and whether the link is down. No clock or I/O.
 *
 * Whether a probe is lost depends only on its own reply, so duplicates and reordering cannot change the
 * total. The direction comes from the reflector's own count: each gap in that is a reply lost on the way in.
 */
#pragma once

#include "kbn/model/link.h"
#include "wire.h"

enum { KBN_LOSS_WINDOW = 100, KBN_MAX_INTERVAL_SAMPLES = 8192 };

typedef enum {
    KBN_PROBE_WAITING,
    KBN_PROBE_ANSWERED,
    KBN_PROBE_LOST, /* in a direction that is not known, or not yet */
    KBN_PROBE_LOST_OUT,
    KBN_PROBE_LOST_IN,
    KBN_PROBE_EXCUSED, /* unanswered through no fault of the link's */
} kbn_probe_fate;

/* What a bandwidth test may have done to a probe. */
typedef enum { KBN_UNDISTURBED, KBN_MAYBE_DELAYED, KBN_MAYBE_DROPPED, KBN_DISTURBANCE_COUNT } kbn_disturbance;

typedef struct {
    uint64_t stamp; /* as written in the packet */
    int64_t sent_ns;
    int64_t rtt_ns, out_ns; /* if `timed`; out_ns includes the difference between the clocks */
    uint32_t far_seq;
    uint8_t fate, disturbance;
    bool timed : 1, in_outage : 1;
    int8_t copy_ahead; /* of far_seq, for a copy that the reflector numbered too; or 0 */
} kbn_probe;

/* A reply. Times are on our steady clock. */
typedef struct {
    uint32_t seq, far_seq;
    uint64_t stamp;
    int64_t arrived_ns;
    int64_t far_received_ns; /* were the two wall clocks equal */
    int64_t held_ns;         /* in the reflector */
    int64_t clock_error_ns;  /* of both clocks together; negative unless both are synchronized */
} kbn_echo;

typedef struct {
    int64_t rtt_ns, out_ns;
} kbn_delay_sample;

/* The reflector's count, since it last started. */
typedef struct {
    bool counts;             /* it does not just copy our number */
    uint32_t first, highest; /* of its numbers */
    uint64_t highest_probe;
    int64_t highest_ns;
    uint32_t seen;      /* how many of its numbers have come */
    uint32_t explained; /* how many of the gaps have been put down to a probe */
} kbn_far_count;

typedef struct {
    int64_t interval_ns;
    uint32_t first_seq;
    kbn_probe *ring;
    uint64_t capacity;
    /* Probes are counted from 0. Those before `settled` have their fate. */
    uint64_t sent, settled;
    uint64_t answered; /* one past the newest that has a reply; 0 before any */
    uint64_t unplaced; /* lost since the last answered one that was settled */
    kbn_far_count far;

    kbn_link_state state; /* unknown until there is a reply, or there has long been none */
    bool faltering;       /* half way to down, or worse */
    int64_t heard_ns, rtt_ns;
    int64_t disturbed_until_ns[KBN_DISTURBANCE_COUNT];
    uint64_t impossible_replies;

    /* Since the last summary. A late reply can take a loss below 0, which the next loss makes up. */
    int64_t new_sent, new_lost_out, new_lost_in;
    KBN_ARRAY(kbn_delay_sample) samples;
    uint64_t sample_stride, samples_offered;
    bool clocks_doubtful;
    kbn_values delays; /* of the last summary that had samples */
} kbn_tracker;

/* A `first_seq` far from 0 tells a reflector that counts from one that copies. */
kbn_tracker kbn_tracker_new(int64_t interval_ns, uint32_t first_seq, int64_t now_ns);
void kbn_tracker_free(kbn_tracker *tracker);

uint32_t kbn_tracker_next_seq(const kbn_tracker *tracker);
void kbn_tracker_sent(kbn_tracker *tracker, uint64_t stamp, int64_t sent_ns);
/* False if it answers none of the recent probes. */
bool kbn_tracker_replied(kbn_tracker *tracker, const kbn_echo *echo);
/* Gives up on overdue probes, and updates `state` and `faltering`. */
void kbn_tracker_advance(kbn_tracker *tracker, int64_t now_ns);

/* Marks the probes under way, and those sent until `until_ns`, which replaces any earlier end. */
void kbn_tracker_disturb(kbn_tracker *tracker, kbn_disturbance disturbance, int64_t now_ns, int64_t until_ns);
/* Restarts the silence: something other than a reply has shown that replies are only queued. */
void kbn_tracker_reassure(kbn_tracker *tracker, int64_t now_ns);

/* The chance that a probe is lost after the one before it was, on the high side, and without outages. */
double kbn_tracker_loss_chance(const kbn_tracker *tracker);

/* Adds delay, jitter and loss to `values`, and starts the next interval. */
void kbn_tracker_summarize(kbn_tracker *tracker, kbn_values *values);

static inline kbn_probe *kbn_tracker_probe(const kbn_tracker *tracker, uint64_t number) {
    return &tracker->ring[number % tracker->capacity];
}

static inline uint64_t kbn_tracker_oldest(const kbn_tracker *tracker) {
    return tracker->sent - KBN_MIN(tracker->sent, tracker->capacity);
}

static inline bool kbn_probe_is_lost(const kbn_probe *probe) {
    return probe->fate >= KBN_PROBE_LOST && probe->fate <= KBN_PROBE_LOST_IN;
}
