/* statuses.h: tells each subscriber, on kbn/status/OWNER/ID, how its subscription stands. */
#pragma once

#include "tables.h"

/* Its owner sets the first four fields, and zeroes the rest. */
typedef struct {
    kbn_semantic_env *env;
    kbn_subscription_set *subscriptions;
    kbn_site_tables *tables;
    kbn_broker_adapter broker;
    int64_t next_review_ms; /* There is no review before this, however stale the statuses are. */
    int64_t retry_ms;       /* There is one by this time, even if nothing has changed. */
} kbn_status_publisher;

/* These three are for a request that has no kbn_subscription, because it is refused, has expired or has
 * ended. */
void kbn_status_publish_refused(const kbn_status_publisher *publisher, const char *name, const char *why);
void kbn_status_publish_expired(const kbn_status_publisher *publisher, const char *name);
void kbn_status_remove(const kbn_status_publisher *publisher, const char *name);

/* Publishes the status of each subscription for which that has changed. */
void kbn_status_publisher_step(kbn_status_publisher *publisher);
