/* entail.h: the network in front of the Rete. It takes a triple to the leaves that it and its
 * consequences may match.
 *
 * Its nodes are properties and classes. It is compiled from a closed schema, and keeps only the edges that
 * lead to a pattern. So a class goes in one step to those that the query names, however many lie between. */
#pragma once

#include "aliases.h"
#include "rete.h"

typedef KBN_ARRAY(kbn_rete_node *) kbn_leaves;

typedef struct {
    kbn_symbol *terms[3];
    bool classified; /* The superclasses of its class are pending already. */
} kbn_consequence;

typedef struct {
    kbn_rete *rete;
    kbn_symbol *type;
    kbn_leaves open_leaves; /* These have a variable for the predicate. */
    bool every_class;       /* Some pattern or edge takes any class. */
    bool infers_types;      /* Some property is below rdf:type, or is its inverse. */
    kbn_aliases aliases;    /* The classes that only stand for another. */
    KBN_ARRAY(kbn_entail_node *) nodes;
    KBN_ARRAY(kbn_consequence) pending;
} kbn_entail;

/* The graph that a triple belongs to, and the time for which it does. */
typedef struct {
    uint32_t graph;
    kbn_span span;
    int64_t expires_ms;
} kbn_triple_scope;

/* Builds the network in front of the leaves of `rete`. `schema` may be NULL. */
void kbn_entail_compile(kbn_entail *entail, kbn_rete *rete, const kbn_rdf_graph *schema);
void kbn_entail_free(kbn_entail *entail);

/* Prefetches what kbn_entail_admit() will read for this triple. */
void kbn_entail_prefetch(const kbn_entail *entail, const kbn_stream_triple *triple);
/* Returns false if the triple can match nothing. Otherwise the caller must release the three symbols. */
bool kbn_entail_admit(kbn_entail *entail, const kbn_stream_triple *triple, kbn_symbol *symbols[3]);
/* Gives an admitted triple and its consequences to the leaves that they may match. */
void kbn_entail_take(kbn_entail *entail, kbn_symbol *const triple[3], kbn_triple_scope scope);
/* Gives each triple to the leaves of the default graph, for ever and without its consequences. */
void kbn_entail_load(kbn_entail *entail, const kbn_rdf_graph *background);
