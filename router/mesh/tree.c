#include "kbn/router/mesh/tree.h"

#include <assert.h>

static void add_root(kbn_delivery_tree *tree, const kbn_sites *sites) {
    if (tree->nodes.count)
        return;
    KBN_APPEND(tree->nodes, (kbn_tree_node){.site = sites->self->name});
    KBN_APPEND(tree->edges, NULL);
}

/* The child goes directly after its parent, and each of its ancestors gains a descendant. */
static void add_child(kbn_delivery_tree *tree, const kbn_sites *sites, size_t parent, const kbn_edge *edge) {
    for (size_t i = 0; i <= parent; i++)
        if (i + tree->nodes.items[i].descendants >= parent)
            tree->nodes.items[i].descendants++;
    KBN_INSERT(tree->nodes, parent + 1,
               (kbn_tree_node){.site = sites->all.items[edge->to]->name, .link = edge->name});
    KBN_INSERT(tree->edges, parent + 1, edge);
    assert(tree->nodes.items[0].descendants == tree->nodes.count - 1);
}

/* Returns 0 if the tree does not have it. */
static size_t find_edge(const kbn_delivery_tree *tree, const kbn_edge *edge) {
    size_t at = tree->edges.count - 1;
    while (at && tree->edges.items[at] != edge)
        at--;
    return at;
}

kbn_tree_node *kbn_delivery_tree_add_target(kbn_delivery_tree *tree, const kbn_sites *sites,
                                            const kbn_site *site) {
    assert(kbn_site_is_reachable(site));
    return kbn_delivery_tree_add_route(tree, sites, &site->route);
}

kbn_tree_node *kbn_delivery_tree_add_route(kbn_delivery_tree *tree, const kbn_sites *sites,
                                           const kbn_site_route *route) {
    add_root(tree, sites);
    /* The route joins the tree after the last of its links that the tree has, so no link comes twice. */
    size_t at = 0, shared = route->edges.count;
    while (shared && !(at = find_edge(tree, route->edges.items[shared - 1])))
        shared--;
    for (size_t hop = shared; hop < route->edges.count; hop++)
        add_child(tree, sites, at++, route->edges.items[hop]);
    tree->nodes.items[at].target = true;
    return &tree->nodes.items[at];
}

size_t kbn_delivery_tree_find(const kbn_delivery_tree *tree, uint32_t site_index) {
    size_t at = tree->edges.count ? tree->edges.count - 1 : 0;
    while (at && tree->edges.items[at]->to != site_index)
        at--;
    return at;
}

void kbn_delivery_tree_add_edge(kbn_delivery_tree *tree, const kbn_sites *sites, const kbn_edge *edge) {
    add_root(tree, sites);
    add_child(tree, sites, kbn_delivery_tree_find(tree, edge->from), edge);
}

void kbn_delivery_tree_free(kbn_delivery_tree *tree) {
    free(tree->nodes.items);
    free(tree->edges.items);
}
