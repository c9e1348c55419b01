/* sieve.h: finds the sets of bounds that some numbered variables all meet.
 *
 * It is a tree that grows with its content. A node that holds too many sets moves those that bound one
 * variable down: by exact key into a directory, or behind a gate that opens for one side of a pivot. */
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

typedef struct kbn_sieve_node kbn_sieve_node;

typedef struct kbn_bounds kbn_bounds;
struct kbn_bounds {
    uint32_t owner;
    bool partial; /* meeting them all does not yet make a match */
    uint8_t count;
    uint32_t settled; /* a bit for each bound that the way to `node` has tested */
    uint32_t position;
    kbn_sieve_node *node;
    kbn_bounds *next; /* of the same owner */
    kbn_bound of[];
};

/* For one message. Variable 0 is always 0. */
typedef struct {
    kbn_key *keys;
    struct kbn_marks {
        uint32_t first, count; /* in `marks` */
    } * families;
    KBN_ARRAY(uint32_t) marks; /* those that are 1 */
} kbn_variables;

/* Zeroed means empty. */
typedef struct {
    kbn_sieve_node *root;
    KBN_ARRAY(const kbn_sieve_node *) waiting;
    KBN_ARRAY(uint32_t) sure, unsure; /* the owners that the last search found; `unsure` are the partial */
} kbn_sieve;

void kbn_sieve_add(kbn_sieve *sieve, kbn_bounds *bounds); /* Borrows them. */
void kbn_sieve_remove(kbn_sieve *sieve, const kbn_bounds *bounds);
void kbn_sieve_search(kbn_sieve *sieve, const kbn_variables *variables);
void kbn_sieve_free(kbn_sieve *sieve); /* It must be empty. */
