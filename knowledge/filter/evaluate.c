/* The logic has three values, as in SQL: what is missing or mistyped is unknown, and so is its negation. */
#include <math.h>
#include <string.h>

#include "filter/syntax.h"

/* In this order, AND is the least and OR the greatest. */
typedef enum { NO, UNKNOWN, YES } verdict;

typedef struct {
    kbn_datum_type type;
    double number;
    const char *text;
    kbn_content_range content; /* It gives a text's length, or a bag's elements. */
    kbn_term term;             /* Only a term in the filter has this. */
    int16_t rest;              /* Only a number has this. */
} value;

typedef struct {
    const kbn_filter *filter;
    const kbn_content *message;
} context;

static verdict verdict_of(bool truth) {
    return truth ? YES : NO;
}

static value value_of_datum(const context *c, const kbn_datum *datum) {
    const char *text = datum->type == KBN_DATUM_TEXT ? c->message->texts.data + datum->content.start : "";
    return (value){.type = datum->type,
                   .number = datum->number,
                   .text = text,
                   .content = datum->content,
                   .rest = datum->rest};
}

static kbn_term term_of(const context *c, value v) {
    return v.term ? v.term : kbn_ontology_find(c->filter->ontology, v.text, v.content.length);
}

static size_t after_character(const uint8_t *text, size_t length, size_t at) {
    do
        at++;
    while (at < length && (text[at] & 0xc0) == 0x80);
    return at;
}

/* Only the latest wildcard is ever tried again, so no pattern takes more than its length times the text's. */
static bool is_like(const uint8_t *text, size_t length, const uint8_t *pattern, size_t pattern_length) {
    size_t t = 0, p = 0, retry_t = 0, retry_p = 0;
    while (t < length) {
        if (p < pattern_length && pattern[p] == KBN_LIKE_ANY) {
            retry_p = ++p;
            retry_t = t;
        } else if (p < pattern_length && (pattern[p] == KBN_LIKE_ONE || pattern[p] == text[t])) {
            t = pattern[p++] == KBN_LIKE_ONE ? after_character(text, length, t) : t + 1;
        } else if (retry_p) {
            p = retry_p;
            t = retry_t = after_character(text, length, retry_t);
        } else {
            return false;
        }
    }
    while (p < pattern_length && pattern[p] == KBN_LIKE_ANY)
        p++;
    return p == pattern_length;
}

static int order_numbers(value a, value b) {
    return a.number == b.number ? KBN_ORDER(a.rest, b.rest) : KBN_ORDER(a.number, b.number);
}

static bool are_equal(const context *c, value a, value b) {
    if (a.type != KBN_DATUM_TEXT)
        return order_numbers(a, b) == 0;
    if (b.term)
        return term_of(c, a) == b.term;
    return a.content.length == b.content.length && memcmp(a.text, b.text, a.content.length) == 0;
}

static bool test_meaning(const context *c, kbn_filter_kind test, kbn_term term, kbn_term other) {
    const kbn_ontology *ontology = c->filter->ontology;
    return term && (test == KBN_FILTER_SUBSUMES || kbn_ontology_is_a(ontology, term, other)) &&
           (test == KBN_FILTER_IS_A || kbn_ontology_is_a(ontology, other, term));
}

static verdict compare(const context *c, kbn_filter_kind test, value a, value b) {
    kbn_datum_type needed = a.type;
    if (test >= KBN_FILTER_LIKE)
        needed = KBN_DATUM_TEXT;
    else if (test >= KBN_FILTER_LESS)
        needed = KBN_DATUM_NUMBER;
    if (a.type != needed || b.type != needed || needed == KBN_DATUM_MISSING || needed >= KBN_DATUM_BAG)
        return UNKNOWN;
    switch (test) {
    case KBN_FILTER_EQUAL:
        return verdict_of(are_equal(c, a, b));
    case KBN_FILTER_UNEQUAL:
        return verdict_of(!are_equal(c, a, b));
    case KBN_FILTER_LESS:
        return verdict_of(order_numbers(a, b) < 0);
    case KBN_FILTER_AT_LEAST:
        return verdict_of(order_numbers(a, b) >= 0);
    case KBN_FILTER_GREATER:
        return verdict_of(order_numbers(a, b) > 0);
    case KBN_FILTER_AT_MOST:
        return verdict_of(order_numbers(a, b) <= 0);
    case KBN_FILTER_LIKE:
        return verdict_of(
            is_like((const uint8_t *)a.text, a.content.length, (const uint8_t *)b.text, b.content.length));
    default:
        return verdict_of(test_meaning(c, test, term_of(c, a), b.term));
    }
}

/* Items are paired with elements one to one. An item never needs more partners than there are items. */
typedef struct {
    size_t items, partner_counts[KBN_MAX_BAG_ITEMS];
    uint32_t partners[KBN_MAX_BAG_ITEMS][KBN_MAX_BAG_ITEMS];
    uint32_t paired[KBN_MAX_BAG_ITEMS]; /* For each item, one more than its element, or 0. */
    uint64_t tried;
} pairing;

/* NOLINTBEGIN(misc-no-recursion): bounded by KBN_MAX_BAG_ITEMS, and by the length of a filter. */

/* Kuhn's algorithm: an element that is taken is freed if its item can move on. */
static bool pair_up(pairing *p, size_t item) {
    p->tried |= UINT64_C(1) << item;
    for (size_t i = 0; i < p->partner_counts[item]; i++) {
        size_t rival = 0;
        while (rival < p->items && p->paired[rival] != p->partners[item][i] + 1)
            rival++;
        if (rival == p->items || (!(p->tried >> rival & 1) && pair_up(p, rival))) {
            p->paired[item] = p->partners[item][i] + 1;
            return true;
        }
    }
    return false;
}

