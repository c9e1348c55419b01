/* Lowers an XPath tree to a native expression, and derives its guard. */
#include <math.h>
#include <string.h>

#include "attribute_table.h"
#include "rules/native_tree.h"

static const struct {
    const char *name;
    kbn_native_kind kind;
} functions[] = {
    {"true", KBN_NATIVE_TRUE},
    {"false", KBN_NATIVE_FALSE},
    {"not", KBN_NATIVE_NOT},
    {"boolean", KBN_NATIVE_BOOLEAN},
    {"number", KBN_NATIVE_TO_NUMBER},
    {"floor", KBN_NATIVE_FLOOR},
    {"ceiling", KBN_NATIVE_CEILING},
    {"round", KBN_NATIVE_ROUND},
    {"starts-with", KBN_NATIVE_STARTS_WITH},
    {"contains", KBN_NATIVE_CONTAINS},
};

static const kbn_native always = {.kind = KBN_NATIVE_TRUE, .type = KBN_XPATH_TYPE_BOOLEAN};

static const kbn_native *new_node(kbn_native_compiler *c, kbn_native native) {
    return memcpy(kbn_arena_alloc(c->arena, 1, sizeof native), &native, sizeof native);
}

static const kbn_native *not_native(kbn_native_compiler *c, const char *why) {
    if (!c->why_not)
        c->why_not = why;
    return NULL;
}

static const kbn_native *both(kbn_native_compiler *c, const kbn_native *left, const kbn_native *right) {
    if (!left || !right)
        return NULL;
    return left == &always ? right
                           : new_node(c, (kbn_native){.kind = KBN_NATIVE_OPERATOR,
                                                      .operation = KBN_XPATH_AND,
                                                      .type = KBN_XPATH_TYPE_BOOLEAN,
                                                      .left = left,
                                                      .right = right});
}

/* libxml2 reads the literal, because its last bit can differ from strtod()'s. */
static const kbn_native *lower_number(kbn_native_compiler *c, const kbn_xpath *node) {
    xmlXPathObject *value = kbn_xpath_evaluate(node->text, NULL, NULL);
    double number = value ? value->floatval : NAN;
    xmlXPathFreeObject(value);
    return new_node(c,
                    (kbn_native){.kind = KBN_NATIVE_NUMBER, .type = KBN_XPATH_TYPE_NUMBER, .number = number});
}

static bool is_context(const kbn_xpath *node) {
    return node->kind == KBN_XPATH_CONTEXT ||
           (kbn_xpath_is_step(node, KBN_AXIS_SELF, "node()") && node->left->kind == KBN_XPATH_CONTEXT);
}

static bool is_parent(const kbn_xpath *node) {
    return (kbn_xpath_is_step(node, KBN_AXIS_PARENT, "node()") ||
            kbn_xpath_is_step(node, KBN_AXIS_PARENT, "broker")) &&
           is_context(node->left);
}

static const kbn_native *lower_attribute(kbn_native_compiler *c, const kbn_xpath *node, bool on_link) {
    bool own = node->kind == KBN_XPATH_STEP && is_context(node->left);
    bool of_parent = node->kind == KBN_XPATH_STEP && on_link && is_parent(node->left);
    if (node->axis != KBN_AXIS_ATTRIBUTE || strpbrk(node->text, "*(") || !(own || of_parent))
        return not_native(c, "it has a path that looks beyond one link and its broker");
    kbn_attribute attribute =
        own && on_link ? kbn_link_attribute(node->text) : kbn_broker_attribute(node->text);
    return new_node(
        c, (kbn_native){.kind = KBN_NATIVE_ATTRIBUTE, .type = KBN_XPATH_TYPE_NODES, .attribute = attribute});
}

static const kbn_xpath *without_predicates(const kbn_xpath *node) {
    while (node->kind == KBN_XPATH_FILTER)
        node = node->left;
    return node;
}

static bool is_own_links(const kbn_xpath *node, bool on_link) {
    const kbn_xpath *step = without_predicates(node);
    return !on_link && kbn_xpath_is_step(step, KBN_AXIS_CHILD, "link") && is_context(step->left);
}

/* NOLINTBEGIN(misc-no-recursion): bounded by the length of an expression. */

