/* routing.h: finds the route to each site, and keeps it in that site's kbn_site.
 * The adverts say which links work, and the aggregator's map says which to prefer. A plan starts from the
 * map's next hops, so it leaves them only where they are broken. */
#pragma once

#include "link_state.h"

typedef struct kbn_routing kbn_routing;

/* It calls the hook `rerouted`. */
KBN_NONNULL kbn_routing *kbn_routing_new(kbn_router_context *context, kbn_sites *sites,
                                         const kbn_router_links *links, const kbn_link_state_db *link_state,
                                         kbn_core_hooks hooks);
void kbn_routing_free(kbn_routing *routing);

void kbn_routing_set_map(kbn_routing *routing, kbn_map *map); /* Takes it over, and leaves it empty. */
void kbn_routing_set_has_aggregator(kbn_routing *routing, bool has_aggregator);

/* Returns whether the caller must plan now, and if so sets when the next plan may be. Plans are spaced out,
 * since their cost grows with the mesh. */
bool kbn_routing_begin_if_due(kbn_routing *routing);
/* Plans every route anew, and appends the sites whose route has changed or may have lost a packet. */
void kbn_routing_plan(kbn_routing *routing, kbn_site_list *rerouted);
/* The latest plan. Its nodes are the indexes of sites. */
KBN_NONNULL const kbn_routes *kbn_routing_routes(const kbn_routing *routing);
/* The cost of the dearest route, which is about its round trip. */
int64_t kbn_routing_longest_rtt_ms(const kbn_routing *routing);
