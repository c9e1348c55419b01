/* demand.h: writes what an aggregator needs to know of this site to plan channels. docs/channels.md has the
 * format. */
#pragma once

#include "kbn/router/semantic.h"
#include "samples.h"
#include "subscription.h"

/* Appends the demand of the site with this name, as JSON. */
void kbn_demand_write(const char *site, const kbn_subscription_set *subscriptions,
                      const kbn_match_samples *samples, const kbn_demand_options *options, kbn_buffer *out);
