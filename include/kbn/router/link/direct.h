/* direct.h: the transport that carries a link's frames from router to router, by TLS.
 *
 * A connection belongs to the link of the site that has dialled it, and also serves the link of the same name
 * that leads back. So a link works if either end can reach the other's router_port. The certificates say
 * which sites have met, and a site that the mesh file does not link with this one is turned away. */
#pragma once

#include <openssl/types.h>
#include <uv.h>

#include "kbn/router/link.h"

/* A router has one listener, even without a router_port. It holds the identity that all direct links share.
 */
typedef struct kbn_direct_listener kbn_direct_listener;

typedef struct {
    /* A frame has come by a connection that `neighbour` has dialled. It is good only during the call. */
    void (*frame)(void *context, const char *neighbour, kbn_cursor frame);
    /* A connection was dropped for what it sent, or for being too slow. */
    void (*rejected)(void *context);
    void *context;
} kbn_direct_hooks;

KBN_NONNULL kbn_direct_listener *kbn_direct_listener_new(uv_loop_t *loop, kbn_direct_hooks hooks);
/* Listens as `site` says, and drops each connection that `mesh` no longer allows. It borrows both until the
 * next call. `tls` is from site_tls.h, or NULL for a site without direct links. If it cannot listen, it
 * returns false and keeps trying. */
bool kbn_direct_listener_configure(kbn_direct_listener *listener, const kbn_mesh *mesh,
                                   const kbn_mesh_broker *site, SSL_CTX *tls, kbn_error *err);
/* Its transports must have been closed. Accepts NULL. */
void kbn_direct_listener_free(kbn_direct_listener *listener);

/* It dials the link's kbns:// URLs. Configure the listener before its transports. */
kbn_link_transport kbn_direct_transport_new(uv_loop_t *loop, kbn_direct_listener *listener,
                                            kbn_link_events events);

/* Asks the far router whether it would take the link's connection, without disturbing one that it has. `done`
 * gets NULL for yes, or the latest failure once all URLs have been tried. It borrows `link` until then. */
void kbn_direct_try(uv_loop_t *loop, const kbn_mesh_link *link, SSL_CTX *tls,
                    void (*done)(void *context, const kbn_error *failure), void *context);
