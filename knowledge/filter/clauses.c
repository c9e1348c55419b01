#include "filter/clauses.h"

#include <math.h>
#include <string.h>

/* Multiplying out can explode, so beyond these conditions are left to the plain evaluator. */
enum { MOST_PRODUCTS = 16, MOST_ALTERNATIVES = 256, MOST_ATOMS = 32 };

typedef struct {
    const kbn_filter *filter;
    bool by_meaning;
} source;

kbn_key kbn_key_of_number(double number) {
    uint64_t bits;
    number += 0.0; /* This turns -0 into 0. */
    memcpy(&bits, &number, sizeof bits);
    return bits >> 63 ? ~bits : bits | UINT64_C(1) << 63;
}

bool kbn_filter_same_text(const kbn_filter *a, const kbn_filter_node *of_a, const kbn_filter *b,
                          const kbn_filter_node *of_b) {
    return of_a->text.hash == of_b->text.hash && of_a->text.length == of_b->text.length &&
           memcmp(kbn_filter_text(a, of_a), kbn_filter_text(b, of_b), of_a->text.length) == 0;
}

void kbn_clauses_free(kbn_clauses *clauses) {
    KBN_EACH (clause, *clauses)
        free(clause->atoms.items);
    free(clauses->items);
    *clauses = (kbn_clauses){0};
}

static void add_alternative(kbn_clauses *clauses, kbn_atom atom) {
    kbn_clause clause = {0};
    KBN_APPEND(clause.atoms, atom);
    KBN_APPEND(*clauses, clause);
}

static void add_range(kbn_clauses *clauses, const kbn_filter_node *field, kbn_key least, kbn_key most) {
    if (least <= most)
        add_alternative(
            clauses,
            (kbn_atom){.kind = KBN_ATOM_RANGE, .field = field, .node = NULL, .least = least, .most = most});
}

/* Returns false if the clause can then never hold. */
static bool conjoin(const source *s, kbn_clause *clause, const kbn_atom *atom) {
    KBN_EACH (own, clause->atoms) {
        if (own->kind == KBN_ATOM_RANGE && atom->kind == KBN_ATOM_RANGE &&
            kbn_filter_same_text(s->filter, own->field, s->filter, atom->field)) {
            own->least = KBN_MAX(own->least, atom->least);
            own->most = KBN_MIN(own->most, atom->most);
            return own->least <= own->most;
        }
    }
    clause->lossy |= clause->atoms.count == MOST_ATOMS;
    if (clause->atoms.count < MOST_ATOMS)
        KBN_APPEND(clause->atoms, *atom);
    return true;
}

static kbn_clauses multiply(const source *s, const kbn_clauses *left, const kbn_clauses *right) {
    kbn_clauses product = {0};
    KBN_EACH (a, *left) {
        KBN_EACH (b, *right) {
            kbn_clause both = {.lossy = a->lossy || b->lossy};
            bool possible = true;
            for (size_t i = 0; possible && i < a->atoms.count + b->atoms.count; i++)
                possible = conjoin(
                    s, &both, i < a->atoms.count ? &a->atoms.items[i] : &b->atoms.items[i - a->atoms.count]);
            if (possible)
                KBN_APPEND(product, both);
            else
                free(both.atoms.items);
        }
    }
    return product;
}

static kbn_clauses opaque(const kbn_filter_node *node, bool wanted) {
    kbn_clauses one = {0};
    add_alternative(&one, (kbn_atom){.kind = KBN_ATOM_OPAQUE, .node = node, .least = wanted});
    return one;
}

