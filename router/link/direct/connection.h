/* connection.h: one TLS connection between two routers, from either end. */
#pragma once

#include <openssl/types.h>
#include <uv.h>

#include "kbn/net/address.h"
#include "records.h"

/* A handshake may take this long, and four of TCP's round trips for each of its steps. */
enum { KBN_DIRECT_HANDSHAKE_MS = 5000, KBN_MAX_DIRECT_HANDSHAKE_MS = 60000 };

typedef struct kbn_direct_connection kbn_direct_connection;

typedef enum {
    KBN_DIRECT_LOST,     /* The line or the other end has ended it, or it was only a trial. */
    KBN_DIRECT_REJECTED, /* This end has, for what the other sent or failed to send. */
} kbn_direct_end;

/* They are called only from the loop. Only `ended` may close the connection, and it must. */
typedef struct {
    /* This is for the end that has accepted. It says whether `site` may connect. */
    bool (*greeted)(void *context, const char *site, kbn_greeting greeting, kbn_error *refusal);
    void (*opened)(void *context);
    void (*frame)(void *context, kbn_cursor frame);
    void (*ended)(void *context, kbn_direct_end end, const kbn_error *why);
    void *context;
} kbn_direct_connection_hooks;

typedef struct {
    kbn_address address;
    const char *source; /* the local address to leave from, or NULL */
    const char *site;   /* who must answer */
    kbn_greeting greeting;
    int64_t rtt_ms; /* of an earlier connection, or 0 */
} kbn_direct_call;

/* Both return NULL on failure. The second takes over the descriptor. */
kbn_direct_connection *kbn_direct_connection_dial(uv_loop_t *loop, SSL_CTX *tls, const kbn_direct_call *call,
                                                  kbn_direct_connection_hooks hooks, kbn_error *err);
kbn_direct_connection *kbn_direct_connection_accept(uv_loop_t *loop, SSL_CTX *tls, int descriptor,
                                                    kbn_direct_connection_hooks hooks, kbn_error *err);
void kbn_direct_connection_close(kbn_direct_connection *connection); /* No hook follows. Accepts NULL. */

/* Whether it carries frames. Accepts NULL. */
bool kbn_direct_connection_is_open(const kbn_direct_connection *connection);
/* Returns TCP's latest round trip during the handshake, or 0. */
int64_t kbn_direct_connection_rtt_ms(const kbn_direct_connection *connection);
/* Queues a copy of the frame on an open connection. False if too much is waiting. */
bool kbn_direct_connection_send(kbn_direct_connection *connection, kbn_cursor frame);
/* Writes what is queued. Accepts NULL. */
void kbn_direct_connection_flush(kbn_direct_connection *connection);
