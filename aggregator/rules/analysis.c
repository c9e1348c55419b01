#include "rules/analysis.h"

#include <math.h>
#include <string.h>

#include "kbn/aggregator/attributes.h"
#include "kbn/aggregator/routers.h"
#include "kbn/base/text.h"
#include "reads.h"

enum { ELEMENTS = KBN_AT_NETWORK | KBN_AT_BROKER | KBN_AT_LINK, TREE = KBN_AT_DOCUMENT | ELEMENTS };
static const char *const element_names[] = {"network", "broker", "link"};

/* The kinds are the levels of a tree, so a shift moves one level. With KBN_AT_ATTRIBUTE, the other bits
 * are the attributes' owners. */
static unsigned kinds_along(kbn_axis axis, unsigned from) {
    bool attributes = from & KBN_AT_ATTRIBUTE;
    unsigned nodes = from & TREE, parents = attributes ? nodes : nodes >> 1;
    unsigned children = attributes ? 0 : nodes << 1;
    unsigned below = (children | children << 1 | children << 2) & TREE;
    unsigned above = parents | parents >> 1 | parents >> 2 | parents >> 3;
    switch (axis) {
    case KBN_AXIS_CHILD:
        return children & TREE;
    case KBN_AXIS_SELF:
        return from;
    case KBN_AXIS_PARENT:
        return parents;
    case KBN_AXIS_DESCENDANT:
        return below;
    case KBN_AXIS_DESCENDANT_OR_SELF:
        return below | from;
    case KBN_AXIS_ANCESTOR:
        return above;
    case KBN_AXIS_ANCESTOR_OR_SELF:
        return above | nodes;
    case KBN_AXIS_FOLLOWING_SIBLING:
    case KBN_AXIS_PRECEDING_SIBLING:
        return nodes & (KBN_AT_BROKER | KBN_AT_LINK);
    case KBN_AXIS_FOLLOWING:
    case KBN_AXIS_PRECEDING:
        return KBN_AT_BROKER | KBN_AT_LINK;
    default:
        return 0;
    }
}

static unsigned kinds_named(const char *test) {
    for (size_t i = 0; i < KBN_COUNT(element_names); i++)
        if (strcmp(test, element_names[i]) == 0)
            return (unsigned)KBN_AT_NETWORK << i;
    if (strcmp(test, "*") == 0)
        return ELEMENTS;
    return strcmp(test, "node()") == 0 ? TREE | KBN_AT_ATTRIBUTE : 0;
}

static bool offer(kbn_suggestion *near, const char *known) {
    kbn_suggestion_offer(near, known);
    return strcmp(near->word, known) == 0;
}

static bool offer_link_labels(kbn_suggestion *near, const kbn_mesh *mesh) {
    KBN_EACH (broker, mesh->brokers)
        KBN_EACH (link, broker->links)
            KBN_EACH (label, link->labels)
                if (offer(near, label->name))
                    return true;
    return false;
}

/* Returns those of `owners` that can have the attribute `near->word`. */
static unsigned owners_with_attribute(const kbn_mesh *mesh, unsigned owners, kbn_suggestion *near) {
    unsigned found = 0;
    if (owners & KBN_AT_NETWORK &&
        (offer(near, "time") || offer(near, "store") || offer(near, "aggregator_certificate_days") ||
         offer(near, "authority_days")))
        found |= KBN_AT_NETWORK;
    if (kbn_metric_is_custom(near->word))
        found |= owners & (KBN_AT_LINK | KBN_AT_BROKER);
    for (size_t i = 0; owners & KBN_AT_LINK && kbn_link_attribute_name(i); i++)
        found |= offer(near, kbn_link_attribute_name(i)) ? KBN_AT_LINK : 0;
    if (owners & ~found & KBN_AT_LINK && offer_link_labels(near, mesh))
        found |= KBN_AT_LINK;
    if (!(owners & KBN_AT_BROKER))
        return found;
    for (size_t i = 0; kbn_broker_attribute_name(i); i++)
        found |= offer(near, kbn_broker_attribute_name(i)) ? KBN_AT_BROKER : 0;
    KBN_EACH (broker, mesh->brokers)
        KBN_EACH (label, broker->labels)
            if (offer(near, label->name))
                return found | KBN_AT_BROKER;
    return found;
}

