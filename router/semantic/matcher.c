#include "matcher.h"

#include "kbn/model/topic.h"

void kbn_matcher_add(kbn_matcher *matcher, kbn_matcher_entry *entry, const kbn_ontology *ontology) {
    if (!matcher->count++)
        matcher->index = kbn_index_new(ontology);
    entry->number = kbn_index_add(matcher->index, entry->filter);
    while (matcher->by_number.count <= entry->number)
        KBN_APPEND(matcher->by_number, NULL);
    matcher->by_number.items[entry->number] = entry;
}

void kbn_matcher_remove(kbn_matcher *matcher, kbn_matcher_entry *entry) {
    if (!entry->filter)
        return;
    kbn_index_remove(matcher->index, entry->number);
    kbn_filter_free(entry->filter);
    entry->filter = NULL;
    if (--matcher->count)
        return;
    kbn_index_free(matcher->index);
    free(matcher->by_number.items);
    free(matcher->found.items);
    *matcher = (kbn_matcher){0};
}

const kbn_matcher_entries *kbn_matcher_find(kbn_matcher *matcher, const char *topic, kbn_content *content) {
    matcher->found.count = 0;
    if (!matcher->count)
        return &matcher->found;
    const kbn_filter_numbers *numbers = kbn_index_match(matcher->index, content);
    KBN_EACH (number, *numbers) {
        kbn_matcher_entry *entry = matcher->by_number.items[*number];
        if (kbn_topic_matches(entry->topic, topic))
            KBN_APPEND(matcher->found, entry);
    }
    return &matcher->found;
}

static char *get_text(kbn_cursor *in) {
    kbn_cursor text = kbn_get_bytes(in);
    return kbn_strndup((const char *)text.at, kbn_cursor_left(text));
}

void kbn_content_read_message(const kbn_message *message, kbn_content *content) {
    kbn_content_read(content, message->topic, message->payload, message->payload_size);
    for (kbn_cursor in = kbn_cursor_over(message->properties, message->properties_size);
         kbn_cursor_more(&in);) {
        if (kbn_get_uint(&in) != KBN_USER_PROPERTY) {
            kbn_get_bytes(&in);
            continue;
        }
        KBN_AUTO_FREE char *name = get_text(&in), *value = get_text(&in);
        kbn_content_add_property(content, name, value);
    }
}
