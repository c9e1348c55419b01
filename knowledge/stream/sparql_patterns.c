/* What stands between a query's braces. */
#include <string.h>

#include "kbn/base/text.h"
#include "sparql.h"

/* A group while it is read. */
typedef struct {
    kbn_sparql_clause *clause, **last;
} open_group;

/* A property, as one step of a path. */
typedef struct {
    kbn_pattern_term property;
    bool inverse;
} step;

typedef struct {
    step steps[8];
    size_t count;
} path;

static kbn_sparql_clause *make(kbn_sparql *parser, kbn_sparql_clause_kind kind, kbn_sparql_clause *first,
                               kbn_sparql_clause *second) {
    if (++parser->clauses > KBN_MAX_PATTERNS)
        kbn_tokens_fail(&parser->tokens, parser->tokens.start,
                        "there are more patterns, groups and filters than the limit of %d", KBN_MAX_PATTERNS);
    kbn_sparql_clause *made = kbn_arena_alloc(&parser->query->arena, 1, sizeof *made);
    *made = (kbn_sparql_clause){.kind = kind, .first = first, .second = second};
    if (kind <= KBN_CLAUSE_OPTIONAL)
        made->binds = (first ? first->binds : 0) | (second ? second->binds : 0);
    return made;
}

static void add(open_group *group, kbn_sparql_clause *clause) {
    *group->last = clause;
    group->last = &clause->next;
    group->clause->binds |= clause->binds;
}

/* ---- Triples ---- */

static void add_triple(kbn_sparql *parser, open_group *group, kbn_pattern_term subject,
                       kbn_pattern_term property, kbn_pattern_term object) {
    kbn_sparql_clause *triple = make(parser, KBN_CLAUSE_TRIPLE, NULL, NULL);
    memcpy(triple->terms, (kbn_pattern_term[]){subject, property, object}, sizeof triple->terms);
    triple->graph = parser->graph;
    parser->graphs_used |= 1U << parser->graph;
    for (size_t i = 0; i < KBN_COUNT(triple->terms); i++)
        if (triple->terms[i].is_variable)
            triple->binds |= kbn_variable_bit(triple->terms[i].index);
    add(group, triple);
}

static kbn_pattern_term named(kbn_sparql *parser, const char *iri) {
    return (kbn_pattern_term){.is_variable = false,
                              .index = kbn_sparql_add_constant(parser, kbn_stream_iri(iri))};
}

static kbn_pattern_term unnamed(kbn_sparql *parser) {
    return (kbn_pattern_term){.is_variable = true, .index = kbn_sparql_new_variable(parser)};
}

static bool at_property(const kbn_sparql *parser) {
    return parser->tokens.kind == KBN_TOKEN_VARIABLE || kbn_sparql_at_iri(parser) ||
           kbn_tokens_at(&parser->tokens, "a") || kbn_tokens_at(&parser->tokens, "^");
}

static void refuse_path(kbn_tokens *tokens) {
    kbn_tokens_fail(tokens, tokens->start,
                    "of property paths, only ^p and p/q of up to 8 steps are supported");
}

static path read_path(kbn_sparql *parser) {
    kbn_tokens *tokens = &parser->tokens;
    if (tokens->kind == KBN_TOKEN_VARIABLE)
        return (path){.steps = {{{true, kbn_sparql_variable(parser)}, false}}, .count = 1};
    path read = {0};
    do {
        step *next = &read.steps[read.count++];
        next->inverse = kbn_tokens_accept(tokens, "^");
        if (kbn_tokens_at(tokens, "(") || kbn_tokens_at(tokens, "!"))
            refuse_path(tokens);
        else if (!at_property(parser))
            kbn_tokens_expected(tokens, "a property");
        next->property =
            named(parser, kbn_tokens_accept(tokens, "a") ? KBN_RDF_NS "type" : kbn_sparql_iri(parser));
    } while (read.count < KBN_COUNT(read.steps) && kbn_tokens_accept(tokens, "/"));
    bool plus = kbn_tokens_at(tokens, "+") && !strchr("0123456789.", *tokens->end);
    if (plus || (tokens->kind == KBN_TOKEN_WORD && strchr("*?|/", *tokens->start)))
        refuse_path(tokens);
    return read;
}

static void add_path(kbn_sparql *parser, open_group *group, kbn_pattern_term from, const path *by,
                     kbn_pattern_term object) {
    for (const step *at = by->steps, *last = at + by->count - 1; at <= last; at++) {
        kbn_pattern_term to = at == last ? object : unnamed(parser);
        add_triple(parser, group, at->inverse ? to : from, at->property, at->inverse ? from : to);
        from = to;
    }
}

