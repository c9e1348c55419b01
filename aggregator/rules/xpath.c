#include "rules/xpath.h"

#include <ctype.h>
#include <libxml/parser.h>
#include <string.h>
#include <strings.h>

#include "kbn/base/text.h"
#include "kbn/model/link.h"
#include "kbn/model/rule.h"

typedef struct {
    const char *text, *at;
    kbn_arena *arena;
    kbn_error *err;
    int depth;
    bool failed;
} parser;

static const struct {
    const char *name;
    unsigned min_arguments, max_arguments;
    kbn_xpath_type type;
    bool takes_nodes;
} functions[] = {
    {"last", 0, 0, KBN_XPATH_TYPE_NUMBER, false},
    {"position", 0, 0, KBN_XPATH_TYPE_NUMBER, false},
    {"count", 1, 1, KBN_XPATH_TYPE_NUMBER, true},
    {"id", 1, 1, KBN_XPATH_TYPE_NODES, false},
    {"local-name", 0, 1, KBN_XPATH_TYPE_STRING, true},
    {"namespace-uri", 0, 1, KBN_XPATH_TYPE_STRING, true},
    {"name", 0, 1, KBN_XPATH_TYPE_STRING, true},
    {"string", 0, 1, KBN_XPATH_TYPE_STRING, false},
    {"concat", 2, KBN_MAX_XPATH, KBN_XPATH_TYPE_STRING, false},
    {"starts-with", 2, 2, KBN_XPATH_TYPE_BOOLEAN, false},
    {"contains", 2, 2, KBN_XPATH_TYPE_BOOLEAN, false},
    {"substring-before", 2, 2, KBN_XPATH_TYPE_STRING, false},
    {"substring-after", 2, 2, KBN_XPATH_TYPE_STRING, false},
    {"substring", 2, 3, KBN_XPATH_TYPE_STRING, false},
    {"string-length", 0, 1, KBN_XPATH_TYPE_NUMBER, false},
    {"normalize-space", 0, 1, KBN_XPATH_TYPE_STRING, false},
    {"translate", 3, 3, KBN_XPATH_TYPE_STRING, false},
    {"boolean", 1, 1, KBN_XPATH_TYPE_BOOLEAN, false},
    {"not", 1, 1, KBN_XPATH_TYPE_BOOLEAN, false},
    {"true", 0, 0, KBN_XPATH_TYPE_BOOLEAN, false},
    {"false", 0, 0, KBN_XPATH_TYPE_BOOLEAN, false},
    {"lang", 1, 1, KBN_XPATH_TYPE_BOOLEAN, false},
    {"number", 0, 1, KBN_XPATH_TYPE_NUMBER, false},
    {"sum", 1, 1, KBN_XPATH_TYPE_NUMBER, true},
    {"floor", 1, 1, KBN_XPATH_TYPE_NUMBER, false},
    {"ceiling", 1, 1, KBN_XPATH_TYPE_NUMBER, false},
    {"round", 1, 1, KBN_XPATH_TYPE_NUMBER, false},
};

/* The operators that bind most loosely come first. Within a level, a longer symbol stands before its prefix.
 */
enum { UNARY_LEVEL = 6, UNION_LEVEL, PATH_LEVEL };
static const struct {
    const char *symbol;
    int level;
    kbn_xpath_kind kind;
} operators[] = {
    {"or", 0, KBN_XPATH_OR},       {"and", 1, KBN_XPATH_AND},           {"=", 2, KBN_XPATH_EQUAL},
    {"!=", 2, KBN_XPATH_UNEQUAL},  {"<=", 3, KBN_XPATH_AT_MOST},        {"<", 3, KBN_XPATH_LESS},
    {">=", 3, KBN_XPATH_AT_LEAST}, {">", 3, KBN_XPATH_GREATER},         {"+", 4, KBN_XPATH_ADD},
    {"-", 4, KBN_XPATH_SUBTRACT},  {"*", 5, KBN_XPATH_MULTIPLY},        {"div", 5, KBN_XPATH_DIVIDE},
    {"mod", 5, KBN_XPATH_MODULO},  {"|", UNION_LEVEL, KBN_XPATH_UNION},
};

static const char *const axis_names[KBN_AXIS_COUNT] = {
    "child",
    "attribute",
    "self",
    "parent",
    "descendant",
    "descendant-or-self",
    "ancestor",
    "ancestor-or-self",
    "following-sibling",
    "preceding-sibling",
    "following",
    "preceding",
    "namespace",
};
static const char *const node_tests[] = {"node", "text", "comment", "processing-instruction"};

