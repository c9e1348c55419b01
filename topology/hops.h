/* hops.h: how routes lie in memory, and how those of an older graph read in a newer one. */
#pragma once

#include "kbn/topology/routes.h"
#include "planner.h"

struct kbn_routes {
    kbn_graph graph;
    /* Only a node with edges has a column, so far ends that report nothing cost little. */
    kbn_senders senders;
    kbn_hop *hops;      /* There is a row for each destination. */
    uint32_t next_tree; /* The tree that has waited longest to be planned in full. */
};

static inline kbn_hop *kbn_tree_of(const kbn_routes *routes, uint32_t destination) {
    return routes->hops + destination * routes->senders.count;
}

typedef struct {
    const kbn_routes *from, *to;
    uint32_t *nodes; /* Each old node's new number, or KBN_NO_NODE if it is gone. */
    kbn_hop *hops;   /* Each old edge's new hop, or 0 if it is gone. */
    bool same_columns;
    kbn_nodes reshaped; /* The old nodes whose list of edges differs, or that are gone. */
} kbn_translation;

kbn_translation kbn_translation_new(const kbn_routes *from, const kbn_routes *to); /* Borrows both. */
void kbn_translation_free(kbn_translation *translation);

/* Returns an old node's hop in an old tree, as it is numbered now. It is 0 if it had none, or if that edge is
 * gone. */
kbn_hop kbn_translate_hop(const kbn_translation *translation, const kbn_hop *old_tree, uint32_t old_node);
void kbn_translate_tree(const kbn_translation *translation, const kbn_hop *old_tree, kbn_hop *tree);
