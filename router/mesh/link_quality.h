/* link_quality.h: decides what a link that is up tells the other routers, beside that it is up.
 *
 * Each change is flooded through the mesh, so there is one only where a route could follow from it:
 *
 *   slower  The round trip has moved by clearly more than its jitter.
 *   late    An ack is overdue. Routes leave the link, and late data is sent again, long before it counts as
 * down. full    It has been saturated. The delay goes away with the traffic, and so says nothing of when that
 * may come back. The link stays full until the load that it would get fits its capacity. */
#pragma once

#include "link_sender.h"

/* Zeroed means that nothing was advertised. */
typedef struct {
    /* These are advertised. */
    int64_t rtt_ms;
    int64_t late_ms;          /* the longest wait for an ack lately, or 0 */
    double full_bytes_per_ms; /* its capacity while it is full, or 0 */

    int64_t late_until_ms, late_hold_ms;
    int64_t saturated_ms; /* when it was last saturated, while it was full */
    int64_t full_hold_ms, freed_ms;
    int64_t overloaded_ms;                  /* when the load last did not fit */
    int64_t earlier_episode_ms, episode_ms; /* the starts of the last two times that it was saturated */
} kbn_link_quality;

typedef struct {
    const kbn_link_sender *sender;
    double displaced_bytes_per_ms; /* what the origins keep off the link because it is full */
    bool is_only_way;              /* One of its ends has no other link, so no route can avoid it. */
    int64_t now_ms;
} kbn_link_facts;

/* Starts afresh, as when the link has come up. */
void kbn_link_quality_reset(kbn_link_quality *quality, const kbn_link_sender *sender);
/* Returns whether the change is worth an advert. */
bool kbn_link_quality_review(kbn_link_quality *quality, kbn_link_facts facts);
