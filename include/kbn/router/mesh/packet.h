/* packet.h: what one router sends to others, over any number of hops. docs/router-formats.md has the bytes.
 *
 * A packet is source-routed: it carries its whole delivery tree, and each hop passes on only the subtrees
 * below itself. So routers whose tables differ cannot make a loop, and a router in transit keeps no state.
 * A decoded packet points into its input. */
#pragma once

#include "kbn/router/mesh/batch.h"
#include "kbn/router/mesh/sites.h"
#include "kbn/router/mesh/traffic_class.h"

enum {
    KBN_MAX_TREE_NODES = 4 * KBN_MAX_SITES,
    KBN_MAX_SLOTS = KBN_CLASS_COUNT * KBN_MAX_SITES,
    KBN_MAX_PACKET_BYTES = KBN_MAX_MESSAGE_BYTES + (2 << 20)
};

/* Kinds are sent by number. A router skips a kind that it does not know. */
typedef enum {
    KBN_PACKET_ADVERT,    /* It goes only one hop, and has a format of its own: see advert.h. */
    KBN_PACKET_DATA,      /* a batch of messages; without one, it polls for an ack */
    KBN_PACKET_ACK,       /* tells an origin how far its batches are delivered */
    KBN_PACKET_TABLE,     /* a site's subscription table */
    KBN_PACKET_TABLE_ACK, /* tells a site which version of its table is applied */
    KBN_PACKET_DIGEST,    /* `end` is a digest of retained values. */
    KBN_PACKET_DIGEST_ANSWER,
    KBN_PACKET_TRACER,        /* `epoch` names the trace, and `end` is its traffic class. */
    KBN_PACKET_TRACER_ANSWER, /* `epoch` names the trace, and the body says what became of the tracer. */
    KBN_PACKET_KIND_COUNT
} kbn_packet_kind;

/* A site in a delivery tree. The tree is an array of nodes in preorder. */
typedef struct {
    const char *site;
    const char *link;     /* the name of the parallel link that leads here, or NULL */
    uint32_t descendants; /* how many of the following nodes are reached through this one */
    bool target;          /* The packet is for this site, and does not merely pass through. */

    /* The rest is only for a target of data. Positions are those of the origin's log. */
    bool may_reorder;   /* The previous batch took another path, so it may come later than this one. */
    bool changes_epoch; /* If its window is still in `former_epoch`, it is to go over to the packet's. */
    uint32_t slot;      /* its bit in the batch's masks */
    uint32_t
        live_count; /* how many messages the origin has taken for it while it answered; this wraps around */
    uint64_t previous_end; /* where the previous batch for it ends */
    uint64_t acked;        /* Nothing before this position will come, or come again. */
    uint64_t round;        /* how often the origin has gone back to `acked` */
    uint64_t former_epoch;
    uint64_t shared_end; /* What it has of that epoch beyond this is not in the origin's log. */
} kbn_tree_node;
typedef KBN_ARRAY(kbn_tree_node) kbn_tree_nodes;

typedef struct {
    kbn_packet_kind kind;
    kbn_traffic_class traffic; /* of data, and of the window that an ack is for */
    const char *origin;        /* the site that made the packet */
    /* In data, the epoch of the origin's log. In an ack, the one that the sender's window is in. In a table
     * and its ack, the sender's state id. */
    uint64_t epoch;
    /* In data, where the batch ends in the log, or 0 for a poll. In an ack, all is delivered up to here. In a
     * table and its ack, the table's version. */
    uint64_t end;
    uint64_t age_ms;    /* in data: how long the batch has waited */
    uint64_t received;  /* in an ack: all has come up to here, though it may not be delivered yet */
    uint64_t gap_round; /* in an ack: the round in which a batch went missing, or 0 */
    uint64_t refusals;  /* in an ack: how many of the origin's retained values were not allowed to arrive */
    /* An ack that answers a poll tells for how long back the sender is owed messages. */
    bool has_promise;
    uint64_t promise_ms;
    const kbn_tree_node *nodes; /* The first is the router that holds the packet. */
    size_t node_count;
    kbn_cursor body; /* the batch, the table or the answer */
} kbn_packet;

/* Writes all but the body, which follows to the packet's end. */
void kbn_packet_encode_header(const kbn_packet *packet, kbn_buffer *out);
/* Reads what follows the kind. The packet borrows `nodes` as room for its tree. */
bool kbn_packet_decode(kbn_cursor in, kbn_packet_kind kind, kbn_tree_nodes *nodes, kbn_packet *packet);
