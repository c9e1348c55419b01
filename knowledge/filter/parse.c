#include <string.h>

#include "filter/scanner.h"
#include "kbn/base/text.h"

typedef struct {
    kbn_scanner in;
    KBN_ARRAY(kbn_filter_node) nodes;
    int depth;
} parser;

/* A node, with where it began. */
typedef struct {
    uint16_t index;
    const char *at;
} operand;

typedef struct {
    const char *token;
    kbn_filter_kind kind;
} spelling;

/* A longer symbol stands before its prefix. */
static const spelling tests[] = {
    {"=", KBN_FILTER_EQUAL},
    {"<>", KBN_FILTER_UNEQUAL},
    {"!=", KBN_FILTER_UNEQUAL},
    {"<=", KBN_FILTER_AT_MOST},
    {"<", KBN_FILTER_LESS},
    {">=", KBN_FILTER_AT_LEAST},
    {">", KBN_FILTER_GREATER},
    {"LIKE", KBN_FILTER_LIKE},
    {"IS_A", KBN_FILTER_IS_A},
    {"SUBSUMES", KBN_FILTER_SUBSUMES},
    {"EQUIVALENT_TO", KBN_FILTER_EQUIVALENT},
    {0},
};
static const spelling bag_tests[] = {
    {"SUPERBAG", KBN_FILTER_SUPERBAG}, {"SUBBAG", KBN_FILTER_SUBBAG}, {"EQUALBAG", KBN_FILTER_EQUALBAG}, {0}};
static const spelling sums[] = {{"+", KBN_FILTER_ADD}, {"-", KBN_FILTER_SUBTRACT}, {0}};
static const spelling products[] = {{"*", KBN_FILTER_MULTIPLY}, {"/", KBN_FILTER_DIVIDE}, {0}};

static bool accept_one(parser *p, const spelling *choices, kbn_filter_kind *kind) {
    for (; choices->token; choices++) {
        *kind = choices->kind;
        if (kbn_scanner_accept(&p->in, choices->token))
            return true;
    }
    return false;
}

static uint16_t add(parser *p, kbn_filter_node node) {
    KBN_APPEND(p->nodes, node);
    return (uint16_t)(p->nodes.count - 1);
}

static uint16_t join(parser *p, kbn_filter_kind kind, uint16_t left, uint16_t right) {
    return add(p, (kbn_filter_node){.kind = (uint8_t)kind, .left = left, .right = right});
}

static kbn_filter_node *node_at(parser *p, uint16_t index) {
    return &p->nodes.items[index];
}

/* A field may be of any type, and is KBN_DATUM_MISSING here. */
static kbn_datum_type type_of(parser *p, operand o) {
    kbn_filter_kind kind = node_at(p, o.index)->kind;
    if (kind == KBN_FILTER_FIELD || kind == KBN_FILTER_TEXT || kind == KBN_FILTER_TERM)
        return kind == KBN_FILTER_FIELD ? KBN_DATUM_MISSING : KBN_DATUM_TEXT;
    return kind == KBN_FILTER_TRUTH || kind >= KBN_FILTER_EQUAL ? KBN_DATUM_TRUTH : KBN_DATUM_NUMBER;
}

static uint16_t check_type(parser *p, operand o, kbn_datum_type type) {
    static const char *const names[] = {"a name", "a number", "a condition", "a text", "an array"};
    kbn_datum_type found = type_of(p, o);
    if (found != type && found != KBN_DATUM_MISSING)
        kbn_scanner_fail(&p->in, o.at, "this is %s, where %s is needed", names[found], names[type]);
    return o.index;
}

static uint16_t parse_term(parser *p) {
    kbn_filter_node node = {0};
    if (!kbn_scanner_term(&p->in, true, &node))
        kbn_scanner_expected(&p->in, "a term such as brick:Sensor, or an IRI in angle brackets");
    return add(p, node);
}

