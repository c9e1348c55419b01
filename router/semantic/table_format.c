#include "table_format.h"

#include "kbn/model/topic.h"

void kbn_subscription_table_encode(const kbn_subscription_table *table, kbn_buffer *out) {
    kbn_put_string(out, table->ontology);
    kbn_put_uint(out, table->filters.count);
    KBN_EACH (filter, table->filters) {
        kbn_put_string(out, filter->topic);
        kbn_put_string(out, filter->where);
        kbn_put_uint(out, (uint64_t)filter->max_delay_ms);
    }
}

static kbn_subscription_filter get_filter(kbn_cursor *in) {
    kbn_subscription_filter filter = {.topic = kbn_get_text(in)};
    filter.where = kbn_get_text(in);
    filter.max_delay_ms = kbn_get_below(in, INT32_MAX);
    in->failed |= !kbn_topic_filter_check(filter.topic, NULL);
    return filter;
}

bool kbn_subscription_table_decode(kbn_cursor in, kbn_subscription_table *table) {
    in.failed |= kbn_cursor_left(in) > KBN_MAX_TABLE_BYTES;
    *table = (kbn_subscription_table){.ontology = kbn_get_text(&in)};
    for (size_t left = kbn_get_below(&in, KBN_MAX_SUBSCRIPTIONS + 1); left && !in.failed; left--)
        KBN_APPEND(table->filters, get_filter(&in));
    return !in.failed;
}

void kbn_subscription_table_free(kbn_subscription_table *table) {
    free(table->filters.items);
    *table = (kbn_subscription_table){0};
}
