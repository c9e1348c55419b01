/* A node's price is the weight of its route, and an offer is the price that it would have over one of its
 * edges.
 *
 * The old tree is priced first. Each node that has a better offer then goes on a heap, and gains spread
 * from there as in Dijkstra's algorithm, so a tree that needs no change costs one look at each edge.
 *
 * A node's price only falls, and is never below its next hop's. Whatever lies behind it therefore cannot
 * make it a better offer, and no loop can form.
 *
 * A repair prices a node only when it is looked at. A node's neighbours are priced before it changes, so
 * what is priced late still gets its old price, and the gain spreads to it like any other. */
#include "planner.h"

#include "kbn/base/heap.h"

/* A price counts avoided links and brokers in its high bits, so that one outweighs any delay. */
typedef uint64_t price;
#define HIGHEST_COST ((price)UINT32_MAX)
#define AVOIDED ((price)1 << 47)
#define UNREACHED ((price)1 << 62)
#define NO_OFFER UINT64_MAX
#define UNPRICED (UNREACHED + 1)

typedef struct {
    uint32_t edge, from;
    price price;
} inbound_edge;
enum { INBOUND_PER_CACHE_LINE = 64 / sizeof(inbound_edge) };

struct kbn_planner {
    const kbn_graph *graph;
    const kbn_senders *senders;
    uint32_t *edge_to, *first_edge;
    uint32_t *first_onward, *onward; /* The edges that end at a sender, grouped by their start. */
    price *edge_price, *edge_uncertainty, *transit_price;
    uint32_t *first_inbound;
    inbound_edge *inbound; /* These are grouped by their end. */
    /* The rest is for the tree that is being planned. Its arrays have an item for each node. */
    uint32_t destination;
    kbn_hop *tree; /* The caller's tree, by column. `hops` holds it for the nodes that are priced. */
    kbn_hop *hops;
    price *own;         /* The price from the node to the destination. */
    price *through;     /* That price for a neighbour that sends through the node. */
    price *uncertainty; /* That of the most uncertain edge on its route. */
    price *queued;      /* The key of the node's best offer on the heap. Worse offers are dropped. */
    uint32_t *pinned_to, *path, *promising;
    bool *is_affected; /* The node's route passes through a changed node. */
    kbn_nodes priced, affected;
    bool repairing;
    kbn_heap offers;
};

static price price_of(kbn_weight weight) {
    return KBN_MIN((price)weight.cost, HIGHEST_COST) + (weight.avoided ? AVOIDED : 0);
}

kbn_senders kbn_senders_of(const kbn_graph *graph) {
    size_t nodes = graph->nodes.count;
    kbn_senders senders = {.count = 0,
                           .nodes = kbn_alloc(nodes, sizeof *senders.nodes),
                           .columns = kbn_alloc(nodes, sizeof *senders.columns)};
    for (uint32_t node = 0; node < nodes; node++) {
        bool sends = graph->nodes.items[node].edge_count;
        senders.columns[node] = sends ? (uint32_t)senders.count : KBN_NO_NODE;
        if (sends)
            senders.nodes[senders.count++] = node;
    }
    return senders;
}

void kbn_senders_free(kbn_senders *senders) {
    free(senders->nodes);
    free(senders->columns);
}

static bool is_sender(const kbn_planner *p, uint32_t node) {
    return p->senders->columns[node] != KBN_NO_NODE;
}

static void forget_price(kbn_planner *p, uint32_t node) {
    p->own[node] = is_sender(p, node) ? UNPRICED : UNREACHED;
    p->through[node] = UNREACHED;
}

static void list_onward_edges(kbn_planner *p) {
    uint32_t listed = 0;
    for (size_t column = 0; column < p->senders->count; column++) {
        const kbn_node *start = &p->graph->nodes.items[p->senders->nodes[column]];
        for (uint32_t edge = start->first_edge; edge < start->first_edge + start->edge_count; edge++)
            if (is_sender(p, p->edge_to[edge]))
                p->onward[listed++] = edge;
        p->first_onward[column + 1] = listed;
    }
}

