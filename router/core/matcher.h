/* matcher.h: finds which of many wishes, each a topic filter and a filter, a message meets. */
#pragma once

#include "kbn/knowledge/index.h"
#include "kbn/model/message.h"
#include "wire/table.h"

/* It must not move while a matcher has it. */
typedef struct {
    kbn_wish wish;
    kbn_filter *filter;
    void *owner;
    uint64_t id; /* in samples */
    uint32_t number;
} kbn_candidate;
typedef KBN_ARRAY(kbn_candidate *) kbn_candidates;

/* Zeroed means empty. */
typedef struct {
    kbn_index *index;
    size_t count;
    kbn_candidates by_number, found;
} kbn_matcher;

/* Takes over the candidate's filter. All in one matcher must be of `ontology`. */
void kbn_matcher_add(kbn_matcher *matcher, kbn_candidate *candidate, const kbn_ontology *ontology);
void kbn_matcher_remove(kbn_matcher *matcher,
                        kbn_candidate *candidate); /* One without a filter is ignored. */
/* Good until the next call on the matcher. */
const kbn_candidates *kbn_matcher_find(kbn_matcher *matcher, const char *topic, kbn_content *content);

void kbn_content_of(const kbn_message *message, kbn_content *content);
