/* parts.h: what the connection and the reader share. */
#pragma once

#include <nats/nats.h>
#include <pthread.h>

#include "kbn/net/jetstream.h"

enum { KBN_JETSTREAM_ANSWER_MS = 1500 };

/* It lives and dies with one connection. */
typedef struct {
    natsSubscription *inbox; /* NULL until there is a consumer */
    char *inbox_prefix, *pull_subject;
    char *unacknowledged; /* the reply subject of the last message */
    kbn_jetstream_place place;
    uint64_t pulls, delivered, waiting;
    int64_t checked_ms, created_ns, newest_ns;
    char *weak_replica;
} kbn_consumer;

struct kbn_jetstream {
    kbn_jetstream_settings settings;
    kbn_arena arena;
    pthread_mutex_t lock; /* held to change the next two, and by other threads to use them */
    natsConnection *connection;
    bool interrupted;
    jsCtx *context;
    kbn_consumer consumer;
};

bool kbn_jetstream_connect(kbn_jetstream *stream, kbn_error *err);
/* Says "cannot DOING: CAUSE" from the library's last error, and drops the connection. Returns false. */
bool kbn_jetstream_fail(kbn_jetstream *stream, natsStatus status, const char *doing, kbn_error *err);
void kbn_jetstream_disconnect(kbn_jetstream *stream);
void kbn_consumer_free(kbn_consumer *consumer);

typedef struct {
    kbn_buffer text;
    const char *jwt, *seed; /* in the text */
} kbn_nats_credentials;

bool kbn_nats_credentials_read(kbn_nats_credentials *credentials, const char *path, kbn_error *err);
/* They must last until the connection is made. */
natsStatus kbn_nats_credentials_offer(kbn_nats_credentials *credentials, natsOptions *options);
void kbn_nats_credentials_free(kbn_nats_credentials *credentials);
