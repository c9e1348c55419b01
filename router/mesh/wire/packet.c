#include "kbn/router/mesh/packet.h"

#include <assert.h>

enum { TARGET = 1, MAY_REORDER = 2, CHANGES_EPOCH = 4 };

static void put_node(kbn_buffer *out, const kbn_tree_node *node, bool is_data) {
    kbn_put_string(out, node->site);
    kbn_put_string(out, node->link);
    kbn_put_uint(out, node->descendants);
    if (!node->target) {
        kbn_put_uint(out, 0);
        return;
    }
    kbn_put_uint(out, TARGET | (node->may_reorder ? MAY_REORDER : 0U) |
                          (node->changes_epoch ? CHANGES_EPOCH : 0U));
    if (!is_data)
        return;
    kbn_put_uint(out, node->slot);
    kbn_put_uint(out, node->acked);
    kbn_put_uint(out, node->previous_end - node->acked);
    kbn_put_uint(out, node->round);
    kbn_put_uint(out, node->live_count);
    if (!node->changes_epoch)
        return;
    kbn_put_uint(out, node->former_epoch);
    kbn_put_uint(out, node->shared_end);
}

void kbn_packet_encode_header(const kbn_packet *packet, kbn_buffer *out) {
    assert(packet->kind != KBN_PACKET_ADVERT);
    bool is_data = packet->kind == KBN_PACKET_DATA;
    kbn_put_uint(out, packet->kind);
    kbn_put_string(out, packet->origin);
    if (is_data || packet->kind == KBN_PACKET_ACK)
        kbn_put_uint(out, packet->traffic);
    kbn_put_uint(out, packet->epoch);
    kbn_put_uint(out, packet->end);
    kbn_put_uint(out, is_data ? packet->age_ms : packet->gap_round);
    if (packet->kind == KBN_PACKET_ACK) {
        kbn_put_uint(out, packet->received - packet->end);
        kbn_put_uint(out, packet->refusals);
        kbn_put_uint(out, packet->has_promise ? 1 + packet->promise_ms : 0);
    }
    kbn_put_uint(out, packet->node_count);
    for (size_t i = 0; i < packet->node_count; i++)
        put_node(out, &packet->nodes[i], is_data);
}

static kbn_tree_node get_node(kbn_cursor *in, size_t nodes_left, bool is_data) {
    kbn_tree_node node = {.site = kbn_get_text(in)};
    node.link = kbn_get_string(in);
    node.descendants = kbn_get_below(in, nodes_left);
    uint64_t flags = kbn_get_uint(in);
    node.target = flags & TARGET;
    node.may_reorder = flags & MAY_REORDER;
    if (node.target && is_data) {
        node.slot = kbn_get_below(in, KBN_MAX_SLOTS);
        node.acked = kbn_get_uint(in);
        node.previous_end = node.acked + kbn_get_uint(in);
        node.round = kbn_get_uint(in);
        node.live_count = (uint32_t)kbn_get_uint(in);
        node.changes_epoch = flags & CHANGES_EPOCH;
    }
    if (node.changes_epoch) {
        node.former_epoch = kbn_get_uint(in);
        node.shared_end = kbn_get_uint(in);
    }
    return node;
}

bool kbn_packet_decode(kbn_cursor in, kbn_packet_kind kind, kbn_tree_nodes *nodes, kbn_packet *packet) {
    bool is_data = kind == KBN_PACKET_DATA;
    *packet = (kbn_packet){.kind = kind, .origin = kbn_get_text(&in)};
    in.failed |= !kbn_name_check(packet->origin, NULL);
    if (is_data || kind == KBN_PACKET_ACK)
        packet->traffic = kbn_get_below(&in, KBN_CLASS_COUNT);
    packet->epoch = kbn_get_uint(&in);
    packet->end = kbn_get_uint(&in);
    if (is_data)
        packet->age_ms = kbn_get_uint(&in);
    else
        packet->gap_round = kbn_get_uint(&in);
    if (kind == KBN_PACKET_ACK) {
        packet->received = packet->end + kbn_get_uint(&in);
        packet->refusals = kbn_get_uint(&in);
        uint64_t promise = kbn_get_uint(&in);
        packet->has_promise = promise > 0;
        packet->promise_ms = promise - packet->has_promise;
    }
    nodes->count = 0;
    for (size_t left = kbn_get_below(&in, KBN_MAX_TREE_NODES + 1); left && !in.failed; left--)
        KBN_APPEND(*nodes, get_node(&in, left, is_data));
    packet->nodes = nodes->items;
    packet->node_count = nodes->count;
    packet->body = in;
    /* Walking the batch here lets every later reader trust its lengths. */
    for (kbn_batch_entry entry; is_data && kbn_batch_next(&in, &entry);)
        continue;
    return !in.failed && nodes->count && nodes->items[0].descendants == nodes->count - 1 &&
           packet->age_ms <= INT64_MAX / 2 && packet->promise_ms <= INT64_MAX / 2;
}