/* NOLINTBEGIN(misc-no-recursion): bounded by kbn_sparql_descend(). */

static kbn_pattern_term read_node(kbn_sparql *parser, open_group *group, const char *wanted);

static void read_properties(kbn_sparql *parser, open_group *group, kbn_pattern_term subject) {
    bool more;
    do {
        path by = read_path(parser);
        do
            add_path(parser, group, subject, &by, read_node(parser, group, "an object"));
        while (kbn_tokens_accept(&parser->tokens, ","));
        for (more = false; kbn_tokens_accept(&parser->tokens, ";");)
            more = at_property(parser);
    } while (more);
}

static kbn_pattern_term read_collection(kbn_sparql *parser, open_group *group) {
    kbn_pattern_term nil = named(parser, KBN_RDF_NS "nil");
    if (kbn_tokens_accept(&parser->tokens, ")"))
        return nil;
    kbn_pattern_term head = unnamed(parser);
    for (kbn_pattern_term cell = head; cell.is_variable && !parser->tokens.failed;) {
        kbn_pattern_term item = read_node(parser, group, "a term or \")\"");
        add_triple(parser, group, cell, named(parser, KBN_RDF_NS "first"), item);
        kbn_pattern_term rest = kbn_tokens_accept(&parser->tokens, ")") ? nil : unnamed(parser);
        add_triple(parser, group, cell, named(parser, KBN_RDF_NS "rest"), rest);
        cell = rest;
    }
    return head;
}

static kbn_pattern_term read_node(kbn_sparql *parser, open_group *group, const char *wanted) {
    kbn_tokens *tokens = &parser->tokens;
    kbn_pattern_term place = {0};
    kbn_sparql_descend(parser);
    if (tokens->kind == KBN_TOKEN_VARIABLE || tokens->kind == KBN_TOKEN_BLANK) {
        place = (kbn_pattern_term){.is_variable = true, .index = kbn_sparql_variable(parser)};
    } else if (kbn_tokens_accept(tokens, "(")) {
        place = read_collection(parser, group);
    } else if (kbn_tokens_accept(tokens, "[")) {
        place = unnamed(parser);
        if (!kbn_tokens_at(tokens, "]"))
            read_properties(parser, group, place);
        kbn_tokens_expect(tokens, "]");
    } else if (!kbn_sparql_constant(parser, &place.index)) {
        kbn_tokens_expected(tokens, wanted);
    }
    parser->depth--;
    return place;
}

static void read_triples(kbn_sparql *parser, open_group *group) {
    kbn_sparql_clause **before = group->last;
    kbn_sparql_refuse_unsupported(parser);
    kbn_pattern_term subject = read_node(parser, group, "a pattern or \"}\"");
    if (group->last == before || at_property(parser))
        read_properties(parser, group, subject);
    if (parser->tokens.kind != KBN_TOKEN_WORD || kbn_tokens_at(&parser->tokens, "["))
        kbn_tokens_expected(&parser->tokens, "\".\" or \"}\"");
}

/* ---- Groups, and what joins them ---- */

static bool at_window(const kbn_tokens *tokens) {
    return kbn_tokens_at(tokens, "WINDOW") || kbn_tokens_at(tokens, "GRAPH") ||
           kbn_tokens_at(tokens, "STREAM");
}

static kbn_sparql_clause *read_operand(kbn_sparql *parser) {
    kbn_tokens *tokens = &parser->tokens;
    if (!at_window(tokens))
        return kbn_sparql_group(parser);
    const char *start = tokens->start;
    bool graph = kbn_tokens_at(tokens, "GRAPH");
    kbn_tokens_next(tokens);
    const char *name = kbn_sparql_at_iri(parser) ? kbn_sparql_iri(parser) : "";
    uint32_t outer = parser->graph;
    parser->graph = 0;
    for (size_t i = 0; i < parser->query->window_count; i++)
        if (kbn_text_equal(parser->query->windows[i].name, name))
            parser->graph = parser->query->windows[i].graph;
    if (!parser->graph)
        kbn_tokens_fail(tokens, start, "%s",
                        graph ? "named graphs are not supported; all static data is in the default graph"
                              : "this is not the IRI of a window; declare one with FROM NAMED WINDOW");
    kbn_sparql_clause *group = kbn_sparql_group(parser);
    parser->graph = outer;
    return group;
}