kbn_planner *kbn_planner_new(const kbn_graph *graph, const kbn_senders *senders) {
    size_t nodes = graph->nodes.count, edges = graph->edges.count;
    kbn_planner *p = kbn_alloc(1, sizeof *p);
    *p = (kbn_planner){
        .graph = graph,
        .senders = senders,
        .first_onward = kbn_alloc(senders->count + 1, sizeof *p->first_onward),
        .onward = kbn_alloc(edges, sizeof *p->onward),
        .hops = kbn_alloc(nodes, sizeof *p->hops),
        .edge_to = kbn_alloc(edges, sizeof *p->edge_to),
        .edge_price = kbn_alloc(edges, sizeof *p->edge_price),
        .edge_uncertainty = kbn_alloc(edges, sizeof *p->edge_uncertainty),
        .uncertainty = kbn_alloc(nodes, sizeof *p->uncertainty),
        .transit_price = kbn_alloc(nodes, sizeof *p->transit_price),
        .first_inbound = kbn_alloc(nodes + 2, sizeof *p->first_inbound),
        .inbound = kbn_alloc(edges, sizeof *p->inbound),
        .first_edge = kbn_alloc(nodes, sizeof *p->first_edge),
        .own = kbn_alloc(nodes, sizeof *p->own),
        .through = kbn_alloc(nodes, sizeof *p->through),
        .queued = kbn_alloc(nodes, sizeof *p->queued),
        .pinned_to = kbn_alloc(nodes, sizeof *p->pinned_to),
        .path = kbn_alloc(nodes, sizeof *p->path),
        .promising = kbn_alloc(edges, sizeof *p->promising),
        .is_affected = kbn_alloc(nodes, sizeof *p->is_affected),
        .priced.items = kbn_alloc(nodes, sizeof *p->priced.items),
    };
    for (size_t i = 0; i < edges; i++) {
        p->edge_to[i] = graph->edges.items[i].to;
        p->edge_price[i] = price_of(graph->edges.items[i].weight);
        p->edge_uncertainty[i] = KBN_MIN((price)graph->edges.items[i].uncertainty, HIGHEST_COST);
        p->first_inbound[p->edge_to[i] + 2]++;
    }
    for (size_t i = 0; i < nodes; i++) {
        const kbn_node *node = &graph->nodes.items[i];
        p->transit_price[i] = node->no_transit ? UNREACHED : price_of(node->transit);
        p->first_edge[i] = node->first_edge;
        p->pinned_to[i] = KBN_NO_NODE;
        p->queued[i] = NO_OFFER;
        forget_price(p, (uint32_t)i);
        p->first_inbound[i + 2] += p->first_inbound[i + 1];
    }
    for (uint32_t i = 0; i < edges; i++) {
        uint32_t index = p->first_inbound[p->edge_to[i] + 1]++;
        p->inbound[index] =
            (inbound_edge){.edge = i, .from = graph->edges.items[i].from, .price = p->edge_price[i]};
    }
    list_onward_edges(p);
    return p;
}

void kbn_planner_free(kbn_planner *p) {
    void *owned[] = {p->edge_to,     p->edge_price, p->transit_price, p->first_inbound,  p->inbound,
                     p->own,         p->through,    p->pinned_to,     p->path,           p->offers.items,
                     p->queued,      p->first_edge, p->first_onward,  p->onward,         p->hops,
                     p->is_affected, p->promising,  p->priced.items,  p->affected.items, p->edge_uncertainty,
                     p->uncertainty};
    for (size_t i = 0; i < KBN_COUNT(owned); i++)
        free(owned[i]);
    free(p);
}

static uint32_t current_edge(const kbn_planner *p, uint32_t node) {
    return p->first_edge[node] + p->hops[node] - 1;
}

static bool is_current(const kbn_planner *p, uint32_t node, uint32_t edge) {
    return p->hops[node] && current_edge(p, node) == edge;
}

static bool is_allowed(const kbn_planner *p, uint32_t node, uint32_t edge) {
    return p->pinned_to[node] == KBN_NO_NODE || p->pinned_to[node] == p->edge_to[edge];
}

static price offer_of(const kbn_planner *p, uint32_t edge) {
    return p->edge_price[edge] + p->through[p->edge_to[edge]];
}

static price margin_of(const kbn_planner *p, price amount) {
    return (price)kbn_graph_margin(p->graph, (kbn_milli)(amount % AVOIDED));
}

static price uncertainty_of(const kbn_planner *p, uint32_t edge) {
    return KBN_MAX(p->edge_uncertainty[edge], p->uncertainty[p->edge_to[edge]]);
}

