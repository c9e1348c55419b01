/* From a query's clauses to a network: the order of the joins, and the lowest place for each filter. */
#include "rete.h"

typedef struct {
    kbn_rete *rete;
    const size_t *static_counts;
} planner;

/* One group, while it is planned. */
typedef struct {
    kbn_rete_node *top;               /* The root of all that is joined so far, or NULL. */
    KBN_ARRAY(kbn_rete_node *) ready; /* These can be joined to that in any order. */
    kbn_tests waiting;                /* These filters have no node yet. */
    bool timed;
} plan;

static void set_key(kbn_rete_node *node, kbn_variables key) {
    for (uint32_t variable = 0; variable < KBN_MAX_VARIABLES; variable++)
        if (key & kbn_variable_bit(variable))
            KBN_APPEND(node->key, variable);
}

static kbn_rete_node *make_node(planner *self, kbn_sparql_clause_kind kind, const kbn_sparql_clause *clause) {
    kbn_rete_node *node = kbn_alloc(1, sizeof *node);
    node->kind = kind;
    node->clause = clause;
    KBN_APPEND(self->rete->nodes, node);
    return node;
}

static kbn_rete_node *make_leaf(planner *self, const kbn_sparql_clause *clause, bool timed) {
    kbn_rete_node *leaf = make_node(self, clause ? clause->kind : KBN_CLAUSE_VALUES, clause);
    leaf->timed = timed;
    leaf->certain = leaf->possible = clause ? clause->binds : 0;
    for (const kbn_values_cell *cell = clause ? clause->cells : NULL; cell; cell = cell->next)
        if (cell->undefined)
            leaf->certain &= ~kbn_variable_bit(cell->variable);
    set_key(leaf, leaf->possible);
    return leaf;
}

/* `right` is NULL under BIND. */
static kbn_rete_node *connect(kbn_rete_node *node, kbn_rete_node *left, kbn_rete_node *right) {
    left->parent = node;
    node->certain = left->certain;
    node->possible = left->possible | (node->clause ? node->clause->binds : 0);
    if (!right)
        return node;
    right->parent = node;
    right->side = 1;
    kbn_variables sure = left->certain & right->certain, shared = left->possible & right->possible;
    node->loose_key = shared && !sure;
    set_key(node, sure ? sure : shared);
    if (node->kind == KBN_CLAUSE_UNION)
        node->certain &= right->certain;
    if (node->kind == KBN_CLAUSE_GROUP || node->kind == KBN_CLAUSE_PAIR) {
        node->certain |= right->certain;
        node->possible |= right->possible;
    }
    return node;
}

/* ---- Filters ---- */

/* A filter may stand as low as its variables are certain: they are the same in every match above. */
static kbn_rete_node *place_filters(plan *group, kbn_rete_node *node) {
    size_t kept = 0;
    KBN_EACH (test, group->waiting) {
        if ((*test)->reads_time || ((*test)->reads & ~node->certain))
            group->waiting.items[kept++] = *test;
        else
            KBN_APPEND(node->filters, *test);
    }
    group->waiting.count = kept;
    return node;
}

/* NOLINTBEGIN(misc-no-recursion): the parser bounds the clauses. */

static void add_filter(plan *group, const kbn_expression *test) {
    if (test->kind != KBN_EXPRESSION_AND)
        KBN_APPEND(group->waiting, test);
    else
        for (const kbn_expression *part = test->arguments; part; part = part->next)
            add_filter(group, part);
}

/* Returns whether the group's braces make no difference, so that its triples can be ordered with those around
 * it. */
static bool is_plain(const kbn_sparql_clause *group) {
    if (group->kind != KBN_CLAUSE_GROUP)
        return false;
    for (const kbn_sparql_clause *at = group->first; at; at = at->next) {
        bool plain = at->kind == KBN_CLAUSE_FILTER
                         ? !at->expression->reads_time && !(at->expression->reads & ~group->binds)
                         : at->kind == KBN_CLAUSE_TRIPLE || is_plain(at);
        if (!plain)
            return false;
    }
    return true;
}

/* ---- The order of joins ---- */

/* Lower is better. It avoids a product, then widening the row, then reading a property backward. Among
 * equals the stream goes first, since static data joined with itself is held for ever. */
static uint64_t cost_of(const planner *self, const kbn_rete_node *top, const kbn_rete_node *next) {
    kbn_variables bound = top ? top->possible : 0, fresh = next->possible & ~bound;
    const kbn_pattern_term *terms = next->kind == KBN_CLAUSE_TRIPLE ? next->clause->terms : NULL;
    uint64_t product = top && fresh && !(next->possible & bound), widening = 0;
    for (; fresh && widening < 3; fresh &= fresh - 1)
        widening++;
    uint64_t backward = terms && terms[0].is_variable && !(bound & kbn_variable_bit(terms[0].index));
    uint64_t statics = terms && !terms[1].is_variable ? self->static_counts[terms[1].index] : 0;
    if (!top)
        return (uint64_t)(statics > 0) << 40 | widening << 32 | statics;
    return product << 40 | widening << 36 | backward << 32 | statics;
}

