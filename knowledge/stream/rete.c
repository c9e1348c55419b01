#include "rete.h"

#include <string.h>

enum { STEPS_PER_MATCH = 4, UNBOUND_KEY = 0 };

static kbn_budget *budget_of(const kbn_rete *rete) {
    return &rete->evaluator->budget;
}

static bool is_leaf(const kbn_rete_node *node) {
    return node->kind <= KBN_CLAUSE_VALUES;
}

/* Returns whether a left match of this node goes up alone, depending on whether it has partners. */
static bool counts_partners(const kbn_rete_node *node) {
    return node->kind >= KBN_CLAUSE_OPTIONAL;
}

static uint32_t hash_of(const kbn_rete_node *node, kbn_symbol *const *row) {
    uint32_t hash = 0;
    KBN_EACH (variable, node->key) {
        if (!row[*variable])
            return UNBOUND_KEY;
        hash = kbn_symbol_mix(hash, row[*variable]);
    }
    return hash == UNBOUND_KEY ? 1 : hash;
}

static bool passes(kbn_rete *rete, const kbn_tests *tests, kbn_span span) {
    KBN_EACH (test, *tests)
        if (!kbn_evaluate_test(rete->evaluator, *test, rete->row, span))
            return false;
    return true;
}

static void copy_row(const kbn_rete *rete, kbn_symbol **to, kbn_symbol *const *from) {
    memcpy(to, from, rete->evaluator->query->width * sizeof(void *));
}

static void clear_row(kbn_rete *rete) {
    memset(rete->row, 0, rete->evaluator->query->width * sizeof(void *));
}

/* Makes a match of `rete->row`. Only a leaf holds its terms: any other match dies with those it came from. */
static kbn_rete_match *make(kbn_rete *rete, kbn_rete_node *node, kbn_span span, kbn_rete_match *left,
                            kbn_rete_match *right) {
    kbn_budget_charge(budget_of(rete), STEPS_PER_MATCH);
    kbn_rete_match *match = kbn_budget_alloc(budget_of(rete), rete->match_size);
    match->stored.back = NULL;
    match->node = node;
    match->children = match->alone = NULL;
    match->partners = 0;
    match->span = span;
    copy_row(rete, match->row, rete->row);
    for (int side = 0; side < 2; side++) {
        kbn_rete_origin *origin = &match->origins[side];
        if (!(origin->match = side ? right : left))
            continue;
        origin->back = &origin->match->children;
        if ((origin->next = *origin->back))
            origin->next->origins[side].back = &origin->next;
        *origin->back = match;
    }
    rete->match_count++;
    return match;
}

/* ---- Partners ---- */

static bool related(const kbn_pairing *pairing, kbn_span left, kbn_span right) {
    kbn_span a = pairing->swapped ? right : left, b = pairing->swapped ? left : right;
    if (a.start_ms > a.end_ms || b.start_ms > b.end_ms)
        return pairing->relation == KBN_AT_ANY_TIME;
    switch (pairing->relation) {
    case KBN_BEFORE:
        return b.start_ms - a.end_ms >= pairing->least_gap_ms &&
               b.start_ms - a.end_ms <= pairing->most_gap_ms;
    case KBN_MEETS:
        return a.end_ms == b.start_ms;
    case KBN_OVERLAPS:
        return a.start_ms < b.start_ms && b.start_ms < a.end_ms && a.end_ms < b.end_ms;
    case KBN_STARTS:
        return a.start_ms == b.start_ms && a.end_ms < b.end_ms;
    case KBN_DURING:
        return a.start_ms > b.start_ms && a.end_ms < b.end_ms;
    case KBN_FINISHES:
        return a.start_ms > b.start_ms && a.end_ms == b.end_ms;
    case KBN_EQUALS:
        return a.start_ms == b.start_ms && a.end_ms == b.end_ms;
    case KBN_AT_ANY_TIME:
        break;
    }
    return true;
}

