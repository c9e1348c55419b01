/* sparql.h: what the parts of the query parser share.
 * After an error each function still returns something harmless, and the whole query is thrown away. */
#pragma once

#include "kbn/base/table.h"
#include "syntax.h"
#include "tokens.h"

typedef struct {
    kbn_tokens tokens;
    kbn_stream_query *query;
    const kbn_rdf_graph *known_prefixes; /* It may be NULL. */
    kbn_table prefixes;                  /* It maps prefixes to their IRIs. */
    kbn_table variables;                 /* It maps names and labels to their entries in query->names. */
    int depth;
    size_t clauses;
    uint32_t graph;       /* The graph of the triples that are being read. */
    unsigned graphs_used; /* Each graph has a bit. */
    bool in_pattern, may_aggregate;
} kbn_sparql;

/* ---- sparql_terms.c ---- */

/* Returns false if the nesting is too deep. Either way, the caller takes one off `depth` when it is done. */
bool kbn_sparql_descend(kbn_sparql *parser);
bool kbn_sparql_at_iri(const kbn_sparql *parser);
const char *kbn_sparql_iri(kbn_sparql *parser);
uint32_t kbn_sparql_variable(kbn_sparql *parser); /* It also reads a blank node's label. */
uint32_t kbn_sparql_new_variable(kbn_sparql *parser);
uint32_t kbn_sparql_add_constant(kbn_sparql *parser, kbn_stream_term term);
/* Reads an IRI or a literal, if one is next. */
bool kbn_sparql_constant(kbn_sparql *parser, uint32_t *index);
/* Refuses the current token if it is a part of SPARQL that we lack. */
void kbn_sparql_refuse_unsupported(kbn_sparql *parser);

/* ---- sparql_expressions.c ---- */

kbn_expression *kbn_sparql_expression(kbn_sparql *parser);
/* Reads an expression in brackets, or a call, as after FILTER. */
kbn_expression *kbn_sparql_constraint(kbn_sparql *parser);
bool kbn_sparql_at_constraint(const kbn_sparql *parser);

/* ---- sparql_patterns.c ---- */

kbn_sparql_clause *kbn_sparql_group(kbn_sparql *parser);

/* ---- sparql_scopes.c ---- */

/* Refuses a pattern whose meaning depends on a variable that the network cannot show it. */
void kbn_sparql_check_scopes(kbn_sparql *parser, const kbn_sparql_clause *group);

/* ---- sparql_windows.c ---- */

void kbn_sparql_window(kbn_sparql *parser, const char *name, const char *source);
/* Call this once all windows are read. It adds the default window if there is none, and sets the query's
 * timing. */
void kbn_sparql_settle_windows(kbn_sparql *parser, const kbn_stream_defaults *defaults);
