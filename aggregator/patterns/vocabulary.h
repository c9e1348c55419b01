/* vocabulary.h: the ontology of patterns, the IRIs of brokers and links, and the mesh file as triples. */
#pragma once

#include "kbn/knowledge/stream.h"
#include "kbn/model/mesh.h"

#define KBN_NS "urn:kbn:v1:"
#define KBN_LABEL_NS "urn:kbn:label:"

extern const char kbn_ontology_text[]; /* This is the text of kbn.ttl. */

/* Returns the IRI of a link, or of a broker if only `from` is set. It lives in `arena`. */
KBN_NONNULL const char *kbn_subject_iri(const kbn_link_key *subject, kbn_arena *arena);
/* Does the reverse. Returns false for a term that is no such IRI. */
bool kbn_subject_of_term(const kbn_stream_term *term, kbn_arena *arena, kbn_link_key *subject);
/* Appends a term as people read it: a link as "a -> b", and a broker or a word of ours by its name. */
void kbn_term_describe(const kbn_stream_term *term, kbn_buffer *out);

/* Appends one of our own triples as a line of N-Triples. */
void kbn_triple_write(const kbn_stream_triple *triple, kbn_buffer *out);

/* Appends, as Turtle, the ontology and what the mesh file says of brokers and links. `mesh` may be NULL. */
void kbn_background_graph_write(const kbn_mesh *mesh, kbn_buffer *out);
/* Adds the same to a graph, with all that follows from it. */
bool kbn_background_graph_load(const kbn_mesh *mesh, kbn_rdf_graph *graph, kbn_error *err);
