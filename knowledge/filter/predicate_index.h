/* predicate_index.h: finds the conjunctions of range predicates that a message satisfies. A predicate is a
 * bound on one numbered variable, and a conjunction is a set of bounds.
 *
 * It is a tree that grows with its content. A node that holds too many sets moves those that bound one
 * variable down: by exact key into a directory, or down a range branch for one side of a pivot. Within a
 * node, gates and a range table spare most entries from being read. */
#pragma once

#include "filter/clauses.h"
#include "filter/key_map.h"

typedef struct {
    uint32_t variable;
    /* A mark is a variable that is 0 or 1, and few marks of a family are 1 at once, so a directory can go by
     * those. Any other variable is its own family. */
    uint32_t family;
    kbn_key least, most;
} kbn_bound;

typedef struct kbn_predicate_node kbn_predicate_node;
typedef struct kbn_predicate_entry kbn_predicate_entry;

typedef struct kbn_bounds kbn_bounds;
struct kbn_bounds {
    uint32_t owner;
    bool partial; /* Meeting them all is not enough: the filter must be evaluated. */
    uint8_t count;
    uint32_t tested; /* It has a bit for each bound that the path to `node` has tested. */
    uint32_t position;
    kbn_predicate_node *node;
    kbn_bounds *next; /* The next set of the same owner. */
    kbn_bound of[];
};

/* The values of the variables for one message. Variable 0 is always 0. */
typedef struct {
    kbn_key *keys;
    struct kbn_marks {
        uint32_t first, count; /* These are a range of `marks`. */
    } * families;
    KBN_ARRAY(uint32_t) marks; /* The marks that are 1. */
} kbn_message_keys;

/* A zeroed index is empty. */
typedef struct {
    kbn_predicate_node *root;
    KBN_ARRAY(kbn_predicate_node *) queue;
    KBN_ARRAY(uint64_t) words; /* for a range table's answer */
    KBN_ARRAY(struct kbn_entry_place {
        const kbn_predicate_entry *entry;
        kbn_bounds *const *set;
    }) passed; /* the entries that neither a gate nor a range table has ruled out */
    KBN_ARRAY(uint32_t) matched,
        candidates; /* The owners that the last search found. Those of partial sets are only candidates. */
} kbn_predicate_index;

void kbn_predicate_index_add(kbn_predicate_index *predicates, kbn_bounds *bounds); /* Borrows the bounds. */
void kbn_predicate_index_remove(kbn_predicate_index *predicates, const kbn_bounds *bounds);
void kbn_predicate_index_search(kbn_predicate_index *predicates, const kbn_message_keys *variables);
void kbn_predicate_index_free(kbn_predicate_index *predicates); /* The index must be empty. */
