/* replies.h: the reply subjects of the requests that the router delivers.
 *
 * A NATS client answers with a payload alone. So a request with correlation data gets a reply subject of its
 * own, by which the router finds that data again. So does one whose response topic is another site's inbox,
 * since the router never subscribes to the inboxes of its own site's clients. */
#pragma once

#include "env.h"
#include "kbn/net/nats_properties.h"

/* Its owner sets `env`, and zeroes the rest. */
typedef struct {
    kbn_nats_env *env;
    kbn_table awaited; /* by their numbers, with the oldest first */
    size_t bytes;
} kbn_nats_replies;

/* The connection is up. Replies to the requests of an earlier one still count. */
void kbn_nats_replies_begin(const kbn_nats_replies *replies);
/* Appends the reply subject for a request that has a response topic. */
void kbn_nats_replies_expect(kbn_nats_replies *replies, kbn_nats_response request, kbn_buffer *subject);
/* Finds the request that a message of KBN_SID_REPLIES answers. The result is good until the next call. */
bool kbn_nats_replies_find(const kbn_nats_replies *replies, const char *subject, kbn_nats_response *request);
/* Forgets the requests that are too old or too many. */
void kbn_nats_replies_trim(kbn_nats_replies *replies);
void kbn_nats_replies_free(kbn_nats_replies *replies);
