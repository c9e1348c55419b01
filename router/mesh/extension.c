/* What the core offers to its extension. */
#include <assert.h>

#include "modules.h"

void kbn_core_attach(kbn_core *core, kbn_core_extension extension) {
    assert(!core->extension.context);
    core->extension = extension;
}

kbn_sites *kbn_core_sites(kbn_core *core) {
    return &core->sites;
}

kbn_router_journal *kbn_core_journal(kbn_core *core) {
    return core->journal;
}

const kbn_routes *kbn_core_routes(const kbn_core *core) {
    return kbn_routing_routes(core->routing);
}

void kbn_core_set_extra_interest(kbn_core *core, const kbn_strings *filters) {
    kbn_interest_set_extra(core->interest, filters);
}

bool kbn_core_is_subscribed(const kbn_core *core) {
    return kbn_interest_is_confirmed(core->interest);
}

bool kbn_core_link_has_room(const kbn_core *core, const kbn_edge *first) {
    const kbn_site *neighbour = core->sites.all.items[first->to];
    return kbn_router_link_has_room(kbn_router_links_find(core->links, neighbour->name, first->name),
                                    KBN_PRIORITY_NORMAL);
}

void kbn_core_send(kbn_core *core, const kbn_delivery_tree *tree, kbn_packet packet) {
    assert(packet.kind != KBN_PACKET_DATA && packet.kind != KBN_PACKET_ACK);
    packet.epoch = core->identity.state_id;
    kbn_forwarder_send(&core->forwarder, tree, packet, false);
}

void kbn_core_publish(kbn_core *core, const kbn_message *message) {
    kbn_deliveries_add_own(core->deliveries, message);
}

size_t kbn_core_published_bytes(const kbn_core *core) {
    return kbn_deliveries_own_bytes(core->deliveries);
}

const kbn_site *kbn_core_find_bridged_origin(kbn_core *core, const kbn_site *origin,
                                             const kbn_message *message) {
    if (!origin->advert.bridges.count)
        return NULL;
    uint32_t index = kbn_loop_guard_first_origin(core->loop_guard, message, origin->index);
    const kbn_site *first = core->sites.all.items[index];
    return kbn_sites_are_bridged(first, origin) ? first : NULL;
}
