/* sites.h: the sites that a router knows of, from its mesh file, its journal and other routers' adverts.
 * A site is never removed, so pointers to it and its index stay good for as long as the router runs. */
#pragma once

#include "kbn/base/table.h"
#include "kbn/router/mesh/advert.h"
#include "kbn/router/mesh/context.h"
#include "kbn/topology/graph.h"

enum { KBN_MAX_SITES = 1000 };

typedef struct kbn_site kbn_site;

/* The path from this site to another. It has no edges if there is none. */
typedef struct {
    KBN_ARRAY(const kbn_edge *) edges; /* Their nodes are the indexes of sites. */
    uint64_t signature; /* It changes with the path, and when a link on it may have lost data. */
    int64_t rtt_ms;     /* as its links advertise it */
    bool is_metered;    /* Some link of it is. */
    struct kbn_router_link *first_link;
    const kbn_site *next_hop;      /* NULL while there is no route */
    const kbn_site *last_next_hop; /* the latest that there was */
} kbn_site_route;

/* Everyone may read a site. Only the module that a comment names writes that field. */
struct kbn_site {
    char *name;
    uint32_t index;                /* This site's own is 0. */
    const kbn_mesh_broker *config; /* its [broker] section, or NULL if the mesh file does not have it */
    /* These follow from this site's own mesh file. */
    bool has_transit;
    bool gets_from_here, sends_to_here; /* by a flow, or perhaps by a subscription */
    uint64_t flows_hash;                /* of the flows that lead there from here */
    unsigned classes; /* A bit stands for each traffic class that those flows can give a message. */
    bool has_redundant_flow, has_unmetered_redundant_flow; /* with `metered` on, and with it off */
    kbn_buffer advert_bytes;                               /* link_state.c */
    kbn_advert advert;                                     /* link_state.c; it points into those bytes */
    const kbn_site *advert_from;                           /* link_state.c; the neighbour that has sent it */
    kbn_site_route route;                                  /* routing.c */
    /* routing.c sets these too: the first while the route is metered, and the others for redundant flows. */
    kbn_site_route unmetered_route, second_route, second_unmetered_route;
};

typedef KBN_ARRAY(kbn_site *) kbn_site_list;

typedef struct {
    const kbn_router_context *context;
    kbn_site_list all; /* by index */
    kbn_site *self;
    kbn_table by_name;
    uint64_t mesh_hash;   /* of the mesh file's digest */
    uint64_t rights_hash; /* as by kbn_flows_rights_hash() */
    bool has_metered_links;
    bool sends_unmetered; /* Some flow from this site keeps off metered links. */
    bool gets_priorities; /* Some flow to this site is not of the normal priority. */
} kbn_sites;

void kbn_sites_init(kbn_sites *sites, const kbn_router_context *context, const char *own_name);
void kbn_sites_free(kbn_sites *sites);
/* Adds the sites of the context's mesh file, and sets for every site what follows from that file. */
void kbn_sites_configure(kbn_sites *sites);

kbn_site *kbn_sites_find(const kbn_sites *sites, const char *name); /* NULL if there is none. */
/* Finds the site or adds it. NULL if there are too many. Room is kept for those of the mesh file. */
kbn_site *kbn_sites_add(kbn_sites *sites, const char *name);

/* This site always is: messages for its own subscribers pass through the log like any others. */
static inline bool kbn_site_is_reachable(const kbn_site *site) {
    return site->index == 0 || site->route.next_hop;
}

/* Returns the route of the flows that keep off metered links. */
static inline const kbn_site_route *kbn_site_unmetered_route(const kbn_site *site) {
    return site->route.is_metered ? &site->unmetered_route : &site->route;
}

/* A flow to all sites also names those that are only monitored. One with no `url` here may have it in its
 * local file. */
static inline bool kbn_site_may_have_router(const kbn_site *site) {
    return site->config && (site->config->needs_router || !site->config->urls.count || site->advert.site);
}

/* Whether a bridge of the brokers' own joins two sites, as their adverts show. */
bool kbn_sites_are_bridged(const kbn_site *a, const kbn_site *b);
/* Appends the site unless the list has it. Returns its position in the list. */
size_t kbn_site_list_add(kbn_site_list *list, kbn_site *site);

/* A module's own state for each site. Zeroed means empty. */
typedef KBN_ARRAY(void *) kbn_per_site;

/* Returns the site's entry of `size` bytes, which is zeroed at its first use and never moves. */
KBN_NONNULL static inline void *kbn_per_site_get(kbn_per_site *entries, const kbn_site *site, size_t size) {
    while (entries->count <= site->index)
        KBN_APPEND(*entries, kbn_alloc(1, size));
    return entries->items[site->index];
}

/* `release`, unless NULL, first frees what each entry owns. */
void kbn_per_site_free(kbn_per_site *entries, void (*release)(void *entry));
