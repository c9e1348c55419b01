/* Finds tests that no MQTT message can pass, because its topic and user properties are always texts. */
#include <string.h>

#include "filter/syntax.h"

static bool is_always_text(const kbn_filter *filter, const kbn_filter_node *node) {
    if (node->kind != KBN_FILTER_FIELD)
        return false;
    const char *name = kbn_filter_text(filter, node);
    size_t length = node->text.length;
    return (length == strlen("topic") && memcmp(name, "topic", length) == 0) ||
           (length > strlen("prop.") && memcmp(name, "prop.", strlen("prop.")) == 0);
}

static bool may_hold_text(const kbn_filter *filter, uint16_t first) {
    KBN_FILTER_EACH (item, filter, first)
        if (item->kind >= KBN_FILTER_TEXT && item->kind <= KBN_FILTER_FIELD)
            return true;
    return false;
}

/* Returns whether the node takes a text on one side, given the other. */
static bool takes_text(const kbn_filter *filter, const kbn_filter_node *node, uint16_t other) {
    if (node->kind == KBN_FILTER_EQUAL || node->kind == KBN_FILTER_UNEQUAL || node->kind == KBN_FILTER_IN)
        return may_hold_text(filter, other);
    return (node->kind >= KBN_FILTER_LIKE && node->kind <= KBN_FILTER_RELATED) ||
           node->kind == KBN_FILTER_IS_NULL;
}

static bool check_operand(const kbn_filter *filter, const kbn_filter_node *operand, bool fits,
                          kbn_error *err) {
    return fits || !is_always_text(filter, operand) ||
           kbn_fail(err,
                    "%.*s is always a text, so this test of it is never true; use =, IN or LIKE, with single "
                    "quotes",
                    operand->text.length, kbn_filter_text(filter, operand));
}

bool kbn_filter_check_types(const kbn_filter *filter, kbn_error *err) {
    for (const kbn_filter_node *node = filter->nodes; node < filter->nodes + filter->node_count; node++) {
        if (node->kind <= KBN_FILTER_FIELD)
            continue;
        KBN_FILTER_EACH (operand, filter, node->left)
            if (!check_operand(filter, operand, takes_text(filter, node, node->right), err))
                return false;
        if (!check_operand(filter, &filter->nodes[node->right], takes_text(filter, node, node->left), err))
            return false;
    }
    return check_operand(filter, &filter->nodes[filter->root], false, err);
}
