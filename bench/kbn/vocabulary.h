/* vocabulary.h: a scenario's ontology, real or made up, and its terms by sort. */
#pragma once

#include "kbn/knowledge/ontology.h"
#include "scenario.h"

typedef KBN_ARRAY(kbn_term) kbn_term_pool;

typedef struct {
    kbn_ontology *ontology;
    double load_ms;
    kbn_term_pool pools[KBN_FIELD_TYPES]; /* of classes, properties and instances, in a random order */
} kbn_vocabulary;

void kbn_vocabulary_write(const kbn_scenario *scenario, kbn_buffer *turtle); /* The made-up one. */
bool kbn_vocabulary_load(const kbn_scenario *scenario, kbn_vocabulary *vocabulary, kbn_error *err);
void kbn_vocabulary_free(kbn_vocabulary *vocabulary);
