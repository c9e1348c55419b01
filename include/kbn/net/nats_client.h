/* nats_client.h: the client side of NATS, without I/O. Bytes and the time go in, and bytes and callbacks come
 * out. nats.h puts it on a socket.
 *
 * It keeps nothing from one connection to the next, and never gets its own messages back. */
#pragma once

#include "kbn/net/nats_codec.h"

typedef struct kbn_nats kbn_nats;

/* How long the server may be silent while an answer is due, not counting the time on a slow line. */
enum { KBN_NATS_CONNECT_MS = 5000, KBN_NATS_ANSWER_MS = 10000 };
enum { KBN_NATS_KEEP_ALIVE_MS = 10000, KBN_NATS_METERED_KEEP_ALIVE_MS = 240000 };
enum { KBN_NATS_MAX_UNSENT_BYTES = 8 << 20 };

/* What the server says of itself. */
typedef struct {
    uint64_t id;        /* A hash of its server_id, which is new with each of its starts. */
    size_t max_payload; /* It counts the headers too. */
    bool has_jetstream;
    bool requires_tls, offers_tls;
} kbn_nats_server;

/* Any may be NULL. They may publish and subscribe, but not flush, reconnect or close. What they are given is
 * good only during the call. */
typedef struct {
    void (*up)(void *context); /* The server has accepted the login. */
    /* Called after each lost connection and each failed attempt. The fault is KBN_FAULT_TOO_LARGE if the
     * server has hung up over a payload, KBN_FAULT_INVALID if over a subject's length, and KBN_FAULT_DENIED
     * if it refuses the login. */
    void (*down)(void *context, const kbn_error *err);
    void (*message)(void *context, const kbn_nats_message *message);
    /* The server has read all that was sent before the ping with this number. */
    void (*pong)(void *context, uint64_t number);
    /* The server has sent -ERR 'Permissions Violation' for this subject. The connection stays up. */
    void (*denied)(void *context, kbn_nats_violation violation, const char *subject);
    /* The server has refused something else, in these words. */
    void (*error)(void *context, const char *words);
    void *context;
} kbn_nats_hooks;

/* ---- For its owner ---- */

bool kbn_nats_is_up(const kbn_nats *nats); /* Accepts NULL. */
KBN_NONNULL const kbn_nats_server *kbn_nats_server_of(const kbn_nats *nats);
size_t kbn_nats_unsent_bytes(const kbn_nats *nats);

/* Queues a message. It fails with KBN_FAULT_TOO_LARGE if the server would hang up over it, and with
 * KBN_FAULT_UNAVAILABLE without a connection or while KBN_NATS_MAX_UNSENT_BYTES wait. */
bool kbn_nats_publish(kbn_nats *nats, const kbn_nats_message *message, kbn_error *err);
/* These three need a connection. A message that matches several subscriptions of one queue group comes once.
 * `queue` may be NULL. */
void kbn_nats_subscribe(kbn_nats *nats, const char *pattern, const char *queue, uint64_t sid);
void kbn_nats_unsubscribe(kbn_nats *nats, uint64_t sid);
/* Returns the number that `pong` will get. Numbers rise across connections. */
uint64_t kbn_nats_ping(kbn_nats *nats);

/* ---- For whoever does its I/O ---- */

/* Of the three kinds of login, the first that is set is used. */
typedef struct {
    const char *name;
    const char *jwt, *signature;
    const char *token;
    const char *username, *password;
    int64_t keep_alive_ms;
} kbn_nats_connect;

/* `io` is the caller's, and kbn_nats_io() returns it. */
KBN_NONNULL kbn_nats *kbn_nats_new(kbn_nats_hooks hooks, void *io);
void *kbn_nats_io(const kbn_nats *nats);
void kbn_nats_free(kbn_nats *nats);

/* Takes any number of bytes. After a failure of this or of a tick, the caller must end the connection. */
bool kbn_nats_receive(kbn_nats *nats, kbn_cursor bytes, int64_t now_ms, kbn_error *err);
/* Returns NULL until the server's greeting, its first INFO, has come, and then its nonce, which may be "". */
const char *kbn_nats_nonce(const kbn_nats *nats);
/* Answers the greeting with CONNECT. It drops what has come before, since anybody could have sent that ahead
 * of TLS. */
void kbn_nats_log_in(kbn_nats *nats, const kbn_nats_connect *connect, int64_t now_ms);
/* Keeps the connection alive, and fails if the server has been silent for `grace_ms` more than it may. Call
 * it about once a second after logging in. */
bool kbn_nats_tick(kbn_nats *nats, int64_t now_ms, int64_t grace_ms, kbn_error *err);
/* Says that the server is not to blame for the silence so far. */
void kbn_nats_excuse_silence(kbn_nats *nats, int64_t now_ms);
/* Returns bytes to write, until the next call. The caller then says how many of them it has written. */
kbn_cursor kbn_nats_output(const kbn_nats *nats);
void kbn_nats_written(kbn_nats *nats, size_t size);
/* The connection has ended, or an attempt has failed. It drops all that is queued, and calls `down`. */
void kbn_nats_end(kbn_nats *nats, const kbn_error *why);