/* Prices the node by its current edge. */
static void set_price(kbn_planner *p, uint32_t node) {
    uint32_t edge = current_edge(p, node);
    p->uncertainty[node] = uncertainty_of(p, edge);
    p->own[node] = KBN_MIN(offer_of(p, edge), UNREACHED);
    p->through[node] = KBN_MIN(p->own[node] + p->transit_price[node], UNREACHED);
}

/* Prices the node, and every node on its path that has no price yet. */
static inline void price_path(kbn_planner *p, uint32_t start) {
    size_t length = 0;
    for (uint32_t node = start; p->own[node] == UNPRICED; node = p->edge_to[current_edge(p, node)]) {
        p->priced.items[p->priced.count++] = node;
        p->hops[node] = p->tree[p->senders->columns[node]];
        p->own[node] = p->through[node] = UNREACHED;
        if (!p->hops[node] || !is_allowed(p, node, current_edge(p, node)))
            break;
        p->path[length++] = node;
    }
    while (length--)
        set_price(p, p->path[length]);
}

static void price_neighbours(kbn_planner *p, uint32_t node) {
    for (uint32_t i = p->first_inbound[node]; i < p->first_inbound[node + 1]; i++)
        price_path(p, p->inbound[i].from);
}

static inline bool is_worth_taking(const kbn_planner *p, uint32_t node, uint32_t edge, price offer) {
    price own = p->own[node];
    return offer < own && is_allowed(p, node, edge) &&
           (is_current(p, node, edge) ||
            offer + uncertainty_of(p, edge) + p->uncertainty[node] < own - margin_of(p, own));
}

/* A challenger queues behind its margin, so that a gain on the current path is seen first. */
static void consider(kbn_planner *p, uint32_t node, uint32_t edge, price offer) {
    if (!is_worth_taking(p, node, edge, offer))
        return;
    price key = is_current(p, node, edge) ? 2 * offer
                                          : 2 * (offer + margin_of(p, offer) + uncertainty_of(p, edge)) + 1;
    if (key < p->queued[node]) {
        p->queued[node] = key;
        kbn_heap_push(&p->offers, key, (uint64_t)node << 32 | edge);
    }
}

/* Most of a new plan's time is spent here. Which offers are hopeless cannot be foreseen, so they are
 * sifted out without a branch. */
static void offer_to_neighbours(kbn_planner *p, uint32_t node) {
    const price through = p->through[node];
    size_t count = 0;
    for (uint32_t i = p->first_inbound[node], end = p->first_inbound[node + 1]; i < end; i++) {
        price offer = p->inbound[i].price + through;
        p->promising[count] = i;
        count += (offer < p->own[p->inbound[i].from]) & (2 * offer < p->queued[p->inbound[i].from]);
    }
    for (size_t i = 0; i < count; i++) {
        const inbound_edge *in = &p->inbound[p->promising[i]];
        consider(p, in->from, in->edge, in->price + through);
    }
}

static void collect_offers(kbn_planner *p, size_t column) {
    uint32_t node = p->senders->nodes[column];
    price limit = p->own[node] - margin_of(p, p->own[node]);
    for (uint32_t i = p->first_onward[column], end = p->first_onward[column + 1]; i < end; i++)
        if (offer_of(p, p->onward[i]) < limit)
            consider(p, node, p->onward[i], offer_of(p, p->onward[i]));
}

/* A large graph's edges do not fit the cache, so those of the next offer are asked for ahead. */
static void prefetch_offer(const kbn_planner *p, uint64_t node_and_edge) {
    uint32_t edge = (uint32_t)node_and_edge, node = (uint32_t)(node_and_edge >> 32);
    __builtin_prefetch(&p->edge_price[edge]);
    __builtin_prefetch(&p->edge_to[edge]);
    for (uint32_t i = p->first_inbound[node]; i < p->first_inbound[node + 1]; i += INBOUND_PER_CACHE_LINE)
        __builtin_prefetch(&p->inbound[i]);
}

