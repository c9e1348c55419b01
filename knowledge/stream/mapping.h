/* mapping.h: a [mapping] of the mesh file, with its prefixes expanded and its templates parsed. */
#pragma once

#include "kbn/knowledge/rdf.h"
#include "kbn/model/mesh.h"

/* Some text, and then the value of a field, unless that is NULL. */
typedef struct {
    const char *text, *field;
} kbn_template_segment;

/* How a term is made from a message. */
typedef struct {
    enum {
        KBN_TEMPLATE_NONE,
        KBN_TEMPLATE_VALUE, /* {FIELD} makes a literal. */
        KBN_TEMPLATE_NAMED, /* <{FIELD}> makes the IRI that the field holds, in full or prefixed. */
        KBN_TEMPLATE_IRI,   /* ex:NAME or <IRI> makes an IRI, and may have fields in it. */
    } kind;
    kbn_template_segment *segments;
    size_t count;
} kbn_term_template;

/* Returns whether the template is an IRI with no field in it. */
bool kbn_template_is_fixed(const kbn_term_template *term_template);

typedef struct {
    kbn_term_template property, object;
} kbn_mapped_triple;

typedef struct {
    const char *topic;
    kbn_term_template subject, time;
    kbn_mapped_triple *triples;
    size_t count;
} kbn_mapping;

/* The result lives in `arena`, and borrows from `spec`. */
kbn_mapping kbn_mapping_compile(const kbn_mapping_spec *spec, const kbn_rdf_graph *prefixes, kbn_arena *arena,
                                kbn_problems *problems);
