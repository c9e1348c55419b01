/* direct.h: the transport that carries a link's frames from router to router, over TCP and mutual TLS 1.3.
 *
 * The router that is the TCP and TLS client *dials*, and the server *listens* on its router_port. A
 * connection is set up in three steps: TCP, TLS, and then a hello of our own, the *greeting*, which names the
 * link. The server accepts it if its mesh file has that link from the site in the client's certificate. Then
 * both ends send frames.
 *
 * A link leads one way, but a connection carries both the dialler's link and the one of the same name that
 * leads back. So it is enough that either end can reach the other, as with a site behind NAT. This layer has
 * no keepalive: the mesh core's heartbeats find a dead connection, and the core then calls `reconnect`.
 *
 * The files in router/link/direct/, from the bottom up:
 *   records     the framing inside TLS, and the greeting
 *   connection  one TLS connection, as client or server
 *   dialer      the client side of one link: DNS, its URLs in turn, and back-off
 *   listener    the server side of all links: the port, and who may connect
 *   transport   one link: it chooses between its outgoing and its incoming connection
 *   trial       one round of attempts, for "kbnctl doctor" */
#pragma once

#include <openssl/types.h>
#include <uv.h>

#include "kbn/router/link.h"

/* A router has one listener, even without a router_port, since it also holds the TLS context that all links
 * use. */
typedef struct kbn_direct_listener kbn_direct_listener;

/* These are called from the event loop. */
typedef struct {
    /* A frame has arrived on an incoming connection. It is valid only during the call. */
    void (*frame)(void *context, const char *neighbour, kbn_cursor frame);
    /* This end has closed a connection for a bad certificate, a protocol error or a slow handshake. */
    void (*rejected)(void *context);
    /* Another attempt to bind the port has failed. There is one each second. */
    void (*cannot_listen)(void *context, const kbn_error *why);
    void *context;
} kbn_direct_hooks;

KBN_NONNULL kbn_direct_listener *kbn_direct_listener_new(uv_loop_t *loop, kbn_direct_hooks hooks);
/* Binds the router_port of `site`, and closes each incoming connection that `mesh` no longer allows. It
 * borrows both until the next call. `tls` is from site_tls.h, or NULL for a site without direct links. If it
 * cannot bind the port, it returns false and keeps trying. */
bool kbn_direct_listener_configure(kbn_direct_listener *listener, const kbn_mesh *mesh,
                                   const kbn_mesh_broker *site, SSL_CTX *tls, kbn_error *err);
/* Its transports must have been closed. Accepts NULL. */
void kbn_direct_listener_free(kbn_direct_listener *listener);

/* Makes the transport of one link. It sends on the connection that it dials to the link's kbns:// URLs, or
 * else on the neighbour's. Configure the listener before its transports. */
kbn_link_transport kbn_direct_transport_new(uv_loop_t *loop, kbn_direct_listener *listener,
                                            kbn_link_events events);

/* Asks the far router whether it would accept the link's connection, without replacing one that it has.
 * `done` gets NULL for yes, or the latest failure once all URLs have been tried. It borrows `link` until
 * then. */
void kbn_direct_try(uv_loop_t *loop, const kbn_mesh_link *link, SSL_CTX *tls,
                    void (*done)(void *context, const kbn_error *failure), void *context);
