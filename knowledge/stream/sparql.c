/* Parses a query from its first word to its last: headers, columns, sources and modifiers. */
#include "sparql.h"

#include <string.h>

#include "kbn/base/text.h"
#include "kbn/base/units.h"

/* What is checked only once all is read, with where it stood. */
typedef struct {
    const char *star, *every, *columns[KBN_MAX_VARIABLES], *windows[KBN_MAX_WINDOWS];
    int64_t every_ms;
} source_positions;

static void read_prologue(kbn_sparql *parser) {
    kbn_tokens *tokens = &parser->tokens;
    for (;;) {
        if (kbn_tokens_accept(tokens, "BASE")) {
            parser->query->base = kbn_sparql_iri(parser);
            continue;
        }
        if (!kbn_tokens_accept(tokens, "PREFIX"))
            return;
        KBN_AUTO_FREE char *prefix = kbn_strdup(kbn_buffer_text(&tokens->value));
        if (tokens->kind != KBN_TOKEN_PREFIXED || strchr(prefix, ':')[1])
            kbn_tokens_expected(tokens, "a prefix and its colon");
        kbn_tokens_next(tokens);
        kbn_table_put(&parser->prefixes, prefix, strlen(prefix),
                      kbn_arena_strdup(&parser->query->arena, kbn_sparql_iri(parser)));
    }
}

static bool read_operator(kbn_sparql *parser) {
    static const char *const names[] = {
        [KBN_RSTREAM] = "RSTREAM", [KBN_ISTREAM] = "ISTREAM", [KBN_DSTREAM] = "DSTREAM"};
    for (size_t i = 0; i < KBN_COUNT(names); i++) {
        if (kbn_tokens_accept(&parser->tokens, names[i])) {
            parser->query->reports = (kbn_stream_operator)i;
            return true;
        }
    }
    return false;
}

/* The name is for engines that hold many queries, so any will do, and its prefix may be declared later. */
static void read_registration(kbn_sparql *parser, source_positions *marks) {
    kbn_tokens *tokens = &parser->tokens;
    if (!kbn_tokens_accept(tokens, "REGISTER"))
        return;
    if (!read_operator(parser) && !kbn_tokens_accept(tokens, "QUERY") && !kbn_tokens_accept(tokens, "STREAM"))
        kbn_tokens_expected(tokens, "QUERY, RSTREAM, ISTREAM or DSTREAM");
    if (!kbn_tokens_at(tokens, "AS")) {
        if (tokens->kind == KBN_TOKEN_WORD || tokens->kind == KBN_TOKEN_NUMBER)
            tokens->end += strcspn(tokens->end, " \t\r\n");
        kbn_tokens_next(tokens);
    }
    if (kbn_tokens_accept(tokens, "COMPUTED")) {
        kbn_tokens_expect(tokens, "EVERY");
        marks->every = tokens->start;
        marks->every_ms = kbn_tokens_duration(tokens);
    }
    kbn_tokens_expect(tokens, "AS");
}

static void read_columns(kbn_sparql *parser, source_positions *marks) {
    kbn_tokens *tokens = &parser->tokens;
    kbn_assignments *columns = &parser->query->columns;
    parser->may_aggregate = true;
    while (tokens->kind == KBN_TOKEN_VARIABLE || kbn_tokens_at(tokens, "(")) {
        const char *start = tokens->start;
        kbn_assignment column = {0};
        if (kbn_tokens_accept(tokens, "(")) {
            column.expression = kbn_sparql_expression(parser);
            kbn_tokens_expect(tokens, "AS");
        }
        if (tokens->kind == KBN_TOKEN_BLANK)
            kbn_tokens_expected(tokens, "a variable");
        column.variable = kbn_sparql_variable(parser);
        if (column.expression)
            kbn_tokens_expect(tokens, ")");
        bool repeated = false;
        KBN_EACH (earlier, *columns)
            repeated |= earlier->variable == column.variable;
        if (!repeated)
            marks->columns[KBN_APPEND(*columns, column)] = start;
        else if (column.expression)
            kbn_tokens_fail(tokens, start, "there is a column of this name already");
    }
    parser->may_aggregate = false;
    if (kbn_sparql_at_constraint(parser))
        kbn_tokens_fail(tokens, tokens->start, "a computed column needs a name: (expression AS ?name)");
    if (!columns->count)
        kbn_tokens_expected(tokens, "a variable, (expression AS ?name) or *");
}

