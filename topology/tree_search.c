#include "tree_search.h"

#include <string.h>

static uint32_t tail_of(const kbn_tree_search *s, uint32_t edge) {
    return s->graph->edges.items[edge].from;
}

static void start_at_root(kbn_tree_search *s) {
    for (size_t node = 0; node < s->nodes; node++) {
        s->distances[node] = KBN_FAR;
        s->via[node] = KBN_NO_EDGE;
    }
    s->distances[s->root] = 0;
    s->heap.count = 0;
    kbn_heap_push(&s->heap, 0, s->root);
    s->steps += s->nodes;
}

/* One step of Dijkstra's algorithm. Returns the node that it has settled, or KBN_NO_NODE. */
static uint32_t settle_next(kbn_tree_search *s, const kbn_milli *weights) {
    for (kbn_heap_item item; kbn_heap_pop(&s->heap, &item);) {
        uint32_t node = (uint32_t)item.value;
        kbn_milli distance = s->distances[node];
        if ((kbn_milli)item.key != distance)
            continue;
        const kbn_node *start = &s->graph->nodes.items[node];
        s->steps += start->edge_count + 8;
        for (uint32_t edge = start->first_edge; edge < start->first_edge + start->edge_count; edge++) {
            uint32_t head = s->heads[edge];
            if (distance + weights[edge] < s->distances[head]) {
                s->distances[head] = distance + weights[edge];
                s->via[head] = edge;
                kbn_heap_push(&s->heap, (uint64_t)s->distances[head], head);
            }
        }
        return node;
    }
    return KBN_NO_NODE;
}

void kbn_tree_shortest_paths(kbn_tree_search *s, const kbn_milli *weights) {
    start_at_root(s);
    while (settle_next(s, weights) != KBN_NO_NODE)
        continue;
}

static bool is_in(const kbn_tree_search *s, const uint32_t *tree, uint32_t node) {
    return node == s->root || tree[node] != KBN_NO_EDGE;
}

/* The node's path becomes part of the tree, and so a start for the same search to go on from. */
static void join(kbn_tree_search *s, uint32_t *tree, uint32_t node) {
    for (; !is_in(s, tree, node) && s->via[node] != KBN_NO_EDGE; node = tail_of(s, tree[node])) {
        tree[node] = s->via[node];
        if (s->distances[node]) {
            s->distances[node] = 0;
            kbn_heap_push(&s->heap, 0, node);
        }
    }
}

void kbn_tree_grow(kbn_tree_search *s, const kbn_milli *weights, const kbn_tree_request *order,
                   uint32_t steiner_node, uint32_t *tree) {
    start_at_root(s);
    size_t missing = 0;
    for (uint32_t node = 0; node < s->nodes; node++) {
        tree[node] = KBN_NO_EDGE;
        missing += node != s->root && (s->bounds[node] >= 0 || node == steiner_node);
    }
    for (size_t i = 0; order && i < order->member_count; i++) {
        while (settle_next(s, weights) != KBN_NO_NODE)
            continue;
        join(s, tree, order->members[i].node);
    }
    for (uint32_t node; !order && missing && (node = settle_next(s, weights)) != KBN_NO_NODE;) {
        if ((s->bounds[node] >= 0 || node == steiner_node) && !is_in(s, tree, node)) {
            join(s, tree, node);
            missing--;
        }
    }
}

void kbn_tree_compute_delays(kbn_tree_search *s, const uint32_t *tree) {
    for (size_t node = 0; node < s->nodes; node++)
        s->distances[node] = node == s->root ? 0 : KBN_FAR;
    for (uint32_t start = 0; start < s->nodes; start++) {
        size_t length = 0;
        for (uint32_t node = start; tree[node] != KBN_NO_EDGE && s->distances[node] == KBN_FAR;
             node = tail_of(s, tree[node]))
            s->path[length++] = node;
        while (length--) {
            uint32_t edge = tree[s->path[length]];
            s->distances[s->path[length]] = s->distances[tail_of(s, edge)] + s->delays[edge];
        }
    }
    s->steps += s->nodes;
}

/* Follows the member's fastest path back to the first node from which that is soon enough. Every node that
 * gets a new parent gets a lower delay, so no loop forms and no other bound breaks. */
static void graft(kbn_tree_search *s, uint32_t *tree, uint32_t member) {
    kbn_milli slack = s->bounds[member] - s->least_delays[member];
    for (uint32_t node = member; s->distances[node] - s->least_delays[node] > slack;
         node = tail_of(s, tree[node]))
        tree[node] = s->fastest[node];
}

kbn_milli kbn_tree_repair(kbn_tree_search *s, uint32_t *tree) {
    bool timed = false;
    for (uint32_t node = 0; node < s->nodes; node++) {
        if (s->bounds[node] < 0 || s->bounds[node] == KBN_ANY_DELAY)
            continue;
        if (!timed)
            kbn_tree_compute_delays(s, tree);
        timed = s->distances[node] <= s->bounds[node];
        graft(s, tree, node);
    }
    memset(s->marked, 0, s->nodes * sizeof *s->marked);
    kbn_milli price = 0;
    for (uint32_t member = 0; member < s->nodes; member++) {
        for (uint32_t node = member; s->bounds[member] >= 0 && node != s->root && !s->marked[node];
             node = tail_of(s, tree[node])) {
            s->marked[node] = true;
            price += s->prices[tree[node]];
        }
    }
    for (size_t node = 0; node < s->nodes; node++)
        tree[node] = s->marked[node] ? tree[node] : KBN_NO_EDGE;
    return price;
}
