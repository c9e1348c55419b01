/* A branch runs up from a site or a fork to the next. Each in turn is replaced by the cheapest path to its
 * lower end from the rest of the tree. That search ends at the branch's own cost, so it stays local. */
#include "channel/shortcuts.h"

#include "kbn/base/heap.h"
#include "kbn/topology/paths.h"

typedef struct {
    uint64_t tree, search; /* The last tree and the last search that it was in. */
    uint32_t children, onward;
    bool site;
    kbn_milli distance;
} node_state;

struct kbn_shortcuts {
    const kbn_graph *graph;
    const kbn_milli *prices;
    uint32_t origin;
    uint32_t *first_arriving, *next_arriving; /* These list the usable edges into each node. */
    node_state *nodes;
    uint64_t tree, search;
    kbn_heap heap;
};

kbn_shortcuts *kbn_shortcuts_new(const kbn_graph *graph, const kbn_milli *prices, uint32_t origin) {
    kbn_shortcuts *s = kbn_alloc(1, sizeof *s);
    *s = (kbn_shortcuts){.graph = graph,
                         .prices = prices,
                         .origin = origin,
                         .first_arriving = kbn_alloc(graph->nodes.count, sizeof(uint32_t)),
                         .next_arriving = kbn_alloc(graph->edges.count, sizeof(uint32_t)),
                         .nodes = kbn_alloc(graph->nodes.count, sizeof(node_state))};
    for (size_t node = 0; node < graph->nodes.count; node++)
        s->first_arriving[node] = KBN_NO_EDGE;
    for (uint32_t edge = 0; edge < graph->edges.count; edge++) {
        if (prices[edge] != KBN_FAR) {
            s->next_arriving[edge] = s->first_arriving[graph->edges.items[edge].to];
            s->first_arriving[graph->edges.items[edge].to] = edge;
        }
    }
    return s;
}

void kbn_shortcuts_free(kbn_shortcuts *shortcuts) {
    if (!shortcuts)
        return;
    free(shortcuts->first_arriving);
    free(shortcuts->next_arriving);
    free(shortcuts->nodes);
    free(shortcuts->heap.items);
    free(shortcuts);
}

static void attach(kbn_shortcuts *s, uint32_t edge, uint32_t *inbound) {
    const kbn_edge *ends = &s->graph->edges.items[edge];
    node_state *child = &s->nodes[ends->to];
    if (child->tree != s->tree)
        *child = (node_state){.tree = s->tree, .onward = child->onward};
    s->nodes[ends->from].children++;
    inbound[ends->to] = edge;
}

static bool lies_below(const kbn_shortcuts *s, const uint32_t *inbound, uint32_t node, uint32_t top) {
    while (node != top && node != s->origin)
        node = s->graph->edges.items[inbound[node]].from;
    return node == top;
}

/* Takes the branch out, and returns its cost. */
static kbn_milli cut(kbn_shortcuts *s, const uint32_t *inbound, uint32_t end) {
    kbn_milli cost = 0;
    for (uint32_t node = end;;) {
        cost += s->prices[inbound[node]];
        node = s->graph->edges.items[inbound[node]].from;
        if (--s->nodes[node].children || s->nodes[node].site)
            return cost;
        s->nodes[node].tree = 0;
    }
}

/* Searches backward from `end`, and returns the nearest node of the tree above it. */
static uint32_t find_anchor(kbn_shortcuts *s, const uint32_t *inbound, uint32_t end, kbn_milli most) {
    s->nodes[end].search = ++s->search;
    s->nodes[end].distance = 0;
    s->heap.count = 0;
    kbn_heap_item item = {.key = 0, .value = end};
    do {
        uint32_t node = (uint32_t)item.value;
        if ((kbn_milli)item.key != s->nodes[node].distance)
            continue;
        if (node != end && s->nodes[node].tree == s->tree) {
            if (!lies_below(s, inbound, node, end))
                return node;
            continue;
        }
        for (uint32_t edge = s->first_arriving[node]; edge != KBN_NO_EDGE; edge = s->next_arriving[edge]) {
            uint32_t from = s->graph->edges.items[edge].from;
            kbn_milli distance = (kbn_milli)item.key + s->prices[edge];
            node_state *state = &s->nodes[from];
            if (distance <= most && (state->search != s->search || distance < state->distance)) {
                state->search = s->search;
                state->distance = distance;
                state->onward = edge;
                kbn_heap_push(&s->heap, (uint64_t)distance, from);
            }
        }
    } while (kbn_heap_pop(&s->heap, &item));
    abort(); /* The branch that was cut is always there to be found. */
}

void kbn_shortcuts_take(kbn_shortcuts *shortcuts, const kbn_dispatch *tree, const kbn_tree_member *sites,
                        size_t count, uint32_t *inbound) {
    kbn_shortcuts *s = shortcuts;
    const kbn_edge *edges = s->graph->edges.items;
    s->nodes[s->origin] = (node_state){.tree = ++s->tree, .site = true};
    KBN_EACH (edge, tree->edges)
        attach(s, (uint32_t)(*edge - edges), inbound);
    for (size_t i = 0; i < count; i++)
        s->nodes[sites[i].node].site = true;
    for (size_t i = tree->edges.count; i--;) {
        uint32_t end = tree->edges.items[i]->to;
        const node_state *state = &s->nodes[end];
        if (state->tree != s->tree || !(state->site || state->children > 1))
            continue;
        for (uint32_t node = find_anchor(s, inbound, end, cut(s, inbound, end)); node != end;
             node = edges[s->nodes[node].onward].to)
            attach(s, s->nodes[node].onward, inbound);
    }
}