static bool refuse_attribute(const kbn_analysis *a, const kbn_xpath *step, unsigned owners, const char *near,
                             kbn_error *err) {
    unsigned elsewhere = owners_with_attribute(a->mesh, ELEMENTS, &(kbn_suggestion){.word = step->text});
    const char *name = step->text, *owner = "the network";
    if (owners & KBN_AT_LINK)
        owner = "<link>";
    else if (owners & KBN_AT_BROKER)
        owner = "<broker>";
    if (elsewhere & KBN_AT_BROKER && owners & KBN_AT_LINK)
        return kbn_fail(err, "@%s belongs to the link's broker; write ../@%s", name, name);
    if (elsewhere)
        return kbn_fail(err, "%s has no @%s; select where it is, as in //%s[@%s]", owner, name,
                        elsewhere & KBN_AT_LINK ? "link" : "broker", name);
    if (near)
        return kbn_fail(err, "%s has no @%s; did you mean @%s?", owner, name, near);
    if (strchr(name, '-'))
        return kbn_fail(err, "%s has no @%s; to subtract, put blanks around the minus", owner, name);
    return kbn_fail(err, "%s has no @%s; a custom metric starts with x_, and a label needs a label.%s line",
                    owner, name, name);
}

static void note_broker_attribute(kbn_analysis *a, const char *name, bool any) {
    kbn_attribute attribute = kbn_broker_attribute(name);
    a->leaves_broker |= any || kbn_attribute_looks_beyond(attribute);
    a->reads_service |= kbn_attribute_is_of_service(attribute);
    kbn_reads reads = any ? (kbn_reads){.custom = "*"} : kbn_attribute_reads(attribute, &(kbn_network){0});
    a->reads = kbn_reads_join(a->reads, reads, a->arena);
}

static bool step_to_attribute(kbn_analysis *a, const kbn_xpath *step, unsigned owners, unsigned *to,
                              kbn_error *err) {
    kbn_suggestion near = {.word = step->text};
    bool any = strcmp(step->text, "*") == 0 || strcmp(step->text, "node()") == 0;
    unsigned found = any ? owners & ELEMENTS : owners_with_attribute(a->mesh, owners, &near);
    if (!found)
        return refuse_attribute(a, step, owners, near.best, err);
    *to = found | KBN_AT_ATTRIBUTE;
    if (found & KBN_AT_BROKER)
        note_broker_attribute(a, step->text, any);
    if (!(found & KBN_AT_LINK))
        return true;
    a->reads_cost |= strcmp(step->text, "cost") == 0;
    kbn_reads reads = any ? (kbn_reads){.metrics = KBN_ALL_METRICS, .custom = "*"}
                          : kbn_attribute_reads(kbn_link_attribute(step->text), &(kbn_network){0});
    a->reads = kbn_reads_join(a->reads, reads, a->arena);
    return true;
}

static bool refuse_element(const kbn_analysis *a, const kbn_xpath *step, kbn_error *err) {
    const char *name = step->text;
    if (kinds_named(name) & ELEMENTS)
        return kbn_fail(err, "no %s lies there; the document is /network/broker/link", name);
    kbn_suggestion attribute = {.word = name}, element = {.word = name};
    if (owners_with_attribute(a->mesh, ELEMENTS, &attribute))
        return kbn_fail(err, "%s is an attribute, so this can never match; write @%s", name, name);
    for (size_t i = 0; i < KBN_COUNT(element_names); i++)
        kbn_suggestion_offer(&element, element_names[i]);
    if (element.best || attribute.best)
        return kbn_fail(err, "there is no element <%s>; did you mean %s%s?", name, element.best ? "" : "@",
                        element.best ? element.best : attribute.best);
    return kbn_fail(err, "there is no element <%s>; if it is text, write '%s'", name, name);
}

static bool take_step(kbn_analysis *a, const kbn_xpath *step, unsigned from, unsigned *to, kbn_error *err) {
    if (step->axis == KBN_AXIS_ATTRIBUTE)
        return step_to_attribute(a, step, from, to, err);
    *to = kinds_along(step->axis, from) & kinds_named(step->text);
    a->reads_links |= *to & KBN_AT_LINK && step->axis != KBN_AXIS_DESCENDANT_OR_SELF;
    bool sideways = step->axis >= KBN_AXIS_FOLLOWING ||
                    (step->axis >= KBN_AXIS_FOLLOWING_SIBLING && from & KBN_AT_BROKER);
    a->leaves_broker |= sideways || (from & (KBN_AT_DOCUMENT | KBN_AT_NETWORK));
    return *to || refuse_element(a, step, err);
}

static bool is_one_of(const char *const *names, size_t count, const char *word) {
    size_t found = kbn_word_find(names, count, word);
    return found < count && strcmp(names[found], word) == 0;
}