static void read_form(kbn_sparql *parser, source_positions *marks) {
    kbn_tokens *tokens = &parser->tokens;
    if ((parser->query->shape.ask = kbn_tokens_accept(tokens, "ASK")))
        return;
    if (!kbn_tokens_accept(tokens, "SELECT")) {
        kbn_sparql_refuse_unsupported(parser);
        kbn_tokens_expected(tokens, "SELECT or ASK");
    }
    read_operator(parser);
    parser->query->distinct = kbn_tokens_accept(tokens, "DISTINCT") || kbn_tokens_accept(tokens, "REDUCED");
    const char *start = tokens->start;
    if (kbn_tokens_accept(tokens, "*"))
        marks->star = start;
    else
        read_columns(parser, marks);
}

/* FROM <iri> fetches nothing: the background stands for every static graph. */
static void read_sources(kbn_sparql *parser, source_positions *marks) {
    kbn_tokens *tokens = &parser->tokens;
    for (const char *start; start = tokens->start, kbn_tokens_accept(tokens, "FROM");) {
        if (parser->query->window_count < KBN_MAX_WINDOWS)
            marks->windows[parser->query->window_count] = start;
        bool named = kbn_tokens_accept(tokens, "NAMED");
        if (kbn_tokens_accept(tokens, "STREAM")) {
            const char *source = kbn_sparql_iri(parser);
            kbn_sparql_window(parser, named ? source : NULL, source);
        } else if (kbn_tokens_accept(tokens, "WINDOW")) {
            const char *name = kbn_tokens_at(tokens, "ON") && !named ? NULL : kbn_sparql_iri(parser);
            kbn_tokens_expect(tokens, "ON");
            kbn_tokens_accept(tokens, "STREAM");
            kbn_sparql_window(parser, named ? name : NULL, kbn_sparql_iri(parser));
        } else if (named) {
            kbn_tokens_fail(tokens, start, "named graphs are not supported; write FROM without NAMED");
        } else {
            kbn_sparql_iri(parser);
        }
    }
}

static bool at_key(const kbn_sparql *parser) {
    return parser->tokens.kind == KBN_TOKEN_VARIABLE || kbn_sparql_at_constraint(parser);
}

static kbn_assignment read_key(kbn_sparql *parser, bool may_name) {
    kbn_tokens *tokens = &parser->tokens;
    if (tokens->kind == KBN_TOKEN_VARIABLE)
        return (kbn_assignment){.variable = kbn_sparql_variable(parser)};
    if (!may_name || !kbn_tokens_accept(tokens, "(")) {
        kbn_expression *expression = kbn_sparql_constraint(parser);
        return (kbn_assignment){.variable = kbn_sparql_new_variable(parser), .expression = expression};
    }
    kbn_assignment key = {.expression = kbn_sparql_expression(parser)};
    if (kbn_tokens_accept(tokens, "AS"))
        key.variable = kbn_sparql_variable(parser);
    else if (key.expression->kind == KBN_EXPRESSION_VARIABLE)
        key = (kbn_assignment){.variable = key.expression->index};
    else
        key.variable = kbn_sparql_new_variable(parser);
    kbn_tokens_expect(tokens, ")");
    return key;
}