static kbn_span span_of_both(const kbn_rete_match *a, const kbn_rete_match *b) {
    return (kbn_span){.start_ms = KBN_MIN(a->span.start_ms, b->span.start_ms),
                      .end_ms = KBN_MAX(a->span.end_ms, b->span.end_ms)};
}

/* If the two are partners, `rete->row` gets the values of both. */
static bool are_partners(kbn_rete *rete, const kbn_rete_node *node, const kbn_rete_match *left,
                         const kbn_rete_match *right) {
    if (node->kind == KBN_CLAUSE_PAIR && !related(&node->clause->pairing, left->span, right->span))
        return false;
    bool shared = false;
    for (size_t i = 0, width = rete->evaluator->query->width; i < width; i++) {
        kbn_symbol *a = left->row[i], *b = right->row[i];
        if (a && b && a != b)
            return false;
        shared |= a && b;
        rete->row[i] = a ? a : b;
    }
    return (shared || node->kind != KBN_CLAUSE_MINUS) &&
           passes(rete, &node->conditions, span_of_both(left, right));
}

static bool is_newer(const kbn_rete_match *a, const kbn_rete_match *b) {
    if (a->span.end_ms != b->span.end_ms)
        return a->span.end_ms > b->span.end_ms;
    return a->span.start_ms != b->span.start_ms ? a->span.start_ms > b->span.start_ms : a->serial > b->serial;
}

/* NOLINTBEGIN(misc-no-recursion): each call goes one node up, and the parser bounds their number. */

/* ---- Removal ---- */

static void settle(kbn_rete *rete, kbn_rete_match *left);

static void unstore(kbn_rete *rete, kbn_rete_match *match) {
    const kbn_rete_node *node = match->node;
    kbn_bucket_link *link = &match->stored;
    if (node->parent) {
        kbn_buckets_remove(&node->parent->memories[node->side], link);
        return;
    }
    if (link->next)
        link->next->back = link->back;
    else
        rete->whole_end = link->back;
    *link->back = link->next;
    rete->changed = true;
    if (rete->on_change)
        rete->on_change(rete->context, match, false);
}

static void unmake(kbn_rete *rete, kbn_rete_match *match) {
    kbn_rete_node *node = match->node;
    kbn_symbols *symbols = &rete->evaluator->symbols;
    if (node->kind == KBN_CLAUSE_BIND)
        kbn_symbol_release(symbols, match->row[node->clause->variable]);
    if (is_leaf(node)) {
        kbn_buckets_remove(&node->memories[0], &match->leaf.link);
        KBN_EACH (variable, node->key)
            kbn_symbol_release(symbols, match->row[*variable]);
    }
    for (int side = 0; side < 2 && !is_leaf(node); side++) {
        const kbn_rete_origin *origin = &match->origins[side];
        if (origin->match && (*origin->back = origin->next))
            origin->next->origins[side].back = origin->back;
    }
    rete->match_count--;
    kbn_budget_free(budget_of(rete), match, rete->match_size);
}

static void withdraw(kbn_rete *rete, kbn_rete_match *match) {
    /* NOLINTBEGIN(clang-analyzer-unix.Malloc): a freed child has left the list. */
    if (match->stored.back)
        unstore(rete, match);
    while (match->children)
        withdraw(rete, match->children);
    /* NOLINTEND(clang-analyzer-unix.Malloc) */
    bool was_partner = counts_partners(match->node) && match->origins[1].match;
    kbn_rete_match *left = was_partner ? match->origins[0].match : NULL;
    unmake(rete, match);
    /* One that is no longer stored is on its way out itself. */
    if (left && left->stored.back && --left->partners == 0)
        settle(rete, left);
}

/* ---- Arrival ---- */

static void raise_match(kbn_rete *rete, kbn_rete_match *match);

