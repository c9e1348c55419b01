/* predicate_nodes.h: the tree that predicate_index.c grows and predicate_search.c walks. */
#pragma once

#include "filter/predicate_index.h"

enum { KBN_INLINE_BOUNDS = 3 };
/* This bit of an entry's owner says that meeting the inline bounds is not enough. */
#define KBN_NEEDS_FULL_CHECK (UINT32_C(1) << 31)

/* An entry fills one cache line. A key meets a bound if key - least <= span, without sign. */
typedef struct {
    kbn_key least[KBN_INLINE_BOUNDS], span[KBN_INLINE_BOUNDS];
    uint32_t variables[KBN_INLINE_BOUNDS];
    uint32_t owner;
} kbn_predicate_entry;

typedef enum { KBN_BY_RANGE, KBN_BY_KEY, KBN_BY_MARK } kbn_predicate_branch_kind;

typedef struct {
    kbn_predicate_branch_kind kind;
    uint32_t variable; /* For KBN_BY_MARK it is a family. */
    union {
        struct {
            kbn_key least, most;
            kbn_predicate_node *child;
        };
        kbn_key_map children;
    };
} kbn_predicate_branch;

struct kbn_predicate_node {
    KBN_ARRAY(kbn_predicate_entry) entries;
    KBN_ARRAY(kbn_predicate_branch) branches;
    KBN_ARRAY(kbn_bounds *) sets; /* There is one for each entry. */
    size_t split_at;
    kbn_predicate_node *parent;
    kbn_predicate_branch inbound; /* The parent's branch to it. For a directory, `least` has the key. */
};
