/* handover.h: decides which of a stream's messages are taken from its consumer, and which from the router's
 * plain subscriptions. Both bring each message, and only the consumer's copy has a sequence number. It does
 * no I/O.
 *
 * Normally the consumer's copy is taken. But when a stream or a subject appears while the router is
 * subscribed, the subscriptions have already brought some of the stream's messages, and the consumer must
 * skip just those. So the subscriptions go on for three listings of the streams, each of which gives the last
 * sequence number:
 *
 *   1. From the first listing on, the fingerprints of the messages that are taken are recorded.
 *   2. All up to the second listing's number is sure to have come by the third.
 *   3. The consumer takes over. It skips all up to that number, and one message for each record.
 *
 * Identical messages can only be counted. So the first listing is repeated until no message has come while
 * the server was counting, which makes it an exact boundary. */
#pragma once

#include "streams.h"

typedef enum {
    KBN_HANDOVER_NONE,
    KBN_HANDOVER_WAITING,    /* for the consumer, and then for the first listing */
    KBN_HANDOVER_RECORDING,  /* until the second */
    KBN_HANDOVER_MEASURED,   /* until the third */
    KBN_HANDOVER_CANCELLING, /* The consumer has taken over, and has yet to pass what was recorded. */
} kbn_nats_handover_phase;

/* Zeroed means that nothing is taken from the consumer. */
typedef struct {
    kbn_nats_handover_phase phase;
    int64_t phase_ms;                       /* when it began */
    kbn_strings held;                       /* These subjects are taken from the consumer. */
    kbn_strings former;                     /* These were before the handover. */
    kbn_strings incoming;                   /* These will be after it. */
    uint64_t live_after;                    /* as in the stream, when the handover began */
    uint64_t recorded_after, taken_through; /* the numbers of the first two listings */
    uint64_t end_seq; /* No later message was recorded. It is UINT64_MAX until that is known. */
    bool is_blurred;  /* A message has come while the server was counting. */
    kbn_table taken;  /* the records, from fingerprints to counts */
} kbn_nats_handover;

/* What is known at the end of a listing. */
typedef struct {
    const kbn_nats_stream *stream;
    int64_t asked_ms, now_ms;
    bool is_subscribed; /* The subscriptions may have brought messages of the stream. */
    bool consumer_is_ready, consumer_is_caught_up;
} kbn_nats_listing;

void kbn_nats_handover_review(kbn_nats_handover *handover, kbn_nats_listing listing);
/* Call it at each flush, after any review. */
void kbn_nats_handover_step(kbn_nats_handover *handover);
/* Whether the consumer must wait for further listings. */
bool kbn_nats_handover_is_open(const kbn_nats_handover *handover);
/* While it is open, returns how soon it needs the next. */
int64_t kbn_nats_handover_listing_gap_ms(const kbn_nats_handover *handover);
/* The subscriptions have ended with their connection. */
void kbn_nats_handover_interrupt(kbn_nats_handover *handover);
/* Leaves it zeroed. */
void kbn_nats_handover_free(kbn_nats_handover *handover);

/* These two return whether this copy of a message of the stream is the one to take. */
bool kbn_nats_handover_takes_subscribed(kbn_nats_handover *handover, const kbn_nats_message *message,
                                        kbn_nats_moment moment);
bool kbn_nats_handover_takes_consumed(kbn_nats_handover *handover, const kbn_nats_stream *stream,
                                      const kbn_nats_message *message, uint64_t seq);
