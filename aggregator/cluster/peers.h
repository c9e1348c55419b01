/* peers.h: keeps the settings alike among the aggregators that serve the same brokers.
 * This is the HTTP side of the protocol in engine/sharing.h: it sends each peer a request every second, and
 * at once after a change. */
#pragma once

#include "cluster/contact.h"
#include "engine/sharing.h"
#include "notify/calls.h"

typedef struct kbn_peer_group kbn_peer_group;

/* Borrows the engine, and `contacts`, where each peer gets an entry. */
KBN_NONNULL kbn_peer_group *kbn_peer_group_open(uv_loop_t *loop, kbn_engine *engine, kbn_contacts *contacts);
/* Takes the peers' URLs from the engine's mesh. With a NULL key there are no peers. */
void kbn_peer_group_configure(kbn_peer_group *group, const char *key);
/* Starts the exchanges that are due, and returns the time of the next poll. */
int64_t kbn_peer_group_poll(kbn_peer_group *group, kbn_instant now);
void kbn_peer_group_close(kbn_peer_group *group); /* Accepts NULL. */

/* Returns whether `secret` is the key that the peers share. */
bool kbn_peer_group_has_key(const kbn_peer_group *group, const char *secret);
/* Returns our side of the protocol, for answering a peer's request. */
KBN_NONNULL const kbn_sharer *kbn_peer_group_sharer(const kbn_peer_group *group);
/* Returns our place among the peers that call webhooks. */
kbn_turn kbn_peer_group_turn(const kbn_peer_group *group);
/* Returns whether each peer has our settings up to `revision` on its disk, or has failed to take them. */
bool kbn_peer_group_has_shared(const kbn_peer_group *group, uint64_t revision);
