/* facts.h: prints triples for other tools to read. */
#pragma once

#include "kbn/knowledge/stream.h"

typedef enum { KBN_AS_RDF, KBN_AS_CSV, KBN_AS_ASP, KBN_FACT_FORMATS } kbn_fact_format;
#define KBN_TIMELESS INT64_MIN

/* Set `format`, and leave the rest zeroed. */
typedef struct {
    kbn_fact_format format;
    size_t count;
    kbn_rdf_terms terms;
    kbn_buffer line, term;
} kbn_facts;

/* Prints one triple, with its time unless that is KBN_TIMELESS. */
void kbn_facts_print(kbn_facts *facts, int64_t time_ms, kbn_stream_triple triple);
void kbn_facts_free(kbn_facts *facts);
