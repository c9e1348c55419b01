/* listener.h: the server side of all direct links, as their transports see it. direct.h has the rest.
 *
 * The listener owns the incoming connections, at most one for each link: a new one replaces the old, which
 * may be half-open. A transport *watches* its link's, and sends on it while it has no outgoing one. */
#pragma once

#include "connection.h"
#include "kbn/router/link/direct.h"

/* So many handshakes may run at once, plus one for each of the site's links. Beyond that, the oldest from the
 * address that has the most is dropped. */
enum { KBN_SPARE_HANDSHAKES = 64 };

/* The connection that a neighbour has dialled, which the listener keeps up to date for a transport. */
typedef struct {
    kbn_direct_connection *connection; /* It is open, or NULL. */
    const char *url;                   /* This has the neighbour's address, while there is a connection. */
    kbn_error
        refusal; /* It has text if the neighbour's certificate was out of date since its last connection. */
    void (*changed)(void *context); /* The connection has opened, closed or been replaced. */
    void *context;
} kbn_direct_incoming;

/* `id` is that of the link that leads to the neighbour. It borrows `incoming` until it is unwatched, and does
 * not call `changed` yet. */
void kbn_direct_listener_watch(kbn_direct_listener *listener, kbn_uuid id, kbn_direct_incoming *incoming);
void kbn_direct_listener_unwatch(kbn_direct_listener *listener, kbn_uuid id);
/* Drops the link's incoming connection. It calls `changed`. */
void kbn_direct_listener_hang_up(kbn_direct_listener *listener, kbn_uuid id);

/* Returns this site's TLS context, which is good until the next reload. */
SSL_CTX *kbn_direct_listener_tls(const kbn_direct_listener *listener);
/* Returns why no neighbour can connect, or NULL: the port is not bound, or this site's certificate is out of
 * date. */
const kbn_error *kbn_direct_listener_failure(kbn_direct_listener *listener);
/* Calls the hook `rejected`, for an outgoing connection. */
void kbn_direct_listener_count_rejection(const kbn_direct_listener *listener);
