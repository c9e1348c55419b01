/* new_flows.h: keeps the messages of a new flow at their origin, until the sites on their way have it too.
 *
 * A mesh file reaches the sites one by one, and each drops what its own copy does not allow. So for each
 * destination, the origin remembers the topics that it could send there when their flows last *agreed*, as
 * the adverts show. Any other topic is *new*. Its messages go in classes of their own, which a site
 * defers rather than drops (flow_guard.h), so they wait and hold up no others. */
#pragma once

#include "journal.h"
#include "kbn/router/mesh/sites.h"

/* Its owner sets the first three fields, which are borrowed, and zeroes the rest. */
typedef struct {
    const kbn_router_context *context;
    kbn_sites *sites;
    kbn_router_journal *journal;
    kbn_per_site by_site;
    bool has_changes; /* The flows to some site are not agreed yet. */
} kbn_new_flows;

/* Adopts the mesh file. Where it knows no earlier topics for a site, the present ones count as agreed:
 * kbn_flow_guard_defers() then holds back what comes too early. */
void kbn_new_flows_configure(kbn_new_flows *flows);
void kbn_new_flows_free(kbn_new_flows *flows);

/* Whether a topic that a flow takes to the site is new. */
bool kbn_new_flows_have(kbn_new_flows *flows, const kbn_site *to, const char *topic);
/* Returns a site on the route that would check a message by other flows than this site's, or NULL. */
const kbn_site *kbn_new_flows_find_obstacle(const kbn_new_flows *flows, const kbn_site_route *route);

/* Notes the sites with which the flows now agree. No batch may be open, and the log ends at `log_end`. */
void kbn_new_flows_review(kbn_new_flows *flows, uint64_t log_end);
/* Returns where the log ended at the latest agreement with the site. The new messages before that must
 * arrive before any later ones, which may have the same topics and are in the usual classes. */
uint64_t kbn_new_flows_agreed_end(kbn_new_flows *flows, const kbn_site *to);

void kbn_new_flows_save_all(kbn_new_flows *flows);
void kbn_new_flows_load(kbn_new_flows *flows, kbn_cursor record, uint64_t log_end);
