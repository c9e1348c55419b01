/* Expressions and aggregates in a query. */
#include <string.h>

#include "evaluate.h"
#include "kbn/base/text.h"
#include "sparql.h"

enum { MAX_HEIGHT = 2 * KBN_MAX_QUERY_DEPTH };

static const char *const aggregate_names[] = {[KBN_AGGREGATE_COUNT] = "COUNT",
                                              [KBN_AGGREGATE_SUM] = "SUM",
                                              [KBN_AGGREGATE_AVG] = "AVG",
                                              [KBN_AGGREGATE_MIN] = "MIN",
                                              [KBN_AGGREGATE_MAX] = "MAX",
                                              [KBN_AGGREGATE_SAMPLE] = "SAMPLE",
                                              [KBN_AGGREGATE_CONCAT] = "GROUP_CONCAT"};

/* These forms look at more than their arguments' values. */
static const struct {
    const char *name;
    kbn_expression_kind kind;
    size_t least, most;
} special_forms[] = {
    {"IF", KBN_EXPRESSION_IF, 3, 3},         {"COALESCE", KBN_EXPRESSION_COALESCE, 0, SIZE_MAX},
    {"BOUND", KBN_EXPRESSION_BOUND, 1, 1},   {"MATCH_START", KBN_EXPRESSION_START, 0, 0},
    {"MATCH_END", KBN_EXPRESSION_END, 0, 0},
};

static kbn_expression *make(kbn_sparql *parser, kbn_expression_kind kind, kbn_expression *arguments) {
    kbn_expression *made = kbn_arena_alloc(&parser->query->arena, 1, sizeof *made);
    *made = (kbn_expression){.kind = kind,
                             .arguments = arguments,
                             .reads_time = kind == KBN_EXPRESSION_START || kind == KBN_EXPRESSION_END};
    for (const kbn_expression *argument = arguments; argument; argument = argument->next) {
        made->reads |= argument->reads;
        made->reads_time |= argument->reads_time;
        made->height = KBN_MAX(made->height, argument->height + 1);
    }
    if (made->height > MAX_HEIGHT)
        kbn_tokens_fail(&parser->tokens, parser->tokens.start,
                        "the expression has more levels than the limit of %d", MAX_HEIGHT);
    return made;
}

static kbn_expression *make_variable(kbn_sparql *parser, uint32_t variable) {
    kbn_expression *made = make(parser, KBN_EXPRESSION_VARIABLE, NULL);
    made->index = variable;
    made->reads = kbn_variable_bit(variable);
    return made;
}

static kbn_expression *make_call(kbn_sparql *parser, const char *name, kbn_expression *first,
                                 kbn_expression *second) {
    first->next = second;
    kbn_expression *made = make(parser, KBN_EXPRESSION_CALL, first);
    made->function = kbn_function_find(name);
    return made;
}

/* NOLINTBEGIN(misc-no-recursion): bounded by kbn_sparql_descend(). */

static kbn_expression *read_list(kbn_sparql *parser, size_t *count) {
    kbn_expression *first = NULL, **last = &first;
    *count = 0;
    kbn_tokens_expect(&parser->tokens, "(");
    if (kbn_tokens_accept(&parser->tokens, ")"))
        return NULL;
    do {
        *last = kbn_sparql_expression(parser);
        last = &(*last)->next;
        ++*count;
    } while (kbn_tokens_accept(&parser->tokens, ","));
    kbn_tokens_expect(&parser->tokens, ")");
    return first;
}

static kbn_expression *read_arguments(kbn_sparql *parser, const char *start, const char *name, size_t least,
                                      size_t most) {
    size_t count;
    kbn_expression *arguments = read_list(parser, &count);
    if (least == most && count != least)
        kbn_tokens_fail(&parser->tokens, start, "%s takes %zu argument%s", name, least,
                        least == 1 ? "" : "s");
    else if (count < least || count > most)
        kbn_tokens_fail(&parser->tokens, start, "%s takes %zu to %zu arguments", name, least, most);
    return arguments;
}

/* A constant pattern that is wrong would fail silently for every row. */
static void check_regex(kbn_sparql *parser, const char *start, const kbn_expression *call) {
    const kbn_expression *pattern = call->arguments->next, *flags = call->arguments;
    for (size_t i = 0; i < call->function->least; i++)
        flags = flags->next;
    if (pattern->kind != KBN_EXPRESSION_CONSTANT || (flags && flags->kind != KBN_EXPRESSION_CONSTANT))
        return;
    const kbn_stream_term *constants = parser->query->constants.items;
    kbn_error err;
    if (!kbn_regex_check(&constants[pattern->index], flags ? constants[flags->index].text : "", &err))
        kbn_tokens_fail(&parser->tokens, start, "%s", err.text);
}

