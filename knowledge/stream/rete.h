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
    kbn_rete_node *parent; /* NULL for the root */
    int side;              /* under the parent: 0 is left */
    bool timed;            /* a leaf for which the same triple at another time is another match */
    kbn_variables certain, possible;
    KBN_ARRAY(uint32_t) key; /* variables of both sides; for a leaf, its own */
    bool loose_key;          /* they may be unbound, as after BIND or OPTIONAL */
    kbn_tests conditions;    /* decide what counts as a partner */
    kbn_tests filters;       /* decide what goes up */
    kbn_buckets memories[2]; /* the matches of each side, by key; for a leaf, its own in the first */
};

typedef struct {
    kbn_rete_match *match;
    kbn_rete_match *next, **back; /* among that match's children */
} kbn_rete_origin;

struct kbn_rete_match {
    kbn_bucket_link stored; /* in the parent's memory, or among the whole matches */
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
        kbn_rete_match *alone; /* under OPTIONAL and its kin, the child that has no partner */
        uint64_t serial;       /* under a pairing, the order of arrival */
        void *note;            /* of a whole match, for the listener */
    };
    size_t partners;
    kbn_span span;
    kbn_symbol *row[];
};

typedef struct {
    kbn_evaluator *evaluator;
    KBN_ARRAY(kbn_rete_node *) nodes;
    kbn_heap expiries;
    kbn_bucket_link *whole, **whole_end; /* the root's matches, oldest first */
    size_t match_count, match_size;
    uint64_t serial;
    bool changed;                                                        /* among the whole matches */
    void (*on_change)(void *context, kbn_rete_match *match, bool added); /* or NULL */
    void *context;
    kbn_symbol *row[KBN_MAX_VARIABLES]; /* the one being made */
} kbn_rete;

/* ---- rete_plan.c ---- */

/* Makes the nodes. `static_counts` says, for each constant, how many static triples have it as predicate. */
void kbn_rete_plan(kbn_rete *rete, const size_t *static_counts);

/* ---- rete.c ---- */

/* Once the nodes and the listener are there. */
void kbn_rete_start(kbn_rete *rete);
/* Offers a triple to a leaf whose predicate it has. */
void kbn_rete_offer(kbn_rete *rete, kbn_rete_node *leaf, kbn_symbol *const triple[3], kbn_span span,
                    int64_t expires_ms);
/* Removes the triples that expire at or before `time_ms`. */
void kbn_rete_expire(kbn_rete *rete, int64_t time_ms);
/* Nothing expires before this. */
int64_t kbn_rete_next_expiry(const kbn_rete *rete);
void kbn_rete_free(kbn_rete *rete);
