/* in_flight.h: the deliveries that the server has not answered yet.
 *
 * A stream acknowledges each message that it stores. Core NATS has no acknowledgement, so a PING follows each
 * burst. Its PONG shows that the server has read the burst, and any -ERR for a refused subject comes before
 * it. */
#pragma once

#include "replies.h"
#include "streams.h"

enum { KBN_NATS_WINDOW = 512 };

typedef struct {
    bool is_open; /* It awaits its answer. */
    kbn_delivery_id id;
    uint64_t subject_hash;      /* An -ERR names only the subject. */
    uint64_t stream_id;         /* It is 0 unless a stream is to answer. */
    uint64_t ping;              /* the number of the first PING behind it, or 0 until the next flush */
    int64_t read_ms;            /* when the server had read it, or 0 */
    size_t size, control_bytes; /* what max_payload and max_control_line count */
} kbn_nats_publication;

/* Its owner sets the first three fields, and zeroes the rest. */
typedef struct {
    kbn_nats_env *env;
    kbn_nats_streams *streams;
    kbn_nats_replies *replies;
    /* The ring holds the publications from `oldest` up to `end`. The server has read those before `read`, and
     * a PING is behind those before `pinged`. */
    kbn_nats_publication ring[KBN_NATS_WINDOW];
    uint64_t oldest, read, pinged, end;
    bool goes_alone; /* Nothing may follow the latest until that is answered. */
    /* A stream that is full or has no leader puts a message off, and the router tries again with back-off. */
    int64_t resume_ms;        /* Nothing is sent before this. It is 0 if there is no pause. */
    int64_t pause_ms;         /* the length of the latest pause */
    int64_t careful_until_ms; /* Until then, messages for a stream go one at a time. */
    int64_t put_off_since_ms; /* No delivery has worked since then, or 0. */
    kbn_error problem;
    kbn_buffer subject, reply, headers; /* of the message that is being composed */
} kbn_nats_in_flight;

/* These three are as in kbn_broker_ops. */
bool kbn_nats_in_flight_is_ready(const kbn_nats_in_flight *in_flight);
bool kbn_nats_in_flight_has_room(const kbn_nats_in_flight *in_flight);
void kbn_nats_in_flight_publish(kbn_nats_in_flight *in_flight, kbn_broker_delivery delivery,
                                const kbn_message *message);
/* There is no room before this time. */
void kbn_nats_in_flight_hold(kbn_nats_in_flight *in_flight, int64_t until_ms);

/* These take a PONG, a stream's acknowledgement, and a Permissions Violation. */
void kbn_nats_in_flight_take_pong(kbn_nats_in_flight *in_flight, uint64_t ping);
void kbn_nats_in_flight_take_answer(kbn_nats_in_flight *in_flight, uint64_t number,
                                    const kbn_nats_message *answer);
void kbn_nats_in_flight_take_denial(kbn_nats_in_flight *in_flight, const char *subject);
/* Call it at each flush while the connection is up. `is_listed` says that there is a new list of streams. */
void kbn_nats_in_flight_step(kbn_nats_in_flight *in_flight, bool is_listed);
/* The connection has ended. `why` may be NULL. */
void kbn_nats_in_flight_abort(kbn_nats_in_flight *in_flight, const kbn_error *why);
/* Returns why deliveries have been held up for a while, or NULL. */
const char *kbn_nats_in_flight_problem(const kbn_nats_in_flight *in_flight);
void kbn_nats_in_flight_free(kbn_nats_in_flight *in_flight);
