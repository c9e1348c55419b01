/* shortcuts.h: removes the detours that pruning leaves in a tree, where it ran past sites that are now gone.
 */
#pragma once

#include "kbn/knowledge/channel.h"

typedef struct kbn_shortcuts kbn_shortcuts;

/* Borrows the graph and the prices. There is a price for each edge, with KBN_FAR for one that may not be
 * used. */
KBN_NONNULL kbn_shortcuts *kbn_shortcuts_new(const kbn_graph *graph, const kbn_milli *prices,
                                             uint32_t origin);
void kbn_shortcuts_free(kbn_shortcuts *shortcuts); /* Accepts NULL. */

/* Sets each node's `inbound` edge, for a tree that reaches the sites at no more cost than `tree` does. */
void kbn_shortcuts_take(kbn_shortcuts *shortcuts, const kbn_dispatch *tree, const kbn_tree_member *sites,
                        size_t count, uint32_t *inbound);
