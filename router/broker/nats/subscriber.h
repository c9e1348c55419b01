/* subscriber.h: the plain subscriptions to the subjects that flows take from this site. They share a queue
 * group, so that a message comes once however many of them match it. */
#pragma once

#include "env.h"

typedef struct {
    char *pattern;
    uint64_t sid;
    bool is_denied;
} kbn_nats_subscription;

/* Its owner sets `env`, and zeroes the rest. */
typedef struct {
    kbn_nats_env *env;
    kbn_strings patterns; /* the interest */
    size_t filter_count;
    KBN_ARRAY(kbn_nats_subscription) made; /* on the present connection */
    uint64_t sids;                         /* how many identifiers it has used */
    bool needs_sync;                       /* `made` may differ from `patterns`. */
    uint64_t ping; /* The server has the subscriptions once it has answered this. It is 0 from then on. */
    kbn_error problem;
} kbn_nats_subscriber;

void kbn_nats_subscriber_set_interest(kbn_nats_subscriber *subscriber, const kbn_strings *filters);
/* Sends what has changed, and asks again for what was denied. */
void kbn_nats_subscriber_sync(kbn_nats_subscriber *subscriber);
void kbn_nats_subscriber_take_pong(kbn_nats_subscriber *subscriber, uint64_t number);
void kbn_nats_subscriber_take_denial(kbn_nats_subscriber *subscriber, const char *pattern);
bool kbn_nats_subscriber_is_current(const kbn_nats_subscriber *subscriber);
/* The connection has ended. */
void kbn_nats_subscriber_end(kbn_nats_subscriber *subscriber);
void kbn_nats_subscriber_free(kbn_nats_subscriber *subscriber);
