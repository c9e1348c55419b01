/* discovery.h: finds the peers that the local broker already has, in its configuration or by asking it. */
#pragma once

#include <uv.h>

#include "kbn/model/mesh.h"

enum {
    KBN_DISCOVERY_INTERVAL_MS = 10000,
    /* A NATS server lists only the peers that it reaches, and one that it has lost is the one to watch. */
    KBN_DISCOVERY_MEMORY_MS = 3600000,
    KBN_MAX_DISCOVERED = 1000,
};

typedef struct {
    const char *name, *host;
    kbn_urls urls; /* This is empty if it is not known where the peer takes clients. */
} kbn_discovered_peer;

typedef KBN_ARRAY(kbn_mesh_link) kbn_mesh_links;
typedef struct kbn_discovery kbn_discovery;

/* `on_round` is called from the loop after each poll of the sources. */
KBN_NONNULL kbn_discovery *kbn_discovery_open(uv_loop_t *loop, void (*on_round)(void *context),
                                              void *context);
/* Borrows `settings` until the next call, and polls again at once. */
void kbn_discovery_configure(kbn_discovery *discovery, const kbn_monitor_settings *settings);
void kbn_discovery_close(kbn_discovery *discovery);

/* Returns a peer, or NULL past the last. It is valid until the loop's next turn. */
const kbn_discovered_peer *kbn_discovery_peer(const kbn_discovery *discovery, size_t index);

/* Returns the link from `self` to the peer. It leads to a broker of the mesh if one has the peer's name, URL
 * or host. It borrows from its arguments. */
kbn_mesh_link kbn_discovered_peer_link(const kbn_discovered_peer *peer, const kbn_mesh *mesh,
                                       const kbn_mesh_broker *self);
