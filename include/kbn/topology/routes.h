/* routes.h: every broker's next hop to every other, over one graph. It uses no clock, I/O or globals.
 *
 * There is one tree for each destination. A plan starts from the previous trees, and moves a next hop
 * only when its path is broken or when the whole path gains more than the graph's margin and its edges'
 * uncertainty. So routes are calm and cannot loop, and with neither they are exactly the cheapest. */
#pragma once

#include <stdatomic.h>

#include "kbn/topology/graph.h"

typedef struct kbn_routes kbn_routes;

/* Takes over the sealed `graph` and leaves it empty. `previous` may be NULL and is only read, so a plan
 * can run on another thread while others read `previous` too. */
KBN_NONNULL kbn_routes *kbn_routes_plan(const kbn_routes *previous, kbn_graph *graph);
/* Plans `routes` incrementally, after kbn_routes_carry() has made them from `previous`. The trees take turns
 * to be planned in full, which follows slow drift in costs. If the plan is `urgent` only some get a turn, and
 * none does once another thread sets `enough`. The others are only repaired around the nodes and edges that
 * are new or gone, or whose cost has jumped. It returns whether every tree had its turn. */
bool kbn_routes_update(kbn_routes *routes, const kbn_routes *previous, bool urgent,
                       const atomic_bool *enough);
KBN_NONNULL kbn_routes *kbn_routes_copy(const kbn_routes *routes);
void kbn_routes_free(kbn_routes *routes); /* Accepts NULL. */

KBN_NONNULL const kbn_graph *kbn_routes_graph(const kbn_routes *routes);

/* Returns the first link from one node to another, or NULL if there is no route or they are the same. */
const kbn_edge *kbn_routes_next(const kbn_routes *routes, uint32_t from, uint32_t to);
/* Returns the sum of the route's links, and of the transit costs of the brokers between. The route must
 * exist. */
kbn_weight kbn_routes_weight(const kbn_routes *routes, uint32_t from, uint32_t to);

/* A next hop that differs from the previous plan's. */
typedef struct {
    const char *from, *to;
    const kbn_edge *before; /* It is in the previous graph, or NULL for no route. */
    const kbn_edge *after;  /* It is NULL for no route. */
} kbn_route_change;
typedef void kbn_route_change_visitor(const kbn_route_change *changes, size_t count, void *context);

/* Calls `visit` once for each broker whose table differs. `routes` must have been planned from
 * `previous`. */
void kbn_routes_compare(const kbn_routes *previous, const kbn_routes *routes, kbn_route_change_visitor *visit,
                        void *context);

/* These let routes outlive a restart: encode them, decode them, carry them over to a graph of every known
 * link, set each later change, and plan from the result. kbn_routes_carry() takes over the graph as
 * kbn_routes_plan() does, but keeps every next hop that still exists and chooses no new one. */
void kbn_routes_encode(const kbn_routes *routes, kbn_buffer *out);
kbn_routes *kbn_routes_decode(kbn_cursor *in); /* Returns NULL if the data is damaged. */
KBN_NONNULL kbn_routes *kbn_routes_carry(const kbn_routes *previous, kbn_graph *graph);
void kbn_routes_set(kbn_routes *routes, uint32_t from, uint32_t to, const kbn_edge *next);