static void settle(kbn_rete *rete, kbn_rete_match *left) {
    kbn_rete_node *node = left->node->parent;
    bool goes_up = (left->partners > 0) == (node->kind == KBN_CLAUSE_EXISTS);
    if (left->alone && !goes_up) {
        withdraw(rete, left->alone);
        left->alone = NULL;
    } else if (!left->alone && goes_up && !budget_of(rete)->spent) {
        copy_row(rete, rete->row, left->row);
        if (passes(rete, &node->filters, left->span))
            raise_match(rete, left->alone = make(rete, node, left->span, left, NULL));
    }
}

/* `rete->row` has the values of both. A partner that counts is remembered even if the pair stays here. */
static void pair_up(kbn_rete *rete, kbn_rete_node *node, kbn_rete_match *left, kbn_rete_match *right) {
    kbn_span span = span_of_both(left, right);
    bool goes_up = node->kind <= KBN_CLAUSE_OPTIONAL && passes(rete, &node->filters, span);
    if (!goes_up && !counts_partners(node))
        return;
    kbn_rete_match *pair = make(rete, node, span, left, right);
    if (counts_partners(node) && left->partners++ == 0)
        settle(rete, left);
    if (goes_up)
        raise_match(rete, pair);
}

static kbn_consumption policy_of(const kbn_rete_node *node) {
    return node->kind == KBN_CLAUSE_PAIR ? node->clause->pairing.policy : KBN_UNRESTRICTED;
}

/* Pairs `match` with its partners in one list, or under a policy returns the best so far. With a `hash`,
 * only those filed by it are tried. */
static kbn_rete_match *try_partners(kbn_rete *rete, kbn_rete_match *match, kbn_bucket_link *link,
                                    const uint32_t *hash, kbn_rete_match *chosen) {
    kbn_rete_node *node = match->node->parent;
    kbn_consumption policy = policy_of(node);
    for (; link && kbn_budget_charge(budget_of(rete), 1); link = link->next) {
        kbn_rete_match *other = KBN_OWNER(kbn_rete_match, stored, link);
        kbn_rete_match *left = match->node->side ? other : match, *right = match->node->side ? match : other;
        if ((hash && link->hash != *hash) || (chosen && is_newer(other, chosen) != (policy == KBN_RECENT)) ||
            !are_partners(rete, node, left, right))
            continue;
        if (policy == KBN_UNRESTRICTED)
            pair_up(rete, node, left, right);
        else
            chosen = other;
    }
    return chosen;
}

/* A match that lacks a part of the key fits any value there, so it meets every match of the other side. */
static kbn_rete_match *find_partners(kbn_rete *rete, kbn_rete_match *match, const kbn_buckets *others) {
    static const uint32_t unbound = UNBOUND_KEY;
    const uint32_t *hash = &match->stored.hash;
    kbn_rete_match *chosen = NULL;
    if (*hash != unbound) {
        chosen = try_partners(rete, match, kbn_buckets_first(others, *hash), hash, NULL);
        return match->node->parent->loose_key
                   ? try_partners(rete, match, kbn_buckets_first(others, unbound), &unbound, chosen)
                   : chosen;
    }
    for (size_t i = 0; i < others->size && kbn_budget_charge(budget_of(rete), i % 8 == 0); i++)
        chosen = try_partners(rete, match, others->heads[i], NULL, chosen);
    return chosen;
}

static void join(kbn_rete *rete, kbn_rete_node *node, kbn_rete_match *match) {
    int side = match->node->side;
    if (node->kind == KBN_CLAUSE_PAIR)
        match->serial = ++rete->serial;
    kbn_buckets_add(&node->memories[side], budget_of(rete), &match->stored, hash_of(node, match->row));
    kbn_rete_match *chosen = find_partners(rete, match, &node->memories[!side]);
    if (counts_partners(node) && side == 0)
        settle(rete, match);
    if (!chosen)
        return;
    if (policy_of(node) == KBN_CHRONOLOGICAL) {
        unstore(rete, chosen);
        unstore(rete, match);
    }
    if (are_partners(rete, node, side ? chosen : match, side ? match : chosen))
        pair_up(rete, node, side ? chosen : match, side ? match : chosen);
}

