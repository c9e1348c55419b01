#include "kbn/topology/paths.h"

#include "kbn/base/heap.h"

void kbn_paths_find(const kbn_graph *graph, const kbn_milli *weights, uint32_t source, kbn_milli *distances,
                    uint32_t *inbound) {
    for (size_t node = 0; node < graph->nodes.count; node++) {
        distances[node] = node == source ? 0 : KBN_FAR;
        inbound[node] = KBN_NO_EDGE;
    }
    kbn_heap heap = {0};
    kbn_heap_push(&heap, 0, source);
    for (kbn_heap_item item; kbn_heap_pop(&heap, &item);) {
        const kbn_node *node = &graph->nodes.items[item.value];
        kbn_milli distance = distances[item.value];
        if ((kbn_milli)item.key != distance)
            continue;
        for (uint32_t edge = node->first_edge; edge < node->first_edge + node->edge_count; edge++) {
            uint32_t to = graph->edges.items[edge].to;
            if (distance + weights[edge] < distances[to]) {
                distances[to] = distance + weights[edge];
                inbound[to] = edge;
                kbn_heap_push(&heap, (uint64_t)distances[to], to);
            }
        }
    }
    free(heap.items);
}
