/* connection.h: one TLS connection between two routers, as the client, which dials, or as the server.
 *
 * It goes through the TCP and TLS handshakes and the greeting of records.h, and is then *open* for frames.
 * The peer is the site that its certificate names. */
#pragma once

#include <openssl/types.h>
#include <uv.h>

#include "kbn/net/address.h"
#include "records.h"

/* A connection must be open within the first of these times plus twelve round trips, and within the second at
 * most. */
enum { KBN_DIRECT_HANDSHAKE_MS = 5000, KBN_MAX_DIRECT_HANDSHAKE_MS = 60000 };

typedef struct kbn_direct_connection kbn_direct_connection;

typedef enum {
    KBN_DIRECT_LOST,     /* The network or the peer has ended it, or it was only a trial. */
    KBN_DIRECT_REJECTED, /* This end has, for a bad certificate, a protocol error or a client's slow
                            handshake. */
} kbn_direct_end;

/* These are called only from the event loop. `ended` must call kbn_direct_connection_close(), and no other
 * may. */
typedef struct {
    /* Only a server has this. It returns whether `site` may connect, and the client is sent the refusal. */
    bool (*greeted)(void *context, const char *site, kbn_greeting greeting, kbn_error *refusal);
    void (*opened)(void *context);
    void (*frame)(void *context, kbn_cursor frame); /* The frame is valid only during the call. */
    void (*ended)(void *context, kbn_direct_end end, const kbn_error *why);
    void *context;
} kbn_direct_connection_hooks;

/* Where a client connects to, and what it says there. */
typedef struct {
    kbn_address address;
    const char *source; /* the local address to bind, or NULL */
    const char *site;   /* the site that the server's certificate must name */
    kbn_greeting greeting;
    int64_t rtt_ms; /* an earlier connection's round trip, for the deadline; or 0 */
} kbn_direct_call;

/* These start a client and a server, and return NULL on failure. The second takes over the accepted socket.
 */
kbn_direct_connection *kbn_direct_connection_dial(uv_loop_t *loop, SSL_CTX *tls, const kbn_direct_call *call,
                                                  kbn_direct_connection_hooks hooks, kbn_error *err);
kbn_direct_connection *kbn_direct_connection_accept(uv_loop_t *loop, SSL_CTX *tls, int descriptor,
                                                    kbn_direct_connection_hooks hooks, kbn_error *err);
void kbn_direct_connection_close(kbn_direct_connection *connection); /* No hook follows. Accepts NULL. */

/* Whether it carries frames. Accepts NULL. */
bool kbn_direct_connection_is_open(const kbn_direct_connection *connection);
/* Returns TCP's latest round trip during the handshake, or 0. */
int64_t kbn_direct_connection_rtt_ms(const kbn_direct_connection *connection);
/* Returns the site whose certificate was refused only for its dates, or NULL. */
const char *kbn_direct_connection_outdated_site(const kbn_direct_connection *connection);
/* Queues a copy of the frame on an open connection, until the next flush. Returns false if 8 MiB are waiting.
 */
bool kbn_direct_connection_send(kbn_direct_connection *connection, kbn_cursor frame);
/* Writes what is queued. Accepts NULL. */
void kbn_direct_connection_flush(kbn_direct_connection *connection);