/* UNION and BIND make one match from each that they get. */
static void pass_on(kbn_rete *rete, kbn_rete_node *node, kbn_rete_match *match) {
    kbn_evaluator *evaluator = rete->evaluator;
    size_t kept = evaluator->made.count;
    copy_row(rete, rete->row, match->row);
    kbn_symbol *bound = NULL;
    if (node->kind == KBN_CLAUSE_BIND)
        rete->row[node->clause->variable] = bound = kbn_evaluator_symbol(
            evaluator, kbn_evaluate(evaluator, node->clause->expression, match->row, match->span));
    if (passes(rete, &node->filters, match->span)) {
        kbn_symbol_hold(bound);
        int side = match->node->side;
        raise_match(rete, make(rete, node, match->span, side ? NULL : match, side ? match : NULL));
    }
    kbn_evaluator_sweep(evaluator, kept);
}

static void raise_match(kbn_rete *rete, kbn_rete_match *match) {
    kbn_rete_node *parent = match->node->parent;
    if (budget_of(rete)->spent)
        return;
    if (!parent) {
        match->stored = (kbn_bucket_link){.back = rete->whole_end};
        *rete->whole_end = &match->stored;
        rete->whole_end = &match->stored.next;
        rete->changed = true;
        if (rete->on_change)
            rete->on_change(rete->context, match, true);
    } else if (parent->kind == KBN_CLAUSE_UNION || parent->kind == KBN_CLAUSE_BIND) {
        pass_on(rete, parent, match);
    } else {
        join(rete, parent, match);
    }
}

/* NOLINTEND(misc-no-recursion) */

/* ---- Leaves ---- */

static void add_leaf_match(kbn_rete *rete, kbn_rete_node *leaf, uint32_t hash, kbn_span span,
                           int64_t expires_ms) {
    kbn_rete_match *match = make(rete, leaf, span, NULL, NULL);
    KBN_EACH (variable, leaf->key)
        kbn_symbol_hold(match->row[*variable]);
    kbn_buckets_add(&leaf->memories[0], budget_of(rete), &match->leaf.link, hash);
    match->leaf.expires_ms = expires_ms;
    if (expires_ms != KBN_FOR_EVER) {
        KBN_BUDGET_RESERVE(budget_of(rete), rete->expiries, rete->expiries.count + 1);
        kbn_heap_push(&rete->expiries, (uint64_t)expires_ms, (uintptr_t)match);
    }
    raise_match(rete, match);
}

static bool fits(kbn_rete *rete, const kbn_pattern_term terms[3], kbn_symbol *const triple[3]) {
    for (int i = 0; i < 3; i++)
        if (!terms[i].is_variable && rete->evaluator->constants[terms[i].index] != triple[i])
            return false;
    clear_row(rete);
    for (int i = 0; i < 3; i++) {
        if (!terms[i].is_variable)
            continue;
        kbn_symbol **value = &rete->row[terms[i].index];
        if (*value && *value != triple[i])
            return false;
        *value = triple[i];
    }
    return true;
}

static kbn_rete_match *find_leaf_match(kbn_rete *rete, const kbn_rete_node *leaf, uint32_t hash,
                                       kbn_span span) {
    for (kbn_bucket_link *link = kbn_buckets_first(&leaf->memories[0], hash);
         link && kbn_budget_charge(budget_of(rete), 1); link = link->next) {
        kbn_rete_match *known = KBN_OWNER(kbn_rete_match, leaf.link, link);
        if (link->hash == hash && known->span.start_ms == span.start_ms &&
            memcmp(known->row, rete->row, rete->evaluator->query->width * sizeof(void *)) == 0)
            return known;
    }
    return NULL;
}