static kbn_expression *read_call(kbn_sparql *parser, const char *start, const char *name) {
    const kbn_function *function = kbn_function_find(name);
    if (!function) {
        const char *near = kbn_function_near(name);
        if (near)
            kbn_tokens_fail(&parser->tokens, start, "the function %.100s is not supported; did you mean %s?",
                            name, near);
        kbn_tokens_fail(&parser->tokens, start, "the function %.100s is not supported", name);
        return make_variable(parser, 0);
    }
    kbn_expression *call = make(parser, KBN_EXPRESSION_CALL,
                                read_arguments(parser, start, name, function->least, function->most));
    call->function = function;
    if (!parser->tokens.failed &&
        (function->apply == kbn_regex_matches || function->apply == kbn_regex_replace))
        check_regex(parser, start, call);
    return call;
}

static kbn_expression *read_aggregate(kbn_sparql *parser, const char *start, kbn_aggregate_kind kind) {
    kbn_tokens *tokens = &parser->tokens;
    if (!parser->may_aggregate)
        kbn_tokens_fail(tokens, start,
                        "an aggregate may stand only in SELECT, HAVING and ORDER BY, and not in another");
    kbn_aggregate aggregate = {.kind = kind, .separator = kbn_stream_literal(" ", NULL)};
    kbn_tokens_expect(tokens, "(");
    aggregate.distinct = kbn_tokens_accept(tokens, "DISTINCT");
    parser->may_aggregate = false;
    if (kind != KBN_AGGREGATE_COUNT || !kbn_tokens_accept(tokens, "*"))
        aggregate.argument = kbn_sparql_expression(parser);
    parser->may_aggregate = true;
    if (kind == KBN_AGGREGATE_CONCAT && kbn_tokens_accept(tokens, ";")) {
        kbn_tokens_expect(tokens, "SEPARATOR");
        kbn_tokens_expect(tokens, "=");
        uint32_t separator;
        if (tokens->kind == KBN_TOKEN_STRING && kbn_sparql_constant(parser, &separator))
            aggregate.separator = parser->query->constants.items[separator];
        else
            kbn_tokens_expected(tokens, "a string");
    }
    kbn_tokens_expect(tokens, ")");
    aggregate.variable = kbn_sparql_new_variable(parser);
    KBN_APPEND(parser->query->aggregates, aggregate);
    return make_variable(parser, aggregate.variable);
}

static kbn_expression *read_special_form(kbn_sparql *parser, const char *start, size_t index) {
    const char *name = special_forms[index].name;
    kbn_expression *form =
        make(parser, special_forms[index].kind,
             read_arguments(parser, start, name, special_forms[index].least, special_forms[index].most));
    if (form->kind == KBN_EXPRESSION_BOUND && form->arguments &&
        form->arguments->kind != KBN_EXPRESSION_VARIABLE)
        kbn_tokens_fail(&parser->tokens, start, "BOUND takes a variable");
    if (form->reads_time && !form->arguments && !parser->in_pattern)
        kbn_tokens_fail(&parser->tokens, start, "%s may stand only between the braces; BIND it there", name);
    return form;
}

static kbn_expression *read_named(kbn_sparql *parser) {
    kbn_tokens *tokens = &parser->tokens;
    const char *start = tokens->start;
    for (size_t i = 0; i < KBN_COUNT(aggregate_names); i++)
        if (kbn_tokens_accept(tokens, aggregate_names[i]))
            return read_aggregate(parser, start, (kbn_aggregate_kind)i);
    for (size_t i = 0; i < KBN_COUNT(special_forms); i++)
        if (kbn_tokens_accept(tokens, special_forms[i].name))
            return read_special_form(parser, start, i);
    kbn_tokens_accept(tokens, "NOT");
    kbn_sparql_refuse_unsupported(parser);
    if (tokens->start != start || !kbn_sparql_at_constraint(parser)) {
        kbn_tokens_expected(tokens, tokens->start == start ? "an expression" : "EXISTS");
        return make_variable(parser, 0);
    }
    KBN_AUTO_FREE char *name = kbn_strdup(kbn_buffer_text(&tokens->value));
    kbn_tokens_next(tokens);
    return read_call(parser, start, name);
}

static kbn_expression *read_primary(kbn_sparql *parser) {
    kbn_tokens *tokens = &parser->tokens;
    const char *start = tokens->start;
    if (tokens->kind == KBN_TOKEN_VARIABLE)
        return make_variable(parser, kbn_sparql_variable(parser));
    if (kbn_tokens_accept(tokens, "(")) {
        kbn_expression *inner = kbn_sparql_expression(parser);
        kbn_tokens_expect(tokens, ")");
        return inner;
    }
    uint32_t index;
    if (!kbn_sparql_constant(parser, &index))
        return read_named(parser);
    kbn_stream_term term = parser->query->constants.items[index];
    if (term.kind == KBN_RDF_IRI && kbn_tokens_at(tokens, "("))
        return read_call(parser, start, term.text);
    kbn_expression *constant = make(parser, KBN_EXPRESSION_CONSTANT, NULL);
    constant->index = index;
    return constant;
}

static kbn_expression *read_unary(kbn_sparql *parser) {
    static const char *const signs[] = {"!", "-", "+"};
    const char *end = parser->tokens.end;
    for (size_t i = 0; i < KBN_COUNT(signs); i++) {
        bool of_literal = i > 0 && *end && strchr("0123456789.", *end);
        if (!of_literal && kbn_tokens_accept(&parser->tokens, signs[i]))
            return make_call(parser, signs[i], read_primary(parser), NULL);
    }
    return read_primary(parser);
}

