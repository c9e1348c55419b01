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
    KBN_PROBE_LOST, /* The direction is not known, or not yet. */
    KBN_PROBE_LOST_OUT,
    KBN_PROBE_LOST_IN,
    KBN_PROBE_EXCLUDED, /* The probe went unanswered through no fault of the link's, and does not count. */
} kbn_probe_outcome;

/* This says what a bandwidth test may have done to a probe. */
typedef enum { KBN_UNDISTURBED, KBN_MAYBE_DELAYED, KBN_MAYBE_DROPPED, KBN_DISTURBANCE_COUNT } kbn_disturbance;

typedef struct {
    uint64_t stamp; /* This is the time that was written in the packet. */
    int64_t sent_ns;
    /* These are valid if `timed` is set. out_ns includes the offset between the clocks. */
    int64_t rtt_ns, out_ns;
    uint32_t far_seq;
    uint8_t outcome, disturbance;
    bool timed : 1, in_outage : 1;
    /* If the reflector numbered a duplicate too, its number is this far from far_seq. Otherwise this is 0. */
    int8_t copy_ahead;
} kbn_probe;

/* This is a reply to a probe. Its times are on our steady clock. */
typedef struct {
    uint32_t seq, far_seq;
    uint64_t stamp;
    int64_t arrived_ns;
    int64_t far_received_ns; /* This assumes that the two wall clocks are equal. */
    int64_t held_ns;         /* The reflector held the probe for this long. */
    /* This is the error of both clocks together. It is negative unless both are synchronized. */
    int64_t clock_error_ns;
} kbn_probe_reply;

typedef struct {
    int64_t rtt_ns, out_ns;
} kbn_delay_sample;

/* This follows the reflector's own sequence numbers, since they last started. */
typedef struct {
    bool counts;             /* The reflector is stateful, and does not just copy our number. */
    uint32_t first, highest; /* These are the first and the highest of its numbers. */
    uint64_t highest_probe;
    int64_t highest_ns;
    uint32_t seen;      /* So many of its numbers have arrived. */
    uint32_t explained; /* So many of the gaps have been attributed to a probe. */
} kbn_reflector_count;

typedef struct {
    int64_t interval_ns;
    /* The owner sets these four. */
    bool skips_slots; /* A steady link is probed less often, so a silence alone says little. */
    bool rare;        /* The loss window covers many minutes, so it leaves out an outage that is over. */
    int64_t burst_ns; /* A burst of other traffic can hold replies up for this long. */
    int64_t queued_until_ns; /* A probe that is sent before this time may wait behind a large trace packet. */
    uint32_t first_seq;
    kbn_probe *ring;
    uint64_t capacity;
    /* Probes are counted from 0. Those before `settled` have their outcome. */
    uint64_t sent, settled;
    uint64_t answered; /* This is one past the newest probe that has a reply, or 0 before any. */
    /* So many were lost since the last settled probe that was answered, and have no direction yet. */
    uint64_t unattributed;
    kbn_reflector_count far;

    kbn_link_state state; /* This is unknown until there is a reply, or there has long been none. */
    bool suspect;         /* The silence has lasted at least half as long as it takes to be down. */
    int64_t heard_ns, rtt_ns;
    int64_t disturbed_until_ns[KBN_DISTURBANCE_COUNT];
    uint64_t impossible_replies;

    /* These count since the last summary. A late reply can take a loss below 0, which the next loss makes up.
     */
    int64_t new_sent, new_lost_out, new_lost_in;
    KBN_ARRAY(kbn_delay_sample) samples;
    uint64_t sample_stride, samples_offered;
    bool clocks_unreliable;
    kbn_values delays; /* These are from the last summary that had samples. */
} kbn_tracker;

/* A `first_seq` far from 0 tells a reflector that counts from one that copies. */
kbn_tracker kbn_tracker_new(int64_t interval_ns, uint32_t first_seq, int64_t now_ns);
void kbn_tracker_free(kbn_tracker *tracker);

uint32_t kbn_tracker_next_seq(const kbn_tracker *tracker);
/* Records that the probe with the number kbn_tracker_next_seq() was sent. */
void kbn_tracker_sent(kbn_tracker *tracker, uint64_t stamp, int64_t sent_ns);
/* Records a reply. Returns false if it answers none of the recent probes. */
bool kbn_tracker_replied(kbn_tracker *tracker, const kbn_probe_reply *reply);
/* Gives up on overdue probes, and updates `state` and `suspect`. */
void kbn_tracker_advance(kbn_tracker *tracker, int64_t now_ns);

/* Marks as disturbed the probes in flight, and those sent until `until_ns`, which replaces any earlier end.
 */
void kbn_tracker_disturb(kbn_tracker *tracker, kbn_disturbance disturbance, int64_t now_ns, int64_t until_ns);
/* Restarts the silence, because something other than a reply has shown that replies are only queued. */
void kbn_tracker_reset_silence(kbn_tracker *tracker, int64_t now_ns);

/* Returns a high estimate of the chance that a probe is lost after the one before it was. Outages are left
 * out. */
double kbn_tracker_loss_chance(const kbn_tracker *tracker);

typedef struct {
    double loss; /* It runs from 0 to 1, is taken over at least 50 probes, and leaves outages out. */
    int64_t least_rtt_ns, most_rtt_ns; /* These are of the last few replies, or 0 without any. */
} kbn_recent_probes;

kbn_recent_probes kbn_tracker_recent(const kbn_tracker *tracker);

/* Adds delay, jitter and loss to `values`, and starts the next interval. */
void kbn_tracker_summarize(kbn_tracker *tracker, kbn_values *values);

static inline kbn_probe *kbn_tracker_probe(const kbn_tracker *tracker, uint64_t number) {
    return &tracker->ring[number % tracker->capacity];
}

static inline uint64_t kbn_tracker_oldest(const kbn_tracker *tracker) {
    return tracker->sent - KBN_MIN(tracker->sent, tracker->capacity);
}

static inline bool kbn_probe_is_lost(const kbn_probe *probe) {
    return probe->outcome >= KBN_PROBE_LOST && probe->outcome <= KBN_PROBE_LOST_IN;
}
