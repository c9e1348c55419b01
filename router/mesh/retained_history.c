#include "retained_history.h"

#include "kbn/base/hash.h"

enum { MAX_VALUES = 16 };

uint32_t kbn_retained_content(const kbn_message *message) {
    if (!message->payload_size)
        return 0;
    uint64_t hash = kbn_hash(kbn_hash(0, message->payload, message->payload_size), message->properties,
                             message->properties_size);
    return KBN_MAX((uint32_t)hash, 1U);
}

bool kbn_retained_is_same(const kbn_message *a, const kbn_message *b) {
    bool has_same_life = a->expires == b->expires &&
                         (!a->expires || llabs((int64_t)a->expiry_s - b->expiry_s) <= KBN_EXPIRY_SLACK_S);
    return kbn_retained_content(a) == kbn_retained_content(b) && (has_same_life || !a->payload_size);
}

/* Most topics never change, so the list takes no more room than it needs. */
static void append(kbn_retained_history *history, kbn_former_value value) {
    if (history->values.count == MAX_VALUES) {
        history->forgotten_until = KBN_MAX(history->forgotten_until, history->values.items->until);
        KBN_REMOVE(history->values, 0);
    } else if (history->values.count == history->values.capacity) {
        history->values.items = kbn_realloc(history->values.items, ++history->values.capacity, sizeof value);
    }
    history->values.items[history->values.count++] = value;
}

void kbn_retained_history_add(kbn_retained_history *history, uint32_t content, kbn_value_source source,
                              uint64_t since) {
    append(history, (kbn_former_value){
                        .content = content, .source = source, .since = since, .until = KBN_STILL_THERE});
}

void kbn_retained_history_close(kbn_retained_history *history, uint64_t marker) {
    history->forgotten_until = KBN_MIN(history->forgotten_until, marker);
    KBN_EACH (value, history->values)
        value->until = KBN_MIN(value->until, marker);
}

void kbn_retained_history_reopen(kbn_retained_history *history, uint64_t marker) {
    if (history->forgotten_until > marker)
        history->forgotten_until = KBN_STILL_THERE;
    KBN_EACH (value, history->values)
        if (value->until > marker)
            value->until = KBN_STILL_THERE;
}

bool kbn_retained_history_held(const kbn_retained_history *history, uint32_t content, uint64_t marker) {
    KBN_EACH (value, history->values)
        if (value->content == content && value->since <= marker && value->until > marker)
            return true;
    return false;
}

bool kbn_retained_history_has(const kbn_retained_history *history, uint32_t content) {
    KBN_EACH (value, history->values)
        if (value->content == content)
            return true;
    return false;
}

bool kbn_retained_history_taken_since(const kbn_retained_history *history, uint32_t content,
                                      kbn_value_source least, uint64_t marker) {
    KBN_EACH (value, history->values)
        if (value->content == content && value->source >= least && value->until > marker)
            return true;
    return false;
}

/* One is added to each marker, so that KBN_STILL_THERE takes one byte. */
void kbn_retained_history_encode(const kbn_retained_history *history, kbn_buffer *out) {
    kbn_put_uint(out, history->forgotten_until + 1);
    kbn_put_uint(out, history->values.count);
    KBN_EACH (value, history->values) {
        kbn_put_uint(out, value->content);
        kbn_put_uint(out, value->source);
        kbn_put_uint(out, value->since);
        kbn_put_uint(out, value->until + 1);
    }
}

void kbn_retained_history_decode(kbn_cursor *in, kbn_retained_history *history) {
    history->values.count = 0;
    history->forgotten_until = kbn_get_uint(in) - 1;
    for (size_t left = kbn_get_below(in, MAX_VALUES + 1); left; left--) {
        kbn_former_value value = {.content = (uint32_t)kbn_get_uint(in)};
        value.source = kbn_get_below(in, KBN_VALUE_QUEUED + 1);
        value.since = kbn_get_uint(in);
        value.until = kbn_get_uint(in) - 1;
        append(history, value);
    }
}

void kbn_retained_history_free(kbn_retained_history *history) {
    free(history->values.items);
}
