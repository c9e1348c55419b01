/* The conversions and comparisons are those of XPath 1.0, sections 3.4 and 4. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "kbn/base/text.h"
#include "rules/native_tree.h"

typedef struct {
    char text[112]; /* libxml2 writes a number in at most 100 bytes. */
    kbn_value value;
} scratch;

/* This rounds as libxml2 does when it reads a decimal: it adds the fraction to the whole part. */
static double from_milli(kbn_milli value) {
    kbn_milli size = llabs(value), whole = size / 1000;
    return copysign((double)whole + (double)(size % 1000) / 1000, (double)value);
}

static double round_half_up(double x) {
    if (x >= -0.5 && x < 0.5)
        return copysign(0, x);
    return x - floor(x) >= 0.5 ? floor(x) + 1 : floor(x);
}

static bool is_present(const kbn_native *attribute, const kbn_subject *subject) {
    kbn_value value;
    kbn_attribute_read(attribute->attribute, subject, &value);
    return value.type != KBN_ABSENT_VALUE;
}

/* NOLINTBEGIN(misc-no-recursion): bounded by the length of an expression. */

static double number_of(const kbn_native *n, const kbn_subject *subject);

static double calculate(const kbn_native *n, const kbn_subject *subject) {
    double left = number_of(n->left, subject), right = n->right ? number_of(n->right, subject) : 0;
    switch (n->operation) {
    case KBN_XPATH_ADD:
        return left + right;
    case KBN_XPATH_SUBTRACT:
        return left - right;
    case KBN_XPATH_MULTIPLY:
        return left * right;
    case KBN_XPATH_DIVIDE:
        return left / right;
    case KBN_XPATH_MODULO:
        return fmod(left, right);
    default:
        return -left;
    }
}

static double count_links(const kbn_native *test, const kbn_subject *subject) {
    size_t count = 0;
    KBN_EACH (link, subject->broker->links)
        count += kbn_native_test(
            test, &(kbn_subject){.network = subject->network, .broker = subject->broker, .link = *link});
    return (double)count;
}

static double number_of(const kbn_native *n, const kbn_subject *subject) {
    if (n->type == KBN_XPATH_TYPE_BOOLEAN)
        return kbn_native_test(n, subject);
    kbn_value value;
    switch (n->kind) {
    case KBN_NATIVE_NUMBER:
        return n->number;
    case KBN_NATIVE_TEXT:
        return xmlXPathCastStringToNumber(BAD_CAST n->text);
    case KBN_NATIVE_ATTRIBUTE:
        kbn_attribute_read(n->attribute, subject, &value);
        if (value.type == KBN_NUMBER_VALUE)
            return from_milli(value.number);
        return value.type == KBN_TEXT_VALUE ? xmlXPathCastStringToNumber(BAD_CAST value.text) : NAN;
    case KBN_NATIVE_OPERATOR:
        return calculate(n, subject);
    case KBN_NATIVE_COUNT_LINKS:
        return count_links(n->left, subject);
    case KBN_NATIVE_FLOOR:
        return floor(number_of(n->left, subject));
    case KBN_NATIVE_CEILING:
        return ceil(number_of(n->left, subject));
    case KBN_NATIVE_ROUND:
        return round_half_up(number_of(n->left, subject));
    default:
        return number_of(n->left, subject);
    }
}

static const char *text_of(const kbn_native *n, const kbn_subject *subject, scratch *room) {
    if (n->type == KBN_XPATH_TYPE_STRING)
        return n->text;
    if (n->type == KBN_XPATH_TYPE_BOOLEAN)
        return kbn_native_test(n, subject) ? "true" : "false";
    if (n->type == KBN_XPATH_TYPE_NUMBER) {
        xmlChar *text = xmlXPathCastNumberToString(number_of(n, subject));
        snprintf(room->text, sizeof room->text, "%s", text);
        xmlFree(text);
        return room->text;
    }
    kbn_attribute_read(n->attribute, subject, &room->value);
    if (room->value.type != KBN_NUMBER_VALUE)
        return room->value.type == KBN_TEXT_VALUE ? room->value.text : "";
    snprintf(room->text, sizeof room->text, "%s", kbn_milli_format(room->value.number).text);
    return room->text;
}

