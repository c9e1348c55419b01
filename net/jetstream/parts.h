/* parts.h: what the files of the JetStream client share. */
#pragma once

#include <nats/nats.h>
#include <pthread.h>

#include "kbn/net/jetstream.h"

enum { KBN_JETSTREAM_ANSWER_MS = 1500 };

/* The state of a pull consumer. It is freed when its connection closes. */
typedef struct {
    natsSubscription *inbox; /* It is NULL until the server has a consumer. */
    char *inbox_prefix, *pull_subject;
    char *unacknowledged; /* This is the reply subject of the last message. */
    kbn_jetstream_position place;
    uint64_t pulls, delivered, waiting;
    int64_t checked_ms, created_ns, newest_ns;
    char *weak_replica;
    int64_t max_batch, max_unacknowledged; /* The server has granted these. */
} kbn_consumer;

struct kbn_jetstream {
    kbn_jetstream_settings settings;
    kbn_arena arena;
    pthread_mutex_t lock; /* It guards `connection` and `interrupted` against other threads. */
    natsConnection *connection;
    bool interrupted;
    jsCtx *context;
    /* Each deadline is longer by this much. It follows the time that connecting has taken. */
    int64_t grace_ms;
    kbn_consumer consumer;
    bool pull_failed; /* No read has worked since a pull of several messages has failed. */
    int64_t
        cut_batch; /* Until the backlog is read, no pull asks for more. It is 0 if there is no such cut. */
};

bool kbn_jetstream_connect(kbn_jetstream *stream, kbn_error *err);
/* Says "cannot DOING: CAUSE" from the library's last error, and drops the connection. Returns false. */
bool kbn_jetstream_fail(kbn_jetstream *stream, natsStatus status, const char *doing, kbn_error *err);
void kbn_jetstream_disconnect(kbn_jetstream *stream);
void kbn_consumer_free(kbn_consumer *consumer);
