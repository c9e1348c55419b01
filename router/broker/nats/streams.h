/* streams.h: the account's JetStream streams, kept current.
 *
 * A listing is one STREAM.LIST request with all its pages. There is one every few seconds, and sooner after
 * an advisory or when another part asks for it. */
#pragma once

#include "call.h"

typedef struct {
    char *name;
    uint64_t id; /* It tells the stream from an earlier one of the same name. */
    int64_t created_wall_ms;
    kbn_strings subjects; /* without those that are reserved */
    uint64_t first_seq, last_seq;
    /* Its last_seq when the router subscribed, so later messages also come by subscription. sources.c sets
     * it. */
    uint64_t live_after;
    bool is_readable; /* A consumer takes nothing away from others, and gets the subjects as published. */
    bool acks;        /* It answers each publish. */
    bool may_fill;    /* It may refuse one message for want of room, and take the next. */
    bool has_others;  /* It may hold messages beside those on `subjects`, as from its sources. */
    bool has_holes;   /* Messages are missing between its first and its last. */
    bool drops_old;   /* It drops messages whether they have been read or not. */
} kbn_nats_stream;

typedef KBN_ARRAY(kbn_nats_stream *) kbn_nats_stream_list;

/* Its owner sets `env`, and zeroes the rest. */
typedef struct {
    kbn_nats_env *env;
    kbn_nats_stream_list all;
    kbn_topic_index index; /* from subjects to streams */
    kbn_buffer key;        /* the latest subject, as the index spells it */
    bool expects_streams;  /* The owner knows of some, so it asks even a server without JetStream. */
    uint64_t listings;     /* how many have been completed */
    int64_t asked_ms;      /* when the latest of them began */
    bool is_partial;       /* It has left out streams whose servers are away. */
    kbn_error failure;     /* Its text is empty unless the latest listing has failed. */
    int64_t failed_ms;     /* when the first of the present failures was */
    /* These are for the listing that is under way, or comes next. */
    kbn_nats_call call;
    uint64_t ping;             /* the one ahead of the call, or 0 once the server has answered it */
    kbn_nats_stream_list next; /* the streams of its pages so far */
    kbn_strings missing;       /* those that a cluster names but cannot describe */
    uint64_t offset;           /* of the next page */
    int64_t due_ms, began_ms;
} kbn_nats_streams;

/* The connection is up, or has ended. The list stays. */
void kbn_nats_streams_begin(kbn_nats_streams *streams);
void kbn_nats_streams_end(kbn_nats_streams *streams);
/* Has a listing begin no later than `at_ms`, or after the one that is under way. */
void kbn_nats_streams_refresh(kbn_nats_streams *streams, int64_t at_ms);
void kbn_nats_streams_take_pong(kbn_nats_streams *streams, uint64_t number);
/* Where a message that comes now stands to the moment at which the server counts for the next list. */
typedef enum { KBN_BEFORE_COUNT, KBN_AROUND_COUNT, KBN_AFTER_COUNT } kbn_nats_moment;
kbn_nats_moment kbn_nats_streams_moment(const kbn_nats_streams *streams);
/* Returns whether there is a new list. Streams of the former one are then freed. */
bool kbn_nats_streams_step(kbn_nats_streams *streams);
void kbn_nats_streams_free(kbn_nats_streams *streams);

/* Each returns NULL if there is no such stream. */
const kbn_nats_stream *kbn_nats_streams_holding(kbn_nats_streams *streams, const char *subject);
kbn_nats_stream *kbn_nats_streams_named(const kbn_nats_streams *streams, const char *name);

/* Whether readable streams hold all the subjects that the patterns of some filters match. */
bool kbn_nats_streams_hold_all(const kbn_nats_streams *streams, const kbn_strings *patterns);

/* Reads one entry of a list. Returns NULL if it is not valid. */
kbn_nats_stream *kbn_nats_stream_read(const json_t *info);
void kbn_nats_stream_free(kbn_nats_stream *stream); /* Accepts NULL. */
