/* rete.h: the network that keeps a query's matches up to date as triples come and go.
 *
 * It is a tree. A leaf holds the matches of one triple pattern, and every other node makes its matches
 * from those of the nodes below. Each match knows those made from it, so that when a triple leaves its
 * window, just what rested on it is removed, with no search. */
#pragma once

#include "evaluate.h"
#include "kbn/base/heap.h"

#define KBN_FOR_EVER INT64_MAX

typedef struct kbn_rete_node kbn_rete_node;
typedef struct kbn_rete_match kbn_rete_match;
typedef KBN_ARRAY(const kbn_expression *) kbn_tests;

struct kbn_rete_node {
    /* A node does what its clause says. A GROUP joins its two sides, and VALUES with no clause has one
     * empty row. */
    kbn_sparql_clause_kind kind;
    const kbn_sparql_clause *clause;
    kbn_rete_node *parent; /* It is NULL for the root. */
    int side;              /* It is 0 for the parent's left side, and 1 for its right. */
    bool timed;            /* In this leaf, the same triple at another time is another match. */
    kbn_variables certain, possible;
    KBN_ARRAY(uint32_t) key; /* The variables that both sides share, or a leaf's own. */
    bool loose_key;          /* Those may be unbound, as after BIND or OPTIONAL. */
    kbn_tests conditions;    /* These decide which matches of the two sides join. */
    kbn_tests filters;       /* These decide which matches go to the parent. */
    kbn_buckets memories[2]; /* Each side's matches by key. A leaf has its own in the first. */
};

typedef struct {
    kbn_rete_match *match;
    kbn_rete_match *next, **back; /* These link the children of that match. */
} kbn_rete_origin;

struct kbn_rete_match {
    kbn_bucket_link stored; /* It links into the parent's memory, or into the whole matches. */
    kbn_rete_node *node;
    kbn_rete_match *children;
    union {
        kbn_rete_origin origins[2];
        struct {
            kbn_bucket_link link;
            int64_t expires_ms;
        } leaf;
    };
    union {
        kbn_rete_match *alone; /* Under OPTIONAL, MINUS and EXISTS, the child without a partner. */
        uint64_t serial;       /* Under a pairing, the order of arrival. */
        void *note;            /* The listener may use this in a whole match. */
    };
    size_t partners;
    kbn_span span;
    kbn_symbol *row[];
};

typedef struct {
    kbn_evaluator *evaluator;
    KBN_ARRAY(kbn_rete_node *) nodes;
    kbn_heap expiries;
    kbn_bucket_link *whole, **whole_end; /* The root's matches, with the oldest first. */
    size_t match_count, match_size;
    uint64_t serial;
    bool changed;                                                        /* The whole matches have changed. */
    void (*on_change)(void *context, kbn_rete_match *match, bool added); /* It may be NULL. */
    void *context;
    kbn_symbol *row[KBN_MAX_VARIABLES]; /* The row that is being made. */
} kbn_rete;

/* ---- rete_plan.c ---- */

/* Makes the nodes. `static_counts` says, for each constant, how many static triples have it as predicate. */
void kbn_rete_plan(kbn_rete *rete, const size_t *static_counts);

/* ---- rete.c ---- */

/* Adds the rows of VALUES. Call it once the nodes and the listener are there. */
void kbn_rete_start(kbn_rete *rete);
/* Offers a triple to a leaf whose predicate it has. */
void kbn_rete_offer(kbn_rete *rete, kbn_rete_node *leaf, kbn_symbol *const triple[3], kbn_span span,
                    int64_t expires_ms);
/* Removes the triples that expire at or before `time_ms`. */
void kbn_rete_expire(kbn_rete *rete, int64_t time_ms);
/* Returns a time before which nothing expires. */
int64_t kbn_rete_next_expiry(const kbn_rete *rete);
void kbn_rete_free(kbn_rete *rete);
