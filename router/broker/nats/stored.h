/* stored.h: reads what JetStream says of a message in a stream. It does no I/O. */
#pragma once

#include "kbn/base/arena.h"
#include "kbn/model/json.h"
#include "kbn/net/nats_codec.h"

/* Where a message is in its stream. A consumer says so in the message's reply subject. */
typedef struct {
    kbn_cursor stream, consumer; /* their names */
    uint64_t seq;                /* the stream's number for it */
    uint64_t delivery;           /* the consumer's, which counts repeats too */
    uint64_t stored_ns;          /* when the stream took it, by the server's clock */
    uint64_t waiting;            /* how many more the consumer has to send */
    bool is_fetched;             /* It was read by its number, and so has no `delivery` or `waiting`. */
} kbn_nats_place;

/* Reads a reply subject under $JS.ACK. Returns false for NULL or any other. The result points into it. */
bool kbn_nats_ack_subject_read(const char *subject, kbn_nats_place *place);

/* Reads an answer to STREAM.MSG.GET, and leaves the names in `place` empty. The message lives in `arena`.
 * Returns false if the answer has no valid message. */
bool kbn_nats_stored_read(const json_t *answer, kbn_arena *arena, kbn_nats_message *message,
                          kbn_nats_place *place);