static void read_keys(kbn_sparql *parser, kbn_assignments *keys, bool ordering) {
    kbn_tokens *tokens = &parser->tokens;
    kbn_tokens_expect(tokens, "BY");
    do {
        bool descending = ordering && !kbn_tokens_accept(tokens, "ASC") && kbn_tokens_accept(tokens, "DESC");
        kbn_assignment key = read_key(parser, !ordering);
        key.descending = descending;
        if (KBN_APPEND(*keys, key) == KBN_MAX_VARIABLES)
            kbn_tokens_fail(tokens, tokens->start, "there are more keys than the limit of %d",
                            KBN_MAX_VARIABLES);
    } while (at_key(parser));
}

static bool read_count(kbn_tokens *tokens, const char *word, uint64_t *count) {
    if (!kbn_tokens_accept(tokens, word))
        return false;
    int64_t read = 0;
    if (tokens->kind != KBN_TOKEN_NUMBER || !kbn_parse_integer(tokens->value.data, 0, INT64_MAX, &read, NULL))
        kbn_tokens_expected(tokens, "a whole number");
    *count = (uint64_t)read;
    kbn_tokens_next(tokens);
    return true;
}

static void read_modifiers(kbn_sparql *parser) {
    kbn_tokens *tokens = &parser->tokens;
    kbn_stream_query *query = parser->query;
    if (kbn_tokens_accept(tokens, "GROUP"))
        read_keys(parser, &query->keys, false);
    parser->may_aggregate = true;
    if (kbn_tokens_accept(tokens, "HAVING")) {
        do {
            kbn_expression *test = kbn_sparql_constraint(parser);
            KBN_APPEND(query->having, test);
        } while (kbn_sparql_at_constraint(parser));
    }
    if (kbn_tokens_accept(tokens, "ORDER"))
        read_keys(parser, &query->order, true);
    bool limited = read_count(tokens, "LIMIT", &query->limit);
    if (read_count(tokens, "OFFSET", &query->offset) && !limited)
        read_count(tokens, "LIMIT", &query->limit);
    query->grouped = query->keys.count || query->aggregates.count;
    if (query->shape.ask)
        query->distinct = true;
    kbn_sparql_refuse_unsupported(parser);
    if (tokens->kind != KBN_TOKEN_END)
        kbn_tokens_expected(tokens, "the end of the query");
}

static void check_columns(kbn_sparql *parser, const source_positions *marks) {
    const kbn_stream_query *query = parser->query;
    kbn_variables known = query->grouped ? 0 : query->where->binds;
    KBN_EACH (key, query->keys)
        known |= kbn_variable_bit(key->variable);
    KBN_EACH (aggregate, query->aggregates)
        known |= kbn_variable_bit(aggregate->variable);
    if (marks->star && query->grouped)
        kbn_tokens_fail(&parser->tokens, marks->star, "a query with groups must name its columns");
    KBN_EACH (column, query->columns) {
        const char *start = marks->columns[column - query->columns.items];
        kbn_variables own = kbn_variable_bit(column->variable);
        if (column->expression && (own & known))
            kbn_tokens_fail(&parser->tokens, start, "?%s has a value already; AS needs a new variable",
                            query->names[column->variable]);
        kbn_variables loose =
            query->grouped ? (column->expression ? column->expression->reads : own) & ~known : 0;
        for (uint32_t variable = 0; variable < query->width; variable++)
            if (loose & kbn_variable_bit(variable))
                kbn_tokens_fail(&parser->tokens, start, "?%s is neither in GROUP BY nor inside an aggregate",
                                query->names[variable]);
        known |= own;
    }
}

static void check_windows(kbn_sparql *parser, const source_positions *marks) {
    const kbn_stream_query *query = parser->query;
    if (marks->every && marks->every_ms != query->shape.step_ms)
        kbn_tokens_fail(&parser->tokens, marks->every, "COMPUTED EVERY is supported only if it equals STEP");
    for (size_t i = 0; i < query->window_count; i++)
        if (query->windows[i].name && !(parser->graphs_used & 1U << query->windows[i].graph))
            kbn_tokens_fail(&parser->tokens, marks->windows[i],
                            "no pattern reads this window; put some in WINDOW <%.200s> { }",
                            query->windows[i].name);
}

