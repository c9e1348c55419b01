/* parser.h: what the readers of the syntaxes share. */
#pragma once

#include "kbn/knowledge/rdf.h"

typedef struct {
    kbn_rdf_terms *terms;
    const kbn_rdf_reading *reading;
    kbn_lexicon labels;
    KBN_ARRAY(kbn_rdf_id) blanks; /* There is one for each label. */
    kbn_buffer iri;
    int line; /* The line of the error. */
    kbn_error *err;
} kbn_rdf_parser;

/* Those that make a term return 0 on failure, and kbn_parser_emit() then fails too. */
kbn_rdf_id kbn_parser_iri(kbn_rdf_parser *parser, const char *base, const char *reference);
kbn_rdf_id kbn_parser_blank(kbn_rdf_parser *parser, const char *label);
kbn_rdf_id kbn_parser_literal(kbn_rdf_parser *parser, const char *text, size_t length, kbn_rdf_id datatype,
                              const char *language);
bool kbn_parser_emit(kbn_rdf_parser *parser, kbn_rdf_id subject, kbn_rdf_id predicate, kbn_rdf_id object);
bool kbn_parser_has_room(kbn_rdf_parser *parser);
bool kbn_parser_check_depth(kbn_rdf_parser *parser, int depth);

bool kbn_parse_turtle(kbn_rdf_parser *parser, const char *text, size_t size); /* It reads N-Triples too. */
bool kbn_parse_rdfxml(kbn_rdf_parser *parser, const char *text, size_t size);