/* These come from other languages and from word processors. */
static const struct {
    const char *typed, *advice;
} common_mistakes[] = {
    {"&&", "write \"and\""},
    {"|", "write \"or\""},
    {"=", "write one \"=\" to compare"},
    {">", "write \"!=\" or \">=\""},
    {"&gt;", "write \">\" itself"},
    {"&lt;", "write \"<\" itself"},
    {"and", "write \"and\" in small letters, between blanks"},
    {"or", "write \"or\" in small letters, between blanks"},
    {"ms", "a number has no unit here"},
    {"%", "a number has no unit here"},
    {"!", "write not(...)"},
    {"$", "there are no variables"},
    {"\xe2\x80", "use straight quotes and a plain minus"},
    {"#", "a comment needs a line of its own"},
    {";", "a comment needs a line of its own"},
};

static int column_of(const parser *p) {
    int column = 1;
    for (const char *at = p->text; at < p->at; at++)
        column += (*at & 0xc0) != 0x80;
    return column;
}

/* Only the first error is kept. The input then reads as ended, so every caller winds up by itself. */
#define refuse(p, column, ...)                                                                               \
    ((p)->failed ? (void)0                                                                                   \
                 : (kbn_error_set((p)->err, KBN_FAULT_INVALID, __VA_ARGS__), stop_parsing(p, column)))

static void stop_parsing(parser *p, int column) {
    kbn_error_prefix(p->err, "column %d", column);
    p->failed = true;
    p->at += strlen(p->at);
}

static void refuse_here(parser *p, const char *expected) {
    const char *advice = NULL;
    for (size_t i = 0; i < KBN_COUNT(common_mistakes) && !advice; i++)
        if (strncasecmp(p->at, common_mistakes[i].typed, strlen(common_mistakes[i].typed)) == 0)
            advice = common_mistakes[i].advice;
    if (*p->at)
        refuse(p, column_of(p), "expected %s at \"%.16s\"%s%s", expected, p->at, advice ? "; " : "",
               advice ? advice : "");
    else
        refuse(p, column_of(p), "expected %s at the end", expected);
}

static size_t name_length(const char *at) {
    if (!isalpha((unsigned char)*at) && *at != '_')
        return 0;
    size_t length = 1;
    while (isalnum((unsigned char)at[length]) || (at[length] && strchr("_-.", at[length])))
        length++;
    return length;
}

static const char *after_blanks(const char *at) {
    return at + strspn(at, " \t\r\n");
}

static bool accept(parser *p, const char *symbol) {
    p->at = after_blanks(p->at);
    size_t length = strlen(symbol);
    if (strncmp(p->at, symbol, length) != 0 ||
        (isalpha((unsigned char)*symbol) && isalpha((unsigned char)p->at[length])))
        return false;
    p->at = after_blanks(p->at + length);
    return true;
}

static void expect(parser *p, const char *symbol, const char *description) {
    if (!accept(p, symbol))
        refuse_here(p, description);
}

static const char *take(parser *p, size_t length) {
    p->at += length;
    return kbn_arena_strndup(p->arena, p->at - length, length);
}

static kbn_xpath *make(parser *p, kbn_xpath_kind kind, kbn_xpath_type type, const kbn_xpath *left) {
    kbn_xpath *node = kbn_arena_alloc(p->arena, 1, sizeof *node);
    *node = (kbn_xpath){.kind = kind, .type = type, .column = column_of(p), .text = "", .left = left};
    return node;
}

static kbn_xpath *make_step(parser *p, const kbn_xpath *from, kbn_axis axis) {
    kbn_xpath *step = make(p, KBN_XPATH_STEP, KBN_XPATH_TYPE_NODES, from);
    step->axis = axis;
    step->text = "node()";
    return step;
}

static void need_nodes(parser *p, const kbn_xpath *node, const char *user) {
    if (node->type != KBN_XPATH_TYPE_NODES)
        refuse(p, node->column, "%s needs a path here, not a value%s", user,
               *user == '/' ? "; write \"div\" to divide" : "");
}

static bool is_node_test(const char *at, size_t length) {
    for (size_t i = 0; i < KBN_COUNT(node_tests); i++)
        if (strlen(node_tests[i]) == length && strncmp(at, node_tests[i], length) == 0)
            return true;
    return false;
}

static kbn_xpath *parse_string(parser *p) {
    kbn_xpath *node = make(p, KBN_XPATH_STRING, KBN_XPATH_TYPE_STRING, NULL);
    const char *end = strchr(p->at + 1, *p->at);
    if (!end) {
        refuse(p, node->column, "this quote is never closed");
        return node;
    }
    p->at++;
    node->text = take(p, (size_t)(end - p->at));
    p->at++;
    return node;
}

