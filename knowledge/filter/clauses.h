/* clauses.h: a filter in disjunctive normal form: alternatives that each are simple conditions joined by AND.
 * The index and covering both work on this form. */
#pragma once

#include "filter/syntax.h"

/* Every value has a key. Those of numbers are in their order, and each other type lies beyond them, so one
 * range can say "a number over 30", "a text" or "not missing". */
typedef uint64_t kbn_key;
#define KBN_KEY_MISSING UINT64_C(0)
#define KBN_KEY_LEAST_NUMBER UINT64_C(0x000fffffffffffff)
#define KBN_KEY_MOST_NUMBER UINT64_C(0xfff0000000000000)
#define KBN_KEY_FALSE (KBN_KEY_MOST_NUMBER + 1)
#define KBN_KEY_TRUE (KBN_KEY_MOST_NUMBER + 2)
#define KBN_KEY_OTHER (KBN_KEY_MOST_NUMBER + 3)
#define KBN_KEY_TEXT (KBN_KEY_MOST_NUMBER + 4) /* The index gives the texts that it knows later keys. */

kbn_key kbn_key_of_number(double number);

typedef enum {
    KBN_ATOM_RANGE,  /* The field's key is from `least` to `most`. */
    KBN_ATOM_TEXT,   /* The field is the text `node`. */
    KBN_ATOM_IS,     /* The field names the term `least`. */
    KBN_ATOM_IS_A,   /* The field names that term, or something of its kind. */
    KBN_ATOM_OPAQUE, /* The test `node` comes out as `least`. */
} kbn_atom_kind;

typedef struct {
    kbn_atom_kind kind;
    const kbn_filter_node *field, *node;
    kbn_key least, most;
} kbn_atom;

typedef struct {
    KBN_ARRAY(kbn_atom) atoms;
    bool lossy; /* Conditions were left out, so it may hold where the filter does not. */
} kbn_clause;

/* Whenever the filter matches, one of its clauses holds. */
typedef KBN_ARRAY(kbn_clause) kbn_clauses;

/* The clauses borrow the filter. Without `by_meaning` they hold under any ontology. */
kbn_clauses kbn_clauses_of(const kbn_filter *filter, bool by_meaning);
void kbn_clauses_free(kbn_clauses *clauses);

/* Compares the names of two fields, or two texts. */
bool kbn_filter_same_text(const kbn_filter *a, const kbn_filter_node *of_a, const kbn_filter *b,
                          const kbn_filter_node *of_b);
