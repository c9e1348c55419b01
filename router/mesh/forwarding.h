/* forwarding.h: moves packets along their delivery trees. It keeps no state.
 * Whatever a tree says, no packet passes through a site that lacks transit in this site's own mesh file. */
#pragma once

#include "flow_guard.h"
#include "kbn/router/mesh/tree.h"
#include "links.h"

typedef struct {
    kbn_router_context *context;
    kbn_sites *sites;
    kbn_router_links *links;
    kbn_flow_guard *guard;
    /* Takes each packet of which this site is a target, also one that this site has sent. */
    void (*deliver)(void *context, kbn_site *origin, const kbn_packet *packet);
    void *deliver_context;
} kbn_forwarder;

/* Sends a packet of this site's to the targets of `tree`. It sets the packet's origin and nodes. `is_resend`
 * only tells the links' counters. */
void kbn_forwarder_send(const kbn_forwarder *forwarder, const kbn_delivery_tree *tree, kbn_packet packet,
                        bool is_resend);
/* Takes a packet that a neighbour has sent. `in` is what follows its kind. */
void kbn_forwarder_take(const kbn_forwarder *forwarder, const kbn_site *neighbour, kbn_packet_kind kind,
                        kbn_cursor in);
/* Returns a site without transit that the packet's tree passes through, or NULL. Its root counts too. */
const char *kbn_find_forbidden_hop(const kbn_mesh *mesh, const kbn_packet *subtree);
