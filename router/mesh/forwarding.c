#include "forwarding.h"

#include <string.h>

enum { BUSY_MS = 10000 };

/* A router that only watches passes no bulk packet on, and on a link they yield to all others. */
static bool is_bulk(kbn_packet_kind kind) {
    return kind == KBN_PACKET_DATA || kind == KBN_PACKET_TABLE;
}

/* Writes the packet for one subtree, with only the messages that its targets need. Returns their number. */
static size_t write_subtree(const kbn_packet *subtree, kbn_buffer *out) {
    kbn_packet_encode_header(subtree, out);
    if (subtree->kind == KBN_PACKET_TABLE || subtree->kind == KBN_PACKET_TRACER_ANSWER)
        kbn_buffer_add(out, subtree->body.at, kbn_cursor_left(subtree->body));
    if (subtree->kind != KBN_PACKET_DATA || !kbn_cursor_more(&subtree->body))
        return 0;
    KBN_AUTO_BUFFER mask = {0};
    for (size_t i = 0; i < subtree->node_count; i++)
        if (subtree->nodes[i].target)
            kbn_mask_set(&mask, subtree->nodes[i].slot);
    kbn_buffer_reserve(out, kbn_cursor_left(subtree->body));
    return kbn_batch_prune(subtree->body, kbn_cursor_of(&mask), out);
}

const char *kbn_find_forbidden_hop(const kbn_mesh *mesh, const kbn_packet *subtree) {
    for (size_t i = 0; i < subtree->node_count; i++)
        if (subtree->nodes[i].descendants && !kbn_mesh_has_transit(mesh, subtree->nodes[i].site))
            return subtree->nodes[i].site;
    return NULL;
}

/* Such a packet is dropped and never acknowledged, so its messages wait at their origin. */
static void deny_transit(const kbn_forwarder *forwarder, const kbn_packet *packet, const char *site) {
    kbn_router_report(
        forwarder->context, KBN_ROUTER_DENIED, 1,
        "a packet from %s is routed through %.128s, which has no transit in this site's mesh file; "
        "give all sites the same file",
        packet->origin, site);
}

/* Takes over `bytes`. A route can lead over a metered link against its class only if the mesh files differ.
 */
static bool queue_on(const kbn_forwarder *forwarder, kbn_router_link *link, const kbn_packet *packet,
                     kbn_buffer *bytes) {
    if (packet->kind == KBN_PACKET_DATA && kbn_class_avoids_metered(packet->traffic) &&
        link->config->metered) {
        kbn_buffer_free(bytes);
        return false;
    }
    link->busy_until_ms = forwarder->context->now.steady_ms + BUSY_MS;
    kbn_lane lane =
        is_bulk(packet->kind) ? kbn_lane_of(kbn_class_priority(packet->traffic)) : KBN_LANE_CONTROL;
    return kbn_link_sender_queue(&link->sender, lane, bytes, forwarder->context->now.steady_ms);
}

static void send_to_children(const kbn_forwarder *forwarder, const kbn_packet *packet, bool is_resend) {
    KBN_AUTO_BUFFER checked = {0};
    kbn_packet subtree = *packet;
    if (packet->kind == KBN_PACKET_DATA)
        subtree.body = kbn_flow_guard_check(forwarder->guard, packet, &checked);
    for (size_t child = 1; child < packet->node_count; child += subtree.node_count) {
        subtree.nodes = &packet->nodes[child];
        subtree.node_count = 1 + (size_t)subtree.nodes->descendants;
        kbn_router_link *link =
            kbn_router_links_find(forwarder->links, subtree.nodes->site, subtree.nodes->link);
        const char *forbidden = kbn_find_forbidden_hop(forwarder->context->mesh, &subtree);
        if (forbidden)
            deny_transit(forwarder, packet, forbidden);
        if (!link || forbidden)
            continue;
        kbn_buffer bytes = {0};
        int64_t messages = (int64_t)write_subtree(&subtree, &bytes);
        if (!queue_on(forwarder, link, packet, &bytes)) {
            link->counters[KBN_HOP_DROPPED] += messages;
            continue;
        }
        link->counters[KBN_HOP_FORWARDED] += messages;
        if (is_resend)
            link->counters[KBN_HOP_RESENT] += messages;
    }
}

void kbn_forwarder_send(const kbn_forwarder *forwarder, const kbn_delivery_tree *tree, kbn_packet packet,
                        bool is_resend) {
    packet.origin = forwarder->sites->self->name;
    packet.nodes = tree->nodes.items;
    packet.node_count = tree->nodes.count;
    send_to_children(forwarder, &packet, is_resend);
    if (packet.node_count && packet.nodes->target) {
        forwarder->deliver(forwarder->deliver_context, forwarder->sites->self, &packet);
        kbn_router_wake_now(forwarder->context);
    }
}

/* Returns false if the packet is damaged. */
static bool route_packet(const kbn_forwarder *forwarder, const kbn_site *neighbour, kbn_packet_kind kind,
                         kbn_cursor in, kbn_tree_nodes *nodes) {
    const kbn_site *self = forwarder->sites->self;
    kbn_packet packet;
    if (!kbn_packet_decode(in, kind, nodes, &packet) || strcmp(packet.nodes->site, self->name) != 0)
        return false;
    if (is_bulk(kind) && forwarder->context->mesh->router.watch_only)
        return true;
    bool is_passed_on = strcmp(packet.origin, neighbour->name) != 0;
    if (is_passed_on && !neighbour->has_transit) {
        deny_transit(forwarder, &packet, neighbour->name);
        return true;
    }
    if (kind == KBN_PACKET_DATA)
        KBN_EACH (node, *nodes)
            node->target = node->target && !kbn_flow_guard_defers(forwarder->guard, &packet, node);
    if (packet.node_count > 1 && !self->has_transit)
        deny_transit(forwarder, &packet, self->name);
    else
        send_to_children(forwarder, &packet, false);
    if (!packet.nodes->target)
        return true;
    kbn_site *origin = kbn_sites_add(forwarder->sites, packet.origin);
    if (!origin || origin == self)
        return false;
    forwarder->deliver(forwarder->deliver_context, origin, &packet);
    return true;
}

void kbn_forwarder_take(const kbn_forwarder *forwarder, const kbn_site *neighbour, kbn_packet_kind kind,
                        kbn_cursor in) {
    kbn_tree_nodes nodes = {0};
    if (!route_packet(forwarder, neighbour, kind, in, &nodes))
        kbn_router_report(forwarder->context, KBN_ROUTER_MALFORMED, 1, "dropped a damaged packet from %s",
                          neighbour->name);
    free(nodes.items);
}
