/* The least tree is NP-hard to find, so this searches: it takes a few neighbouring branches out, grows the
 * tree again with the rest free of charge and a little noise, and keeps the result unless that costs more. */
#include <string.h>

#include "kbn/base/random.h"
#include "tree_search.h"

#define AVOIDED_PRICE (INT64_C(1) << 46)
enum { MOST_BRANCHES_OUT = 12, NOISE_SIZE = 4096, TRIES_PER_NODE = 4, FEWEST_TRIES = 50, MOST_ROUNDS = 64 };

typedef struct {
    kbn_tree_search s;
    uint32_t *reverse; /* For each edge, one more than its cheapest reverse edge, once that is known. */
    kbn_milli *weights;
    uint32_t *current, *candidate, *best, *branch_of, *children;
    bool *removed;
    kbn_random random;
    float noise[NOISE_SIZE];
    kbn_arena arena;
} planner;

static void price_edges(planner *p, const kbn_tree_request *request) {
    kbn_tree_search *s = &p->s;
    const kbn_graph *graph = s->graph;
    for (uint32_t i = 0; i < s->edges; i++) {
        const kbn_edge *edge = &graph->edges.items[i];
        const kbn_node *tail = &graph->nodes.items[edge->from];
        bool transit = edge->from != s->root, closed = transit && tail->no_transit;
        bool avoided = edge->weight.avoided || (transit && tail->transit.avoided);
        kbn_milli price = edge->weight.cost + (transit ? tail->transit.cost : 0);
        s->heads[i] = edge->to;
        if (closed) {
            s->prices[i] = s->delays[i] = KBN_FAR;
            continue;
        }
        kbn_milli delay = request->delays ? request->delays[i] : edge->weight.cost / 2;
        s->prices[i] = KBN_MIN(price, KBN_MAX_TREE_COST) + (avoided ? AVOIDED_PRICE : 0);
        s->delays[i] = KBN_MIN(delay, KBN_MAX_TREE_COST);
    }
}

static uint32_t reverse_of(planner *p, uint32_t edge) {
    const kbn_tree_search *s = &p->s;
    const kbn_node *head = &s->graph->nodes.items[s->heads[edge]];
    uint32_t *known = &p->reverse[edge];
    for (uint32_t i = head->first_edge, unknown = *known == 0;
         unknown && i < head->first_edge + head->edge_count; i++)
        if (s->heads[i] == s->graph->edges.items[edge].from &&
            (!*known || s->prices[i] < s->prices[*known - 1]))
            *known = i + 1;
    return *known ? *known - 1 : KBN_NO_EDGE;
}

static void open_planner(planner *p, const kbn_tree_request *request) {
    kbn_tree_search *s = &p->s;
    *s = (kbn_tree_search){.graph = request->graph,
                           .nodes = request->graph->nodes.count,
                           .edges = request->graph->edges.count,
                           .root = request->root};
    uint32_t **by_node[] = {&s->fastest,   &s->via,  &s->path,      &p->current,
                            &p->candidate, &p->best, &p->branch_of, &p->children};
    kbn_milli **amounts_by_node[] = {&s->bounds, &s->least_delays, &s->distances};
    kbn_milli **amounts_by_edge[] = {&s->prices, &s->delays, &p->weights};
    for (size_t i = 0; i < KBN_COUNT(by_node); i++)
        *by_node[i] = kbn_arena_alloc(&p->arena, s->nodes + 1, sizeof(uint32_t));
    for (size_t i = 0; i < KBN_COUNT(amounts_by_node); i++) {
        *amounts_by_node[i] = kbn_arena_alloc(&p->arena, s->nodes, sizeof(kbn_milli));
        *amounts_by_edge[i] = kbn_arena_alloc(&p->arena, s->edges, sizeof(kbn_milli));
    }
    s->heads = kbn_arena_alloc(&p->arena, s->edges, sizeof *s->heads);
    p->reverse = kbn_arena_alloc(&p->arena, s->edges, sizeof *p->reverse);
    s->marked = kbn_arena_alloc(&p->arena, s->nodes, sizeof *s->marked);
    p->removed = kbn_arena_alloc(&p->arena, s->nodes, sizeof *p->removed);
    price_edges(p, request);
}

static void set_bounds(kbn_tree_search *s, const kbn_tree_request *request, kbn_tree *result) {
    kbn_tree_shortest_paths(s, s->delays);
    memcpy(s->fastest, s->via, s->nodes * sizeof *s->via);
    memcpy(s->least_delays, s->distances, s->nodes * sizeof *s->distances);
    for (size_t node = 0; node < s->nodes; node++)
        s->bounds[node] = -1;
    for (size_t i = 0; i < request->member_count; i++) {
        const kbn_tree_member *m = &request->members[i];
        kbn_milli least = s->least_delays[m->node], bound = KBN_MAX(m->max_delay, least),
                  *own = &s->bounds[m->node];
        result->unreachable += least == KBN_FAR;
        result->late += least != KBN_FAR && least > m->max_delay;
        if (least != KBN_FAR && (*own < 0 || bound < *own))
            *own = bound;
    }
}

/* A branch runs up from a member or a fork to the next, and goes by the node at its lower end. */
static void find_branches(planner *p) {
    const kbn_tree_search *s = &p->s;
    const kbn_edge *edges = s->graph->edges.items;
    memset(p->children, 0, s->nodes * sizeof *p->children);
    for (size_t node = 0; node < s->nodes; node++)
        if (p->current[node] != KBN_NO_EDGE)
            p->children[edges[p->current[node]].from]++;
    for (uint32_t end = 0; end < s->nodes; end++) {
        bool is_end = s->bounds[end] >= 0 || p->children[end] > 1;
        for (uint32_t node = end; is_end && p->current[node] != KBN_NO_EDGE;) {
            p->branch_of[node] = end;
            node = edges[p->current[node]].from;
            is_end = s->bounds[node] < 0 && p->children[node] == 1;
        }
    }
}

