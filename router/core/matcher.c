#include "core/matcher.h"

#include "kbn/model/topic.h"

void kbn_matcher_add(kbn_matcher *matcher, kbn_candidate *candidate, const kbn_ontology *ontology) {
    if (!matcher->count++)
        matcher->index = kbn_index_new(ontology);
    candidate->number = kbn_index_add(matcher->index, candidate->filter);
    while (matcher->by_number.count <= candidate->number)
        KBN_APPEND(matcher->by_number, NULL);
    matcher->by_number.items[candidate->number] = candidate;
}

void kbn_matcher_remove(kbn_matcher *matcher, kbn_candidate *candidate) {
    if (!candidate->filter)
        return;
    kbn_index_remove(matcher->index, candidate->number);
    kbn_filter_free(candidate->filter);
    candidate->filter = NULL;
    if (--matcher->count)
        return;
    kbn_index_free(matcher->index);
    free(matcher->by_number.items);
    free(matcher->found.items);
    *matcher = (kbn_matcher){0};
}

const kbn_candidates *kbn_matcher_find(kbn_matcher *matcher, const char *topic, kbn_content *content) {
    matcher->found.count = 0;
    if (!matcher->count)
        return &matcher->found;
    const kbn_filter_numbers *numbers = kbn_index_match(matcher->index, content);
    KBN_EACH (number, *numbers) {
        kbn_candidate *candidate = matcher->by_number.items[*number];
        if (kbn_topic_matches(candidate->wish.topic, topic))
            KBN_APPEND(matcher->found, candidate);
    }
    return &matcher->found;
}

static char *get_text(kbn_cursor *in) {
    kbn_cursor text = kbn_get_bytes(in);
    return kbn_strndup((const char *)text.at, kbn_cursor_left(text));
}

void kbn_content_of(const kbn_message *message, kbn_content *content) {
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
