/* ontology.h: some ontology files, reasoned over once, so that every question is a look-up.
 * It never changes, so any number of threads may read it. */
#pragma once

#include "kbn/knowledge/rdf.h"
#include "kbn/model/mesh.h"

/* For the fields of a message, in a query. */
#define KBN_FIELD_NS "urn:kbn:field:"

typedef struct kbn_ontology kbn_ontology;

/* Stands for an IRI that the ontology mentions, from 1 to kbn_ontology_size(). */
typedef uint32_t kbn_term;
enum { KBN_NO_TERM = 0 };

/* Rising. It belongs to the ontology. */
typedef struct {
    const kbn_term *items;
    size_t count;
} kbn_terms;

/* With no files it knows no term. `prefixes` win over those that the files declare. An error names file and
 * line. */
kbn_ontology *kbn_ontology_load(const kbn_strings *paths, const kbn_prefix *prefixes, size_t prefix_count,
                                kbn_error *err);
/* The same, and it keeps its graph. */
kbn_ontology *kbn_ontology_load_whole(const kbn_strings *paths, const kbn_prefix *prefixes,
                                      size_t prefix_count, kbn_error *err);
/* The same from Turtle in memory. */
kbn_ontology *kbn_ontology_parse(const char *turtle, kbn_error *err);
void kbn_ontology_free(kbn_ontology *ontology); /* Accepts NULL. */

/* All triples, closed, and all prefixes, with "field" among them. NULL unless it was kept. */
const kbn_rdf_graph *kbn_ontology_graph(const kbn_ontology *ontology);
size_t kbn_ontology_size(const kbn_ontology *ontology);
/* Equal for two ontologies that answer every question below alike, whatever their files look like. */
kbn_uuid kbn_ontology_digest(const kbn_ontology *ontology);

/* For a value in a message: a full IRI, in angle brackets or not, or a prefixed name. Else KBN_NO_TERM. */
kbn_term kbn_ontology_find(const kbn_ontology *ontology, const char *text, size_t length);
/* The same for a filter. The error names the unknown prefix or term, and suggests a near one. */
bool kbn_ontology_resolve(const kbn_ontology *ontology, const char *text, kbn_term *term, kbn_error *err);
const char *kbn_ontology_iri(const kbn_ontology *ontology, kbn_term term);

/* Every C for which `term` IS_A C: itself, what lies above it in the class or property hierarchy, and the
 * classes that it is an instance of. */
kbn_terms kbn_ontology_kinds(const kbn_ontology *ontology, kbn_term term);
bool kbn_ontology_is_a(const kbn_ontology *ontology, kbn_term term, kbn_term kind);
/* Whether all that IS_A `kind` also IS_A `wider`. */
bool kbn_ontology_includes(const kbn_ontology *ontology, kbn_term wider, kbn_term kind);
/* Every x for which the triple (x, property, object) is entailed. */
kbn_terms kbn_ontology_subjects(const kbn_ontology *ontology, kbn_term property, kbn_term object);

bool kbn_terms_has(kbn_terms terms, kbn_term term);
