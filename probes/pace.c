#include "pace.h"

#define RARE_NS (2 * KBN_SECOND_NS)
#define NOTABLE_DELAY_NS (20 * KBN_MS_NS)
enum {
    FIRST_RARE_PROBES = 20, /* Among fewer, one lost probe would make the link lossy. */
    CONFIRMING_PROBES = 2,
};

kbn_pace kbn_pace_of(kbn_period period) {
    int64_t interval_ns = period.interval_ms * KBN_MS_NS;
    bool rare = interval_ns > RARE_NS;
    return (kbn_pace){.slot_ns = rare ? KBN_SECOND_NS : interval_ns,
                      .idle_ns = KBN_MAX(period.idle_ms * KBN_MS_NS, interval_ns),
                      .rare = rare};
}

kbn_tracker kbn_pace_new_tracker(const kbn_pace *pace, uint32_t first_seq, int64_t now_ns) {
    kbn_tracker tracker = kbn_tracker_new(pace->slot_ns, first_seq, now_ns);
    tracker.skips_slots = pace->idle_ns > pace->slot_ns;
    tracker.rare = pace->rare;
    return tracker;
}

static void owe(kbn_pace *pace, int probes) {
    pace->owed = KBN_MAX(pace->owed, probes);
}

static int64_t last_sent_ns(const kbn_tracker *tracker) {
    return kbn_tracker_probe(tracker, tracker->sent - 1)->sent_ns;
}

/* Returns the first of the probes since the latest reply, if its own is overdue, or NULL. */
static const kbn_probe *overdue_probe(const kbn_tracker *tracker, int64_t now_ns) {
    if (tracker->answered == tracker->sent)
        return NULL;
    const kbn_probe *probe =
        kbn_tracker_probe(tracker, KBN_MAX(tracker->answered, kbn_tracker_oldest(tracker)));
    return now_ns - probe->sent_ns > tracker->rtt_ns * 3 / 2 + NOTABLE_DELAY_NS ? probe : NULL;
}

/* Returns how long after the latest probe the next is due. */
static int64_t gap_ns(const kbn_pace *pace, const kbn_tracker *tracker, const kbn_probe *overdue) {
    if (overdue && pace->rare && tracker->state == KBN_LINK_DOWN)
        return KBN_MIN((last_sent_ns(tracker) - overdue->sent_ns) / 2, pace->idle_ns);
    if (overdue)
        return 0;
    if (!pace->rare || !pace->follows)
        return pace->idle_ns;
    return KBN_MAX(pace->far_probe_ns - last_sent_ns(tracker), 0) + pace->idle_ns + 3 * pace->slot_ns;
}

bool kbn_pace_take_slot(kbn_pace *pace, const kbn_tracker *tracker, int64_t now_ns) {
    if (!tracker->sent)
        return true;
    const kbn_probe *overdue = overdue_probe(tracker, now_ns);
    if (overdue && !overdue->disturbance) {
        pace->troubled = true;
        /* The loss window then covers the same time as it does without pauses. */
        if (!pace->rare)
            owe(pace, KBN_LOSS_WINDOW);
    }
    if (pace->owed) {
        pace->owed--;
        return true;
    }
    return !tracker->skips_slots ||
           now_ns - last_sent_ns(tracker) + pace->slot_ns / 2 >= gap_ns(pace, tracker, overdue);
}

void kbn_pace_note_round_trip(kbn_pace *pace, int64_t before_ns, int64_t after_ns) {
    if (!before_ns) {
        owe(pace, pace->rare ? FIRST_RARE_PROBES : KBN_LOSS_WINDOW);
    } else if (after_ns > 2 * before_ns + NOTABLE_DELAY_NS) {
        pace->troubled = true;
        owe(pace, pace->rare ? CONFIRMING_PROBES : KBN_LOSS_WINDOW);
    }
}

/* Two ends that answered every probe with one of their own would never stop, so this is rationed. */
static void prompt(kbn_pace *pace, int64_t now_ns) {
    if (!pace->rare || (pace->prompted_ns && now_ns - pace->prompted_ns < pace->idle_ns / 2))
        return;
    pace->prompted_ns = now_ns;
    owe(pace, 1);
}

void kbn_pace_note_far_probe(kbn_pace *pace, const kbn_tracker *tracker, int64_t now_ns) {
    pace->far_probe_ns = now_ns;
    if (tracker->sent &&
        (tracker->state != KBN_LINK_UP || now_ns - last_sent_ns(tracker) >= pace->idle_ns * 3 / 4))
        prompt(pace, now_ns);
}

void kbn_pace_hurry(kbn_pace *pace, int64_t now_ns) {
    if (!pace->follows)
        prompt(pace, now_ns);
}