/* A triple that comes again, or follows from another, only lives longer. So it goes with its last support. */
void kbn_rete_offer(kbn_rete *rete, kbn_rete_node *leaf, kbn_symbol *const triple[3], kbn_span span,
                    int64_t expires_ms) {
    span = leaf->timed ? span : KBN_TIMELESS;
    if (!kbn_budget_charge(budget_of(rete), 1) || !fits(rete, leaf->clause->terms, triple) ||
        !passes(rete, &leaf->filters, span))
        return;
    uint32_t hash = kbn_bucket_hash_mix(hash_of(leaf, rete->row), (uint64_t)span.start_ms);
    kbn_rete_match *known = find_leaf_match(rete, leaf, hash, span);
    if (known)
        known->leaf.expires_ms = KBN_MAX(known->leaf.expires_ms, expires_ms);
    else
        add_leaf_match(rete, leaf, hash, span, expires_ms);
}

static void add_values(kbn_rete *rete, kbn_rete_node *leaf) {
    clear_row(rete);
    if (!leaf->clause && passes(rete, &leaf->filters, KBN_TIMELESS))
        add_leaf_match(rete, leaf, 0, KBN_TIMELESS, KBN_FOR_EVER);
    for (const kbn_values_cell *cell = leaf->clause ? leaf->clause->cells : NULL; cell; cell = cell->next) {
        rete->row[cell->variable] = cell->undefined ? NULL : rete->evaluator->constants[cell->constant];
        if (!cell->ends_row)
            continue;
        if (passes(rete, &leaf->filters, KBN_TIMELESS))
            add_leaf_match(rete, leaf, hash_of(leaf, rete->row), KBN_TIMELESS, KBN_FOR_EVER);
        clear_row(rete);
    }
}

void kbn_rete_start(kbn_rete *rete) {
    rete->whole_end = &rete->whole;
    rete->match_size = sizeof(kbn_rete_match) + rete->evaluator->query->width * sizeof(void *);
    rete->changed = true;
    KBN_EACH (node, rete->nodes)
        if ((*node)->kind == KBN_CLAUSE_VALUES)
            add_values(rete, *node);
}

int64_t kbn_rete_next_expiry(const kbn_rete *rete) {
    return rete->expiries.count ? (int64_t)rete->expiries.items[0].key : KBN_FOR_EVER;
}

void kbn_rete_expire(kbn_rete *rete, int64_t time_ms) {
    kbn_heap_item due;
    while (kbn_rete_next_expiry(rete) <= time_ms && kbn_budget_charge(budget_of(rete), 1) &&
           kbn_heap_pop(&rete->expiries, &due)) {
        kbn_rete_match *match =
            (kbn_rete_match *)(uintptr_t)due.value; /* NOLINT(performance-no-int-to-ptr) */
        if (match->leaf.expires_ms > time_ms)
            kbn_heap_push(&rete->expiries, (uint64_t)match->leaf.expires_ms, due.value);
        else
            withdraw(rete, match);
    }
}

void kbn_rete_free(kbn_rete *rete) {
    budget_of(rete)->spent = true; /* So no removal makes a new match. */
    rete->on_change = NULL;
    KBN_EACH (node, rete->nodes) {
        const kbn_buckets *own = &(*node)->memories[0];
        for (size_t i = 0; is_leaf(*node) && i < own->size; i++)
            while (own->heads[i])
                withdraw(rete, KBN_OWNER(kbn_rete_match, leaf.link, own->heads[i]));
    }
    KBN_EACH (node, rete->nodes) {
        kbn_buckets_free(&(*node)->memories[0], NULL);
        kbn_buckets_free(&(*node)->memories[1], NULL);
        free((*node)->key.items);
        free((*node)->conditions.items);
        free((*node)->filters.items);
        free(*node);
    }
    free(rete->nodes.items);
    free(rete->expiries.items);
}