static kbn_rete_node *join_ready(planner *self, plan *group) {
    while (group->ready.count) {
        size_t best = 0;
        for (size_t i = 1; i < group->ready.count; i++)
            if (cost_of(self, group->top, group->ready.items[i]) <
                cost_of(self, group->top, group->ready.items[best]))
                best = i;
        kbn_rete_node *next = place_filters(group, group->ready.items[best]);
        KBN_REMOVE(group->ready, best);
        if (group->top)
            next = place_filters(group, connect(make_node(self, KBN_CLAUSE_GROUP, NULL), group->top, next));
        group->top = next;
    }
    if (!group->top)
        group->top = make_leaf(self, NULL, false);
    return group->top;
}

/* ---- Clauses ---- */

static kbn_rete_node *plan_group(planner *self, const kbn_sparql_clause *clause, bool timed,
                                 kbn_tests *conditions);

static kbn_rete_node *plan_operand(planner *self, const kbn_sparql_clause *clause, bool timed) {
    if (clause->kind <= KBN_CLAUSE_VALUES)
        return make_leaf(self, clause, timed);
    if (clause->kind == KBN_CLAUSE_GROUP)
        return plan_group(self, clause, timed, NULL);
    bool pair = clause->kind == KBN_CLAUSE_PAIR;
    kbn_rete_node *node = make_node(self, clause->kind, clause);
    kbn_rete_node *left = plan_operand(self, clause->first, timed || pair);
    return connect(node, left,
                   pair ? plan_group(self, clause->second, true, &node->conditions)
                        : plan_operand(self, clause->second, timed));
}

/* Plans a clause that applies to all that stands before it. */
static void plan_on_top(planner *self, plan *group, const kbn_sparql_clause *clause) {
    kbn_rete_node *left = join_ready(self, group), *node = make_node(self, clause->kind, clause),
                  *right = NULL;
    if (clause->first)
        right = plan_group(self, clause->first, group->timed && clause->kind == KBN_CLAUSE_OPTIONAL,
                           clause->kind == KBN_CLAUSE_MINUS ? NULL : &node->conditions);
    group->top = place_filters(group, connect(node, left, right));
}

static void gather_filters(plan *group, const kbn_sparql_clause *clause) {
    for (const kbn_sparql_clause *at = clause->first; at; at = at->next) {
        if (at->kind == KBN_CLAUSE_FILTER || at->kind == KBN_CLAUSE_BIND)
            group->timed |= at->expression->reads_time;
        if (at->kind == KBN_CLAUSE_FILTER)
            add_filter(group, at->expression);
        else if (is_plain(at))
            gather_filters(group, at);
    }
}

static void plan_clauses(planner *self, plan *group, const kbn_sparql_clause *clause) {
    for (const kbn_sparql_clause *at = clause->first; at; at = at->next) {
        if (is_plain(at)) {
            plan_clauses(self, group, at);
        } else if (at->kind <= KBN_CLAUSE_PAIR) {
            kbn_rete_node *operand = plan_operand(self, at, group->timed);
            KBN_APPEND(group->ready, operand);
        } else if (at->kind != KBN_CLAUSE_FILTER && at->kind < KBN_CLAUSE_EXISTS) {
            plan_on_top(self, group, at);
        }
    }
}

/* With `conditions`, this is the right side of a node, and its filters see the left side's variables too. */
static kbn_rete_node *plan_group(planner *self, const kbn_sparql_clause *clause, bool timed,
                                 kbn_tests *conditions) {
    plan group = {.timed = timed};
    gather_filters(&group, clause);
    plan_clauses(self, &group, clause);
    for (const kbn_sparql_clause *at = clause->first; at; at = at->next)
        if (at->kind >= KBN_CLAUSE_EXISTS)
            plan_on_top(self, &group, at);
    kbn_rete_node *top = join_ready(self, &group);
    KBN_EACH (test, group.waiting) {
        bool own = !conditions || ((*test)->reads_time && !((*test)->reads & ~top->possible));
        kbn_tests *place = own ? &top->filters : conditions;
        KBN_APPEND(*place, *test);
    }
    free(group.ready.items);
    free(group.waiting.items);
    return top;
}

/* NOLINTEND(misc-no-recursion) */

void kbn_rete_plan(kbn_rete *rete, const size_t *static_counts) {
    plan_group(&(planner){.rete = rete, .static_counts = static_counts}, rete->evaluator->query->where, false,
               NULL);
}
