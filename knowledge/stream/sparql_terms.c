/* IRIs, literals and variables in a query. */
#include <ctype.h>
#include <string.h>

#include "sparql.h"
#include "xsd.h"

bool kbn_sparql_descend(kbn_sparql *parser) {
    if (++parser->depth > KBN_MAX_QUERY_DEPTH)
        kbn_tokens_fail(&parser->tokens, parser->tokens.start, "the nesting is deeper than the limit of %d",
                        KBN_MAX_QUERY_DEPTH);
    return !parser->tokens.failed;
}

void kbn_sparql_refuse_unsupported(kbn_sparql *parser) {
    static const struct {
        const char *word, *cause;
    } lacking[] = {
        {"CONSTRUCT", "CONSTRUCT is not supported; use SELECT"},
        {"DESCRIBE", "DESCRIBE is not supported; use SELECT"},
        {"INSERT", "updates are not supported"},
        {"DELETE", "updates are not supported"},
        {"SERVICE", "SERVICE is not supported; give the data as background"},
        {"SELECT", "subqueries are not supported"},
        {"VALUES", "VALUES is supported only between the braces"},
        {"EXISTS", "EXISTS is supported only as a whole filter: FILTER EXISTS { } or FILTER NOT EXISTS { }"},
    };
    for (size_t i = 0; i < KBN_COUNT(lacking); i++)
        if (kbn_tokens_at(&parser->tokens, lacking[i].word))
            kbn_tokens_fail(&parser->tokens, parser->tokens.start, "%s", lacking[i].cause);
}

static const char *space_of(const kbn_sparql *parser, const char *prefix, size_t length) {
    static const char *const usual[][2] = {
        {"rdf", KBN_RDF_NS}, {"rdfs", KBN_RDFS_NS}, {"owl", KBN_OWL_NS}, {"xsd", KBN_XSD_NS}};
    const char *declared = kbn_table_get(&parser->prefixes, prefix, length + 1);
    if (declared)
        return declared;
    const char *known = kbn_rdf_graph_space(parser->known_prefixes, prefix, length);
    if (known)
        return known;
    for (size_t i = 0; i < KBN_COUNT(usual); i++)
        if (strlen(usual[i][0]) == length && memcmp(usual[i][0], prefix, length) == 0)
            return usual[i][1];
    return NULL;
}

bool kbn_sparql_at_iri(const kbn_sparql *parser) {
    return parser->tokens.kind == KBN_TOKEN_IRI || parser->tokens.kind == KBN_TOKEN_PREFIXED;
}

const char *kbn_sparql_iri(kbn_sparql *parser) {
    kbn_tokens *tokens = &parser->tokens;
    const char *text = kbn_buffer_text(&tokens->value), *space = "";
    if (!kbn_sparql_at_iri(parser)) {
        kbn_tokens_expected(tokens, "an IRI");
    } else if (strlen(text) < tokens->value.size) {
        kbn_tokens_fail(tokens, tokens->start, "an IRI cannot hold a NUL");
    } else if (tokens->kind == KBN_TOKEN_PREFIXED) {
        size_t length = strcspn(text, ":");
        if (!(space = space_of(parser, text, length)))
            kbn_tokens_fail(tokens, tokens->start, "the prefix of %.100s is not declared; add a PREFIX line",
                            text);
        text += length + 1;
    }
    if (tokens->failed)
        return "";
    KBN_AUTO_FREE char *reference = kbn_format("%s%s", space, text);
    KBN_AUTO_BUFFER iri = {0};
    kbn_error err;
    if (!kbn_iri_resolve(parser->query->base, reference, &iri, &err))
        kbn_tokens_fail(tokens, tokens->start, "%s", err.text);
    kbn_tokens_next(tokens);
    return kbn_arena_strdup(&parser->query->arena, kbn_buffer_text(&iri));
}

