#include "hops.h"

#include <string.h>

/* Returns whether the node's list of edges is unchanged. */
static bool translate_edges(kbn_translation *t, const kbn_node *was, const kbn_node *node) {
    const kbn_edge *old = t->from->graph.edges.items, *edges = t->to->graph.edges.items;
    bool same = was->edge_count == node->edge_count;
    /* Edges mostly keep their order, so each search goes on where the last one ended. */
    for (uint32_t e = 0, at = 0; e < was->edge_count; e++) {
        kbn_hop *hop = &t->hops[was->first_edge + e];
        for (uint32_t tries = 0; tries < node->edge_count && !*hop; tries++, at = (at + 1) % node->edge_count)
            if (kbn_uuid_equal(edges[node->first_edge + at].id, old[was->first_edge + e].id))
                *hop = (kbn_hop)(at + 1);
        same &= *hop == e + 1;
    }
    return same;
}

kbn_translation kbn_translation_new(const kbn_routes *from, const kbn_routes *to) {
    const kbn_graph *old = &from->graph;
    kbn_translation t = {.from = from,
                         .to = to,
                         .nodes = kbn_alloc(old->nodes.count, sizeof *t.nodes),
                         .hops = kbn_alloc(old->edges.count, sizeof *t.hops),
                         .same_columns = from->senders.count == to->senders.count};
    for (uint32_t i = 0; i < old->nodes.count; i++) {
        uint32_t node = t.nodes[i] = kbn_graph_find_node(&to->graph, old->nodes.items[i].name);
        t.same_columns &=
            from->senders.columns[i] == (node == KBN_NO_NODE ? node : to->senders.columns[node]);
        if (node == KBN_NO_NODE || !translate_edges(&t, &old->nodes.items[i], &to->graph.nodes.items[node]))
            KBN_APPEND(t.reshaped, i);
    }
    return t;
}

void kbn_translation_free(kbn_translation *t) {
    free(t->nodes);
    free(t->hops);
    free(t->reshaped.items);
}

kbn_hop kbn_translate_hop(const kbn_translation *t, const kbn_hop *old_tree, uint32_t old_node) {
    uint32_t column = t->from->senders.columns[old_node];
    kbn_hop hop = column == KBN_NO_NODE ? 0 : old_tree[column];
    return hop ? t->hops[t->from->graph.nodes.items[old_node].first_edge + hop - 1] : 0;
}

static uint32_t new_column(const kbn_translation *t, uint32_t old_node) {
    return t->nodes[old_node] == KBN_NO_NODE ? KBN_NO_NODE : t->to->senders.columns[t->nodes[old_node]];
}

void kbn_translate_tree(const kbn_translation *t, const kbn_hop *old_tree, kbn_hop *tree) {
    const kbn_senders *old = &t->from->senders;
    if (t->same_columns) {
        memcpy(tree, old_tree, old->count * sizeof *tree);
    } else {
        memset(tree, 0, t->to->senders.count * sizeof *tree);
        for (size_t column = 0; column < old->count; column++)
            if (new_column(t, old->nodes[column]) != KBN_NO_NODE)
                tree[new_column(t, old->nodes[column])] = old_tree[column];
    }
    KBN_EACH (node, t->reshaped)
        if (new_column(t, *node) != KBN_NO_NODE)
            tree[new_column(t, *node)] = kbn_translate_hop(t, old_tree, *node);
}
