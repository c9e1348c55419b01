/* inbox.h: the client kbn-inbox-SITE, for the router's own subjects under kbn. It never waits for the disk.
 */
#pragma once

#include "env.h"

/* Its owner sets `env`, and zeroes the rest. */
typedef struct {
    kbn_nats_env *env;
    kbn_nats *nats;
    kbn_table states; /* what the core would have retained, by topic */
    char *owner_topic, *trace_topic, *traced_topic;
    bool has_heard_rival;
    int64_t rival_until_ms, next_claim_ms;
    kbn_error problem;
    kbn_buffer name;
} kbn_nats_inbox;

void kbn_nats_inbox_configure(kbn_nats_inbox *inbox);
void kbn_nats_inbox_flush(kbn_nats_inbox *inbox);
bool kbn_nats_inbox_post(kbn_nats_inbox *inbox, const char *topic, kbn_cursor payload);
/* NATS retains nothing, so this posts the text now and after each connect. */
void kbn_nats_inbox_set_state(kbn_nats_inbox *inbox, const char *topic, const char *text);
/* Whether another router for this site uses the same server. */
bool kbn_nats_inbox_has_rival(const kbn_nats_inbox *inbox);
void kbn_nats_inbox_close(kbn_nats_inbox *inbox);
