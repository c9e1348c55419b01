/* site_routes.h: writes a site's routes into its kbn_site, from a plan. Beside the route itself, a site may
 * need one that crosses no metered link, and a second one for redundant flows. */
#pragma once

#include "links.h"

/* Set the first three fields, and zero the rest. It serves one plan. */
typedef struct {
    const kbn_sites *sites;
    const kbn_router_links *links;
    const kbn_routes *routes;
    uint32_t *unmetered; /* These are the paths without metered links. They are found when a site first needs
                            one. */
} kbn_route_tracer;

/* Returns whether a route that the site's messages depend on has changed, or may have lost a packet. */
bool kbn_route_tracer_update(kbn_route_tracer *tracer, kbn_site *site);
void kbn_route_tracer_free(kbn_route_tracer *tracer);
