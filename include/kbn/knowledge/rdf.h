/* rdf.h: RDF terms as numbers, sets of triples, the three syntaxes, and entailment.
 * Nothing here fetches a URL, or opens a file that the caller did not name. */
#pragma once

#include "kbn/base/buffer.h"
#include "kbn/base/error.h"
#include "kbn/knowledge/lexicon.h"

enum {
    KBN_MAX_RDF_FILE = 64 << 20,
    KBN_MAX_RDF_NESTING = 128,
    KBN_MAX_IRI = 8192,
    KBN_MAX_RDF_TEXT = 128 << 20, /* This bounds all distinct terms and prefixes together. */
    KBN_MAX_TRIPLES = 1000000,    /* This bounds one graph, entailed triples included. */
    KBN_MAX_INFERENCES = 10000000,
    KBN_MAX_XML_ENTITY = 8192,
    KBN_MAX_XML_NODES = 1000000,
};

#define KBN_RDF_NS "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
#define KBN_RDFS_NS "http://www.w3.org/2000/01/rdf-schema#"
#define KBN_OWL_NS "http://www.w3.org/2002/07/owl#"
#define KBN_XSD_NS "http://www.w3.org/2001/XMLSchema#"

/* Two terms of one kbn_rdf_terms are the same term just when their ids are equal. 0 is none. */
typedef uint32_t kbn_rdf_id;

/* These have the same id everywhere. */
enum {
    KBN_RDF_TYPE = 1,
    KBN_RDFS_SUBCLASS,
    KBN_RDFS_SUBPROPERTY,
    KBN_RDFS_DOMAIN,
    KBN_RDFS_RANGE,
    KBN_OWL_INVERSE,
    KBN_OWL_SYMMETRIC,
    KBN_OWL_TRANSITIVE,
    KBN_OWL_EQUIVALENT_CLASS,
    KBN_OWL_EQUIVALENT_PROPERTY,
    KBN_XSD_STRING,
    KBN_RDF_FIRST_FREE_ID,
};

typedef enum { KBN_RDF_IRI, KBN_RDF_BLANK, KBN_RDF_LITERAL } kbn_rdf_kind;

typedef struct {
    kbn_rdf_kind kind;
    const char *text; /* It is the IRI, the label or the lexical form, and may hold NULs. */
    size_t length;
    kbn_rdf_id datatype;  /* It is 0 for a string, with a language or without. */
    const char *language; /* It is in lower case, or NULL. */
} kbn_rdf_term;

/* A table of terms, which only grows. To forget terms, intern those still in use into a new one. */
typedef struct {
    kbn_lexicon lexicon;
    kbn_buffer key;
    uint64_t blanks; /* It counts the nodes that kbn_rdf_new_blank() has made. */
} kbn_rdf_terms;

kbn_rdf_terms kbn_rdf_terms_make(void);
void kbn_rdf_terms_free(kbn_rdf_terms *terms);
kbn_rdf_id kbn_rdf_intern(kbn_rdf_terms *terms, kbn_rdf_term term); /* Copies the term. */
kbn_rdf_id kbn_rdf_iri(kbn_rdf_terms *terms, const char *iri);
kbn_rdf_id kbn_rdf_new_blank(kbn_rdf_terms *terms);
/* The result's strings end in a NUL, and last as long as `terms`. */
kbn_rdf_term kbn_rdf_term_of(const kbn_rdf_terms *terms, kbn_rdf_id id);
kbn_rdf_kind kbn_rdf_kind_of(const kbn_rdf_terms *terms, kbn_rdf_id id); /* It is quicker than the above. */

typedef struct {
    kbn_rdf_id subject, predicate, object;
} kbn_triple;

/* Both append N-Triples. A triple is a whole line. */
void kbn_rdf_write_term(const kbn_rdf_terms *terms, kbn_rdf_id id, kbn_buffer *out);
void kbn_rdf_write_triple(const kbn_rdf_terms *terms, kbn_triple triple, kbn_buffer *out);

/* Replaces `out` with `reference` as seen from `base`, by RFC 3986. `base` may be NULL. Fails unless that
 * gives an absolute IRI. */
bool kbn_iri_resolve(const char *base, const char *reference, kbn_buffer *out, kbn_error *err);

/* ---- Syntaxes ---- */

typedef struct kbn_rdf_graph kbn_rdf_graph;

typedef enum { KBN_TURTLE, KBN_NTRIPLES, KBN_RDFXML } kbn_rdf_syntax;

