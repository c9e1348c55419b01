/* inbox.h: the second connection, kbn-inbox-SITE, for the router's own subjects under kbn.
 *
 * It gets the neighbours' frames and clients' requests to the router, and it posts: it publishes with no
 * acknowledgement. Unlike the main connection it is always read, so a slow disk cannot take a link down. */
#pragma once

#include "env.h"

/* Its owner sets `env`, and zeroes the rest. */
typedef struct {
    kbn_nats_env *env;
    kbn_nats *nats;
    kbn_table states; /* what the core would have retained, by topic */
    char *owner_topic, *trace_topic, *traced_topic;
    /* A router claims its site on `owner_topic`. Another's claim there shows a rival. */
    bool has_heard_rival;
    int64_t rival_until_ms, next_claim_ms;
    int64_t refused_ms; /* Since then only the main connection has been up, or 0. */
    kbn_error problem;
    kbn_buffer name; /* the topic of the latest message */
} kbn_nats_inbox;

void kbn_nats_inbox_configure(kbn_nats_inbox *inbox);
void kbn_nats_inbox_flush(kbn_nats_inbox *inbox);
bool kbn_nats_inbox_post(kbn_nats_inbox *inbox, const char *topic, kbn_cursor payload);
/* NATS retains nothing, so this posts the text now and after each connect. */
void kbn_nats_inbox_set_state(kbn_nats_inbox *inbox, const char *topic, const char *text);
/* Whether another router for this site uses the same server. */
bool kbn_nats_inbox_has_rival(const kbn_nats_inbox *inbox);
void kbn_nats_inbox_close(kbn_nats_inbox *inbox);