/* Returns the first item. The others follow it directly. */
static uint16_t parse_list(parser *p, size_t most, size_t *count) {
    uint16_t first = (uint16_t)p->nodes.count;
    kbn_scanner_expect(&p->in, "(");
    *count = 0;
    if (kbn_scanner_accept(&p->in, ")"))
        return 0;
    do {
        kbn_filter_node node = {0};
        if (++*count > most)
            kbn_scanner_fail(&p->in, p->in.at, "this list has more than %zu items", most);
        if (!kbn_scanner_literal(&p->in, &node) && !kbn_scanner_term(&p->in, false, &node))
            kbn_scanner_expected(&p->in, "a number, a text in single quotes or a term");
        node.next = (uint16_t)(p->nodes.count + 1);
        add(p, node);
    } while (kbn_scanner_accept(&p->in, ","));
    node_at(p, (uint16_t)(p->nodes.count - 1))->next = 0;
    kbn_scanner_expect(&p->in, ")");
    return first;
}

static uint16_t parse_bag_test(parser *p, kbn_filter_kind kind, operand left) {
    const char *at = p->in.at;
    size_t count;
    uint16_t first = parse_list(p, KBN_MAX_BAG_ITEMS, &count);
    kbn_filter_kind using = KBN_FILTER_EQUAL;
    if (kbn_scanner_accept(&p->in, "USING") && !accept_one(p, tests, &using))
        kbn_scanner_expected(&p->in, "a test such as IS_A");
    for (uint16_t index = first; index; index = node_at(p, index)->next) {
        kbn_filter_node *item = node_at(p, index);
        if (using > KBN_FILTER_UNEQUAL)
            check_type(p, (operand){.index = index, .at = at},
                       using < KBN_FILTER_LIKE ? KBN_DATUM_NUMBER : KBN_DATUM_TEXT);
        if (item->kind == KBN_FILTER_TEXT && using == KBN_FILTER_LIKE)
            kbn_scanner_make_pattern(&p->in, "", item);
        else if (item->kind == KBN_FILTER_TEXT && using > KBN_FILTER_LIKE)
            kbn_scanner_make_term(&p->in, at, item);
        else if (using == KBN_FILTER_LIKE)
            kbn_scanner_fail(&p->in, at, "LIKE needs patterns in single quotes");
    }
    return add(p, (kbn_filter_node){.kind = (uint8_t)kind,
                                    .using = (uint8_t) using,
                                    .left = check_type(p, left, KBN_DATUM_BAG),
                                    .right = first});
}

static uint16_t parse_in(parser *p, operand left) {
    const char *at = p->in.at;
    size_t count;
    uint16_t first = parse_list(p, KBN_MAX_FILTER_BYTES, &count);
    if (count == 0)
        kbn_scanner_fail(&p->in, at, "IN needs at least one value");
    return join(p, KBN_FILTER_IN, left.index, first);
}

/* NOLINTBEGIN(misc-no-recursion): bounded by KBN_MAX_FILTER_DEPTH. */

static operand parse_or(parser *p);

static operand nested(parser *p, operand (*parse)(parser *)) {
    if (++p->depth > KBN_MAX_FILTER_DEPTH) {
        kbn_scanner_fail(&p->in, p->in.at, "nested more than %d deep", KBN_MAX_FILTER_DEPTH);
        return (operand){.index = 0, .at = p->in.at};
    }
    operand o = parse(p);
    p->depth--;
    return o;
}

static uint16_t parse_related(parser *p) {
    uint16_t subject = check_type(p, nested(p, parse_or), KBN_DATUM_TEXT);
    kbn_scanner_expect(&p->in, ",");
    uint16_t property = parse_term(p);
    kbn_scanner_expect(&p->in, ",");
    uint16_t object = parse_term(p);
    kbn_scanner_expect(&p->in, ")");
    node_at(p, property)->next = object;
    return join(p, KBN_FILTER_RELATED, subject, property);
}

