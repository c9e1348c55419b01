/* routers.h: the routers that a reader sees, with their subscriptions and the channels planned from those.
 * An account that is limited to some metrics sees none of this. */
#pragma once

#include "kbn/aggregator/coordinator.h"
#include "kbn/aggregator/routers.h"
#include "network.h"

/* Returns whether the reader sees the routers of its brokers. */
bool kbn_reader_sees_routers(const kbn_reader *reader);
/* Returns the router beside the broker, or NULL if the reader sees none. */
const kbn_router_record *kbn_reader_router(const kbn_reader *reader, const kbn_visible_broker *broker);
/* Returns the causes of its present troubles as the reader may see them, or NULL if it has none. */
const char *kbn_reader_router_problem(const kbn_reader *reader, const kbn_router_record *router);
/* Returns a shallow copy of the router's status, with the flows that the reader sees and the present causes.
 * Its whereabouts are left to whereabouts.h. Show this, and not the record's own. The caller frees
 * `flows.items`, and nothing else. */
kbn_router_status kbn_reader_router_status(const kbn_reader *reader, const kbn_router_record *router);

/* A demand is the list of subscriptions that one router has reported. */
typedef struct kbn_visible_demand kbn_visible_demand;
typedef struct kbn_visible_subscription kbn_visible_subscription;

/* Returns NULL if the reader sees no demand of that broker's router. */
const kbn_visible_demand *kbn_reader_demand(const kbn_reader *reader, const kbn_visible_broker *broker);

#define KBN_EACH_SUBSCRIPTION(subscription, demand)                                                          \
    KBN_READER_EACH(kbn_visible_subscription, subscription, kbn_visible_demand_next, demand)
const kbn_visible_subscription *kbn_visible_demand_next(const kbn_visible_demand *demand,
                                                        kbn_reader_position *position);

size_t kbn_visible_demand_count(const kbn_visible_demand *demand);
/* Counts the subscriptions that no other covers. */
size_t kbn_visible_demand_count_uncovered(const kbn_visible_demand *demand);

/* The copy lists no pending sites unless the reader sees all brokers. */
kbn_site_subscription kbn_reader_subscription_facts(const kbn_reader *reader,
                                                    const kbn_visible_subscription *subscription);
/* Returns whether the subscription's router is overdue with its next demand. */
bool kbn_reader_subscription_is_stale(const kbn_reader *reader, const kbn_visible_subscription *subscription);

/* A channel is made from every site's filters and every link's cost. So this returns NULL unless the reader
 * has no limits. */
const kbn_channels *kbn_reader_channels(const kbn_reader *reader);
/* Returns NULL, with an error, if the reader sees no channel of that name. */
const kbn_channel *kbn_reader_find_channel(const kbn_reader *reader, const char *name, kbn_error *err);
