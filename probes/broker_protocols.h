/* broker_protocols.h: the least of each broker's protocol that shows whether the broker is alive. It has no
 * clock or I/O. */
#pragma once

#include "kbn/base/buffer.h"
#include "kbn/model/mesh.h"

typedef enum {
    KBN_BROKER_REPLY_NONE, /* No whole reply has arrived yet. */
    KBN_BROKER_REPLY_ANSWER,
    /* A refusal shows just as well that the broker is alive, but ends the connection. */
    KBN_BROKER_REPLY_REFUSAL,
    KBN_BROKER_REPLY_INVALID,
} kbn_broker_reply;

/* Each function appends to `out` what is to be sent. */
typedef struct {
    /* This is NULL if the server speaks first. */
    void (*connect)(uint64_t client_id, uint8_t keep_alive_s, kbn_buffer *out);
    /* This consumes the whole messages in `in`. It is NULL if accepting the connection is the answer. */
    kbn_broker_reply (*read_reply)(kbn_buffer *in, kbn_buffer *out);
    void (*ping)(kbn_buffer *out);
    void (*disconnect)(kbn_buffer *out); /* This may be NULL. */
} kbn_broker_protocol;

KBN_NONNULL const kbn_broker_protocol *kbn_broker_protocol_of(kbn_scheme scheme);
