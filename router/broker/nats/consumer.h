/* consumer.h: the router's durable consumer on one stream. It gets the stream's messages in order and without
 * a gap, and acknowledges them once they are on disk.
 *
 * A consumer sends unacknowledged messages again only late, and behind newer ones. So after a crash, a lost
 * connection or a change of leader, the router first fetches those from the stream by their numbers.
 *
 * If it cannot, or needs other subjects, it makes a new consumer at the same position and then deletes the
 * old. The two names that this takes mean that the position is on the server at every moment. That is the
 * last resort, since a server of a cluster may never learn of a consumer that is made while it is away. */
#pragma once

#include "call.h"
#include "stored.h"

typedef enum {
    KBN_CONSUMER_RESTING,    /* It looks at the server again at `due_ms`. */
    KBN_CONSUMER_INSPECTING, /* It asks for CONSUMER.INFO under both names. */
    KBN_CONSUMER_CREATING,
    KBN_CONSUMER_DELETING,
    KBN_CONSUMER_READING,
    KBN_CONSUMER_GONE,
} kbn_nats_consumer_state;

/* Once `token` is on disk, the messages up to `seq` may be acknowledged on `subject`. */
typedef struct {
    kbn_ack_token token;
    uint64_t seq;
    char *subject;
} kbn_nats_due_ack;

typedef struct {
    /* Its owner may set these. A change of `filter` or `is_leaving` counts from the next restart. */
    uint64_t start;      /* where a consumer begins if the server has none */
    char *filter;        /* the subjects that it needs, or NULL for all */
    bool is_leaving;     /* It is to be deleted. */
    bool holds_messages; /* The stream would drop them if it were without its consumer for a moment. */

    /* Its owner may read these. */
    bool has_existed;   /* The server has had it, as far as this run has seen. */
    bool was_absent;    /* It was not there at this run's first look. */
    bool is_caught_up;  /* Nothing more waits in the stream. */
    bool doubts_stream; /* The stream may have been deleted. The owner clears it. */
    kbn_nats_consumer_state state;
    kbn_error failure;            /* Its text is empty unless its latest request has failed. */
    int64_t failed_ms;            /* when the first of the present failures was */
    uint64_t seen_seq;            /* It has been given all up to here. */
    uint64_t taken_seq, taken_ns; /* of the latest message that it has passed on */
    uint64_t confirmed_seq;       /* The server has had the acknowledgement of all up to here. */

    /* The rest is private. These find or make it on the server. */
    kbn_nats_env *env;
    char *stream, *names[2];
    kbn_nats_call calls[2];
    int64_t due_ms;
    int current;            /* the name that it reads by, or the one that it is replacing */
    bool is_replacing;      /* The server has one already. */
    bool has_ack_limit;     /* The server limits max_ack_pending, so it is left to choose that. */
    bool has_no_spare_room; /* max_consumers leaves no room for both. */

    /* These fetch the messages that were sent and never acknowledged. */
    uint64_t fetch_through; /* the last of them, or 0 once they are all here */
    uint64_t fetch_left;    /* how many more the server has counted */
    int fetch_failures;

    /* These keep the order. */
    uint64_t next_delivery; /* the consumer's number that the next message must have */
    bool has_dropped;       /* A message is missing, so none is taken until a restart. */

    /* These are for the pull request that is under way. */
    uint64_t pull; /* its number, or 0 if there is none */
    uint64_t pull_left, max_batch;
    uint64_t extra_bytes; /* added to its max_bytes, for a message that has not fitted */
    bool pull_was_served;
    int64_t pull_due_ms;

    /* These acknowledge. */
    KBN_ARRAY(kbn_nats_due_ack) due_acks;
    kbn_buffer latest_subject; /* It is empty if the latest message is in `due_acks`. */
    kbn_ack_token latest_token;
    kbn_nats_call ack;
    uint64_t ack_seq;
} kbn_nats_consumer;

void kbn_nats_consumer_init(kbn_nats_consumer *consumer, kbn_nats_env *env, const char *stream);
void kbn_nats_consumer_free(kbn_nats_consumer *consumer);

/* Drops all that is under way, and looks at the server again at the next step. */
void kbn_nats_consumer_restart(kbn_nats_consumer *consumer);
/* Call it at each flush while the connection is up. */
void kbn_nats_consumer_step(kbn_nats_consumer *consumer, bool may_pull);
/* Call it before each step. Returns true if a fetched message has come, which then lives in `arena`. Treat
 * that like one that the consumer has sent. */
bool kbn_nats_consumer_next_fetched(kbn_nats_consumer *consumer, kbn_arena *arena, kbn_nats_message *message,
                                    kbn_nats_place *place);

/* Takes the reply subject of a message. Returns whether the message is the next, and has not been passed on
 * before. Call kbn_nats_consumer_note_token() after passing it on. */
bool kbn_nats_consumer_take(kbn_nats_consumer *consumer, const char *reply, const kbn_nats_place *place);
void kbn_nats_consumer_note_token(kbn_nats_consumer *consumer);
/* A message cannot be passed on now. It comes again once the consumer may pull. */
void kbn_nats_consumer_drop(kbn_nats_consumer *consumer);
/* Takes the status with which the server has ended the pull of this number, which may be another's. */
void kbn_nats_consumer_take_status(kbn_nats_consumer *consumer, uint64_t pull,
                                   const kbn_nats_message *status);
/* The router may not publish on this subject, which may be another's. */
void kbn_nats_consumer_take_denial(kbn_nats_consumer *consumer, const char *subject);
/* Whether the server has yet to confirm some acknowledgement. */
bool kbn_nats_consumer_owes_acks(const kbn_nats_consumer *consumer);