static void read_gap(kbn_tokens *tokens, kbn_pairing *pairing) {
    const char *start = tokens->start;
    if (!kbn_tokens_accept(tokens, "["))
        return;
    if (pairing->relation != KBN_BEFORE)
        kbn_tokens_fail(tokens, start, "only BEFORE and AFTER take bounds");
    pairing->most_gap_ms = kbn_tokens_duration(tokens);
    if (kbn_tokens_accept(tokens, ",")) {
        pairing->least_gap_ms = pairing->most_gap_ms;
        pairing->most_gap_ms = kbn_tokens_accept(tokens, "*") ? INT64_MAX : kbn_tokens_duration(tokens);
    }
    pairing->least_gap_ms = KBN_MAX(pairing->least_gap_ms, 1);
    if (pairing->least_gap_ms > pairing->most_gap_ms)
        kbn_tokens_fail(tokens, start, "no gap lies within these bounds; write [LEAST, MOST]");
    kbn_tokens_expect(tokens, "]");
}

static bool read_pairing(kbn_tokens *tokens, kbn_pairing *pairing) {
    static const char *const relations[][2] = {
        [KBN_BEFORE] = {"BEFORE", "AFTER"},
        [KBN_MEETS] = {"MEETS", "MET_BY"},
        [KBN_OVERLAPS] = {"OVERLAPS", "OVERLAPPED_BY"},
        [KBN_STARTS] = {"STARTS", "STARTED_BY"},
        [KBN_DURING] = {"DURING", "CONTAINS"},
        [KBN_FINISHES] = {"FINISHES", "FINISHED_BY"},
        [KBN_EQUALS] = {"EQUALS", "EQUALS"},
        [KBN_AT_ANY_TIME] = {"AND", "AND"},
    };
    static const char *const policies[] = {
        [KBN_UNRESTRICTED] = "UNRESTRICTED", [KBN_RECENT] = "RECENT", [KBN_CHRONOLOGICAL] = "CHRONOLOGICAL"};
    for (size_t i = 0; i < 2 * KBN_COUNT(relations); i++) {
        if (!kbn_tokens_accept(tokens, relations[i / 2][i % 2]))
            continue;
        *pairing = (kbn_pairing){.relation = (kbn_relation)(i / 2),
                                 .swapped = i % 2,
                                 .least_gap_ms = 1,
                                 .most_gap_ms = INT64_MAX,
                                 .policy = KBN_UNRESTRICTED};
        read_gap(tokens, pairing);
        size_t policy = 0;
        while (policy < KBN_COUNT(policies) && !kbn_tokens_accept(tokens, policies[policy]))
            policy++;
        if (policy < KBN_COUNT(policies))
            pairing->policy = (kbn_consumption)policy;
        return true;
    }
    return false;
}

static kbn_sparql_clause *read_pairs(kbn_sparql *parser) {
    kbn_sparql_clause *left = read_operand(parser);
    const char *start = parser->tokens.start;
    for (kbn_pairing pairing; read_pairing(&parser->tokens, &pairing);) {
        if (parser->query->shape.timing == KBN_STREAM_ONCE)
            kbn_tokens_fail(&parser->tokens, start, "an interval operator needs a window");
        left = make(parser, KBN_CLAUSE_PAIR, left, read_operand(parser));
        left->pairing = pairing;
    }
    return left;
}

static kbn_sparql_clause *read_union(kbn_sparql *parser) {
    kbn_sparql_clause *left = read_pairs(parser);
    while (kbn_tokens_accept(&parser->tokens, "UNION"))
        left = make(parser, KBN_CLAUSE_UNION, left, read_pairs(parser));
    return left;
}

/* Moves past EXISTS or NOT EXISTS, which may stand in brackets, if that is the whole of a filter. */
static kbn_sparql_clause *read_existence(kbn_sparql *parser) {
    kbn_tokens *tokens = &parser->tokens;
    const char *start = tokens->start;
    bool bracket = kbn_tokens_accept(tokens, "(");
    bool negated = kbn_tokens_accept(tokens, "NOT") || (bracket && kbn_tokens_accept(tokens, "!"));
    kbn_sparql_clause *test = NULL;
    if (kbn_tokens_accept(tokens, "EXISTS"))
        test =
            make(parser, negated ? KBN_CLAUSE_NOT_EXISTS : KBN_CLAUSE_EXISTS, kbn_sparql_group(parser), NULL);
    if (test && (!bracket || kbn_tokens_accept(tokens, ")")))
        return test;
    tokens->end = start;
    kbn_tokens_next(tokens);
    return NULL;
}