static bool either_is(const kbn_native *n, kbn_xpath_type type) {
    return n->left->type == type || n->right->type == type;
}

static bool test_equality(const kbn_native *n, const kbn_subject *subject) {
    bool wanted = n->operation == KBN_XPATH_EQUAL;
    if (either_is(n, KBN_XPATH_TYPE_BOOLEAN))
        return (kbn_native_test(n->left, subject) == kbn_native_test(n->right, subject)) == wanted;
    if ((n->left->type == KBN_XPATH_TYPE_NODES && !is_present(n->left, subject)) ||
        (n->right->type == KBN_XPATH_TYPE_NODES && !is_present(n->right, subject)))
        return false;
    if (either_is(n, KBN_XPATH_TYPE_NUMBER))
        return (number_of(n->left, subject) == number_of(n->right, subject)) == wanted;
    scratch left, right;
    return (strcmp(text_of(n->left, subject, &left), text_of(n->right, subject, &right)) == 0) == wanted;
}

static bool test_order(const kbn_native *n, const kbn_subject *subject) {
    /* Beside a truth value, an attribute counts only as there or not. */
    bool as_truth = either_is(n, KBN_XPATH_TYPE_BOOLEAN) && either_is(n, KBN_XPATH_TYPE_NODES);
    double left = as_truth ? kbn_native_test(n->left, subject) : number_of(n->left, subject);
    double right = as_truth ? kbn_native_test(n->right, subject) : number_of(n->right, subject);
    switch (n->operation) {
    case KBN_XPATH_LESS:
        return left < right;
    case KBN_XPATH_AT_MOST:
        return left <= right;
    case KBN_XPATH_GREATER:
        return left > right;
    default:
        return left >= right;
    }
}

static bool test_operator(const kbn_native *n, const kbn_subject *subject) {
    if (n->operation == KBN_XPATH_AND)
        return kbn_native_test(n->left, subject) && kbn_native_test(n->right, subject);
    if (n->operation == KBN_XPATH_OR)
        return kbn_native_test(n->left, subject) || kbn_native_test(n->right, subject);
    return n->operation <= KBN_XPATH_UNEQUAL ? test_equality(n, subject) : test_order(n, subject);
}

static bool test_part(const kbn_native *n, const kbn_subject *subject) {
    scratch left, right;
    const char *whole = text_of(n->left, subject, &left), *part = text_of(n->right, subject, &right);
    return n->kind == KBN_NATIVE_CONTAINS ? strstr(whole, part) != NULL : kbn_text_starts_with(whole, part);
}

bool kbn_native_test(const kbn_native *n, const kbn_subject *subject) {
    if (n->type == KBN_XPATH_TYPE_NUMBER)
        return fabs(number_of(n, subject)) > 0;
    switch (n->kind) {
    case KBN_NATIVE_OPERATOR:
        return test_operator(n, subject);
    case KBN_NATIVE_ATTRIBUTE:
        return is_present(n, subject);
    case KBN_NATIVE_TEXT:
        return *n->text;
    case KBN_NATIVE_NOT:
        return !kbn_native_test(n->left, subject);
    case KBN_NATIVE_BOOLEAN:
        return kbn_native_test(n->left, subject);
    case KBN_NATIVE_STARTS_WITH:
    case KBN_NATIVE_CONTAINS:
        return test_part(n, subject);
    default:
        return n->kind == KBN_NATIVE_TRUE;
    }
}

/* NOLINTEND(misc-no-recursion) */

void kbn_native_write(const kbn_native *native, const kbn_subject *subject, kbn_buffer *out) {
    scratch room;
    kbn_buffer_add_text(out, text_of(native, subject, &room));
}
