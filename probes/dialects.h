/* dialects.h: the least of each broker's protocol that it takes to ask "are you there?". No clock or I/O. */
#pragma once

#include "kbn/base/buffer.h"
#include "kbn/model/mesh.h"

typedef enum {
    KBN_HEARD_NOTHING, /* yet */
    KBN_HEARD_ANSWER,
    KBN_HEARD_REFUSAL, /* which shows just as well that the broker is alive, but ends the connection */
    KBN_HEARD_NONSENSE,
} kbn_heard;

/* Each appends to `out` what is to be sent. */
typedef struct {
    void (*greet)(uint64_t client_id, kbn_buffer *out); /* NULL if the server speaks first */
    /* Consumes the whole messages in `in`. NULL if to accept a connection is the answer. */
    kbn_heard (*listen)(kbn_buffer *in, kbn_buffer *out);
    void (*ping)(kbn_buffer *out);
    void (*part)(kbn_buffer *out); /* may be NULL */
} kbn_dialect;

KBN_NONNULL const kbn_dialect *kbn_dialect_of(kbn_scheme scheme);
