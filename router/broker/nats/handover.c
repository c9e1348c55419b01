#include "handover.h"

enum {
    STEP_MS = 100, /* Listings are this far apart, so that a message has come by both ways or by none. */
    RETRY_MS = 3,
    EXACT_PATIENCE_MS = 1000, /* A blurred listing then serves, and identical messages may be repeated. */
    SETTLE_MS = 1000,
    MAX_RECORDED = 500000,
};

static void enter(kbn_nats_handover *handover, kbn_nats_handover_phase phase, int64_t now_ms) {
    if (phase <= KBN_HANDOVER_WAITING)
        kbn_table_clear(&handover->taken, free);
    handover->phase = phase;
    handover->phase_ms = now_ms;
    handover->end_seq = UINT64_MAX;
}

static bool holds_all(const kbn_strings *held, const kbn_strings *subjects) {
    KBN_EACH (subject, *subjects)
        if (!kbn_nats_any_covers(held, *subject))
            return false;
    return true;
}

/* Subjects that a stream has given up stay, since its consumer may still bring messages on them. */
static void hold(kbn_nats_handover *handover, const kbn_strings *subjects) {
    KBN_EACH (subject, *subjects)
        if (!kbn_nats_any_covers(&handover->held, *subject))
            kbn_strings_add(&handover->held, *subject);
}

bool kbn_nats_handover_is_open(const kbn_nats_handover *handover) {
    return handover->phase >= KBN_HANDOVER_WAITING && handover->phase <= KBN_HANDOVER_MEASURED;
}

int64_t kbn_nats_handover_listing_gap_ms(const kbn_nats_handover *handover) {
    return handover->phase == KBN_HANDOVER_WAITING ? RETRY_MS : STEP_MS;
}

/* What was recorded behind an answer counts only if that answer has become the first listing. */
void kbn_nats_handover_step(kbn_nats_handover *handover) {
    if (handover->phase == KBN_HANDOVER_WAITING)
        kbn_table_clear(&handover->taken, free);
}

static void go_on(kbn_nats_handover *handover, kbn_nats_listing listing) {
    const kbn_nats_stream *stream = listing.stream;
    bool has_waited = listing.asked_ms >= handover->phase_ms + STEP_MS;
    if (!listing.consumer_is_ready || handover->phase == KBN_HANDOVER_WAITING) {
        if (!listing.consumer_is_ready)
            enter(handover, KBN_HANDOVER_WAITING, listing.now_ms);
        else if (!handover->is_blurred || listing.now_ms >= handover->phase_ms + EXACT_PATIENCE_MS)
            enter(handover, KBN_HANDOVER_RECORDING, listing.now_ms);
        handover->is_blurred = false;
        kbn_strings_set(&handover->incoming, &stream->subjects);
        handover->recorded_after = handover->taken_through = stream->last_seq;
    } else if (has_waited && handover->phase == KBN_HANDOVER_RECORDING) {
        enter(handover, KBN_HANDOVER_MEASURED, listing.now_ms);
        handover->taken_through = stream->last_seq;
    } else if (has_waited) {
        enter(handover, KBN_HANDOVER_CANCELLING, listing.now_ms);
        hold(handover, &handover->incoming);
    }
}

void kbn_nats_handover_review(kbn_nats_handover *handover, kbn_nats_listing listing) {
    if (!listing.is_subscribed) {
        hold(handover, &listing.stream->subjects);
        return;
    }
    if (handover->phase == KBN_HANDOVER_CANCELLING) {
        if (handover->end_seq != UINT64_MAX && listing.consumer_is_caught_up)
            enter(handover, KBN_HANDOVER_NONE, listing.now_ms);
        else if (handover->end_seq == UINT64_MAX && listing.asked_ms >= handover->phase_ms + SETTLE_MS)
            handover->end_seq = listing.stream->last_seq;
    }
    if (handover->phase == KBN_HANDOVER_NONE && !holds_all(&handover->held, &listing.stream->subjects)) {
        kbn_strings_set(&handover->former, &handover->held);
        handover->phase = KBN_HANDOVER_WAITING;
        handover->live_after = listing.stream->live_after;
        listing.consumer_is_ready = false;
    }
    if (kbn_nats_handover_is_open(handover))
        go_on(handover, listing);
}

void kbn_nats_handover_interrupt(kbn_nats_handover *handover) {
    if (!kbn_nats_handover_is_open(handover))
        return;
    enter(handover, KBN_HANDOVER_CANCELLING, handover->phase_ms);
    hold(handover, &handover->incoming);
}

void kbn_nats_handover_free(kbn_nats_handover *handover) {
    kbn_strings_free(&handover->held);
    kbn_strings_free(&handover->former);
    kbn_strings_free(&handover->incoming);
    kbn_table_clear(&handover->taken, free);
    *handover = (kbn_nats_handover){0};
}

static void record(kbn_nats_handover *handover, uint64_t fingerprint) {
    size_t *count = kbn_table_get(&handover->taken, &fingerprint, sizeof fingerprint);
    if (!count) {
        count = kbn_alloc(1, sizeof *count);
        kbn_table_put(&handover->taken, &fingerprint, sizeof fingerprint, count);
    }
    ++*count;
    if (kbn_table_count(&handover->taken) > MAX_RECORDED)
        enter(handover, KBN_HANDOVER_WAITING, handover->phase_ms);
}

static bool cancel(kbn_nats_handover *handover, uint64_t fingerprint) {
    size_t *count = kbn_table_get(&handover->taken, &fingerprint, sizeof fingerprint);
    if (!count)
        return false;
    if (!--*count)
        free(kbn_table_remove(&handover->taken, &fingerprint, sizeof fingerprint));
    return true;
}

bool kbn_nats_handover_takes_subscribed(kbn_nats_handover *handover, const kbn_nats_message *message,
                                        kbn_nats_moment moment) {
    if (kbn_nats_any_covers(&handover->held, message->subject))
        return false;
    handover->is_blurred |= moment == KBN_AROUND_COUNT;
    if (handover->phase == KBN_HANDOVER_WAITING ? moment == KBN_AFTER_COUNT
                                                : kbn_nats_handover_is_open(handover))
        record(handover, kbn_nats_fingerprint(message));
    return true;
}

bool kbn_nats_handover_takes_consumed(kbn_nats_handover *handover, const kbn_nats_stream *stream,
                                      const kbn_nats_message *message, uint64_t seq) {
    if (handover->phase == KBN_HANDOVER_CANCELLING && seq > handover->end_seq)
        enter(handover, KBN_HANDOVER_NONE, handover->phase_ms);
    if (!kbn_nats_any_covers(&handover->held, message->subject))
        return seq <= stream->live_after;
    if (handover->phase != KBN_HANDOVER_CANCELLING ||
        kbn_nats_any_covers(&handover->former, message->subject))
        return true;
    if (seq <= handover->recorded_after)
        return seq <= handover->live_after;
    return !cancel(handover, kbn_nats_fingerprint(message)) && seq > handover->taken_through;
}