static kbn_sparql_clause *read_filter(kbn_sparql *parser) {
    kbn_sparql_clause *filter = read_existence(parser);
    if (!filter) {
        filter = make(parser, KBN_CLAUSE_FILTER, NULL, NULL);
        filter->expression = kbn_sparql_constraint(parser);
    }
    return filter;
}

static kbn_sparql_clause *read_bind(kbn_sparql *parser, kbn_variables bound) {
    kbn_tokens *tokens = &parser->tokens;
    kbn_sparql_clause *bind = make(parser, KBN_CLAUSE_BIND, NULL, NULL);
    kbn_tokens_expect(tokens, "(");
    bind->expression = kbn_sparql_expression(parser);
    kbn_tokens_expect(tokens, "AS");
    const char *start = tokens->start;
    bind->variable = kbn_sparql_variable(parser);
    bind->binds = kbn_variable_bit(bind->variable);
    if (bind->binds & bound)
        kbn_tokens_fail(tokens, start, "this variable has a value already; BIND needs a new one");
    kbn_tokens_expect(tokens, ")");
    return bind;
}

static kbn_sparql_clause *read_values(kbn_sparql *parser) {
    kbn_tokens *tokens = &parser->tokens;
    kbn_sparql_clause *values = make(parser, KBN_CLAUSE_VALUES, NULL, NULL);
    uint32_t variables[KBN_MAX_VARIABLES];
    size_t count = 0;
    bool brackets = kbn_tokens_accept(tokens, "(");
    do {
        variables[count] = kbn_sparql_variable(parser);
        values->binds |= kbn_variable_bit(variables[count++]);
    } while (brackets && count < KBN_COUNT(variables) && tokens->kind == KBN_TOKEN_VARIABLE);
    if (brackets)
        kbn_tokens_expect(tokens, ")");
    kbn_tokens_expect(tokens, "{");
    for (kbn_values_cell **last = &values->cells; !tokens->failed && !kbn_tokens_accept(tokens, "}");) {
        if (brackets)
            kbn_tokens_expect(tokens, "(");
        for (size_t i = 0; i < count; i++, last = &(*last)->next) {
            kbn_values_cell *cell = *last = kbn_arena_alloc(&parser->query->arena, 1, sizeof *cell);
            *cell = (kbn_values_cell){.variable = variables[i],
                                      .undefined = kbn_tokens_accept(tokens, "UNDEF"),
                                      .ends_row = i == count - 1};
            if (!cell->undefined && !kbn_sparql_constant(parser, &cell->constant))
                kbn_tokens_expected(tokens, "a value or UNDEF");
        }
        if (brackets)
            kbn_tokens_expect(tokens, ")");
    }
    return values;
}

static void read_clause(kbn_sparql *parser, open_group *group) {
    kbn_tokens *tokens = &parser->tokens;
    if (kbn_tokens_at(tokens, "{") || at_window(tokens))
        add(group, read_union(parser));
    else if (kbn_tokens_accept(tokens, "OPTIONAL"))
        add(group, make(parser, KBN_CLAUSE_OPTIONAL, kbn_sparql_group(parser), NULL));
    else if (kbn_tokens_accept(tokens, "MINUS"))
        add(group, make(parser, KBN_CLAUSE_MINUS, kbn_sparql_group(parser), NULL));
    else if (kbn_tokens_accept(tokens, "FILTER"))
        add(group, read_filter(parser));
    else if (kbn_tokens_accept(tokens, "BIND"))
        add(group, read_bind(parser, group->clause->binds));
    else if (kbn_tokens_accept(tokens, "VALUES"))
        add(group, read_values(parser));
    else
        read_triples(parser, group);
}

kbn_sparql_clause *kbn_sparql_group(kbn_sparql *parser) {
    kbn_tokens *tokens = &parser->tokens;
    open_group group = {.clause = make(parser, KBN_CLAUSE_GROUP, NULL, NULL)};
    group.last = &group.clause->first;
    kbn_sparql_descend(parser);
    kbn_tokens_expect(tokens, "{");
    while (!tokens->failed && !kbn_tokens_accept(tokens, "}")) {
        kbn_sparql_clause **added = group.last;
        size_t offset = (size_t)(tokens->start - tokens->text);
        read_clause(parser, &group);
        if (*added)
            (*added)->offset = offset;
        kbn_tokens_accept(tokens, ".");
    }
    parser->depth--;
    return group.clause;
}

/* NOLINTEND(misc-no-recursion) */
