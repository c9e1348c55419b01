/* handover.h: decides which of a stream's messages are taken from its consumer, and which from the router's
 * plain subscriptions. Both bring each message, and only the consumer's copy has a number.
 *
 * Normally the consumer's copy counts. But when a stream or a subject appears while the router is subscribed,
 * the subscriptions go on counting until the consumer is ready, and for two more listings. The first of those
 * gives a number up to which all has surely been taken. What is taken around and after that is remembered,
 * and each such message cancels one like it from the consumer. It does no I/O. */
#pragma once

#include "streams.h"

/* The listings of a handover are at least this far apart, so that a message has come by both ways or by none.
 */
enum { KBN_HANDOVER_STEP_MS = 100 };

typedef enum {
    KBN_HANDOVER_NONE,
    KBN_HANDOVER_WAITING, /* for the consumer */
    KBN_HANDOVER_RECORDING,
    KBN_HANDOVER_MEASURED,   /* `taken_through` is known. */
    KBN_HANDOVER_CANCELLING, /* The consumer counts, and has yet to pass what was taken. */
} kbn_nats_handover_phase;

/* Zeroed means that the consumer counts for nothing. */
typedef struct {
    kbn_nats_handover_phase phase;
    kbn_strings held;     /* The consumer counts for these subjects. */
    kbn_strings former;   /* It did for these before the handover. */
    kbn_strings incoming; /* It will for these. */
    uint64_t live_after, recorded_after, taken_through;
    uint64_t
        end_seq; /* No later message was taken by a subscription. It is UINT64_MAX until that is known. */
    int64_t phase_ms;
    kbn_table taken; /* from fingerprints to counts */
} kbn_nats_handover;

/* What is known at the end of a listing. */
typedef struct {
    const kbn_nats_stream *stream;
    int64_t asked_ms, now_ms;
    bool is_subscribed; /* The subscriptions may have brought messages of the stream. */
    bool consumer_is_ready, consumer_is_caught_up;
} kbn_nats_listing;

void kbn_nats_handover_review(kbn_nats_handover *handover, kbn_nats_listing listing);
/* Whether the consumer must wait for further listings. */
bool kbn_nats_handover_is_open(const kbn_nats_handover *handover);
/* The subscriptions have ended with their connection. */
void kbn_nats_handover_interrupt(kbn_nats_handover *handover);
/* Leaves it zeroed. */
void kbn_nats_handover_free(kbn_nats_handover *handover);

/* These two return whether this copy of a message of the stream is the one to take. */
bool kbn_nats_handover_takes_subscribed(kbn_nats_handover *handover, const kbn_nats_message *message);
bool kbn_nats_handover_takes_consumed(kbn_nats_handover *handover, const kbn_nats_stream *stream,
                                      const kbn_nats_message *message, uint64_t seq);
