#include "tokens.h"

#include <assert.h>

void kbn_mqtt_tokens_skip(kbn_mqtt_tokens *tokens, kbn_ack_token token) {
    assert(token > tokens->passed && token > tokens->safe);
    kbn_token_range *last = tokens->skipped.count ? &tokens->skipped.items[tokens->skipped.count - 1] : NULL;
    if (tokens->synced == tokens->passed)
        tokens->safe = token;
    else if (last && last->after == tokens->passed)
        last->through = token;
    else
        KBN_APPEND(tokens->skipped, (kbn_token_range){.after = tokens->passed, .through = token});
}

void kbn_mqtt_tokens_set_synced(kbn_mqtt_tokens *tokens, kbn_ack_token token) {
    assert(tokens->synced <= token && token <= tokens->passed);
    tokens->synced = token;
    tokens->safe = KBN_MAX(tokens->safe, token);
    size_t kept = 0;
    KBN_EACH (range, tokens->skipped) {
        if (range->after <= token)
            tokens->safe = KBN_MAX(tokens->safe, range->through);
        else
            tokens->skipped.items[kept++] = *range;
    }
    tokens->skipped.count = kept;
}

void kbn_mqtt_tokens_free(kbn_mqtt_tokens *tokens) {
    free(tokens->skipped.items);
}
