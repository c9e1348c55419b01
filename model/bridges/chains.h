/* chains.h: follows each site's messages from bridge to bridge. A router never forwards what it has
 * delivered, so each chain of hops needs a flow of its own, from end to end. */
#pragma once

#include "hops.h"

typedef struct kbn_bridge_chain kbn_bridge_chain;
struct kbn_bridge_chain {
    const kbn_bridged_site *origin;
    const kbn_bridge_chain *before; /* This is the chain without its last hop, or NULL. */
    const kbn_bridge_hop *hop;
    const kbn_bridge_hop_rule *rule;
    kbn_remap remap; /* It leads from the topic at the origin to that at the end of the last hop. */
    int64_t shortest_queue_ms, longest_queue_ms;
    bool redundant; /* Another chain delivers all that it does. */
};

typedef KBN_ARRAY(kbn_bridge_chain *) kbn_bridge_chains;

/* Appends the chains that are not redundant, by origin. They live in `space`, and the caller frees
 * `chains->items`. A loop, a repeated delivery or a chain that queues only in part gets a problem. */
bool kbn_bridge_chains_follow(const kbn_bridged_sites *sites, const kbn_bridge_hops *hops,
                              kbn_remap_space *space, kbn_bridge_chains *chains, kbn_remarks *remarks,
                              kbn_error *err);
