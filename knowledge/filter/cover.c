/* One filter covers another if each clause of the other implies one of its own. */
#include <string.h>

#include "filter/clauses.h"

typedef struct kbn_filter_form {
    const kbn_filter *filter;
    kbn_clauses clauses;
    uint64_t always_tests;  /* It has a bit for each field that every clause has a simple condition on. */
    uint64_t always_equals; /* It has a bit for each field and value that every clause demands. */
    bool by_meaning;
} form;

static uint64_t value_bit(const kbn_atom *atom) {
    bool exact = atom->field &&
                 (atom->kind == KBN_ATOM_TEXT || (atom->kind == KBN_ATOM_RANGE && atom->least == atom->most));
    if (!exact)
        return 0;
    uint64_t value = atom->kind == KBN_ATOM_TEXT ? atom->node->text.hash : atom->least;
    uint64_t mixed = (value ^ value >> 32 ^ atom->field->text.hash) * UINT64_C(0x9e3779b97f4a7c15);
    return UINT64_C(1) << (mixed >> 58);
}

static form form_of(const kbn_filter *filter, bool by_meaning) {
    form f = {.filter = filter,
              .clauses = kbn_clauses_of(filter, by_meaning),
              .always_tests = UINT64_MAX,
              .always_equals = UINT64_MAX,
              .by_meaning = by_meaning};
    KBN_EACH (clause, f.clauses) {
        uint64_t tests = 0, equals = 0;
        KBN_EACH (atom, clause->atoms) {
            tests |= atom->field ? UINT64_C(1) << atom->field->text.hash % 64 : 0;
            equals |= value_bit(atom);
        }
        f.always_equals &= equals;
        f.always_tests &= tests;
    }
    return f;
}

kbn_filter_form *kbn_filter_form_new(const kbn_filter *filter, bool by_meaning) {
    form made = form_of(filter, by_meaning);
    return kbn_memdup(&made, sizeof made);
}

void kbn_filter_form_free(kbn_filter_form *f) {
    if (f)
        kbn_clauses_free(&f->clauses);
    free(f);
}

static bool is_of_meaning(int kind) {
    return kind == KBN_FILTER_TERM || kind == KBN_FILTER_IS_A || kind == KBN_FILTER_SUBSUMES ||
           kind == KBN_FILTER_EQUIVALENT || kind == KBN_FILTER_RELATED;
}

bool kbn_filter_reads_ontology(const kbn_filter *filter) {
    for (size_t i = 1; i < filter->node_count; i++)
        if (is_of_meaning(filter->nodes[i].kind) || is_of_meaning(filter->nodes[i].using))
            return true;
    return false;
}

/* NOLINTBEGIN(misc-no-recursion): bounded by the length of a filter. */
static bool is_same_list(const kbn_filter *a, uint16_t in_a, const kbn_filter *b, uint16_t in_b);

static bool is_same(const kbn_filter *a, const kbn_filter_node *x, const kbn_filter *b,
                    const kbn_filter_node *y) {
    if (x->kind != y->kind || x->using != y->using)
        return false;
    if (x->kind == KBN_FILTER_TEXT || x->kind == KBN_FILTER_FIELD)
        return kbn_filter_same_text(a, x, b, y);
    if (x->kind <= KBN_FILTER_TERM)
        return x->kind == KBN_FILTER_TERM ? x->term == y->term : x->number == y->number && x->rest == y->rest;
    return is_same_list(a, x->left, b, y->left) && is_same_list(a, x->right, b, y->right);
}

static bool is_same_list(const kbn_filter *a, uint16_t in_a, const kbn_filter *b, uint16_t in_b) {
    for (; in_a && in_b; in_a = a->nodes[in_a].next, in_b = b->nodes[in_b].next)
        if (!is_same(a, &a->nodes[in_a], b, &b->nodes[in_b]))
            return false;
    return !in_a && !in_b;
}
/* NOLINTEND(misc-no-recursion) */