static bool add_equality(kbn_clauses *out, const kbn_filter_node *field, const kbn_filter_node *literal,
                         bool equal) {
    bool is_true = literal->kind == KBN_FILTER_TRUTH && literal->number > 0;
    kbn_key key = is_true == equal ? KBN_KEY_TRUE : KBN_KEY_FALSE;
    if (literal->kind == KBN_FILTER_NUMBER)
        key = kbn_key_of_number(literal->number);
    if (literal->kind == KBN_FILTER_NUMBER && !equal) {
        add_range(out, field, KBN_KEY_LEAST_NUMBER, key - 1);
        add_range(out, field, key + 1, KBN_KEY_MOST_NUMBER);
    } else if (literal->kind <= KBN_FILTER_TRUTH) {
        add_range(out, field, key, key);
    } else if (equal && literal->kind == KBN_FILTER_TEXT) {
        add_alternative(out, (kbn_atom){.kind = KBN_ATOM_TEXT, .field = field, .node = literal});
    } else if (equal) {
        add_alternative(out, (kbn_atom){.kind = KBN_ATOM_IS, .field = field, .least = literal->term});
    }
    return equal || literal->kind <= KBN_FILTER_TRUTH;
}

static bool add_comparison(kbn_clauses *out, const kbn_filter_node *node, const kbn_filter_node *left,
                           const kbn_filter_node *right, bool wanted) {
    bool swapped = left->kind != KBN_FILTER_FIELD;
    const kbn_filter_node *field = swapped ? right : left, *literal = swapped ? left : right;
    if (field->kind != KBN_FILTER_FIELD || literal->kind >= KBN_FILTER_FIELD)
        return false;
    if (node->kind <= KBN_FILTER_UNEQUAL)
        return add_equality(out, field, literal, (node->kind == KBN_FILTER_EQUAL) == wanted);
    bool strict = (node->kind == KBN_FILTER_LESS || node->kind == KBN_FILTER_GREATER) == wanted;
    bool below = ((node->kind == KBN_FILTER_LESS || node->kind == KBN_FILTER_AT_MOST) == wanted) != swapped;
    kbn_key key = kbn_key_of_number(literal->number);
    add_range(out, field, below ? KBN_KEY_LEAST_NUMBER : key + strict,
              below ? key - strict : KBN_KEY_MOST_NUMBER);
    return true;
}

/* Adds a test that only a few terms can pass, as one alternative for each. */
static bool add_terms(const source *s, kbn_clauses *out, const kbn_filter_node *node) {
    const kbn_ontology *ontology = s->filter->ontology;
    const kbn_filter_node *nodes = s->filter->nodes, *right = &nodes[node->right];
    kbn_terms terms = node->kind == KBN_FILTER_RELATED
                          ? kbn_ontology_subjects(ontology, right->term, nodes[right->next].term)
                          : kbn_ontology_kinds(ontology, right->term);
    for (size_t i = 0; i < terms.count && terms.count <= MOST_PRODUCTS; i++)
        if (node->kind != KBN_FILTER_EQUIVALENT || kbn_ontology_is_a(ontology, terms.items[i], right->term))
            add_alternative(
                out, (kbn_atom){.kind = KBN_ATOM_IS, .field = &nodes[node->left], .least = terms.items[i]});
    return terms.count <= MOST_PRODUCTS;
}

/* Returns false for a test that has no simple form. */
static bool add_test(const source *s, kbn_clauses *out, const kbn_filter_node *node, bool wanted) {
    const kbn_filter_node *left = &s->filter->nodes[node->left], *right = &s->filter->nodes[node->right];
    if (node->kind == KBN_FILTER_FIELD)
        return add_equality(out, node, &s->filter->nodes[0], wanted);
    if (node->kind == KBN_FILTER_TRUTH && (node->number > 0) == wanted)
        KBN_APPEND(*out, (kbn_clause){0});
    if (node->kind <= KBN_FILTER_AT_MOST)
        return node->kind == KBN_FILTER_TRUTH || add_comparison(out, node, left, right, wanted);
    if (left->kind != KBN_FILTER_FIELD || (!wanted && node->kind != KBN_FILTER_IS_NULL))
        return false;
    switch (node->kind) {
    case KBN_FILTER_IS_NULL:
        add_range(out, left, wanted ? KBN_KEY_MISSING : KBN_KEY_MISSING + 1,
                  wanted ? KBN_KEY_MISSING : UINT64_MAX);
        return true;
    case KBN_FILTER_IS_A:
        add_alternative(out, (kbn_atom){.kind = KBN_ATOM_IS_A, .field = left, .least = right->term});
        return true;
    case KBN_FILTER_IN:
        KBN_FILTER_EACH (item, s->filter, node->right)
            add_equality(out, left, item, true);
        return true;
    case KBN_FILTER_SUBSUMES:
    case KBN_FILTER_EQUIVALENT:
    case KBN_FILTER_RELATED:
        return s->by_meaning && add_terms(s, out, node);
    default:
        return false;
    }
}

