/* paths.h: the IP hops of each link, now and before, and the hop that is at fault. Nothing here is filtered
 * by role. What it returns is valid until the engine next changes. */
#pragma once

#include "kbn/aggregator/network.h"

/* Further links keep no traceroute, except for the size of a black hole. */
enum { KBN_MAX_TRACED_LINKS = 20000 };

/* Whatever derives from a path reads this, so an account that is limited to some metrics sees none of it. */
#define KBN_PATH_READS ((kbn_reads){.metrics = 0, .custom = "*"})

/* Each traceroute is owned, and has its time on the aggregator's clock. */
struct kbn_link_path {
    kbn_traceroute *latest;
    /* This is the path before the present fault or the latest change, or NULL if there has been neither. */
    kbn_traceroute *before;
    kbn_traceroute *whole; /* While `latest` is cut, this is the last one that was not, or NULL. */
    kbn_path_fault fault;  /* This is what `latest` shows. Prefer kbn_link_path_fault(). */
    int64_t fault_since_wall_ms;
};

/* Returns the link's latest traceroute that reached the far end, or NULL. It has at least one hop. */
const kbn_traceroute *kbn_link_hops(const kbn_link *link);

/* Returns where the link's fault lies. For a link that is down, `last_good` is the last hop that still
 * answers, and `first_bad` the first that used to and does not. The kind is KBN_PATH_SOUND if no hop is at
 * fault, and also until a traceroute has followed the link's change of state, which takes a few seconds. */
kbn_path_fault kbn_link_path_fault(const kbn_link *link);