typedef struct {
    kbn_rdf_syntax syntax;
    const char *base; /* It may be NULL. */
    /* A blank node's label means the same node as in other calls, as along a stream. Else each is new. */
    bool shared_labels;
    bool (*on_triple)(void *context, kbn_triple triple, kbn_error *err);
    void (*on_prefix)(void *context, const char *name, const char *iri); /* It may be NULL. */
    void *context;
    const kbn_rdf_graph *prefixes; /* Turtle may use its prefixes without declaring them. It may be NULL. */
} kbn_rdf_reading;

/* Reads UTF-8, or for XML what it declares. On failure `*line` says where, and some triples may have come. */
bool kbn_rdf_parse(kbn_rdf_terms *terms, const kbn_rdf_reading *reading, const char *text, size_t size,
                   int *line, kbn_error *err);

/* ---- Graphs ---- */

struct kbn_rdf_graph {
    kbn_rdf_terms terms;
    KBN_ARRAY(kbn_triple) triples; /* They are distinct, and in the order in which they were added. */
    kbn_triple *slots;             /* A hash set of the same triples, which is at most half full. */
    size_t slot_count;
    kbn_lexicon prefixes;         /* The names of the prefixes. The first declaration counts. */
    KBN_ARRAY(kbn_rdf_id) spaces; /* The namespace IRI of each prefix. */
};

kbn_rdf_graph kbn_rdf_graph_make(void);
void kbn_rdf_graph_free(kbn_rdf_graph *graph);
#define KBN_AUTO_RDF_GRAPH KBN_AUTO(kbn_rdf_graph_free) kbn_rdf_graph

/* Fails only when the graph is full. */
bool kbn_rdf_graph_add(kbn_rdf_graph *graph, kbn_triple triple, kbn_error *err);
/* Prefetches the triple's slot into the cache, for a caller that adds it about that many triples later. */
enum { KBN_TRIPLES_AHEAD = 32 };
void kbn_rdf_graph_prefetch(const kbn_rdf_graph *graph, kbn_triple triple);
/* Keeps only the first `count` of `triples`, which the caller may have changed. */
void kbn_rdf_graph_truncate(kbn_rdf_graph *graph, size_t count);
void kbn_rdf_graph_declare(kbn_rdf_graph *graph, const char *prefix, const char *iri);
/* Returns the namespace of a prefix, which is given without its colon. The result is NULL if it is not
 * declared, or there is no graph. */
const char *kbn_rdf_graph_space(const kbn_rdf_graph *graph, const char *prefix, size_t length);
/* Adds a document, whose syntax is told by the extension of `name`, and else by its content.
 * Errors start with "NAME:LINE: ". */
bool kbn_rdf_graph_parse(kbn_rdf_graph *graph, const char *name, const char *base, const char *bytes,
                         size_t size, kbn_error *err);
/* Adds a document from a file, or standard input for "-". Without `base`, the file's own IRI is the base. */
bool kbn_rdf_graph_read(kbn_rdf_graph *graph, const char *path, const char *base, kbn_error *err);

/* ---- Entailment ---- */

typedef enum {
    KBN_ENTAIL_BASIC, /* The rules rdfs2, 3, 5, 7, 9 and 11, with inverse and symmetric properties. */
    KBN_ENTAIL_FULL,  /* It adds equivalent classes and properties, and transitive properties. */
} kbn_entailment;

/* What follows from each triple (s, property, o). */
typedef struct {
    enum {
        KBN_INFER_SUBJECT_TYPE, /* s rdf:type other */
        KBN_INFER_OBJECT_TYPE,  /* o rdf:type other */
        KBN_INFER_ALSO,         /* s other o */
        KBN_INFER_REVERSE,      /* o other s */
        KBN_INFER_CHAIN,        /* s property x, for each (o, other, x) */
    } kind;
    kbn_rdf_id property, other;
} kbn_inference;

/* Stores the inferences that a triple of a schema sets up, and returns their number. Those of the
 * vocabulary itself are not among them: the two hierarchies, and types up the class hierarchy. */
size_t kbn_inferences_of(kbn_triple triple, kbn_entailment level, kbn_inference found[2]);

/* Adds every triple that is entailed. No axiom is added, no literal becomes a subject, and only IRIs are
 * predicates. */
bool kbn_rdf_graph_close(kbn_rdf_graph *graph, kbn_entailment level, kbn_error *err);
