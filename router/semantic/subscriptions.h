/* subscriptions.h: takes the requests of this site's clients, and matches messages against them.
 * The broker's retained requests are the truth. The journal has a copy, so that a message that arrives just
 * after a restart finds its subscribers. */
#pragma once

#include "covering.h"
#include "queries.h"
#include "statuses.h"

/* Its owner sets the first six fields, and zeroes the rest. */
typedef struct {
    kbn_semantic_env *env;
    kbn_subscription_set *set;
    kbn_site_tables *tables;
    kbn_covering *covering;
    kbn_query_scheduler *queries;
    const kbn_status_publisher *statuses;
    kbn_matcher matcher;
    size_t bytes;           /* of all requests */
    int64_t expiry_wall_ms; /* No subscription expires before this. */
} kbn_subscriptions;

/* Reads every request anew, and ends the subscriptions that are no longer allowed. */
void kbn_subscriptions_configure(kbn_subscriptions *all);
void kbn_subscriptions_free(kbn_subscriptions *all);
/* Notes which queries have stopped, and ends the subscriptions that have expired. */
void kbn_subscriptions_step(kbn_subscriptions *all);

/* These take the adapter's events `requests_replaying`, `request` and `requests_idle`. */
void kbn_subscriptions_expect_replay(kbn_subscriptions *all);
bool kbn_subscriptions_take_request(kbn_subscriptions *all, const char *name, const kbn_message *request);
void kbn_subscriptions_find_missing(kbn_subscriptions *all, size_t limit, kbn_strings *missing);

/* Gives a message that has arrived to the queries that want it, and appends the topics on which it must be
 * published for the other subscriptions. `content` is room to read it in. */
void kbn_subscriptions_match(kbn_subscriptions *all, const kbn_site *origin, const kbn_message *message,
                             kbn_content *content, kbn_strings *topics);

void kbn_subscriptions_save_all(kbn_subscriptions *all);
/* What is loaded comes into force at the next kbn_subscriptions_configure(). */
void kbn_subscriptions_load(kbn_subscriptions *all, kbn_cursor record);
