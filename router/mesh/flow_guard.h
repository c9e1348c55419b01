/* flow_guard.h: holds the messages that leave this router, or pass through it, to its own mesh file.
 *
 * A message that may not go to a target is withdrawn: its entry keeps its place in the batch, so that the
 * windows and the numbering of entries are as before, but has nothing left of the message. */
#pragma once

#include "kbn/model/flow.h"
#include "kbn/router/mesh/packet.h"
#include "retained.h"
#include "retained_sharing.h"

/* Its owner sets the first four fields, which are borrowed, and zeroes the rest. */
typedef struct {
    kbn_router_context *context;
    const kbn_sites *sites;
    const kbn_retained_store *retained;
    kbn_retained_sharing *sharing;
    uint64_t configured_end;  /* What the log has before this was taken under another file, perhaps. */
    int64_t least_max_age_ms; /* of the flows from this site */
    kbn_flow_matches matches;
    kbn_per_site deferrals; /* by origin, then by target, then by class */
} kbn_flow_guard;

/* Adopts the mesh file. The log ends at `log_end`. */
void kbn_flow_guard_configure(kbn_flow_guard *guard, uint64_t log_end);
void kbn_flow_guard_free(kbn_flow_guard *guard);

/* Takes a data packet of any origin, and returns the batch that its further targets are to get. That is the
 * packet's own, or else lies in `room`. */
kbn_cursor kbn_flow_guard_check(kbn_flow_guard *guard, const kbn_packet *packet, kbn_buffer *room);
/* Takes another site's data packet, and returns whether the target is not to get it yet. That is so if it has
 * a message that no flow allows, and either it is of a new flow, or this site's file has no flow at all
 * between the two: the origin may be a new site. Nothing is then acknowledged, so the messages wait at their
 * origin, and none of an agreed flow is behind them. What follows such a packet is deferred too, until either
 * site's file changes. */
bool kbn_flow_guard_defers(kbn_flow_guard *guard, const kbn_packet *packet, const kbn_tree_node *target);
