#include "parser.h"

#include <ctype.h>
#include <string.h>

#include "kbn/base/text.h"

enum { MAX_LANGUAGE = 128 };

bool kbn_parser_has_room(kbn_rdf_parser *parser) {
    return parser->terms->lexicon.bytes <= KBN_MAX_RDF_TEXT ||
           kbn_fail_as(parser->err, KBN_FAULT_TOO_LARGE, "the terms are over the limit of %d MiB",
                       KBN_MAX_RDF_TEXT >> 20);
}

bool kbn_parser_check_depth(kbn_rdf_parser *parser, int depth) {
    return depth <= KBN_MAX_RDF_NESTING ||
           kbn_fail_as(parser->err, KBN_FAULT_TOO_LARGE, "the nesting is deeper than the limit of %d",
                       KBN_MAX_RDF_NESTING);
}

kbn_rdf_id kbn_parser_iri(kbn_rdf_parser *parser, const char *base, const char *reference) {
    if (!kbn_parser_has_room(parser) || !kbn_iri_resolve(base, reference, &parser->iri, parser->err))
        return 0;
    return kbn_rdf_iri(parser->terms, parser->iri.data);
}

kbn_rdf_id kbn_parser_blank(kbn_rdf_parser *parser, const char *label) {
    size_t length = strlen(label);
    if (parser->reading->shared_labels)
        return kbn_rdf_intern(parser->terms,
                              (kbn_rdf_term){.kind = KBN_RDF_BLANK, .text = label, .length = length});
    uint32_t number = kbn_lexicon_add(&parser->labels, label, length);
    if (number > parser->blanks.count)
        KBN_APPEND(parser->blanks, kbn_rdf_new_blank(parser->terms));
    return parser->blanks.items[number - 1];
}

static bool is_language(const char *tag) {
    bool first = true;
    for (const char *at = tag; *at; at++) {
        first = first && *at != '-';
        if (*at == '-' ? at == tag || !isalnum((unsigned char)at[1])
                       : !isalpha((unsigned char)*at) && (first || !isdigit((unsigned char)*at)))
            return false;
    }
    return true;
}

kbn_rdf_id kbn_parser_literal(kbn_rdf_parser *parser, const char *text, size_t length, kbn_rdf_id datatype,
                              const char *language) {
    if (language && strlen(language) > MAX_LANGUAGE)
        return kbn_fail(parser->err, "a language tag is over the limit of %d bytes", MAX_LANGUAGE);
    if (language && !is_language(language))
        return kbn_fail(parser->err, "\"%.40s\" is not a language tag, such as en-GB", language);
    /* serd lets the escape of a surrogate through. */
    if (!kbn_utf8_valid(text, length))
        return kbn_fail(parser->err,
                        "a string is not valid Unicode; write one \\U escape for two surrogates");
    return kbn_rdf_intern(parser->terms, (kbn_rdf_term){.kind = KBN_RDF_LITERAL,
                                                        .text = text,
                                                        .length = length,
                                                        .datatype = datatype,
                                                        .language = language});
}

bool kbn_parser_emit(kbn_rdf_parser *parser, kbn_rdf_id subject, kbn_rdf_id predicate, kbn_rdf_id object) {
    return subject && predicate && object && kbn_parser_has_room(parser) &&
           parser->reading->on_triple(parser->reading->context, (kbn_triple){subject, predicate, object},
                                      parser->err);
}
