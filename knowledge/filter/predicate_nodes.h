/* predicate_nodes.h: the tree that predicate_index.c grows and predicate_search.c walks. */
#pragma once

#include "filter/predicate_index.h"

enum { KBN_INLINE_BOUNDS = 3 };
/* This bit of an entry's owner says that meeting the inline bounds is not enough. */
#define KBN_NEEDS_FULL_CHECK (UINT32_C(1) << 31)

/* An entry fills one cache line. A key meets a bound if key - least <= span, without sign. */
struct kbn_predicate_entry {
    kbn_key least[KBN_INLINE_BOUNDS], span[KBN_INLINE_BOUNDS];
    uint32_t variables[KBN_INLINE_BOUNDS];
    uint32_t owner;
};

/* Reading an entry is mostly a miss of the cache, and most entries fail an equality. So each has a gate, of
 * which sixteen fit a cache line: the entry is read only if this variable's key has this tag. */
typedef struct {
    uint16_t variable, tag;
} kbn_predicate_gate;

static inline uint16_t kbn_tag_of(kbn_key key) {
    return (uint16_t)((key ^ key >> 32) * UINT64_C(0x9e3779b97f4a7c15) >> 48);
}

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

typedef struct kbn_range_table kbn_range_table;

struct kbn_predicate_node {
    /* There is a gate and an entry for each set, and the gates of the first `ungated` count for nothing. */
    kbn_predicate_gate *gates;
    kbn_predicate_entry *entries;
    size_t ungated;
    /* A search makes a table of those, once it has read them often enough since their last change. */
    kbn_range_table *table;
    size_t visits;
    KBN_ARRAY(kbn_bounds *) sets;
    KBN_ARRAY(kbn_predicate_branch) branches;
    size_t split_at;
    kbn_predicate_node *parent;
    kbn_predicate_branch inbound; /* The parent's branch to it. For a directory, `least` has the key. */
};
