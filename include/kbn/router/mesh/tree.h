/* tree.h: builds the delivery tree of a packet that starts at this site. */
#pragma once

#include "kbn/router/mesh/packet.h"

/* Zeroed means empty. Otherwise the first node is this site. It borrows the edges of the present routes, so
 * it must not be kept beyond a step. */
typedef struct {
    kbn_tree_nodes nodes;
    KBN_ARRAY(const kbn_edge *) edges; /* the one that leads to each node; NULL for the first */
} kbn_delivery_tree;

/* Makes `site` a target, by its route, which it must have. Returns its node, until the tree next grows. */
kbn_tree_node *kbn_delivery_tree_add_target(kbn_delivery_tree *tree, const kbn_sites *sites,
                                            const kbn_site *site);
/* The same for the site at the end of another route from here. */
kbn_tree_node *kbn_delivery_tree_add_route(kbn_delivery_tree *tree, const kbn_sites *sites,
                                           const kbn_site_route *route);
/* Adds the far end of `edge` below its start, which must be this site or be in the tree. Routes that cross
 * can put a site in a tree twice, and no edge may start at such a one. */
void kbn_delivery_tree_add_edge(kbn_delivery_tree *tree, const kbn_sites *sites, const kbn_edge *edge);
/* Returns the position of the site with this index, or 0 if it is not below the root. */
size_t kbn_delivery_tree_find(const kbn_delivery_tree *tree, uint32_t site_index);
void kbn_delivery_tree_free(kbn_delivery_tree *tree);