static void take_offers(kbn_planner *p) {
    for (kbn_heap_item best; kbn_heap_pop(&p->offers, &best);) {
        uint32_t edge = (uint32_t)best.value, node = (uint32_t)(best.value >> 32);
        if (p->offers.count)
            prefetch_offer(p, p->offers.items[0].value);
        if (best.key != p->queued[node])
            continue;
        p->queued[node] = NO_OFFER;
        price offer = offer_of(p, edge);
        if (!is_worth_taking(p, node, edge, offer))
            continue;
        if (p->repairing)
            price_neighbours(p, node);
        p->hops[node] = (kbn_hop)(edge - p->first_edge[node] + 1);
        set_price(p, node);
        offer_to_neighbours(p, node);
    }
}

static void begin_tree(kbn_planner *p, uint32_t destination, kbn_hop *tree, bool repairing) {
    p->destination = destination;
    p->tree = tree;
    p->repairing = repairing;
    p->hops[destination] = 0;
    p->own[destination] = p->through[destination] = p->uncertainty[destination] = 0;
    if (is_sender(p, destination)) {
        tree[p->senders->columns[destination]] = 0;
    } else {
        /* A node without edges has an offer to make only when it is the destination. */
        price_neighbours(p, destination);
        offer_to_neighbours(p, destination);
    }
}

static void forget_prices(kbn_planner *p) {
    for (; p->priced.count; p->priced.count--)
        forget_price(p, p->priced.items[p->priced.count - 1]);
    forget_price(p, p->destination);
}

static void end_tree(kbn_planner *p) {
    KBN_EACH (node, p->priced)
        p->tree[p->senders->columns[*node]] = p->own[*node] == UNREACHED ? 0 : p->hops[*node];
    forget_prices(p);
}

/* A pin must not cut its broker off. One is dropped at a time, as that may let the others hold. */
static bool drop_a_dead_pin(kbn_planner *p) {
    KBN_EACH (pin, p->graph->pins) {
        if (p->pinned_to[pin->from] != KBN_NO_NODE && p->own[pin->from] == UNREACHED) {
            p->pinned_to[pin->from] = KBN_NO_NODE;
            return true;
        }
    }
    return false;
}

void kbn_planner_improve(kbn_planner *p, uint32_t destination, kbn_hop *tree) {
    bool pinned = false;
    KBN_EACH (pin, p->graph->pins) {
        if (pin->to == destination) {
            p->pinned_to[pin->from] = pin->next;
            pinned = true;
        }
    }
    for (;; forget_prices(p)) {
        begin_tree(p, destination, tree, false);
        for (size_t column = 0; column < p->senders->count; column++)
            price_path(p, p->senders->nodes[column]);
        for (size_t column = 0; column < p->senders->count; column++)
            collect_offers(p, column);
        take_offers(p);
        if (!pinned || !drop_a_dead_pin(p))
            break;
    }
    end_tree(p);
    for (size_t i = 0; pinned && i < p->graph->pins.count; i++)
        p->pinned_to[p->graph->pins.items[i].from] = KBN_NO_NODE;
}

static void mark_affected(kbn_planner *p, uint32_t node) {
    if (node == p->destination || p->is_affected[node])
        return;
    p->is_affected[node] = true;
    KBN_APPEND(p->affected, node);
}

/* The node's price may have risen or fallen, so it both takes offers and makes them. */
static void reconsider(kbn_planner *p, uint32_t node) {
    price_path(p, node);
    price_neighbours(p, node);
    uint32_t column = p->senders->columns[node];
    if (column != KBN_NO_NODE) {
        for (uint32_t i = p->first_onward[column]; i < p->first_onward[column + 1]; i++)
            price_path(p, p->edge_to[p->onward[i]]);
        collect_offers(p, column);
    }
    offer_to_neighbours(p, node);
    for (uint32_t i = p->first_inbound[node]; i < p->first_inbound[node + 1]; i++)
        if (is_current(p, p->inbound[i].from, p->inbound[i].edge))
            mark_affected(p, p->inbound[i].from);
}

void kbn_planner_repair(kbn_planner *p, uint32_t destination, kbn_hop *tree, const kbn_nodes *changed) {
    begin_tree(p, destination, tree, true);
    KBN_EACH (node, *changed)
        mark_affected(p, *node);
    for (size_t i = 0; i < p->affected.count; i++)
        reconsider(p, p->affected.items[i]);
    for (; p->affected.count; p->affected.count--)
        p->is_affected[p->affected.items[p->affected.count - 1]] = false;
    take_offers(p);
    end_tree(p);
}
