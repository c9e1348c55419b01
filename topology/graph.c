#include "kbn/topology/graph.h"

uint32_t kbn_graph_find_node(const kbn_graph *graph, const char *name) {
    const uint32_t *index = kbn_table_get_text(&graph->index_by_name, name);
    return index ? *index : KBN_NO_NODE;
}

uint32_t kbn_graph_add_node(kbn_graph *graph, const char *name) {
    uint32_t known = kbn_graph_find_node(graph, name);
    if (known != KBN_NO_NODE)
        return known;
    uint32_t *index = kbn_arena_alloc(&graph->arena, 1, sizeof *index);
    *index = (uint32_t)graph->nodes.count;
    kbn_table_put_text(&graph->index_by_name, name, index);
    KBN_APPEND(graph->nodes, (kbn_node){.name = kbn_arena_strdup(&graph->arena, name)});
    return *index;
}

void kbn_graph_add_edge(kbn_graph *graph, kbn_edge edge) {
    edge.name = kbn_arena_strdup(&graph->arena, edge.name);
    KBN_APPEND(graph->edges, edge);
}

void kbn_graph_seal(kbn_graph *graph) {
    KBN_EACH (node, graph->nodes)
        node->edge_count = 0;
    KBN_EACH (edge, graph->edges)
        graph->nodes.items[edge->from].edge_count++;
    uint32_t first = 0;
    KBN_EACH (node, graph->nodes) {
        node->first_edge = first;
        first += node->edge_count;
        node->edge_count = 0;
    }
    kbn_edge *grouped = kbn_realloc(NULL, graph->edges.count, sizeof *grouped);
    KBN_EACH (edge, graph->edges) {
        kbn_node *node = &graph->nodes.items[edge->from];
        grouped[node->first_edge + node->edge_count++] = *edge;
    }
    free(graph->edges.items);
    graph->edges.items = grouped;
    graph->edges.capacity = graph->edges.count;
}

kbn_graph kbn_graph_copy(const kbn_graph *graph) {
    kbn_graph copy = {.margin = graph->margin, .least_gain = graph->least_gain};
    KBN_EACH (node, graph->nodes) {
        kbn_graph_add_node(&copy, node->name);
    }
    KBN_EACH (node, copy.nodes) {
        node->transit = graph->nodes.items[node - copy.nodes.items].transit;
        node->no_transit = graph->nodes.items[node - copy.nodes.items].no_transit;
    }
    KBN_EACH (edge, graph->edges)
        kbn_graph_add_edge(&copy, *edge);
    KBN_EACH (pin, graph->pins)
        KBN_APPEND(copy.pins, *pin);
    kbn_graph_seal(&copy);
    return copy;
}

void kbn_graph_free(kbn_graph *graph) {
    free(graph->nodes.items);
    free(graph->edges.items);
    free(graph->pins.items);
    kbn_table_clear(&graph->index_by_name, NULL);
    kbn_arena_free(&graph->arena);
    *graph = (kbn_graph){0};
}

const kbn_edge *kbn_graph_find_edge(const kbn_graph *graph, uint32_t from, kbn_uuid id) {
    if (from == KBN_NO_NODE)
        return NULL;
    const kbn_node *node = &graph->nodes.items[from];
    for (uint32_t i = node->first_edge; i < node->first_edge + node->edge_count; i++)
        if (kbn_uuid_equal(graph->edges.items[i].id, id))
            return &graph->edges.items[i];
    return NULL;
}

kbn_link_key kbn_graph_edge_key(const kbn_graph *graph, const kbn_edge *edge) {
    return (kbn_link_key){.from = graph->nodes.items[edge->from].name,
                          .to = graph->nodes.items[edge->to].name,
                          .name = edge->name,
                          .kind = KBN_KIND_BROKER};
}
