/* coordinator.h: the demand that routers have reported, which is their subscriptions and samples of their
 * messages, and the channels planned from it. None of it is stored, since routers report it again within
 * seconds. The fields are for reading, and are not filtered by role. */
#pragma once

#include "kbn/aggregator/aggregator.h"
#include "kbn/knowledge/channel.h"
#include "kbn/model/demand.h"

typedef struct {
    const char *site, *name, *topic, *where;
    uint64_t filter;        /* This id is the same wherever the topic and the filter's text are. */
    const char *covered_by; /* This is NULL if the subscription is in its site's table. */
    int64_t max_delay_ms, until_wall_ms; /* Each is 0 if it is not set. */
    bool active;
    int64_t pending; /* This many sites do not have the subscription yet. */
    const char *first_pending;
    int64_t matches;
    const char *query, *error; /* Each may be NULL. A query with an error has stopped, and is in no table. */
} kbn_site_subscription;

typedef struct {
    double rate;         /* The rate is in bytes a second. */
    size_t first, count; /* This range of `sampled` holds the filters that matched. */
} kbn_site_sample;

typedef struct {
    char *site;
    int64_t revision, fresh_until_ms;
    KBN_ARRAY(kbn_site_subscription) subscriptions;
    size_t bytes; /* This is the size of the request that listed the subscriptions. */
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
    kbn_weight weight; /* The plan was made with this weight. */
} kbn_planned_link;

/* This is one plan of all channels. A zeroed value has none. */
typedef struct {
    kbn_channel_plan plan;
    KBN_ARRAY(kbn_planned_filter) filters; /* The channels name filters by their positions here. */
    KBN_ARRAY(kbn_planned_link) links;
    kbn_buffer json; /* These are the members of a JSON object that routers get, each after a comma. */
    kbn_uuid_text version;
    kbn_arena arena;
} kbn_channels;

typedef struct {
    kbn_table demands; /* This holds a kbn_site_demand for each site, by its name. */
    size_t bytes;
    bool demand_moved; /* The demand has changed since the last plan began. */
    kbn_channels channels;
} kbn_coordinator;

KBN_NONNULL kbn_coordinator *kbn_aggregator_coordinator(kbn_aggregator *aggregator);

/* Parses a request's body, checks it against the grant, applies it, and appends the answer in JSON. */
bool kbn_coordinator_ingest_demand(kbn_coordinator *coordinator, const kbn_network *network,
                                   const kbn_grant *grant, const kbn_buffer *body, kbn_instant now,
                                   kbn_buffer *answer, kbn_error *err);

/* Returns the channel's name, which stays the same from plan to plan while its first filter does. */
kbn_number_text kbn_channel_name(const kbn_channels *channels, const kbn_channel *channel);
/* Returns the channel of that name, or NULL. */
const kbn_channel *kbn_channel_named(const kbn_channels *channels, const char *name);
