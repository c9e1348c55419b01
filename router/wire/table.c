#include "wire/table.h"

#include "kbn/model/topic.h"

void kbn_wishes_encode(const kbn_wishes *table, kbn_buffer *out) {
    kbn_put_string(out, table->ontology);
    kbn_put_uint(out, table->wishes.count);
    KBN_EACH (wish, table->wishes) {
        kbn_put_string(out, wish->topic);
        kbn_put_string(out, wish->where);
        kbn_put_uint(out, (uint64_t)wish->max_delay_ms);
    }
}

static kbn_wish get_wish(kbn_cursor *in) {
    kbn_wish wish = {.topic = kbn_get_text(in)};
    wish.where = kbn_get_text(in);
    wish.max_delay_ms = kbn_get_below(in, INT32_MAX);
    in->failed |= !kbn_topic_filter_check(wish.topic, NULL);
    return wish;
}

bool kbn_wishes_decode(kbn_cursor in, kbn_wishes *table) {
    in.failed |= kbn_cursor_left(in) > KBN_MAX_TABLE_BYTES;
    *table = (kbn_wishes){.ontology = kbn_get_text(&in)};
    for (size_t left = kbn_get_below(&in, KBN_MAX_SUBSCRIPTIONS + 1); left && !in.failed; left--)
        KBN_APPEND(table->wishes, get_wish(&in));
    return !in.failed;
}

void kbn_wishes_free(kbn_wishes *table) {
    free(table->wishes.items);
    *table = (kbn_wishes){0};
}
