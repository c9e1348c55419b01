/* syntax.h: a parsed query. All of it lives in the query's arena. */
#pragma once

#include "kbn/knowledge/stream.h"

enum {
    KBN_MAX_VARIABLES = 128, /* Blank nodes, aggregates and sort keys count too. */
    KBN_MAX_PATTERNS = 256,  /* Triples, groups, filters and all else between braces count. */
    KBN_MAX_QUERY_DEPTH = 64,
    KBN_MAX_ARGUMENTS = 32,
    KBN_MAX_WINDOWS = 8,
    KBN_MAX_OPEN_WINDOWS = 1000000, /* This bounds RANGE divided by STEP. */
};

/* A set of variables, as bits. A variable's number is its index in a row. */
__extension__ typedef unsigned __int128 kbn_variables;

static inline kbn_variables kbn_variable_bit(uint32_t variable) {
    return (kbn_variables)1 << variable;
}

/* ---- Expressions ---- */

typedef enum {
    KBN_EXPRESSION_VARIABLE,
    KBN_EXPRESSION_CONSTANT,
    KBN_EXPRESSION_CALL, /* It calls a function that fails when an argument does. */
    KBN_EXPRESSION_OR,
    KBN_EXPRESSION_AND,
    KBN_EXPRESSION_IN,
    KBN_EXPRESSION_IF,
    KBN_EXPRESSION_COALESCE,
    KBN_EXPRESSION_BOUND,
    KBN_EXPRESSION_START,
    KBN_EXPRESSION_END,
} kbn_expression_kind;

typedef struct kbn_function kbn_function;
typedef struct kbn_expression kbn_expression;
struct kbn_expression {
    kbn_expression_kind kind;
    uint32_t index; /* The number of the variable or the constant. */
    const kbn_function *function;
    kbn_expression *arguments, *next;
    kbn_variables reads;
    bool reads_time;
    int height;
};

/* ---- Patterns ---- */

/* The subject, predicate or object of a triple pattern: the number of a variable or of a constant. */
typedef struct {
    bool is_variable;
    uint32_t index;
} kbn_pattern_term;

/* Allen's thirteen interval relations are these seven, and the first six with their sides swapped. */
typedef enum {
    KBN_BEFORE,
    KBN_MEETS,
    KBN_OVERLAPS,
    KBN_STARTS,
    KBN_DURING,
    KBN_FINISHES,
    KBN_EQUALS,
    KBN_AT_ANY_TIME,
} kbn_relation;

typedef enum { KBN_UNRESTRICTED, KBN_RECENT, KBN_CHRONOLOGICAL } kbn_consumption;

typedef struct {
    kbn_relation relation;
    bool swapped;
    int64_t least_gap_ms, most_gap_ms; /* Only KBN_BEFORE has these. */
    kbn_consumption policy;
} kbn_pairing;

typedef enum {
    KBN_CLAUSE_TRIPLE,
    KBN_CLAUSE_VALUES,
    KBN_CLAUSE_GROUP, /* `first` starts its list. */
    KBN_CLAUSE_UNION, /* It unites `first` and `second`. */
    KBN_CLAUSE_PAIR,  /* It joins `first` and `second` by `pairing`. */
    KBN_CLAUSE_BIND,
    KBN_CLAUSE_FILTER,
    KBN_CLAUSE_OPTIONAL, /* From here on, `first` is a group. */
    KBN_CLAUSE_MINUS,
    KBN_CLAUSE_EXISTS,
    KBN_CLAUSE_NOT_EXISTS,
} kbn_sparql_clause_kind;

typedef struct kbn_values_cell kbn_values_cell;
struct kbn_values_cell {
    uint32_t variable, constant;
    bool undefined, ends_row;
    kbn_values_cell *next;
};

typedef struct kbn_sparql_clause kbn_sparql_clause;
struct kbn_sparql_clause {
    kbn_sparql_clause_kind kind;
    kbn_variables binds; /* Every variable that it may bind. */
    size_t offset;       /* Where it starts in the text, if it stands in a group. */
    kbn_sparql_clause *first, *second, *next;
    kbn_pattern_term terms[3];
    uint32_t graph; /* A triple's graph is 0 by default, or else that of a named window. */
    kbn_pairing pairing;
    kbn_expression *expression;
    uint32_t variable; /* The variable that BIND sets. */
    kbn_values_cell *cells;
};

/* ---- The whole ---- */

typedef struct {
    const char *name;   /* It is NULL if the window feeds the default graph. */
    const char *source; /* NULL selects every stream. */
    uint32_t graph;
    int64_t range_ms, step_ms;
} kbn_stream_window;

typedef struct {
    uint32_t variable;
    kbn_expression *expression; /* It is NULL if the variable has its value already. */
    bool descending;            /* Only a sort key has this. */
} kbn_assignment;
typedef KBN_ARRAY(kbn_assignment) kbn_assignments;

typedef enum {
    KBN_AGGREGATE_COUNT,
    KBN_AGGREGATE_SUM,
    KBN_AGGREGATE_AVG,
    KBN_AGGREGATE_MIN,
    KBN_AGGREGATE_MAX,
    KBN_AGGREGATE_SAMPLE,
    KBN_AGGREGATE_CONCAT,
} kbn_aggregate_kind;

typedef struct {
    kbn_aggregate_kind kind;
    bool distinct;
    kbn_expression *argument; /* It is NULL for "*". */
    kbn_stream_term separator;
    uint32_t variable; /* Expressions read the result through this variable. */
} kbn_aggregate;

typedef enum { KBN_RSTREAM, KBN_ISTREAM, KBN_DSTREAM } kbn_stream_operator;

struct kbn_stream_query {
    kbn_arena arena;
    kbn_stream_shape shape;
    const char *base;
    const char *names[KBN_MAX_VARIABLES]; /* A variable that the text cannot select has NULL. */
    uint32_t width;                       /* The number of variables. */
    KBN_ARRAY(kbn_stream_term) constants;

    kbn_stream_window windows[KBN_MAX_WINDOWS];
    size_t window_count;
    kbn_stream_operator reports;

    kbn_sparql_clause *where;
    bool grouped, distinct;
    kbn_assignments keys, columns, order;
    KBN_ARRAY(kbn_aggregate) aggregates;
    KBN_ARRAY(kbn_expression *) having;
    uint64_t offset, limit;
};
