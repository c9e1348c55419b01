/* ontology.h: some ontology files, reasoned over once, so that every question is a look-up.
 * It never changes, so any number of threads may read it. */
#pragma once

#include "kbn/knowledge/rdf.h"
#include "kbn/model/mesh.h"

/* A query names the fields of a message in this namespace. */
#define KBN_FIELD_NS "urn:kbn:field:"

typedef struct kbn_ontology kbn_ontology;

/* A term stands for an IRI that the ontology mentions, from 1 to kbn_ontology_size(). */
typedef uint32_t kbn_term;
enum { KBN_NO_TERM = 0 };

/* A list in ascending order, which belongs to the ontology. */
typedef struct {
    const kbn_term *items;
    size_t count;
} kbn_terms;

/* Reads the files and computes their closure. With no files, the ontology knows no term. `prefixes` win over
 * those that the files declare. An error names file and line. */
kbn_ontology *kbn_ontology_load(const kbn_strings *paths, const kbn_prefix *prefixes, size_t prefix_count,
                                kbn_error *err);
/* Loads an ontology that also keeps its graph, for kbn_ontology_graph(). */
kbn_ontology *kbn_ontology_load_whole(const kbn_strings *paths, const kbn_prefix *prefixes,
                                      size_t prefix_count, kbn_error *err);
/* Loads an ontology from Turtle in memory, and keeps its graph. */
kbn_ontology *kbn_ontology_parse(const char *turtle, kbn_error *err);
void kbn_ontology_free(kbn_ontology *ontology); /* Accepts NULL. */

/* Returns the closure of all triples, with all prefixes and "field". It is NULL unless the graph was kept. */
const kbn_rdf_graph *kbn_ontology_graph(const kbn_ontology *ontology);
size_t kbn_ontology_size(const kbn_ontology *ontology);
/* The digest is equal for two ontologies that answer every question below alike, whatever their files look
 * like. */
kbn_uuid kbn_ontology_digest(const kbn_ontology *ontology);

/* Looks up a value from a message: a full IRI, in angle brackets or not, or a prefixed name. It returns
 * KBN_NO_TERM for anything else. */
kbn_term kbn_ontology_find(const kbn_ontology *ontology, const char *text, size_t length);
/* Looks up a term from a filter. The error names the unknown prefix or term, and suggests a near one. */
bool kbn_ontology_resolve(const kbn_ontology *ontology, const char *text, kbn_term *term, kbn_error *err);
const char *kbn_ontology_iri(const kbn_ontology *ontology, kbn_term term);

/* Returns every C for which `term` IS_A C: itself, what lies above it in the class or property hierarchy, and
 * the classes that it is an instance of. */
kbn_terms kbn_ontology_kinds(const kbn_ontology *ontology, kbn_term term);
bool kbn_ontology_is_a(const kbn_ontology *ontology, kbn_term term, kbn_term kind);
/* Returns whether all that IS_A `kind` also IS_A `wider`. */
bool kbn_ontology_includes(const kbn_ontology *ontology, kbn_term wider, kbn_term kind);
/* Returns every x for which the triple (x, property, object) is entailed. */
kbn_terms kbn_ontology_subjects(const kbn_ontology *ontology, kbn_term property, kbn_term object);

bool kbn_terms_has(kbn_terms terms, kbn_term term);