static kbn_xpath *parse_number(parser *p) {
    static const char digits[] = "0123456789";
    kbn_xpath *node = make(p, KBN_XPATH_NUMBER, KBN_XPATH_TYPE_NUMBER, NULL);
    const char *end = p->at + strspn(p->at, digits);
    if (*end == '.')
        end += 1 + strspn(end + 1, digits);
    if (*end == 'e' || *end == 'E') {
        end += 1 + (end[1] == '-' || end[1] == '+');
        end += strspn(end, digits);
    }
    node->text = take(p, (size_t)(end - p->at));
    return node;
}

static kbn_axis parse_axis(parser *p) {
    if (accept(p, "@"))
        return KBN_AXIS_ATTRIBUTE;
    size_t length = name_length(p->at);
    if (!length || !kbn_text_starts_with(after_blanks(p->at + length), "::"))
        return KBN_AXIS_CHILD;
    int column = column_of(p);
    const char *name = take(p, length);
    accept(p, "::");
    size_t axis = kbn_word_find(axis_names, KBN_AXIS_COUNT, name);
    if (axis == KBN_AXIS_COUNT || strcmp(name, axis_names[axis]) != 0)
        refuse(p, column, "unknown axis \"%s\"", name);
    return (kbn_axis)(axis % KBN_AXIS_COUNT);
}

/* NOLINTBEGIN(misc-no-recursion): bounded by KBN_MAX_XPATH_DEPTH. */

static kbn_xpath *parse_level(parser *p, int level);

static kbn_xpath *parse_nested(parser *p, int level) {
    if (++p->depth > KBN_MAX_XPATH_DEPTH) {
        refuse(p, column_of(p), "nested more than %d deep", KBN_MAX_XPATH_DEPTH);
        return make(p, KBN_XPATH_CONTEXT, KBN_XPATH_TYPE_NODES, NULL);
    }
    kbn_xpath *node = parse_level(p, level);
    p->depth--;
    return node;
}

static void check_call(parser *p, kbn_xpath *call, unsigned arguments) {
    kbn_suggestion near = {.word = call->text};
    for (size_t i = 0; i < KBN_COUNT(functions); i++) {
        kbn_suggestion_offer(&near, functions[i].name);
        if (strcmp(functions[i].name, call->text) != 0)
            continue;
        call->type = functions[i].type;
        if (arguments < functions[i].min_arguments || arguments > functions[i].max_arguments)
            refuse(p, call->column, "%s() cannot take %u arguments", call->text, arguments);
        if (functions[i].takes_nodes && call->left)
            need_nodes(p, call->left, call->text);
        return;
    }
    if (near.best)
        refuse(p, call->column, "unknown function %s(); did you mean %s()?", call->text, near.best);
    else
        refuse(p, call->column, "unknown function %s(); XPath 1.0 does not have it", call->text);
}

static kbn_xpath *parse_call(parser *p) {
    kbn_xpath *call = make(p, KBN_XPATH_CALL, KBN_XPATH_TYPE_NODES, NULL);
    call->text = take(p, name_length(p->at));
    accept(p, "(");
    unsigned arguments = 0;
    if (!accept(p, ")")) {
        const kbn_xpath **last = &call->left;
        do {
            kbn_xpath *argument = parse_nested(p, 0);
            *last = argument;
            last = &argument->next;
            arguments++;
        } while (accept(p, ","));
        expect(p, ")", "\")\"");
    }
    check_call(p, call, arguments);
    return call;
}

static kbn_xpath *parse_predicates(parser *p, kbn_xpath *node) {
    while (accept(p, "[")) {
        need_nodes(p, node, "[...]");
        node = make(p, KBN_XPATH_FILTER, KBN_XPATH_TYPE_NODES, node);
        node->right = parse_nested(p, 0);
        expect(p, "]", "\"]\"");
    }
    return node;
}

static const char *expected_in_step(kbn_axis axis, const kbn_xpath *from) {
    if (axis != KBN_AXIS_CHILD)
        return "a name";
    return from->kind == KBN_XPATH_CONTEXT ? "a value or a path"
                                           : "a name after \"/\" (to divide, write \"div\")";
}

