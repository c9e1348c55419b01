/* displaced.h: how much of this site's traffic is kept off each full link.
 *
 * A link that routes have left is idle, and cannot know whether its load would fit now. So each origin
 * remembers the links that its messages for a site have crossed lately. While such a link is full and the
 * route is elsewhere, the origin advertises what it sends to that site, and the link's router adds those up.
 */
#pragma once

#include "kbn/router/mesh/sites.h"
#include "rate.h"

/* Its owner sets the first two fields, which are borrowed, and zeroes the rest. */
typedef struct {
    kbn_router_context *context;
    const kbn_sites *sites;
    kbn_per_site by_site;
    kbn_ack_rate total;        /* Sites that share a batch count once here. */
    kbn_displaced_loads loads; /* as they are to be advertised */
    int64_t next_review_ms;
} kbn_displacement;

/* A batch of so many bytes goes out for the first time. Call the first for each of its sites, and the second
 * once. */
void kbn_displacement_note_sent_to(kbn_displacement *displacement, const kbn_site *site, size_t bytes);
void kbn_displacement_note_sent(kbn_displacement *displacement, size_t bytes);
/* Call it before each plan of the routes. */
void kbn_displacement_note_routes(kbn_displacement *displacement);
/* Returns whether `loads` have changed enough for an advert. */
bool kbn_displacement_review(kbn_displacement *displacement);
void kbn_displacement_free(kbn_displacement *displacement);
