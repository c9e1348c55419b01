/* listener.h: what a transport needs of the listener. */
#pragma once

#include "connection.h"
#include "kbn/router/link/direct.h"

/* So many handshakes may run at once, beside one for each of the site's links. */
enum { KBN_SPARE_HANDSHAKES = 64 };

/* The connection that a neighbour has dialled, which the listener keeps up to date for a transport. */
typedef struct {
    kbn_direct_connection *connection; /* It is open, or NULL. */
    const char *url;                   /* This has the neighbour's address, while there is a connection. */
    void (*changed)(void *context);
    void *context;
} kbn_direct_incoming;

/* `id` is that of the link that leads to the neighbour. It borrows `incoming` until it is unwatched, and does
 * not call `changed` yet. */
void kbn_direct_listener_watch(kbn_direct_listener *listener, kbn_uuid id, kbn_direct_incoming *incoming);
void kbn_direct_listener_unwatch(kbn_direct_listener *listener, kbn_uuid id);
/* Drops the link's incoming connection. It calls `changed`. */
void kbn_direct_listener_hang_up(kbn_direct_listener *listener, kbn_uuid id);

SSL_CTX *kbn_direct_listener_tls(const kbn_direct_listener *listener);
/* Returns why it cannot listen, or NULL. */
const kbn_error *kbn_direct_listener_failure(const kbn_direct_listener *listener);
void kbn_direct_listener_count_rejection(const kbn_direct_listener *listener);