static value evaluate(const context *c, const kbn_filter_node *node);

static verdict test_bag(const context *c, const kbn_filter_node *node, value bag) {
    if (bag.type != KBN_DATUM_BAG)
        return UNKNOWN;
    pairing p;
    p.items = 0;
    size_t pairs = 0;
    KBN_FILTER_EACH (item, c->filter, node->right) {
        value wanted = evaluate(c, item);
        size_t own = p.items++, *count = &p.partner_counts[own];
        *count = p.paired[own] = 0;
        for (uint32_t i = 0; i < bag.content.length && *count < KBN_MAX_BAG_ITEMS; i++)
            if (compare(c, node->using, value_of_datum(c, &c->message->elements.items[bag.content.start + i]),
                        wanted) == YES)
                p.partners[own][(*count)++] = i;
        p.tried = 0;
        pairs += pair_up(&p, own);
    }
    return verdict_of((node->kind == KBN_FILTER_SUBBAG || pairs == p.items) &&
                      (node->kind == KBN_FILTER_SUPERBAG || pairs == bag.content.length));
}

static verdict test_in(const context *c, const kbn_filter_node *node, value left) {
    verdict best = NO;
    KBN_FILTER_EACH (item, c->filter, node->right) {
        verdict one = compare(c, KBN_FILTER_EQUAL, left, evaluate(c, item));
        best = KBN_MAX(best, one);
    }
    return best;
}

static verdict test_related(const context *c, const kbn_filter_node *property, value subject) {
    if (subject.type != KBN_DATUM_TEXT)
        return UNKNOWN;
    kbn_term object = c->filter->nodes[property->next].term;
    return verdict_of(kbn_terms_has(kbn_ontology_subjects(c->filter->ontology, property->term, object),
                                    term_of(c, subject)));
}

static verdict test(const context *c, const kbn_filter_node *node) {
    const kbn_filter_node *left = &c->filter->nodes[node->left], *right = &c->filter->nodes[node->right];
    if (node->kind < KBN_FILTER_EQUAL) {
        value v = evaluate(c, node);
        return v.type == KBN_DATUM_TRUTH ? verdict_of(v.number > 0) : UNKNOWN;
    }
    if (node->kind >= KBN_FILTER_AND) {
        verdict decisive = node->kind == KBN_FILTER_AND ? NO : YES, sum = YES - decisive;
        KBN_FILTER_EACH (part, c->filter, node->left) {
            verdict one = test(c, part);
            if (one == decisive)
                return one;
            sum = one == UNKNOWN ? one : sum;
        }
        return sum;
    }
    if (node->kind == KBN_FILTER_NOT)
        return YES - test(c, left);
    value subject = evaluate(c, left);
    switch (node->kind) {
    case KBN_FILTER_IS_NULL:
        return verdict_of(subject.type == KBN_DATUM_MISSING);
    case KBN_FILTER_IN:
        return test_in(c, node, subject);
    case KBN_FILTER_RELATED:
        return test_related(c, right, subject);
    default:
        return node->kind >= KBN_FILTER_SUPERBAG ? test_bag(c, node, subject)
                                                 : compare(c, node->kind, subject, evaluate(c, right));
    }
}

static value calculate(const context *c, const kbn_filter_node *node) {
    value a = evaluate(c, &c->filter->nodes[node->left]), b = evaluate(c, &c->filter->nodes[node->right]);
    double result = NAN;
    if (node->kind == KBN_FILTER_ADD)
        result = a.number + b.number;
    else if (node->kind == KBN_FILTER_SUBTRACT)
        result = a.number - b.number;
    else if (node->kind == KBN_FILTER_MULTIPLY)
        result = a.number * b.number;
    else if (fabs(b.number) > 0)
        result = a.number / b.number;
    bool known = a.type == KBN_DATUM_NUMBER && b.type == KBN_DATUM_NUMBER && !isnan(result);
    return (value){.type = known ? KBN_DATUM_NUMBER : KBN_DATUM_MISSING, .number = result, .text = ""};
}

static value evaluate(const context *c, const kbn_filter_node *node) {
    const kbn_content_field *field;
    switch (node->kind) {
    case KBN_FILTER_NUMBER:
        return (value){.type = KBN_DATUM_NUMBER, .number = node->number, .text = "", .rest = node->rest};
    case KBN_FILTER_TRUTH:
        return (value){.type = KBN_DATUM_TRUTH, .number = node->number, .text = ""};
    case KBN_FILTER_TEXT:
        return (value){.type = KBN_DATUM_TEXT,
                       .text = kbn_filter_text(c->filter, node),
                       .content.length = node->text.length};
    case KBN_FILTER_TERM:
        return (value){.type = KBN_DATUM_TEXT, .text = "", .term = node->term};
    case KBN_FILTER_FIELD:
        field = kbn_content_find(c->message, kbn_filter_text(c->filter, node), node->text.length,
                                 node->text.hash);
        return field ? value_of_datum(c, &field->datum) : (value){.type = KBN_DATUM_MISSING, .text = ""};
    default:
        break;
    }
    if (node->kind < KBN_FILTER_EQUAL)
        return calculate(c, node);
    verdict v = test(c, node);
    return (value){
        .type = v == UNKNOWN ? KBN_DATUM_MISSING : KBN_DATUM_TRUTH, .number = v == YES, .text = ""};
}

/* NOLINTEND(misc-no-recursion) */

bool kbn_filter_matches(const kbn_filter *filter, kbn_content *message) {
    return test(&(context){.filter = filter, .message = message}, &filter->nodes[filter->root]) == YES;
}