static bool implies_term(const form *f, const kbn_atom *given, const kbn_atom *wanted) {
    const kbn_ontology *ontology = f->filter->ontology;
    kbn_term term = (kbn_term)given->least, kind = (kbn_term)wanted->least;
    if (given->kind == KBN_ATOM_TEXT)
        term = f->by_meaning ? kbn_ontology_find(ontology, kbn_filter_text(f->filter, given->node),
                                                 given->node->text.length)
                             : KBN_NO_TERM;
    if (given->kind == KBN_ATOM_RANGE || !term ||
        (given->kind == KBN_ATOM_IS_A && wanted->kind == KBN_ATOM_IS))
        return false;
    if (term == kind || !f->by_meaning || wanted->kind == KBN_ATOM_IS)
        return term == kind;
    return given->kind == KBN_ATOM_IS_A ? kbn_ontology_includes(ontology, kind, term)
                                        : kbn_ontology_is_a(ontology, term, kind);
}

static bool implies(const form *narrow, const kbn_atom *given, const form *wide, const kbn_atom *wanted) {
    if (!given->field || !wanted->field)
        return given->kind == wanted->kind && given->least == wanted->least &&
               is_same(narrow->filter, given->node, wide->filter, wanted->node);
    if (!kbn_filter_same_text(narrow->filter, given->field, wide->filter, wanted->field))
        return false;
    if (wanted->kind == KBN_ATOM_RANGE)
        return given->kind == KBN_ATOM_RANGE ? wanted->least <= given->least && given->most <= wanted->most
                                             : wanted->most == UINT64_MAX;
    if (wanted->kind == KBN_ATOM_TEXT)
        return given->kind == KBN_ATOM_TEXT &&
               kbn_filter_same_text(narrow->filter, given->node, wide->filter, wanted->node);
    return implies_term(narrow, given, wanted);
}

static bool clause_implies(const form *narrow, const kbn_clause *given, const form *wide,
                           const kbn_clause *wanted) {
    KBN_EACH (condition, wanted->atoms) {
        bool met = false;
        for (size_t i = 0; i < given->atoms.count && !met; i++)
            met = implies(narrow, &given->atoms.items[i], wide, condition);
        if (!met)
            return false;
    }
    return !wanted->lossy;
}

bool kbn_filter_covers(const form *wide, const form *narrow) {
    if (wide->always_tests & ~narrow->always_tests || wide->always_equals & ~narrow->always_equals)
        return false;
    KBN_EACH (given, narrow->clauses) {
        bool met = false;
        for (size_t i = 0; i < wide->clauses.count && !met; i++)
            met = clause_implies(narrow, given, wide, &wide->clauses.items[i]);
        if (!met)
            return false;
    }
    return true;
}

void kbn_filters_cover(const kbn_filter *const *filters, size_t count, bool by_meaning, size_t *coverers) {
    KBN_AUTO_FREE form *forms = kbn_alloc(count, sizeof *forms);
    KBN_AUTO_FREE size_t *widest = kbn_alloc(count, sizeof *widest);
    size_t widest_count = 0;
    for (size_t next = 0; next < count; next++) {
        forms[next] = form_of(filters[next], by_meaning);
        coverers[next] = next;
        for (size_t i = 0; i < widest_count && coverers[next] == next; i++)
            if (kbn_filter_covers(&forms[widest[i]], &forms[next]))
                coverers[next] = widest[i];
        if (coverers[next] != next)
            continue;
        size_t kept = 0;
        for (size_t i = 0; i < widest_count; i++) {
            if (kbn_filter_covers(&forms[next], &forms[widest[i]]))
                coverers[widest[i]] = next;
            else
                widest[kept++] = widest[i];
        }
        widest[kept] = next;
        widest_count = kept + 1;
    }
    for (size_t i = 0; i < count; i++) {
        while (coverers[coverers[i]] != coverers[i])
            coverers[i] = coverers[coverers[i]];
        kbn_clauses_free(&forms[i].clauses);
    }
}
