/* covering.h: makes this site's table from those of its subscriptions that no other one covers.
 * Each is compared with the widest so far, a few in each step, so that thousands delay no heartbeat. */
#pragma once

#include "tables.h"

typedef struct kbn_covering kbn_covering;

KBN_NONNULL kbn_covering *kbn_covering_new(kbn_semantic_env *env, kbn_subscription_set *subscriptions,
                                           kbn_site_tables *tables);
void kbn_covering_free(kbn_covering *covering);

/* The subscription must have its parsed filter. */
void kbn_covering_add(kbn_covering *covering, kbn_subscription *subscription);
/* A subscription that was not added is ignored. */
void kbn_covering_remove(kbn_covering *covering, kbn_subscription *subscription);
void kbn_covering_remove_all(kbn_covering *covering);
/* Call this when a replay of the requests has ended. Before that, an empty table may only mean that none has
 * come yet. */
void kbn_covering_set_complete(kbn_covering *covering);
/* Goes on comparing, and sets this site's table once all subscriptions have their place. */
void kbn_covering_step(kbn_covering *covering);
