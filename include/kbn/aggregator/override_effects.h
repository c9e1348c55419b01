/* override_effects.h: what a drain or a pin does to the routes, or would do. Nothing here changes anything.
 */
#pragma once

#include "kbn/aggregator/overrides.h"
#include "kbn/topology/routes.h"

/* Fails with the reason if the pin cannot hold on this graph, beside the graph's pins of other brokers. */
bool kbn_pin_check(const kbn_graph *graph, const kbn_mesh *mesh /* or NULL */, const kbn_override *pin,
                   kbn_error *err);
/* Returns whether the route leaves through the pin's neighbour. */
bool kbn_pin_holds(const kbn_routes *routes, const kbn_override *pin);

/* Returns whether a route to the node `to` crosses what is drained when it takes `edge`. */
bool kbn_drain_is_crossed(const kbn_graph *graph, const kbn_override *drain, const kbn_edge *edge,
                          uint32_t to);
/* Counts the routes that cross what is drained, of those that start at a broker that the grant sees. Its time
 * can grow with the square of the brokers. */
size_t kbn_drain_count_routes(const kbn_routes *routes, const kbn_override *drain, const kbn_grant *grant);

/* Plans the routes that would follow from more drains or pins. The caller frees them. */
KBN_NONNULL kbn_routes *kbn_routes_with_overrides(const kbn_routes *routes, const kbn_override *overrides,
                                                  size_t count);