static const kbn_native *lower_test(kbn_native_compiler *c, const kbn_xpath *node, bool on_link);

static const kbn_native *lower_predicates(kbn_native_compiler *c, const kbn_xpath *node, bool on_link) {
    if (node->kind != KBN_XPATH_FILTER)
        return &always;
    if (node->right->type == KBN_XPATH_TYPE_NUMBER)
        return not_native(c, "it selects by position");
    const kbn_native *earlier = lower_predicates(c, node->left, on_link);
    return both(c, earlier, lower_test(c, node->right, on_link));
}

static const kbn_native *lower_count(kbn_native_compiler *c, const kbn_xpath *links) {
    const kbn_native *test = lower_predicates(c, links, true);
    return test ? new_node(c, (kbn_native){.kind = KBN_NATIVE_COUNT_LINKS,
                                           .type = KBN_XPATH_TYPE_NUMBER,
                                           .left = test})
                : NULL;
}

/* Where only its truth matters, a set of links is as good as their number. */
static const kbn_native *lower_test(kbn_native_compiler *c, const kbn_xpath *node, bool on_link) {
    return is_own_links(node, on_link) ? lower_count(c, node) : kbn_native_expression(c, node, on_link);
}

static const kbn_native *lower_operands(kbn_native_compiler *c, kbn_native native, const kbn_xpath *left,
                                        const kbn_xpath *right, bool on_link) {
    bool tests = native.kind == KBN_NATIVE_OPERATOR
                     ? native.operation <= KBN_XPATH_AND
                     : native.kind == KBN_NATIVE_NOT || native.kind == KBN_NATIVE_BOOLEAN;
    if (left)
        native.left = tests ? lower_test(c, left, on_link) : kbn_native_expression(c, left, on_link);
    if (right)
        native.right = tests ? lower_test(c, right, on_link) : kbn_native_expression(c, right, on_link);
    return (left && !native.left) || (right && !native.right) ? NULL : new_node(c, native);
}

static const kbn_native *lower_call(kbn_native_compiler *c, const kbn_xpath *call, bool on_link) {
    const kbn_xpath *first = call->left, *second = first ? first->next : NULL;
    if (first && kbn_xpath_is_call(call, "count") && is_own_links(first, on_link))
        return lower_count(c, first);
    for (size_t i = 0; i < KBN_COUNT(functions); i++)
        if (kbn_xpath_is_call(call, functions[i].name) && (first || functions[i].kind <= KBN_NATIVE_FALSE))
            return lower_operands(c, (kbn_native){.kind = functions[i].kind, .type = call->type}, first,
                                  second, on_link);
    KBN_AUTO_FREE char *why = kbn_format("it calls %s()", call->text);
    return not_native(c, kbn_arena_strdup(c->arena, why));
}

const kbn_native *kbn_native_expression(kbn_native_compiler *c, const kbn_xpath *tree, bool on_link) {
    if (tree->kind == KBN_XPATH_NUMBER)
        return lower_number(c, tree);
    if (tree->kind == KBN_XPATH_STRING)
        return new_node(
            c, (kbn_native){.kind = KBN_NATIVE_TEXT, .type = KBN_XPATH_TYPE_STRING, .text = tree->text});
    if (tree->kind == KBN_XPATH_CALL)
        return lower_call(c, tree, on_link);
    if (tree->type == KBN_XPATH_TYPE_NODES)
        return lower_attribute(c, tree, on_link);
    return lower_operands(
        c, (kbn_native){.kind = KBN_NATIVE_OPERATOR, .operation = tree->kind, .type = tree->type}, tree->left,
        tree->right, on_link);
}

/* NOLINTEND(misc-no-recursion) */

static bool is_top(const kbn_xpath *node) {
    return node->kind == KBN_XPATH_ROOT || node->kind == KBN_XPATH_CONTEXT;
}

static bool is_network(const kbn_xpath *node) {
    return kbn_xpath_is_step(node, KBN_AXIS_CHILD, "network") && is_top(node->left);
}

static bool is_anywhere(const kbn_xpath *node) {
    return kbn_xpath_is_step(node, KBN_AXIS_DESCENDANT_OR_SELF, "node()") &&
           (is_top(node->left) || is_network(node->left));
}

