/* full_links.h: keeps each link's kbn_link_load. A router that reports on a link decides whether it is full,
 * so that the map agrees with the routers. The other links are judged by their monitors' reports. */
#pragma once

#include "kbn/aggregator/engine.h"

/* Call it when all links of a report have been applied. */
void kbn_full_links_take_report(kbn_engine *engine, kbn_broker *broker, kbn_instant now);
/* Call it when the broker's router has a new status, or has become absent. */
void kbn_full_links_take_status(kbn_engine *engine, kbn_broker *broker, kbn_instant now);
/* Makes the links full again that were so before a restart. */
void kbn_full_links_restore(kbn_engine *engine, kbn_instant now);
/* Call it before the link is removed. */
void kbn_full_links_forget(kbn_engine *engine, kbn_link *link, kbn_instant now);

/* Returns whether the link's delay and loss may be those of a queue that routes are about to empty. */
static inline bool kbn_link_is_settling(const kbn_link *link, kbn_instant now) {
    return link->load && link->estimate.samples && now.steady_ms < link->load->settled_ms;
}