/* Other engines calculate with times and order durations. Here that would fail silently for every row. */
static void check_operand(kbn_sparql *parser, const char *start, const kbn_expression *operand,
                          bool ordered) {
    static const struct {
        const char *datatype;
        bool has_order;
    } types[] = {
        {KBN_XSD_NS "dateTime", true},
        {KBN_XSD_NS "date", true},
        {KBN_XSD_NS "time", false},
        {KBN_XSD_NS "duration", false},
        {KBN_XSD_NS "dayTimeDuration", false},
        {KBN_XSD_NS "yearMonthDuration", false},
    };
    for (size_t i = 0; operand->kind == KBN_EXPRESSION_CONSTANT && i < KBN_COUNT(types); i++)
        if (kbn_text_equal(parser->query->constants.items[operand->index].datatype, types[i].datatype) &&
            !(ordered && types[i].has_order))
            kbn_tokens_fail(
                &parser->tokens, start,
                "%s xsd:%s is not supported; use numbers, such as those of HOURS() and MATCH_END()",
                ordered ? "ordering" : "calculating with", types[i].datatype + strlen(KBN_XSD_NS));
}

static kbn_expression *read_operation(kbn_sparql *parser, const char *sign, kbn_expression *left,
                                      kbn_expression *(*read_operand)(kbn_sparql *)) {
    const char *start = parser->tokens.start;
    kbn_tokens_next(&parser->tokens);
    kbn_expression *right = read_operand(parser);
    if (!strchr("=!", *sign)) {
        check_operand(parser, start, left, strchr("<>", *sign));
        check_operand(parser, start, right, strchr("<>", *sign));
    }
    return make_call(parser, sign, left, right);
}

static kbn_expression *read_chain(kbn_sparql *parser, const char *one, const char *other,
                                  kbn_expression *(*read_operand)(kbn_sparql *)) {
    kbn_expression *left = read_operand(parser);
    for (;;) {
        const char *sign = kbn_tokens_at(&parser->tokens, one) ? one : other;
        if (!kbn_tokens_at(&parser->tokens, sign))
            return left;
        left = read_operation(parser, sign, left, read_operand);
    }
}

static kbn_expression *read_product(kbn_sparql *parser) {
    return read_chain(parser, "*", "/", read_unary);
}

static kbn_expression *read_sum(kbn_sparql *parser) {
    return read_chain(parser, "+", "-", read_product);
}

static kbn_expression *read_comparison(kbn_sparql *parser) {
    static const char *const signs[] = {"=", "!=", "<", "<=", ">", ">="};
    kbn_expression *left = read_sum(parser);
    for (size_t i = 0; i < KBN_COUNT(signs); i++)
        if (kbn_tokens_at(&parser->tokens, signs[i]))
            return read_operation(parser, signs[i], left, read_sum);
    bool negated = kbn_tokens_accept(&parser->tokens, "NOT");
    if (!negated && !kbn_tokens_at(&parser->tokens, "IN"))
        return left;
    kbn_tokens_expect(&parser->tokens, "IN");
    size_t count;
    left->next = read_list(parser, &count);
    kbn_expression *test = make(parser, KBN_EXPRESSION_IN, left);
    return negated ? make_call(parser, "!", test, NULL) : test;
}

static kbn_expression *read_logic(kbn_sparql *parser, const char *sign, kbn_expression_kind kind,
                                  kbn_expression *(*read_operand)(kbn_sparql *)) {
    kbn_expression *first = read_operand(parser), *last = first;
    for (; kbn_tokens_accept(&parser->tokens, sign); last = last->next)
        last->next = read_operand(parser);
    return last == first ? first : make(parser, kind, first);
}

static kbn_expression *read_conjunction(kbn_sparql *parser) {
    return read_logic(parser, "&&", KBN_EXPRESSION_AND, read_comparison);
}

kbn_expression *kbn_sparql_expression(kbn_sparql *parser) {
    kbn_expression *read = kbn_sparql_descend(parser)
                               ? read_logic(parser, "||", KBN_EXPRESSION_OR, read_conjunction)
                               : make_variable(parser, 0);
    parser->depth--;
    return read;
}

/* NOLINTEND(misc-no-recursion) */

bool kbn_sparql_at_constraint(const kbn_sparql *parser) {
    const kbn_tokens *tokens = &parser->tokens;
    if (kbn_tokens_at(tokens, "(") || kbn_sparql_at_iri(parser))
        return true;
    bool name = tokens->kind == KBN_TOKEN_WORD && tokens->value.size > 1 && !strchr("<>!&|^", *tokens->start);
    return name && !kbn_tokens_at(tokens, "HAVING") && !kbn_tokens_at(tokens, "VALUES") &&
           tokens->end[strspn(tokens->end, " \t\r\n")] == '(';
}

kbn_expression *kbn_sparql_constraint(kbn_sparql *parser) {
    if (!kbn_sparql_at_constraint(parser))
        kbn_tokens_expected(&parser->tokens, "\"(\" or a function");
    return read_primary(parser);
}