/* Catches a comparison of an attribute with a text that it never holds. */
static bool check_comparison(const kbn_xpath *side, unsigned owners, const kbn_xpath *other, kbn_error *err) {
    if (side->kind != KBN_XPATH_STEP || side->axis != KBN_AXIS_ATTRIBUTE || other->kind != KBN_XPATH_STRING)
        return true;
    const char *text = other->text;
    bool of_link = owners & KBN_AT_LINK && is_one_of(kbn_link_state_names, KBN_LINK_STATE_COUNT, text);
    bool of_broker =
        owners & KBN_AT_BROKER && is_one_of(kbn_broker_state_names, KBN_BROKER_STATE_COUNT, text);
    if (strcmp(side->text, "state") == 0 && !of_link && !of_broker)
        return kbn_fail(err, "@state is never '%s'; it is 'up', '%s' or 'unknown'", text,
                        owners & KBN_AT_LINK ? "down" : "silent");
    if (strcmp(side->text, "router") == 0 && !is_one_of(kbn_router_state_names, KBN_ROUTER_STATE_COUNT, text))
        return kbn_fail(err, "@router is never '%s'; it is 'awaited', 'up' or 'absent'", text);
    if (!(owners & KBN_AT_LINK) && strcmp(side->text, "service") == 0 && strcmp(text, "up") != 0 &&
        strcmp(text, "down") != 0)
        return kbn_fail(err, "@service is never '%s'; it is 'up' or 'down', or else absent", text);
    bool is_number = owners & KBN_AT_BROKER ? kbn_broker_metric_find(side->text) < KBN_BROKER_METRIC_COUNT
                                            : kbn_metric_find(side->text) < KBN_METRIC_COUNT;
    if (is_number && isnan(xmlXPathCastStringToNumber(BAD_CAST text)))
        return kbn_fail(err, "@%s is a number, and '%s' is not; write it without quotes or unit", side->text,
                        text);
    if (owners & KBN_AT_BROKER)
        return true;
    if (strcmp(side->text, "kind") == 0 && !is_one_of(kbn_link_kind_names, KBN_LINK_KIND_COUNT, text))
        return kbn_fail(err, "@kind is never '%s'; it is 'broker' or 'client'", text);
    return true;
}

/* Elements have no text, so none is ever equal to a number, or more or less than one. */
static bool check_compared_element(const kbn_xpath *side, const kbn_xpath *other, kbn_error *err) {
    while (side->kind == KBN_XPATH_FILTER)
        side = side->left;
    bool is_element = side->kind == KBN_XPATH_STEP && side->axis != KBN_AXIS_ATTRIBUTE &&
                      is_one_of(element_names, KBN_COUNT(element_names), side->text);
    if (!is_element || other->type != KBN_XPATH_TYPE_NUMBER)
        return true;
    return kbn_fail(err,
                    "this compares the element <%s> with a number, so it is never true; compare inside the "
                    "brackets, as in //link[@rtt_ms > 20], or use count()",
                    side->text);
}

static bool check_sides(const kbn_xpath *node, unsigned left, unsigned right, kbn_error *err) {
    if (!check_comparison(node->left, left, node->right, err) ||
        !check_comparison(node->right, right, node->left, err))
        return false;
    return node->kind == KBN_XPATH_UNEQUAL || (check_compared_element(node->left, node->right, err) &&
                                               check_compared_element(node->right, node->left, err));
}

/* Returns the kinds of node that anything but a step selects, given those that its operands select. */
static unsigned kinds_selected(const kbn_xpath *node, unsigned context, unsigned left, unsigned right) {
    switch (node->kind) {
    case KBN_XPATH_ROOT:
        return KBN_AT_DOCUMENT;
    case KBN_XPATH_CONTEXT:
        return context;
    case KBN_XPATH_FILTER:
        return left;
    case KBN_XPATH_UNION:
        return (left | right) & ~(unsigned)KBN_AT_ATTRIBUTE;
    default:
        return 0;
    }
}

/* NOLINTBEGIN(misc-no-recursion): bounded by the length of an expression. */

static bool visit(kbn_analysis *a, const kbn_xpath *node, unsigned context, unsigned *to, kbn_error *err) {
    unsigned left = 0, right = 0;
    for (const kbn_xpath *operand = node->left; operand; operand = operand->next)
        if (!visit(a, operand, context, &left, err))
            return false;
    if (node->right && !visit(a, node->right, node->kind == KBN_XPATH_FILTER ? left : context, &right, err))
        return false;
    bool good = true;
    *to = kinds_selected(node, context, left, right);
    if (node->kind == KBN_XPATH_STEP)
        good = take_step(a, node, left, to, err);
    else if (node->left && node->right && node->kind >= KBN_XPATH_EQUAL && node->kind <= KBN_XPATH_AT_LEAST)
        good = check_sides(node, left, right, err);
    else if (kbn_xpath_is_call(node, "id"))
        good = kbn_fail(err, "id() finds nothing without a DTD; write //broker[@id = '...']");
    return good || kbn_fail_within(err, "column %d", node->column);
}

/* NOLINTEND(misc-no-recursion) */

bool kbn_analyse(kbn_analysis *analysis, const kbn_xpath *tree, unsigned context, unsigned *selects,
                 kbn_error *err) {
    bool good = visit(analysis, tree, context, selects, err);
    *selects = good ? *selects & TREE : 0;
    return good;
}
