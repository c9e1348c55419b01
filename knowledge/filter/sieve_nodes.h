/* sieve_nodes.h: the tree that sieve.c grows and sieve_search.c walks. */
#pragma once

#include "filter/sieve.h"

enum { KBN_INLINE_BOUNDS = 3 };
/* In an entry's owner: its inline bounds are not the whole story. */
#define KBN_LOOK_FURTHER (UINT32_C(1) << 31)

/* One cache line. A key meets a bound if key - least <= span, without sign. */
typedef struct {
    kbn_key least[KBN_INLINE_BOUNDS], span[KBN_INLINE_BOUNDS];
    uint32_t variables[KBN_INLINE_BOUNDS];
    uint32_t owner;
} kbn_sieve_entry;

typedef enum { KBN_GATE, KBN_BY_KEY, KBN_BY_MARK } kbn_branch_kind;

typedef struct {
    kbn_branch_kind kind;
    uint32_t variable; /* or family */
    union {
        struct {
            kbn_key least, most;
            kbn_sieve_node *child;
        };
        kbn_key_map children;
    };
} kbn_branch;

struct kbn_sieve_node {
    KBN_ARRAY(kbn_sieve_entry) entries;
    KBN_ARRAY(kbn_branch) branches;
    KBN_ARRAY(kbn_bounds *) sets; /* beside the entries */
    size_t split_at;
    kbn_sieve_node *parent;
    kbn_branch way; /* the parent's branch to it; of a directory, with the key in `least` */
};
