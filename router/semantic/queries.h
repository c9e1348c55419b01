/* queries.h: runs the subscriptions' queries between the router's other work, and publishes their results.
 * The queries earn steps as time passes, and the one that has used the fewest goes next. So a heavy query
 * delays the others by one slice of its work at most. */
#pragma once

#include "env.h"
#include "subscription.h"

typedef struct kbn_query_scheduler kbn_query_scheduler;
typedef KBN_ARRAY(kbn_subscription *) kbn_subscription_list;

KBN_NONNULL kbn_query_scheduler *kbn_query_scheduler_new(kbn_semantic_env *env,
                                                         kbn_subscription_set *subscriptions);
void kbn_query_scheduler_free(kbn_query_scheduler *scheduler);
/* Adopts the ontology and the mappings. Each subscription's query must be added again afterwards. */
void kbn_query_scheduler_configure(kbn_query_scheduler *scheduler);

/* Starts the query of the subscription's request. A query that it has already goes on, if it can. */
bool kbn_query_scheduler_add(kbn_query_scheduler *scheduler, kbn_subscription *subscription, kbn_error *err);
/* Frees the subscription's query, if it has one. */
void kbn_query_scheduler_remove(kbn_query_scheduler *scheduler, kbn_subscription *subscription);
/* The subscriptions that have a query, stopped ones too. */
KBN_NONNULL const kbn_subscription_list *kbn_query_scheduler_all(const kbn_query_scheduler *scheduler);
void kbn_query_scheduler_step(kbn_query_scheduler *scheduler);
