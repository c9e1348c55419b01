/* exits.h: a site's uplinks, as its links show them. No clock or I/O.
 *
 * Each `source` among the links is one uplink, and the kernel's own choice is another. */
#pragma once

#include "kbn/model/mesh.h"

enum { KBN_MAX_EXITS = 8 };

typedef struct {
    const char *source; /* It is NULL for the kernel's choice. */
    bool metered;       /* What leaves this way may cost money. */
    bool suspect;       /* It has links, and all of them are down. */
    /* What leaves this way counts for this link. It is NULL if no link is known to carry it. */
    const kbn_mesh_link *charged;
} kbn_exit;

typedef struct {
    kbn_exit items[KBN_MAX_EXITS];
    size_t count;
} kbn_exits;

/* Returns at least one uplink, the cheapest first. `is_down` has a flag for each of the site's links. The
 * result borrows from `site`. */
kbn_exits kbn_exits_of(const kbn_mesh_broker *site, const bool *is_down);