uint32_t kbn_sparql_new_variable(kbn_sparql *parser) {
    if (parser->query->width < KBN_MAX_VARIABLES)
        return parser->query->width++;
    kbn_tokens_fail(&parser->tokens, parser->tokens.start,
                    "there are more variables, blank nodes and aggregates than the limit of %d",
                    KBN_MAX_VARIABLES);
    return 0;
}

uint32_t kbn_sparql_variable(kbn_sparql *parser) {
    kbn_tokens *tokens = &parser->tokens;
    if (tokens->kind != KBN_TOKEN_VARIABLE && tokens->kind != KBN_TOKEN_BLANK) {
        kbn_tokens_expected(tokens, "a variable");
        return 0;
    }
    const char *name = kbn_buffer_text(&tokens->value);
    const char **entry = kbn_table_get_text(&parser->variables, name);
    if (!entry) {
        entry = &parser->query->names[kbn_sparql_new_variable(parser)];
        kbn_table_put_text(&parser->variables, name, entry);
        if (tokens->kind == KBN_TOKEN_VARIABLE)
            *entry = kbn_arena_strdup(&parser->query->arena, name);
    }
    kbn_tokens_next(tokens);
    return (uint32_t)(entry - parser->query->names);
}

uint32_t kbn_sparql_add_constant(kbn_sparql *parser, kbn_stream_term term) {
    return (uint32_t)KBN_APPEND(parser->query->constants, term);
}

static kbn_stream_term read_string(kbn_sparql *parser) {
    kbn_tokens *tokens = &parser->tokens;
    kbn_arena *arena = &parser->query->arena;
    size_t length = tokens->value.size;
    kbn_stream_term term = {
        .kind = KBN_RDF_LITERAL,
        .text = memcpy(kbn_arena_alloc(arena, length + 1, 1), kbn_buffer_text(&tokens->value), length),
        .length = length};
    kbn_tokens_next(tokens);
    if (tokens->kind == KBN_TOKEN_LANGUAGE) {
        char *language = kbn_arena_strdup(arena, kbn_buffer_text(&tokens->value));
        for (char *at = language; *at; at++)
            *at = (char)tolower((unsigned char)*at);
        term.language = language;
        kbn_tokens_next(tokens);
    } else if (kbn_tokens_accept(tokens, "^^")) {
        term.datatype = kbn_sparql_iri(parser);
    }
    return term;
}

/* A sign that touches the digits is a part of the literal. */
static bool at_number(const kbn_tokens *tokens) {
    bool sign = kbn_tokens_at(tokens, "+") || kbn_tokens_at(tokens, "-");
    return tokens->kind == KBN_TOKEN_NUMBER ||
           (sign && isdigit((unsigned char)tokens->end[*tokens->end == '.']));
}

static kbn_stream_term read_number(kbn_sparql *parser) {
    kbn_tokens *tokens = &parser->tokens;
    const char *start = tokens->start;
    if (tokens->kind != KBN_TOKEN_NUMBER)
        kbn_tokens_next(tokens);
    const char *text = kbn_arena_strndup(&parser->query->arena, start, (size_t)(tokens->end - start));
    kbn_tokens_next(tokens);
    return kbn_stream_literal(text, kbn_xsd_datatype_of_number(text, strlen(text)));
}

bool kbn_sparql_constant(kbn_sparql *parser, uint32_t *index) {
    kbn_tokens *tokens = &parser->tokens;
    kbn_stream_term term;
    if (kbn_sparql_at_iri(parser))
        term = kbn_stream_iri(kbn_sparql_iri(parser));
    else if (tokens->kind == KBN_TOKEN_STRING)
        term = read_string(parser);
    else if (at_number(tokens))
        term = read_number(parser);
    else if (kbn_tokens_accept(tokens, "true"))
        term = kbn_stream_literal("true", KBN_XSD_NS "boolean");
    else if (kbn_tokens_accept(tokens, "false"))
        term = kbn_stream_literal("false", KBN_XSD_NS "boolean");
    else
        return false;
    *index = kbn_sparql_add_constant(parser, term);
    return true;
}
