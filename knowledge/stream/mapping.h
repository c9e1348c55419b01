/* mapping.h: a [mapping] of the mesh file, with its prefixes expanded and its forms taken apart. */
#pragma once

#include "kbn/knowledge/rdf.h"
#include "kbn/model/mesh.h"

/* Some text, and then the value of a field, unless that is NULL. */
typedef struct {
    const char *text, *field;
} kbn_form_piece;

/* How a term is made from a message. */
typedef struct {
    enum {
        KBN_FORM_NONE,
        KBN_FORM_VALUE, /* {FIELD}: a literal */
        KBN_FORM_NAMED, /* <{FIELD}>: the IRI or prefixed name that the field holds */
        KBN_FORM_IRI,   /* ex:NAME or <IRI>, with any fields in it */
    } kind;
    kbn_form_piece *pieces;
    size_t count;
} kbn_form;

/* Whether it is an IRI with no field in it. */
bool kbn_form_is_fixed(const kbn_form *form);

typedef struct {
    kbn_form property, object;
} kbn_mapped_triple;

typedef struct {
    const char *topic;
    kbn_form subject, time;
    kbn_mapped_triple *triples;
    size_t count;
} kbn_mapping;

/* The result lives in `arena`, and borrows from `spec`. */
kbn_mapping kbn_mapping_compile(const kbn_mapping_spec *spec, const kbn_rdf_graph *prefixes, kbn_arena *arena,
                                kbn_problems *problems);