static operand parse_value(parser *p) {
    kbn_scanner *in = &p->in;
    kbn_filter_node node;
    kbn_filter_kind sign;
    const char *at = in->at;
    if (kbn_scanner_literal(in, &node))
        return (operand){.index = add(p, node), .at = at};
    if (accept_one(p, sums, &sign)) {
        uint16_t zero = add(p, (kbn_filter_node){.kind = KBN_FILTER_NUMBER});
        return (operand){
            .index = join(p, sign, zero, check_type(p, nested(p, parse_value), KBN_DATUM_NUMBER)), .at = at};
    }
    if (kbn_scanner_accept(in, "(")) {
        operand inside = nested(p, parse_or);
        kbn_scanner_expect(in, ")");
        return (operand){.index = inside.index, .at = at};
    }
    if (kbn_scanner_accept(in, "RELATED") && kbn_scanner_accept(in, "("))
        return (operand){.index = parse_related(p), .at = at};
    in->at = at;
    if (!kbn_scanner_field(in, &node))
        kbn_scanner_expected(in, "a name or a value");
    return (operand){.index = add(p, node), .at = at};
}

static operand parse_chain(parser *p, const spelling *operators, operand (*parse)(parser *)) {
    operand left = parse(p);
    for (kbn_filter_kind kind; accept_one(p, operators, &kind);) {
        uint16_t first = check_type(p, left, KBN_DATUM_NUMBER);
        left.index = join(p, kind, first, check_type(p, parse(p), KBN_DATUM_NUMBER));
    }
    return left;
}

static operand parse_product(parser *p) {
    return parse_chain(p, products, parse_value);
}

static operand parse_sum(parser *p) {
    return parse_chain(p, sums, parse_product);
}

static uint16_t parse_order(parser *p, kbn_filter_kind kind, operand left) {
    uint16_t first = check_type(p, left, KBN_DATUM_NUMBER);
    return join(p, kind, first, check_type(p, parse_sum(p), KBN_DATUM_NUMBER));
}

static uint16_t parse_between(parser *p, operand left) {
    uint16_t low = parse_order(p, KBN_FILTER_AT_LEAST, left);
    kbn_scanner_expect(&p->in, "AND");
    uint16_t high = parse_order(p, KBN_FILTER_AT_MOST, left);
    node_at(p, low)->next = high;
    return join(p, KBN_FILTER_AND, low, 0);
}

static uint16_t parse_right(parser *p, kbn_filter_kind kind, operand left) {
    if (kind >= KBN_FILTER_LESS && kind <= KBN_FILTER_AT_MOST)
        return parse_order(p, kind, left);
    if (kind <= KBN_FILTER_UNEQUAL) {
        operand right = parse_sum(p);
        if (type_of(p, left) != KBN_DATUM_MISSING)
            check_type(p, right, type_of(p, left));
        else if (*right.at == '"' && type_of(p, right) == KBN_DATUM_MISSING)
            /* It is nearly always meant as a text, and as a name it would silently match nothing. */
            kbn_scanner_fail(&p->in, right.at,
                             "write a text in single quotes, or a quoted name in parentheses");
        return join(p, kind, left.index, right.index);
    }
    uint16_t subject = check_type(p, left, KBN_DATUM_TEXT);
    kbn_filter_node pattern = {0};
    if (kind != KBN_FILTER_LIKE)
        return join(p, kind, subject, parse_term(p));
    if (!kbn_scanner_pattern(&p->in, &pattern))
        kbn_scanner_expected(&p->in, "a pattern in single quotes");
    return join(p, kind, subject, add(p, pattern));
}

/* Returns 0 if no test follows. */
static uint16_t parse_test_of(parser *p, operand left) {
    kbn_filter_kind kind;
    if (accept_one(p, tests, &kind))
        return parse_right(p, kind, left);
    if (accept_one(p, bag_tests, &kind))
        return parse_bag_test(p, kind, left);
    if (kbn_scanner_accept(&p->in, "BETWEEN"))
        return parse_between(p, left);
    return kbn_scanner_accept(&p->in, "IN") ? parse_in(p, left) : 0;
}

