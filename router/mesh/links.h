/* links.h: the links that start and end at this site: which are open, which work, and what comes over them.
 */
#pragma once

#include "kbn/router/mesh/sites.h"
#include "kbn/topology/cost.h"
#include "link_quality.h"
#include "link_receiver.h"

/* A link that starts at this site. It lives as long as the mesh file has it. */
typedef struct kbn_router_link {
    const kbn_mesh_link *config;
    kbn_uuid id;
    kbn_site *to;
    kbn_link_transport transport;
    kbn_link_sender sender;
    bool enabled;   /* It is false for a standby link that nothing asks for. */
    bool must_send; /* The frames' header has changed, so one must go even without data. */
    int64_t counters[KBN_HOP_COUNTER_COUNT];

    /* The state that adverts tell. It follows the sender's at each review. */
    bool up, held_down;
    uint64_t generation;
    kbn_link_quality quality;
    bool needs_adverts; /* The far end may have missed some. Whoever sends them all clears this. */
    /* A metered link holds back adverts that its far end can do without. */
    bool holds_new_topology; /* One of them tells of more than the quality of links. */
    kbn_buffer held_adverts; /* This mask has their sites. */
    int64_t busy_until_ms;   /* Until then it counts as carrying messages or their acks. */

    kbn_hold_down hold;
    int64_t down_since_ms, reconnect_ms;
    int64_t dialled_ms;       /* when the transport last began to connect */
    int64_t trusted_until_ms; /* A new connection is not given up before then. */
    int64_t close_ms; /* A standby link stays open until then, to tell the neighbour that it is no longer
                         needed. */
} kbn_router_link;

typedef KBN_ARRAY(kbn_router_link *) kbn_router_link_list;
typedef struct kbn_router_links kbn_router_links;

/* It calls the hooks `new_transport`, `link_changed` and `link_filled`. */
KBN_NONNULL kbn_router_links *kbn_router_links_new(kbn_router_context *context, kbn_sites *sites,
                                                   kbn_core_hooks hooks);
void kbn_router_links_free(kbn_router_links *links);
/* Adopts the links of this site in the mesh file. Those that it had before keep their state. */
void kbn_router_links_configure(kbn_router_links *links);
void kbn_router_links_request_standby(kbn_router_links *links, bool requested);

/* Parallel links to one neighbour stand together. */
KBN_NONNULL const kbn_router_link_list *kbn_router_links_all(const kbn_router_links *links);
/* `name` is NULL but for a parallel link. Returns NULL if there is no such link. */
kbn_router_link *kbn_router_links_find(const kbn_router_links *links, const char *to, const char *name);
/* Whether this site may queue more data of its own at this priority on the link, which may be NULL. */
bool kbn_router_link_has_room(const kbn_router_link *link, kbn_priority priority);
/* Returns what the link carries, and what all origins keep off it because it is full. */
double kbn_router_links_offered_bytes_per_ms(const kbn_router_links *links, const kbn_router_link *link);
/* The link's transport has made a connection, or lost one. */
void kbn_router_links_connection_changed(kbn_router_links *links, kbn_router_link *link);

/* Appends why the link does not carry data, with the cure. Returns false if nothing is known to be wrong. */
bool kbn_router_links_explain(kbn_router_links *links, const kbn_router_link *link, kbn_buffer *out);

/* Takes each packet that a neighbour has sent, which is good only during the call. */
typedef void kbn_packet_handler(void *context, const kbn_site *neighbour, kbn_cursor packet);

/* Takes a frame: its acks go to the links that lead back, and each whole packet goes to `handler`. */
void kbn_router_links_receive(kbn_router_links *links, const char *neighbour, kbn_cursor frame,
                              kbn_packet_handler *handler, void *context);
/* Opens and closes standby links, notes which links have gone up or down, and reconnects silent ones.
 * Returns whether anything has changed that this site's advert tells. */
bool kbn_router_links_review(kbn_router_links *links);
/* Gives the transports the frames that are due. With `messages_wait`, some have no route, so metered links
 * that are down are tried more often. */
void kbn_router_links_send(kbn_router_links *links, bool messages_wait);
