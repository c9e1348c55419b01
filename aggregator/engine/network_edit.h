/* network_edit.h: adding to the network and taking from it. It knows nothing of alerts or routes. */
#pragma once

#include "kbn/aggregator/network.h"

/* Returns the broker of that name, which it adds, unlisted, if need be. */
KBN_NONNULL kbn_broker *kbn_network_need_broker(kbn_network *network, const char *name);
/* Frees an unlisted broker that nothing refers to any more. */
void kbn_network_release_broker(kbn_network *network, kbn_broker *broker);

/* Where the link is among its broker's, or where it would go. */
size_t kbn_broker_link_position(const kbn_broker *broker, const kbn_link_key *key, bool *found);
KBN_NONNULL kbn_link *kbn_network_insert_link(kbn_network *network, kbn_broker *from, size_t position,
                                              const kbn_link_key *key);
void kbn_network_remove_link(kbn_network *network, kbn_broker *from, size_t position);

/* Takes the report's notes and values. With `overlay`, values that it lacks stay. */
void kbn_link_set_values(kbn_link *link, const kbn_link_report *report, bool overlay);

void kbn_router_free(kbn_router *router); /* Accepts NULL. */
void kbn_network_free(kbn_network *network);
