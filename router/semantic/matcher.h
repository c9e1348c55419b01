/* matcher.h: finds which of many entries, each a topic filter and a content filter, a message matches. */
#pragma once

#include "kbn/knowledge/index.h"
#include "kbn/model/message.h"

/* It must not move while a matcher has it. */
typedef struct {
    const char *topic;
    kbn_filter *filter;
    void *owner;     /* for the caller */
    uint64_t id;     /* for the caller */
    uint32_t number; /* in the matcher's index */
} kbn_matcher_entry;
typedef KBN_ARRAY(kbn_matcher_entry *) kbn_matcher_entries;

/* Zeroed means empty. It holds no memory once its last entry is removed. */
typedef struct {
    kbn_index *index;
    size_t count;
    kbn_matcher_entries by_number, found;
} kbn_matcher;

/* Takes over the entry's filter. All filters in one matcher must be of `ontology`. */
void kbn_matcher_add(kbn_matcher *matcher, kbn_matcher_entry *entry, const kbn_ontology *ontology);
/* Frees the entry's filter. An entry without one is ignored. */
void kbn_matcher_remove(kbn_matcher *matcher, kbn_matcher_entry *entry);
/* The result is good until the next call on the matcher. */
const kbn_matcher_entries *kbn_matcher_find(kbn_matcher *matcher, const char *topic, kbn_content *content);

/* Points `content` at the message's topic, payload and user properties. */
void kbn_content_read_message(const kbn_message *message, kbn_content *content);
