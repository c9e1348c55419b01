/* vocabulary.h: a scenario's ontology, real or made up, and its terms by sort. */
#pragma once

#include "kbn/knowledge/ontology.h"
#include "scenario.h"

typedef KBN_ARRAY(kbn_term) kbn_term_pool;

typedef struct {
    kbn_ontology *ontology;
    double load_ms;
    kbn_term_pool pools[KBN_FIELD_TYPES]; /* They hold classes, properties and instances, shuffled. */
} kbn_vocabulary;

/* Appends the made-up ontology as Turtle. */
void kbn_vocabulary_write(const kbn_scenario *scenario, kbn_buffer *turtle);
bool kbn_vocabulary_load(const kbn_scenario *scenario, kbn_vocabulary *vocabulary, kbn_error *err);
void kbn_vocabulary_free(kbn_vocabulary *vocabulary);