static operand parse_test(parser *p) {
    const char *at = p->in.at;
    if (kbn_scanner_accept(&p->in, "NOT"))
        return (operand){
            .index = join(p, KBN_FILTER_NOT, check_type(p, nested(p, parse_test), KBN_DATUM_TRUTH), 0),
            .at = at};
    operand left = parse_sum(p);
    bool is = kbn_scanner_accept(&p->in, "IS"), negated = kbn_scanner_accept(&p->in, "NOT");
    if (is && !kbn_scanner_accept(&p->in, "NULL"))
        kbn_scanner_expected(&p->in, "NULL (or IS_A, as one word)");
    uint16_t test = is ? join(p, KBN_FILTER_IS_NULL, left.index, 0) : parse_test_of(p, left);
    if (negated && !test)
        kbn_scanner_expected(&p->in, "a test such as IN, LIKE or BETWEEN");
    return !test ? left : (operand){.index = negated ? join(p, KBN_FILTER_NOT, test, 0) : test, .at = at};
}

static operand parse_all(parser *p, const char *word, kbn_filter_kind kind, operand (*parse)(parser *)) {
    operand first = parse(p), last = first;
    while (kbn_scanner_accept(&p->in, word)) {
        uint16_t before = check_type(p, last, KBN_DATUM_TRUTH);
        last = parse(p);
        node_at(p, before)->next = check_type(p, last, KBN_DATUM_TRUTH);
    }
    return last.index == first.index ? first
                                     : (operand){.index = join(p, kind, first.index, 0), .at = first.at};
}

static operand parse_and(parser *p) {
    return parse_all(p, "AND", KBN_FILTER_AND, parse_test);
}

static operand parse_or(parser *p) {
    return parse_all(p, "OR", KBN_FILTER_OR, parse_and);
}

/* NOLINTEND(misc-no-recursion) */

static kbn_filter *pack(const parser *p, uint16_t root) {
    size_t node_bytes = p->nodes.count * sizeof *p->nodes.items;
    kbn_filter *filter = kbn_alloc(1, sizeof *filter + node_bytes + p->in.texts.size);
    *filter = (kbn_filter){.ontology = p->in.ontology, .root = root, .node_count = (uint16_t)p->nodes.count};
    memcpy(filter->nodes, p->nodes.items, node_bytes);
    memcpy((char *)filter->nodes + node_bytes, kbn_buffer_text(&p->in.texts), p->in.texts.size);
    return filter;
}

kbn_filter *kbn_filter_parse(const char *text, const kbn_ontology *ontology, kbn_error *err) {
    parser p = {.in = {text, text, ontology, .err = err}};
    /* The first node stands for none, and is the whole of a blank filter. */
    uint16_t root = add(&p, (kbn_filter_node){.kind = KBN_FILTER_TRUTH, .number = 1});
    size_t length = strlen(text);
    if (length > KBN_MAX_FILTER_BYTES)
        kbn_scanner_fail(&p.in, text + KBN_MAX_FILTER_BYTES, "longer than the limit of %d bytes",
                         KBN_MAX_FILTER_BYTES);
    if (!kbn_utf8_valid(text, length))
        kbn_scanner_fail(&p.in, text, "this is not UTF-8");
    kbn_scanner_accept(&p.in, "");
    if (*p.in.at)
        root = check_type(&p, parse_or(&p), KBN_DATUM_TRUTH);
    if (*p.in.at)
        kbn_scanner_expected(&p.in, "AND, OR or a test");
    kbn_filter *filter = p.in.failed ? NULL : pack(&p, root);
    free(p.nodes.items);
    kbn_buffer_free(&p.in.texts);
    return filter;
}

void kbn_filter_free(kbn_filter *filter) {
    free(filter);
}