static bool is_brokers(const kbn_xpath *node) {
    const kbn_xpath *step = without_predicates(node);
    return kbn_xpath_is_step(step, KBN_AXIS_CHILD, "broker") &&
           (is_anywhere(step->left) || is_network(step->left));
}

const kbn_native *kbn_native_selection(kbn_native_compiler *c, const kbn_xpath *tree, bool *of_links) {
    const kbn_xpath *step = without_predicates(tree);
    *of_links = kbn_xpath_is_step(step, KBN_AXIS_CHILD, "link");
    if (is_brokers(tree) || (*of_links && is_anywhere(step->left)))
        return lower_predicates(c, tree, *of_links);
    if (*of_links && is_brokers(step->left)) {
        const kbn_native *broker = lower_predicates(c, step->left, false);
        return both(c, broker, lower_predicates(c, tree, true));
    }
    return not_native(c, tree->type == KBN_XPATH_TYPE_NODES
                             ? "it is not of the form //link[...] or //broker[...]"
                             : "it tests the whole network");
}

/* A comparison of an absent attribute with a number or a text is false. */
static unsigned rarities_needed_by(const kbn_native *test) {
    if (test->kind == KBN_NATIVE_ATTRIBUTE)
        return kbn_attribute_rarities(test->attribute, NULL);
    if (test->kind != KBN_NATIVE_OPERATOR || test->operation < KBN_XPATH_EQUAL ||
        test->operation > KBN_XPATH_AT_LEAST || test->left->kind != KBN_NATIVE_ATTRIBUTE)
        return 0;
    if (test->right->kind == KBN_NATIVE_TEXT && test->operation == KBN_XPATH_EQUAL)
        return kbn_attribute_rarities(test->left->attribute, test->right->text);
    return test->right->kind == KBN_NATIVE_NUMBER ? kbn_attribute_rarities(test->left->attribute, NULL) : 0;
}

/* The bounds are a little wide, so rounding cannot matter: the test itself has the last word. */
static void bound(kbn_guard *guard, size_t *used, const kbn_native *test) {
    const kbn_native *side = test->left, *limit = test->right;
    guard->rarities |= rarities_needed_by(test);
    if (test->kind != KBN_NATIVE_OPERATOR || test->operation < KBN_XPATH_LESS ||
        test->operation > KBN_XPATH_AT_LEAST || side->kind != KBN_NATIVE_ATTRIBUTE ||
        limit->kind != KBN_NATIVE_NUMBER || !(fabs(limit->number) < 1e11) ||
        *used == KBN_COUNT(guard->metrics))
        return;
    kbn_metric metric = kbn_metric_find(side->attribute.name);
    /* A broker's label may bear a metric's name. */
    if (metric == KBN_METRIC_COUNT || !kbn_attribute_is_built_in(side->attribute))
        return;
    guard->needs |= KBN_METRIC_BIT(metric);
    guard->metrics[*used] = (uint8_t)metric;
    if (test->operation >= KBN_XPATH_GREATER)
        guard->least[*used] = (kbn_milli)(limit->number * 1000) - 2;
    else
        guard->most[*used] = (kbn_milli)(limit->number * 1000) + 2;
    ++*used;
}

kbn_guard kbn_native_guard(const kbn_native *native) {
    kbn_guard guard = {.least = {INT64_MIN, INT64_MIN}, .most = {INT64_MAX, INT64_MAX}};
    size_t used = 0;
    for (; native->kind == KBN_NATIVE_OPERATOR && native->operation == KBN_XPATH_AND; native = native->left)
        bound(&guard, &used, native->right);
    bound(&guard, &used, native);
    return guard;
}

bool kbn_guard_widen(kbn_guard *wide, const kbn_guard *other) {
    if (wide->needs != other->needs || wide->rarities != other->rarities ||
        memcmp(wide->metrics, other->metrics, sizeof wide->metrics) != 0)
        return false;
    for (size_t i = 0; i < KBN_COUNT(wide->metrics); i++) {
        wide->least[i] = KBN_MIN(wide->least[i], other->least[i]);
        wide->most[i] = KBN_MAX(wide->most[i], other->most[i]);
    }
    return true;
}
