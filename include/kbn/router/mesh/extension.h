/* extension.h: how a feature on top of the mesh core takes part in it. Subscriptions by meaning do.
 *
 * By itself, the core sends a message to the sites that flows take it to. An extension can add sites, get
 * a message published on further topics, exchange packets of its own, and keep records in the journal. */
#pragma once

#include "kbn/router/mesh/core.h"
#include "kbn/router/mesh/journal.h"
#include "kbn/router/mesh/tree.h"

/* The core calls these. Each may call the functions further below, and no other of the core's. */
typedef struct {
    /* Called in each step, after routes are planned and before anything is delivered or sent. */
    void (*step)(void *context);

    /* At the origin, for a message that a client has just published. `destinations` has the sites that flows
     * take it to, and the hook adds any others that are to get it. It returns whether `add_topics` is to see
     * the message at the destinations. */
    bool (*add_destinations)(void *context, const kbn_message *message, kbn_site_list *destinations);
    /* At the origin, for a batch that is sent for the first time. It may replace the tree, which follows the
     * routes, by another with the same targets, and returns whether it has. With `keep_routes`, a target may
     * have lost a batch lately, and must not be made to wait for another path: the hook then only does its
     * accounts. */
    bool (*choose_tree)(void *context, kbn_delivery_tree *tree, kbn_cursor batch, bool keep_routes);
    /* At a destination, for a message that subscriptions may see. Appends the further topics on which it is
     * to be published. */
    void (*add_topics)(void *context, const kbn_site *origin, const kbn_message *message,
                       kbn_strings *topics);

    /* A packet for this site has come that is of no kind that the core reads. */
    void (*on_packet)(void *context, kbn_site *origin, const kbn_packet *packet);
    /* Routes were planned anew, and the edges of the former ones are gone. Packets that were under way to the
     * `rerouted` sites may be lost. */
    void (*on_routes)(void *context, const kbn_site_list *rerouted);

    /* At the start, takes each journal record of a kind that the core does not read. */
    void (*load)(void *context, uint64_t kind, kbn_cursor record);
    /* Appends all of its state to the journal, as part of a snapshot. */
    void (*save_all)(void *context);
    void *context;
} kbn_core_extension;

/* A core has one extension at most. */
void kbn_core_attach(kbn_core *core, kbn_core_extension extension);

/* Both live as long as the core. */
KBN_NONNULL kbn_sites *kbn_core_sites(kbn_core *core);
KBN_NONNULL kbn_router_journal *kbn_core_journal(kbn_core *core);
/* Every site's next hop to every other, until the next `on_routes`. Its nodes are the indexes of sites. */
KBN_NONNULL const kbn_routes *kbn_core_routes(const kbn_core *core);

/* The core takes these topic filters from the broker too, beside those of the flows. */
void kbn_core_set_extra_interest(kbn_core *core, const kbn_strings *filters);
/* Whether the broker has confirmed all filters, so that it now sends every message that matches them. */
bool kbn_core_is_subscribed(const kbn_core *core);

/* Whether this site's link `first` is up, and has room in its queue for more of this site's data. */
bool kbn_core_link_has_room(const kbn_core *core, const kbn_edge *first);
/* Sends a packet to the targets of `tree`, once and with no promise. It sets the origin, epoch and nodes. */
void kbn_core_send(kbn_core *core, const kbn_delivery_tree *tree, kbn_packet packet);

/* Queues a copy of a message of the extension's own for this site's broker. It is not logged. */
void kbn_core_publish(kbn_core *core, const kbn_message *message);
/* How many bytes of such messages the broker has yet to acknowledge. */
size_t kbn_core_published_bytes(const kbn_core *core);

/* For a warning that subscribers get a message twice. Notes that `message` has come from `origin`. Returns
 * another site from which it has just come too, if a bridge of the brokers' own joins the two, and otherwise
 * NULL. */
const kbn_site *kbn_core_find_bridged_origin(kbn_core *core, const kbn_site *origin,
                                             const kbn_message *message);