static kbn_xpath *parse_step(parser *p, const kbn_xpath *from) {
    kbn_xpath *step = make_step(p, from, KBN_AXIS_PARENT);
    if (accept(p, ".."))
        return step;
    step->axis = KBN_AXIS_SELF;
    if (!isdigit((unsigned char)p->at[*p->at == '.']) && accept(p, "."))
        return step;
    step->axis = parse_axis(p);
    size_t length = *p->at == '*' ? 1 : name_length(p->at);
    if (!length)
        refuse_here(p, expected_in_step(step->axis, from));
    bool test = is_node_test(p->at, length);
    step->text = length ? take(p, length) : "";
    if (test && accept(p, "(")) {
        if (*p->at == '\'' || *p->at == '"')
            parse_string(p);
        expect(p, ")", "\")\"");
        step->text = strcmp(step->text, "node") == 0 ? "node()" : "text()";
    }
    return parse_predicates(p, step);
}

/* Returns NULL where a location path starts instead. */
static kbn_xpath *parse_primary(parser *p) {
    size_t length = name_length(p->at);
    if (*p->at == '\'' || *p->at == '"')
        return parse_string(p);
    if (isdigit((unsigned char)p->at[*p->at == '.']))
        return parse_number(p);
    if (length && *after_blanks(p->at + length) == '(' && !is_node_test(p->at, length))
        return parse_call(p);
    if (!accept(p, "("))
        return NULL;
    kbn_xpath *node = parse_nested(p, 0);
    expect(p, ")", "\")\"");
    return node;
}

static kbn_xpath *parse_path(parser *p) {
    p->at = after_blanks(p->at);
    kbn_xpath *node = parse_primary(p);
    if (node) {
        node = parse_predicates(p, node);
    } else if (*p->at == '/') {
        node = make(p, KBN_XPATH_ROOT, KBN_XPATH_TYPE_NODES, NULL);
        const char *next = after_blanks(p->at + 1);
        if (!name_length(next) && !(*next && strchr("/.@*", *next)) && accept(p, "/"))
            return node;
    } else {
        node = parse_step(p, make(p, KBN_XPATH_CONTEXT, KBN_XPATH_TYPE_NODES, NULL));
    }
    for (bool deep; (deep = accept(p, "//")) || accept(p, "/");) {
        need_nodes(p, node, "/");
        node = parse_step(p, deep ? make_step(p, node, KBN_AXIS_DESCENDANT_OR_SELF) : node);
    }
    return node;
}

static kbn_xpath_type result_type(kbn_xpath_kind operation) {
    if (operation == KBN_XPATH_UNION)
        return KBN_XPATH_TYPE_NODES;
    return operation <= KBN_XPATH_AT_LEAST ? KBN_XPATH_TYPE_BOOLEAN : KBN_XPATH_TYPE_NUMBER;
}

static bool accept_operator(parser *p, int level, kbn_xpath_kind *kind) {
    for (size_t i = 0; i < KBN_COUNT(operators); i++) {
        *kind = operators[i].kind;
        if (operators[i].level == level && accept(p, operators[i].symbol))
            return true;
    }
    return false;
}

static kbn_xpath *parse_level(parser *p, int level) {
    if (level == PATH_LEVEL)
        return parse_path(p);
    if (level == UNARY_LEVEL && accept(p, "-"))
        return make(p, KBN_XPATH_NEGATE, KBN_XPATH_TYPE_NUMBER, parse_nested(p, level));
    kbn_xpath *node = parse_level(p, level + 1);
    for (kbn_xpath_kind kind; accept_operator(p, level, &kind);) {
        node = make(p, kind, result_type(kind), node);
        node->right = parse_level(p, level + 1);
        if (kind == KBN_XPATH_UNION) {
            need_nodes(p, node->left, "|");
            need_nodes(p, node->right, "|");
        }
    }
    return node;
}

/* NOLINTEND(misc-no-recursion) */

const kbn_xpath *kbn_xpath_parse(const char *text, kbn_arena *arena, kbn_error *err) {
    xmlInitParser(); /* Until this call, libxml2's NaN is 0. */
    parser p = {.text = text, .at = text, .arena = arena, .err = err, .depth = 0, .failed = false};
    if (strlen(text) > KBN_MAX_XPATH)
        refuse(&p, KBN_MAX_XPATH, "longer than the limit of %d bytes", KBN_MAX_XPATH);
    if (!kbn_utf8_valid(text, strlen(text)))
        refuse(&p, 1, "this is not UTF-8");
    const kbn_xpath *tree = parse_level(&p, 0);
    if (*p.at)
        refuse_here(&p, "an operator");
    return p.failed ? NULL : tree;
}

bool kbn_xpath_is_step(const kbn_xpath *node, kbn_axis axis, const char *test) {
    return node->kind == KBN_XPATH_STEP && node->axis == axis && strcmp(node->text, test) == 0;
}

bool kbn_xpath_is_call(const kbn_xpath *node, const char *function) {
    return node->kind == KBN_XPATH_CALL && strcmp(node->text, function) == 0;
}
