/* A term's word in the lexicon is its kind, its datatype, its language with a NUL, and its text. */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "kbn/knowledge/rdf.h"

static const char *const vocabulary[KBN_RDF_FIRST_FREE_ID] = {
    [KBN_RDF_TYPE] = KBN_RDF_NS "type",
    [KBN_RDFS_SUBCLASS] = KBN_RDFS_NS "subClassOf",
    [KBN_RDFS_SUBPROPERTY] = KBN_RDFS_NS "subPropertyOf",
    [KBN_RDFS_DOMAIN] = KBN_RDFS_NS "domain",
    [KBN_RDFS_RANGE] = KBN_RDFS_NS "range",
    [KBN_OWL_INVERSE] = KBN_OWL_NS "inverseOf",
    [KBN_OWL_SYMMETRIC] = KBN_OWL_NS "SymmetricProperty",
    [KBN_OWL_TRANSITIVE] = KBN_OWL_NS "TransitiveProperty",
    [KBN_OWL_EQUIVALENT_CLASS] = KBN_OWL_NS "equivalentClass",
    [KBN_OWL_EQUIVALENT_PROPERTY] = KBN_OWL_NS "equivalentProperty",
    [KBN_XSD_STRING] = KBN_XSD_NS "string",
};

kbn_rdf_terms kbn_rdf_terms_make(void) {
    kbn_rdf_terms terms = {0};
    for (size_t id = 1; id < KBN_COUNT(vocabulary); id++)
        kbn_rdf_iri(&terms, vocabulary[id]);
    return terms;
}

void kbn_rdf_terms_free(kbn_rdf_terms *terms) {
    kbn_lexicon_free(&terms->lexicon);
    kbn_buffer_free(&terms->key);
}

kbn_rdf_id kbn_rdf_intern(kbn_rdf_terms *terms, kbn_rdf_term term) {
    kbn_buffer *key = &terms->key;
    kbn_rdf_id datatype = term.datatype == KBN_XSD_STRING ? 0 : term.datatype;
    kbn_buffer_truncate(key, 0);
    kbn_buffer_add_char(key, (char)term.kind);
    kbn_buffer_add(key, &datatype, sizeof datatype);
    for (const char *at = term.language; at && *at; at++)
        kbn_buffer_add_char(key, (char)tolower((unsigned char)*at));
    kbn_buffer_add_char(key, '\0');
    kbn_buffer_add(key, term.text, term.length);
    return kbn_lexicon_add(&terms->lexicon, key->data, key->size);
}

kbn_rdf_id kbn_rdf_iri(kbn_rdf_terms *terms, const char *iri) {
    return kbn_rdf_intern(terms, (kbn_rdf_term){.kind = KBN_RDF_IRI, .text = iri, .length = strlen(iri)});
}

kbn_rdf_id kbn_rdf_new_blank(kbn_rdf_terms *terms) {
    for (size_t known = terms->lexicon.words.count;;) {
        char label[32];
        size_t length = (size_t)snprintf(label, sizeof label, "genid%" PRIu64, ++terms->blanks);
        kbn_rdf_id id =
            kbn_rdf_intern(terms, (kbn_rdf_term){.kind = KBN_RDF_BLANK, .text = label, .length = length});
        if (id > known)
            return id;
    }
}

kbn_rdf_kind kbn_rdf_kind_of(const kbn_rdf_terms *terms, kbn_rdf_id id) {
    return (kbn_rdf_kind)terms->lexicon.words.items[id - 1].bytes[0];
}

kbn_rdf_term kbn_rdf_term_of(const kbn_rdf_terms *terms, kbn_rdf_id id) {
    const kbn_word *word = &terms->lexicon.words.items[id - 1];
    kbn_rdf_term term = {.kind = kbn_rdf_kind_of(terms, id)};
    memcpy(&term.datatype, word->bytes + 1, sizeof term.datatype);
    const char *language = word->bytes + 1 + sizeof term.datatype;
    term.language = *language ? language : NULL;
    term.text = language + strlen(language) + 1;
    term.length = (size_t)(word->bytes + word->size - term.text);
    return term;
}

static void write_string(kbn_rdf_term term, kbn_buffer *out) {
    static const char special[] = "\"\\\n\r\t\b\f", escapes[] = "\"\\nrtbf";
    kbn_buffer_add_char(out, '"');
    for (size_t i = 0; i < term.length; i++) {
        unsigned char byte = (unsigned char)term.text[i];
        const char *found = byte ? strchr(special, byte) : NULL;
        if (found)
            kbn_buffer_printf(out, "\\%c", escapes[found - special]);
        else if (byte < ' ' || byte == 0x7f)
            kbn_buffer_printf(out, "\\u%04X", byte);
        else
            kbn_buffer_add_char(out, (char)byte);
    }
    kbn_buffer_add_char(out, '"');
}

void kbn_rdf_write_term(const kbn_rdf_terms *terms, kbn_rdf_id id, kbn_buffer *out) {
    kbn_rdf_term term = kbn_rdf_term_of(terms, id);
    if (term.kind == KBN_RDF_IRI)
        kbn_buffer_printf(out, "<%s>", term.text);
    else if (term.kind == KBN_RDF_BLANK)
        kbn_buffer_printf(out, "_:%s", term.text);
    else
        write_string(term, out);
    if (term.language)
        kbn_buffer_printf(out, "@%s", term.language);
    if (term.datatype)
        kbn_buffer_printf(out, "^^<%s>", kbn_rdf_term_of(terms, term.datatype).text);
}

void kbn_rdf_write_triple(const kbn_rdf_terms *terms, kbn_triple triple, kbn_buffer *out) {
    const kbn_rdf_id parts[] = {triple.subject, triple.predicate, triple.object};
    for (size_t i = 0; i < KBN_COUNT(parts); i++) {
        kbn_rdf_write_term(terms, parts[i], out);
        kbn_buffer_add_char(out, ' ');
    }
    kbn_buffer_add_text(out, ".\n");
}
