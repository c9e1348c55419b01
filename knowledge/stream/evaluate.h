/* evaluate.h: the value of an expression for one row. */
#pragma once

#include "symbols.h"
#include "syntax.h"

enum { KBN_MAX_COMPUTED_TEXT = 1 << 20 };

/* A span runs from the time of a match's first triple to that of its last. */
typedef struct {
    int64_t start_ms, end_ms;
} kbn_span;
#define KBN_TIMELESS ((kbn_span){.start_ms = INT64_MAX, .end_ms = INT64_MIN})

typedef struct kbn_regexes kbn_regexes;

/* What the parts of one engine share. */
typedef struct {
    const kbn_stream_query *query;
    kbn_budget budget;
    kbn_symbols symbols;
    kbn_symbol **constants;       /* There is one for each constant of the query. */
    KBN_ARRAY(kbn_symbol *) made; /* These are held until kbn_evaluator_sweep(). */
    kbn_buffer text;              /* One function at a time may use this scratch space. */
    kbn_regexes *regexes;
} kbn_evaluator;

void kbn_evaluator_init(kbn_evaluator *evaluator, const kbn_stream_query *query, kbn_budget budget);
void kbn_evaluator_free(kbn_evaluator *evaluator);
/* Releases the terms made since `made.count` was `kept`. */
void kbn_evaluator_sweep(kbn_evaluator *evaluator, size_t kept);

/* The results of these three last until the next sweep. A NULL in `row` is an unbound variable. */
kbn_xsd kbn_evaluate(kbn_evaluator *evaluator, const kbn_expression *expression, kbn_symbol *const *row,
                     kbn_span span);
kbn_xsd kbn_evaluator_make(kbn_evaluator *evaluator, kbn_stream_term term);
kbn_symbol *kbn_evaluator_symbol(kbn_evaluator *evaluator, kbn_xsd value); /* Returns NULL for an error. */

/* Returns whether the row passes the expression as a FILTER. It leaves nothing to sweep. */
bool kbn_evaluate_test(kbn_evaluator *evaluator, const kbn_expression *expression, kbn_symbol *const *row,
                       kbn_span span);

/* ---- compare.c ---- */

enum { KBN_LESS = 1, KBN_SAME = 2, KBN_GREATER = 4, KBN_UNORDERED = 8 };

/* Returns one of the four values above, or 0 where SPARQL has an error. */
int kbn_xsd_compare(const kbn_xsd *a, const kbn_xsd *b);
kbn_xsd kbn_xsd_equal(const kbn_xsd *a, const kbn_xsd *b);
/* Returns the effective boolean value, or an error. */
kbn_xsd kbn_xsd_truth(const kbn_xsd *value);
/* Returns -1, 0 or 1 by the total order of ORDER BY. Either symbol may be NULL. */
int kbn_symbol_order(const kbn_symbol *a, const kbn_symbol *b);

/* ---- functions.c, and the files that it names ---- */

/* One call of a function. None of its arguments is an error value. */
typedef struct {
    kbn_evaluator *evaluator;
    int variant;
    const kbn_xsd *arguments;
    size_t count;
} kbn_application;

struct kbn_function {
    const char *name; /* It is a keyword, an operator or an IRI. */
    size_t least, most;
    kbn_xsd (*apply)(const kbn_application *call);
    int variant;
};

const kbn_function *kbn_function_find(const char *name);
const char *kbn_function_near(const char *name); /* Returns a similar name, or NULL. */

/* ---- strings.c ---- */

enum { KBN_STRING_STARTS, KBN_STRING_ENDS, KBN_STRING_CONTAINS, KBN_STRING_BEFORE, KBN_STRING_AFTER };

/* Returns the term of a string, with a language or without, or NULL for any other value. */
const kbn_stream_term *kbn_string_of(const kbn_xsd *value);
kbn_xsd kbn_string_make(kbn_evaluator *evaluator, const char *text, size_t length, const char *language);
kbn_xsd kbn_string_length(const kbn_application *call);
kbn_xsd kbn_string_part(const kbn_application *call);
kbn_xsd kbn_string_case(const kbn_application *call); /* The variant is true for upper case. */
kbn_xsd kbn_string_search(const kbn_application *call);
kbn_xsd kbn_string_encode(const kbn_application *call);
kbn_xsd kbn_string_concat(const kbn_application *call);
kbn_xsd kbn_string_language_matches(const kbn_application *call);

/* ---- regex.c ---- */

bool kbn_regex_check(const kbn_stream_term *pattern, const char *flags, kbn_error *err);
kbn_xsd kbn_regex_matches(const kbn_application *call);
kbn_xsd kbn_regex_replace(const kbn_application *call);
void kbn_regexes_free(kbn_regexes *regexes); /* Accepts NULL. */