static void name_columns(kbn_stream_query *query, bool all) {
    for (uint32_t variable = 0; all && variable < query->width; variable++)
        if (query->names[variable] && (query->where->binds & kbn_variable_bit(variable)))
            KBN_APPEND(query->columns, (kbn_assignment){.variable = variable});
    const char **names = kbn_arena_alloc(&query->arena, query->columns.count, sizeof *names);
    KBN_EACH (column, query->columns)
        names[query->shape.variable_count++] = query->names[column->variable];
    query->shape.variables = names;
}

static void read_query(kbn_sparql *parser, const kbn_stream_defaults *defaults) {
    source_positions marks = {0};
    kbn_tokens_next(&parser->tokens);
    read_prologue(parser);
    read_registration(parser, &marks);
    read_prologue(parser);
    read_form(parser, &marks);
    read_sources(parser, &marks);
    kbn_sparql_settle_windows(parser, defaults);
    kbn_tokens_accept(&parser->tokens, "WHERE");
    parser->in_pattern = true;
    parser->query->where = kbn_sparql_group(parser);
    parser->in_pattern = false;
    read_modifiers(parser);
    if (parser->tokens.failed)
        return;
    check_columns(parser, &marks);
    check_windows(parser, &marks);
    kbn_sparql_check_scopes(parser, parser->query->where);
    name_columns(parser->query, marks.star);
}

static void check_text(kbn_tokens *tokens) {
    size_t size = strnlen(tokens->text, KBN_MAX_STREAM_QUERY + 1);
    if (size > KBN_MAX_STREAM_QUERY)
        kbn_tokens_fail(tokens, tokens->text, "the query is over the limit of %d KiB",
                        KBN_MAX_STREAM_QUERY >> 10);
    uint32_t code;
    for (size_t at = 0, length; at < size && !tokens->failed; at += length)
        if (!(length = kbn_utf8_next(tokens->text + at, size - at, &code)))
            kbn_tokens_fail(tokens, tokens->text + at, "this is not UTF-8");
}

kbn_stream_query *kbn_stream_query_parse(const char *text, const kbn_stream_defaults *defaults,
                                         kbn_error *err) {
    static const kbn_stream_defaults none;
    defaults = defaults ? defaults : &none;
    kbn_stream_query *query = kbn_alloc(1, sizeof *query);
    query->limit = UINT64_MAX;
    query->base = kbn_arena_strdup(&query->arena, defaults->base);
    kbn_sparql parser = {
        .tokens = {text, text, text, .err = err}, .query = query, .known_prefixes = defaults->prefixes};
    check_text(&parser.tokens);
    read_query(&parser, defaults);
    kbn_buffer_free(&parser.tokens.value);
    kbn_table_clear(&parser.prefixes, NULL);
    kbn_table_clear(&parser.variables, NULL);
    query->shape.ends_only = query->reports == KBN_DSTREAM;
    if (!parser.tokens.failed)
        return query;
    kbn_stream_query_free(query);
    return NULL;
}

kbn_stream_fault kbn_stream_fault_of(const kbn_error *err) {
    char *rest;
    long line = strtol(err->text, &rest, 10), column = *rest == ':' ? strtol(rest + 1, &rest, 10) : 1;
    return (kbn_stream_fault){.line = KBN_MAX(line, 1), .column = column, .cause = rest + strspn(rest, ": ")};
}

void kbn_stream_query_free(kbn_stream_query *query) {
    if (!query)
        return;
    free(query->constants.items);
    free(query->keys.items);
    free(query->columns.items);
    free(query->order.items);
    free(query->aggregates.items);
    free(query->having.items);
    kbn_arena_free(&query->arena);
    free(query);
}

const kbn_stream_shape *kbn_stream_query_shape(const kbn_stream_query *query) {
    return &query->shape;
}

const kbn_stream_term *kbn_stream_query_constants(const kbn_stream_query *query, size_t *count) {
    *count = query->constants.count;
    return query->constants.items;
}
