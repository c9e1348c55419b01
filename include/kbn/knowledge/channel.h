/* channel.h: semantic multicast. It uses no clock, I/O or globals.
 *
 * A coordinator groups filters that match much the same messages, and plans a cheap tree for each group: a
 * channel. An origin still finds exactly which sites want a message, and prunes a channel's tree to them. So
 * a plan only says which way messages take, and one that is old or wrong costs traffic but no message. */
#pragma once

#include "kbn/topology/routes.h"
#include "kbn/topology/tree.h"

enum { KBN_MAX_CHANNELS = 256, KBN_MAX_CHANNEL_SITES = 2048 };
#define KBN_NO_CHANNEL UINT32_MAX

/* ---- The coordinator ---- */

/* One filter, and the sites that have it. */
typedef struct {
    const kbn_tree_member *sites;
    size_t site_count;
    size_t coverer; /* It comes from kbn_filters_cover(), and is its own position if none is known. */
} kbn_channel_filter;

/* Messages from one origin that matched just these filters. */
typedef struct {
    uint32_t origin;
    const uint32_t *filters; /* These are distinct positions in the demand's filters. */
    size_t filter_count;
    double rate; /* Any one unit will do, such as bytes a second. */
} kbn_channel_sample;

typedef struct {
    const kbn_graph *graph; /* A graph of over KBN_MAX_CHANNEL_SITES nodes gets no channels. */
    const kbn_channel_filter *filters;
    size_t filter_count;
    const kbn_channel_sample *samples;
    size_t sample_count;
    uint64_t effort; /* Each tree gets this effort, as in kbn_tree_request. */
} kbn_channel_demand;

#define KBN_CHANNEL_EFFORT 300000 /* This takes about 2 ms a tree. */

typedef struct {
    const char *from, *to;
    kbn_uuid link;
} kbn_channel_branch;

typedef struct {
    /* An origin needs these three fields. */
    const char *rendezvous;
    KBN_ARRAY(const char *) members;
    KBN_ARRAY(kbn_channel_branch) branches;
    /* The other fields explain the channel to people. */
    KBN_ARRAY(uint32_t) filters; /* The first is the head, whose messages the channel was made for. */
    bool noise;                  /* It carries only the head's messages that no other channel does. */
    double rate;
    kbn_milli cost; /* This is the cost of the whole tree. */
} kbn_channel;

/* The costliest channel comes first. A plan owns its arrays and strings, and a zeroed one has no channels. */
typedef struct {
    KBN_ARRAY(kbn_channel) channels;
    kbn_arena arena;
} kbn_channel_plan;

/* The same demand always gives the same plan, which borrows nothing from it. */
kbn_channel_plan kbn_channels_plan(const kbn_channel_demand *demand);
void kbn_channels_free(kbn_channel_plan *plan);

/* ---- An origin ---- */

typedef struct kbn_dispatcher kbn_dispatcher;

/* Borrows the routes and the plan, which may be of another graph: what is missing or avoided here is left
 * out, and the sites behind it join at the nearest point. Making one is cheap. A link's delay is half of its
 * cost. */
KBN_NONNULL kbn_dispatcher *kbn_dispatcher_new(const kbn_routes *routes, uint32_t origin,
                                               const kbn_channel_plan *plan);
void kbn_dispatcher_free(kbn_dispatcher *dispatcher); /* Accepts NULL. */

typedef struct {
    KBN_ARRAY(const kbn_edge *) edges; /* Each edge of the tree comes after the edge that leads to it. */
    uint32_t channel;                  /* It is KBN_NO_CHANNEL if the tree follows the routes. */
    bool moved_for_delay;              /* A bound on delay has moved a site to a faster path. */
    kbn_milli cost, routes_cost;       /* What this tree costs, and what the tree of the routes would. */
} kbn_dispatch;

/* Returns the delivery tree for a message. That is the channel that fits the sites best, pruned and then
 * shortened where it makes a detour. It is the routes instead if they cost no more, or if a pin leads to one
 * of the sites. The tree reaches every site that has a route, within its bound or else as fast as can be. The
 * result is good until the next call. */
KBN_NONNULL const kbn_dispatch *kbn_dispatcher_choose(kbn_dispatcher *dispatcher,
                                                      const kbn_tree_member *sites, size_t count);
/* Returns one given channel, pruned to the sites, or the routes for KBN_NO_CHANNEL. The result is NULL if
 * that channel does not reach all the sites. */
const kbn_dispatch *kbn_dispatcher_prune(kbn_dispatcher *dispatcher, uint32_t channel,
                                         const kbn_tree_member *sites, size_t count);
