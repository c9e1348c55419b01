/* reader.h: takes each message of one stream once, and reports those that are lost.
 *
 * A message comes twice: by a plain subscription, and from the consumer. Normally the consumer's is
 * forwarded, and the other is kept as a copy until then. handover.h covers a new stream, and copies.h a
 * deleted one. */
#pragma once

#include "consumer.h"
#include "copies.h"
#include "handover.h"
#include "intake.h"

typedef struct {
    kbn_nats_intake *intake;
    const kbn_nats_stream *stream; /* It is borrowed from the present list. */
    uint64_t stream_id;
    kbn_nats_consumer consumer;
    kbn_nats_handover handover;
    kbn_nats_copies copies;
    bool expects_consumer;   /* An earlier run has left one. */
    bool has_dropped_copies; /* The consumer is behind by more than the copies cover. */
    /* Messages up to here may be in the log from an earlier run. It is 0 once they are all acknowledged. */
    uint64_t repeats_through;
    uint64_t live_after; /* as in the stream, which is freed before its loss is known */
    bool gets_all; /* The consumer gets each message of the stream, so a gap in their numbers is a loss. */
    bool has_gap;  /* That is yet to be reported. */
    uint64_t reported_seq; /* The loss of messages up to here has been reported. */
} kbn_nats_reader;

/* Returns whether the stream holds any of the interest. `filter` gets what its consumer needs, or NULL for
 * all subjects, and the caller frees it. */
bool kbn_nats_reader_choose_filter(const kbn_nats_stream *stream, const kbn_strings *interest, char **filter);

/* If the server has no consumer, a new one begins at `start`. */
KBN_NONNULL kbn_nats_reader *kbn_nats_reader_new(kbn_nats_intake *intake, const kbn_nats_stream *stream,
                                                 uint64_t start, bool expects_consumer);
void kbn_nats_reader_free(kbn_nats_reader *reader);

/* Takes a new listing, of which it fills in the consumer's part. */
void kbn_nats_reader_review(kbn_nats_reader *reader, kbn_nats_listing listing, const kbn_strings *interest);
/* The stream has been deleted, so the copies are taken. Free the reader next. */
void kbn_nats_reader_lose_stream(kbn_nats_reader *reader, bool was_connected);
void kbn_nats_reader_step(kbn_nats_reader *reader);
/* The connection has ended. */
void kbn_nats_reader_end(kbn_nats_reader *reader);
/* Whether it is as it will stay: its consumer counts, or the server refuses it one. */
bool kbn_nats_reader_is_settled(const kbn_nats_reader *reader);

/* Takes a subscription's copy of a message. Returns whether it is the one to pass on. */
bool kbn_nats_reader_takes_subscribed(kbn_nats_reader *reader, const kbn_nats_message *message,
                                      kbn_nats_moment moment);
/* Takes the consumer's copy. Returns the handle of its receipt in the log (see releases.h), or 0 if it was
 * not passed on. */
uint32_t kbn_nats_reader_take_consumed(kbn_nats_reader *reader, const kbn_nats_message *message,
                                       const kbn_nats_place *place);
