/* hops.h: what one bridge does to messages, in each direction. All that a conversion assumes of Mosquitto's
 * forwarding is here:
 *
 * - A line subscribes, at the sender, to its prefix on that side and its pattern. A later line with the same
 *   filter replaces it. An "out" line also unsubscribes from its remote filter.
 * - A message is renamed by the first line of its direction that matches it and has a prefix, whichever line
 *   has subscribed to it.
 * - That line strips its prefix only from a topic that starts with it. So "a/#" takes "a", and leaves it
 * whole.
 * - A message is queued through an outage if the sender keeps the bridge's session, and any line that has
 *   subscribed to it has a QoS above 0. */
#pragma once

#include "remap.h"
#include "sites.h"

/* Some of the messages that a hop carries. Two rules that take one topic give it the same name. */
typedef struct {
    kbn_remap remap;
    const kbn_mosquitto_option *subscriber; /* This is the line that asks for them. */
    const kbn_mosquitto_option *renamer;    /* It is NULL if they keep their topic. */
    bool bare_prefix; /* It is for the topic "a" of a line that strips "a/" from "a/#". */
    int64_t queue_ms; /* They outlast an outage of this length: 0, KBN_NEVER, or the life of the session. */
} kbn_bridge_hop_rule;

/* One direction of a bridge. */
typedef struct {
    const kbn_connection *connection;
    const kbn_bridged_site *from, *to;
    bool echoes; /* It carries back what has come by the same bridge. */
    KBN_ARRAY(kbn_bridge_hop_rule) rules;
} kbn_bridge_hop;

typedef KBN_ARRAY(kbn_bridge_hop) kbn_bridge_hops;

/* Appends the connection's two hops. They borrow the connection, and their strings live in `space`. */
bool kbn_bridge_hops_add(kbn_bridge_hops *hops, const kbn_connection *connection, kbn_remap_space *space,
                         kbn_remarks *remarks, kbn_error *err);
void kbn_bridge_hops_free(kbn_bridge_hops *hops);