/* Spreads out from a random point of the tree, and takes out the first branches that it meets. Returns a node
 * that it passed, for the new tree to try. */
static uint32_t take_out_branches(planner *p) {
    kbn_tree_search *s = &p->s;
    memset(p->removed, 0, s->nodes * sizeof *p->removed);
    memset(s->marked, 0, s->nodes * sizeof *s->marked);
    uint32_t *queue = s->path;
    do
        queue[0] = (uint32_t)kbn_random_below(&p->random, s->nodes);
    while (p->current[queue[0]] == KBN_NO_EDGE);
    s->marked[queue[0]] = true;
    size_t queued = 1;
    for (size_t at = 0, left = 1 + kbn_random_below(&p->random, MOST_BRANCHES_OUT); at < queued && left;
         at++) {
        const kbn_node *node = &s->graph->nodes.items[queue[at]];
        if (p->current[queue[at]] != KBN_NO_EDGE && !p->removed[p->branch_of[queue[at]]]) {
            p->removed[p->branch_of[queue[at]]] = true;
            left--;
        }
        for (uint32_t edge = node->first_edge; edge < node->first_edge + node->edge_count; edge++) {
            queue[queued] = s->heads[edge];
            queued += !s->marked[s->heads[edge]];
            s->marked[s->heads[edge]] = true;
        }
    }
    return queue[kbn_random_below(&p->random, queued)];
}

static void add_noise(planner *p, double strength) {
    const kbn_tree_search *s = &p->s;
    size_t offset = kbn_random_next(&p->random) % NOISE_SIZE;
    for (size_t edge = 0; edge < s->edges; edge++) {
        kbn_milli price = s->prices[edge];
        p->weights[edge] = price + (kbn_milli)((double)(price % AVOIDED_PRICE) * strength *
                                               p->noise[(edge + offset) % NOISE_SIZE]);
    }
    p->s.steps += s->edges / 8;
}

static kbn_milli try_another(planner *p) {
    kbn_tree_search *s = &p->s;
    uint32_t steiner_node = take_out_branches(p);
    add_noise(p, kbn_random_chance(&p->random, 0.5) ? 0.01 : 0.6 * kbn_random_unit(&p->random));
    for (size_t node = 0; node < s->nodes; node++) {
        uint32_t edge = p->current[node];
        if (edge == KBN_NO_EDGE || p->removed[p->branch_of[node]])
            continue;
        /* A piece that was cut off may be entered anywhere, and then runs the other way. */
        uint32_t back = reverse_of(p, edge);
        p->weights[edge] = 0;
        if (back != KBN_NO_EDGE && s->prices[back] < KBN_FAR)
            p->weights[back] = KBN_MAX(s->prices[back] - s->prices[edge], 0);
    }
    kbn_tree_grow(s, p->weights, NULL, kbn_random_chance(&p->random, 0.5) ? steiner_node : KBN_NO_NODE,
                  p->candidate);
    return kbn_tree_repair(s, p->candidate);
}

static void search(planner *p, uint64_t effort) {
    kbn_tree_search *s = &p->s;
    size_t size = s->nodes * sizeof *p->current;
    for (size_t i = 0; i < NOISE_SIZE; i++)
        p->noise[i] = (float)kbn_random_unit(&p->random);
    kbn_milli least = kbn_tree_repair(s, p->best);
    for (int round = 0; least > 0 && s->steps < effort && round < MOST_ROUNDS; round++) {
        add_noise(p, round ? 1 : 0);
        kbn_tree_grow(s, p->weights, NULL, KBN_NO_NODE, p->current);
        kbn_milli price = kbn_tree_repair(s, p->current);
        size_t most_idle_tries = FEWEST_TRIES;
        for (size_t node = 0; node < s->nodes; node++)
            most_idle_tries += p->current[node] == KBN_NO_EDGE ? 0 : TRIES_PER_NODE;
        for (size_t idle = 0; idle < most_idle_tries && s->steps < effort; idle++) {
            find_branches(p);
            kbn_milli other = try_another(p);
            if (other < price)
                idle = 0;
            if (other <= price)
                memcpy(p->current, p->candidate, size);
            price = KBN_MIN(price, other);
        }
        if (price < least)
            memcpy(p->best, p->current, size);
        least = KBN_MIN(least, price);
    }
}

kbn_tree kbn_tree_plan(const kbn_tree_request *request) {
    KBN_AUTO_FREE planner *p = kbn_alloc(1, sizeof *p);
    kbn_tree_search *s = &p->s;
    kbn_tree tree = {0};
    open_planner(p, request);
    set_bounds(s, request, &tree);
    kbn_tree_grow(s, s->prices, request->effort ? NULL : request, KBN_NO_NODE, p->best);
    search(p, request->effort);
    kbn_tree_compute_delays(s, p->best);
    tree.delays = kbn_memdup(s->distances, s->nodes * sizeof *s->distances);
    tree.inbound = kbn_alloc(s->nodes, sizeof(const kbn_edge *));
    for (size_t node = 0; node < s->nodes; node++) {
        if (p->best[node] != KBN_NO_EDGE) {
            tree.inbound[node] = &s->graph->edges.items[p->best[node]];
            tree.cost += s->prices[p->best[node]] % AVOIDED_PRICE;
        }
    }
    free(s->heap.items);
    kbn_arena_free(&p->arena);
    return tree;
}

void kbn_tree_free(kbn_tree *tree) {
    free(tree->inbound);
    free(tree->delays);
    *tree = (kbn_tree){0};
}
