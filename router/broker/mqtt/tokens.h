/* tokens.h: works out how far the session's packets may be acknowledged.
 *
 * Each message and each release from the broker has a token. The core gets most of them, and says when those
 * are on disk. Some end in the adapter, and are as safe as all that came before them. Once one is left to the
 * broker, nothing later on that connection is acknowledged. */
#pragma once

#include "kbn/base/memory.h"
#include "kbn/router/broker.h"

typedef struct {
    kbn_ack_token after, through;
} kbn_token_range;

/* Zeroed means that nothing has come. */
typedef struct {
    kbn_ack_token passed, synced;       /* the latest that the core has got, and that it has on disk */
    kbn_ack_token safe;                 /* All up to this may be acknowledged. */
    KBN_ARRAY(kbn_token_range) skipped; /* Those up to `through` are safe once `after` is on disk. */
} kbn_mqtt_tokens;

static inline void kbn_mqtt_tokens_pass(kbn_mqtt_tokens *tokens, kbn_ack_token token) {
    tokens->passed = token;
}

void kbn_mqtt_tokens_skip(kbn_mqtt_tokens *tokens, kbn_ack_token token);
void kbn_mqtt_tokens_set_synced(kbn_mqtt_tokens *tokens, kbn_ack_token token);
void kbn_mqtt_tokens_free(kbn_mqtt_tokens *tokens);