static bool has_rounded_number(const kbn_filter *filter, uint16_t first) {
    KBN_FILTER_EACH (item, filter, first)
        if (item->kind == KBN_FILTER_NUMBER && fabs(item->number) >= KBN_LEAST_ROUNDED)
            return true;
    return false;
}

/* A long integer shares its key with its neighbours, so the key only narrows an equality down. */
static bool add_exact_test(const source *s, kbn_clauses *out, const kbn_filter_node *node, bool wanted) {
    if (!has_rounded_number(s->filter, node->left) && !has_rounded_number(s->filter, node->right))
        return add_test(s, out, node, wanted);
    if (!wanted || (node->kind != KBN_FILTER_EQUAL && node->kind != KBN_FILTER_IN) ||
        !add_test(s, out, node, wanted))
        return false;
    KBN_EACH (clause, *out)
        KBN_APPEND(clause->atoms, (kbn_atom){.kind = KBN_ATOM_OPAQUE, .node = node, .least = wanted});
    return true;
}

/* NOLINTBEGIN(misc-no-recursion): bounded by KBN_MAX_FILTER_DEPTH. */

static kbn_clauses clauses_for(const source *s, const kbn_filter_node *node, bool wanted);

static kbn_clauses all_of(const source *s, const kbn_filter_node *node, bool wanted) {
    kbn_clauses all = {0};
    KBN_APPEND(all, (kbn_clause){0});
    KBN_FILTER_EACH (part, s->filter, node->left) {
        KBN_AUTO(kbn_clauses_free) kbn_clauses before = all;
        KBN_AUTO(kbn_clauses_free) kbn_clauses own = clauses_for(s, part, wanted);
        if (before.count > 1 && own.count > 1 && before.count * own.count > MOST_PRODUCTS) {
            kbn_clauses_free(&own);
            own = opaque(part, wanted);
        }
        all = multiply(s, &before, &own);
    }
    return all;
}

static kbn_clauses clauses_for(const source *s, const kbn_filter_node *node, bool wanted) {
    if (node->kind == KBN_FILTER_NOT)
        return clauses_for(s, &s->filter->nodes[node->left], !wanted);
    if (node->kind == (wanted ? KBN_FILTER_AND : KBN_FILTER_OR))
        return all_of(s, node, wanted);
    kbn_clauses any = {0};
    bool simple = node->kind >= KBN_FILTER_AND || add_exact_test(s, &any, node, wanted);
    KBN_FILTER_EACH (part, s->filter, node->kind >= KBN_FILTER_AND ? node->left : 0) {
        kbn_clauses own = clauses_for(s, part, wanted);
        KBN_EACH (clause, own)
            KBN_APPEND(any, *clause);
        free(own.items);
    }
    if (simple && any.count <= MOST_ALTERNATIVES)
        return any;
    kbn_clauses_free(&any);
    return opaque(node, wanted);
}

/* NOLINTEND(misc-no-recursion) */

kbn_clauses kbn_clauses_of(const kbn_filter *filter, bool by_meaning) {
    return clauses_for(&(source){.filter = filter, .by_meaning = by_meaning}, &filter->nodes[filter->root],
                       true);
}
