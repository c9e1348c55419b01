/* retained_sharing.h: says which retained values may go from one site to another.
 *
 * A site's own values go wherever flows take them. A delivered value is never forwarded. It is only sent in
 * its author's place: by a site with transit, and to a site that would get it from the author under the very
 * same topics. Any site may give a value back to its author. Sender and receiver both check this. */
#pragma once

#include "kbn/model/flow.h"
#include "kbn/router/mesh/batch.h"
#include "kbn/router/mesh/sites.h"

/* Set `sites`, and zero the rest. */
typedef struct {
    const kbn_sites *sites;
    kbn_flow_arrivals from_sender, from_author; /* These only save allocations. */
} kbn_retained_sharing;

/* `value` has the topic that it has at the sender. */
bool kbn_retained_may_pass(kbn_retained_sharing *sharing, const kbn_batch_item *value, const kbn_site *sender,
                           const kbn_site *receiver);
/* Whether this site and the other are to have a stored value under one topic, which each sends to the other.
 */
bool kbn_retained_is_common(kbn_retained_sharing *sharing, const kbn_batch_item *value, const kbn_site *site);
void kbn_retained_sharing_free(kbn_retained_sharing *sharing);
