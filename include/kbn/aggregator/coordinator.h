/* coordinator.h: what routers have told of their subscriptions and messages, and the channels planned from
 * that. None of it is stored, since routers tell it again in seconds. Its fields are for reading, and are not
 * cut to a reader. */
#pragma once

#include "kbn/aggregator/aggregator.h"
#include "kbn/knowledge/channel.h"
#include "kbn/model/demand.h"

typedef struct {
    const char *site, *name, *topic, *where;
    uint64_t filter;                     /* the same wherever the topic and the filter's text are */
    const char *covered_by;              /* NULL if it is in its site's KBN table */
    int64_t max_delay_ms, until_wall_ms; /* or 0 */
    bool active;
    int64_t pending; /* sites */
    const char *first_pending;
    int64_t matches;
    const char *query, *error; /* or NULL; with an error it has stopped, and is in no table */
} kbn_site_subscription;

typedef struct {
    double rate;         /* in bytes a second */
    size_t first, count; /* in `sampled` */
} kbn_site_sample;

typedef struct {
    char *site;
    int64_t revision, fresh_until_ms;
    KBN_ARRAY(kbn_site_subscription) subscriptions;
    size_t bytes; /* of the request that listed them */
    kbn_arena arena;
    KBN_ARRAY(kbn_site_sample) samples;
    KBN_ARRAY(uint64_t) sampled;
} kbn_site_demand;

typedef struct {
    uint64_t id;
    const char *topic, *where;
} kbn_planned_filter;

typedef struct {
    const char *from;
    kbn_uuid id;
    kbn_weight weight; /* as planned with */
} kbn_planned_link;

/* Zeroed means none. */
typedef struct {
    kbn_channel_plan plan;
    KBN_ARRAY(kbn_planned_filter) filters; /* at the positions that the channels name */
    KBN_ARRAY(kbn_planned_link) links;
    kbn_buffer json; /* the members that routers get */
    kbn_uuid_text version;
    kbn_arena arena;
} kbn_channels;

typedef struct {
    kbn_table demands; /* of kbn_site_demand, by site */
    size_t bytes;
    bool demand_moved; /* since the last plan began */
    kbn_channels channels;
} kbn_coordinator;

KBN_NONNULL kbn_coordinator *kbn_aggregator_coordinator(kbn_aggregator *aggregator);

/* Parses a request's body, checks it against the grant, applies it, and appends the answer in JSON. */
bool kbn_coordinator_take(kbn_coordinator *coordinator, const kbn_network *network, const kbn_grant *grant,
                          const kbn_buffer *body, kbn_instant now, kbn_buffer *answer, kbn_error *err);

/* It stays the same from plan to plan, while the channel has the same head. */
kbn_number_text kbn_channel_name(const kbn_channels *channels, const kbn_channel *channel);
const kbn_channel *kbn_channel_named(const kbn_channels *channels, const char *name); /* Or NULL. */
