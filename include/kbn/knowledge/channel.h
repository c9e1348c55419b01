/* channel.h: semantic multicast. No clock, I/O or globals.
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
    size_t coverer; /* as from kbn_filters_cover(); its own position if none is known */
} kbn_channel_filter;

/* Messages from one origin that matched just these filters. */
typedef struct {
    uint32_t origin;
    const uint32_t *filters; /* positions in the demand, all different */
    size_t filter_count;
    double rate; /* in any one unit, such as bytes a second */
} kbn_channel_sample;

typedef struct {
    const kbn_graph *graph; /* with more than KBN_MAX_CHANNEL_SITES, there are no channels */
    const kbn_channel_filter *filters;
    size_t filter_count;
    const kbn_channel_sample *samples;
    size_t sample_count;
    uint64_t effort; /* for each tree, as in kbn_tree_request */
} kbn_channel_demand;

#define KBN_CHANNEL_EFFORT 300000 /* about 2 ms a tree */

typedef struct {
    const char *from, *to;
    kbn_uuid link;
} kbn_branch;

typedef struct {
    /* What an origin needs: */
    const char *rendezvous;
    KBN_ARRAY(const char *) members;
    KBN_ARRAY(kbn_branch) branches;
    /* What explains it: */
    KBN_ARRAY(uint32_t) filters; /* the first is its head, whose messages it was made for */
    bool noise;                  /* only for those of them that the head's other channels do not carry */
    double rate;
    kbn_milli cost; /* of the whole tree */
} kbn_channel;

/* The dearest first. It owns its arrays, and its strings lie in the arena. Zeroed means none. */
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
    KBN_ARRAY(const kbn_edge *) edges; /* a tree from the origin, each after the edge that leads to it */
    uint32_t channel;                  /* KBN_NO_CHANNEL if it starts from the routes */
    bool hastened;                     /* a bound on delay has moved a site to a faster path */
    kbn_milli cost, routes_cost;       /* of this tree, and of the one that the routes give */
} kbn_dispatch;

/* The channel that fits the sites best, pruned and then shortened where it makes a detour; or the routes, if
 * they are no dearer or a pin leads to one of the sites. It reaches every site that has a route, within its
 * bound or else as fast as can be. Good until the next call. */
KBN_NONNULL const kbn_dispatch *kbn_dispatcher_choose(kbn_dispatcher *dispatcher,
                                                      const kbn_tree_member *sites, size_t count);
/* One given channel, only pruned, or the routes for KBN_NO_CHANNEL. NULL if that channel does not reach them
 * all. */
const kbn_dispatch *kbn_dispatcher_prune(kbn_dispatcher *dispatcher, uint32_t channel,
                                         const kbn_tree_member *sites, size_t count);
