/* A channel's tree is first spread over the whole graph, each other site joining at its nearest point.
 * Pruning it is then only a walk up from the origin and from each site, until the walks meet. */
#include <string.h>

#include "channel/shortcuts.h"
#include "kbn/topology/paths.h"

enum { CHANNELS_TRIED = 4, MOST_CACHED_EDGES = 100000 };

/* For each node, the edge from its parent, and the edge back. */
typedef struct {
    uint32_t *down, *up;
} spread_tree;

struct kbn_dispatcher {
    const kbn_routes *routes;
    const kbn_graph *graph;
    const kbn_channel_plan *plan;
    uint32_t origin;
    kbn_milli *prices; /* Each edge's price, or KBN_FAR if only routes may use it. */
    bool *pinned;      /* There is one for each node. */
    /* Each of these is made when it is first needed. */
    uint64_t *memberships; /* Each node has a bit for each channel. */
    spread_tree *trees;
    kbn_shortcuts *shortcuts;
    uint32_t *fastest;
    kbn_milli *least_delays;
    /* These hold the tree that is being built. A node is in it if its mark is the current one. */
    uint32_t *inbound;
    uint64_t *marks, mark;
    KBN_ARRAY(kbn_tree_member) reachable;
    KBN_ARRAY(uint32_t) path;
    kbn_milli *scratch; /* There is one for each node. */
    kbn_dispatch trial, best;
    /* Most messages go where earlier ones went. */
    kbn_table cache; /* It maps the sites and their bounds to a kbn_dispatch. */
    size_t cached_edges;
    kbn_buffer key;
    kbn_arena arena;
};

enum { MEMBERSHIP_WORDS = KBN_MAX_CHANNELS / 64 };

static void *by_node(kbn_dispatcher *d, size_t size) {
    return kbn_arena_alloc(&d->arena, d->graph->nodes.count, size);
}

static size_t channel_count(const kbn_dispatcher *d) {
    return KBN_MIN(d->plan->channels.count, KBN_MAX_CHANNELS);
}

static uint32_t tail_of(const kbn_dispatcher *d, uint32_t edge) {
    return d->graph->edges.items[edge].from;
}

static kbn_milli cost_of(const kbn_dispatcher *d, const kbn_edge *edge) {
    kbn_milli transit = edge->from == d->origin ? 0 : d->graph->nodes.items[edge->from].transit.cost;
    return KBN_MIN(edge->weight.cost + transit, KBN_MAX_TREE_COST);
}

static kbn_milli delay_of(const kbn_edge *edge) {
    return KBN_MIN(edge->weight.cost / 2, KBN_MAX_TREE_COST);
}

kbn_dispatcher *kbn_dispatcher_new(const kbn_routes *routes, uint32_t origin, const kbn_channel_plan *plan) {
    kbn_dispatcher *d = kbn_alloc(1, sizeof *d);
    const kbn_graph *graph = kbn_routes_graph(routes);
    *d = (kbn_dispatcher){.routes = routes, .graph = graph, .plan = plan, .origin = origin};
    d->prices = kbn_arena_alloc(&d->arena, graph->edges.count, sizeof *d->prices);
    d->trees = kbn_arena_alloc(&d->arena, channel_count(d), sizeof *d->trees);
    d->pinned = by_node(d, sizeof *d->pinned);
    d->inbound = by_node(d, sizeof *d->inbound);
    d->marks = by_node(d, sizeof *d->marks);
    d->scratch = by_node(d, sizeof *d->scratch);
    KBN_EACH (edge, graph->edges) {
        const kbn_node *tail = &graph->nodes.items[edge->from];
        bool no_transit = edge->from != origin && (tail->no_transit || tail->transit.avoided);
        d->prices[edge - graph->edges.items] =
            no_transit || edge->weight.avoided ? KBN_FAR : cost_of(d, edge);
    }
    KBN_EACH (pin, graph->pins)
        d->pinned[pin->to] = true;
    return d;
}

static void free_dispatch(void *dispatch) {
    free(((kbn_dispatch *)dispatch)->edges.items);
    free(dispatch);
}

void kbn_dispatcher_free(kbn_dispatcher *dispatcher) {
    if (!dispatcher)
        return;
    kbn_table_clear(&dispatcher->cache, free_dispatch);
    kbn_buffer_free(&dispatcher->key);
    kbn_shortcuts_free(dispatcher->shortcuts);
    free(dispatcher->reachable.items);
    free(dispatcher->path.items);
    free(dispatcher->trial.edges.items);
    free(dispatcher->best.edges.items);
    kbn_arena_free(&dispatcher->arena);
    free(dispatcher);
}

/* ---- Channels on this graph ---- */

static uint32_t cheapest_back(const kbn_dispatcher *d, uint32_t edge) {
    const kbn_node *head = &d->graph->nodes.items[d->graph->edges.items[edge].to];
    uint32_t best = KBN_NO_EDGE;
    for (uint32_t back = head->first_edge; back < head->first_edge + head->edge_count; back++)
        if (d->graph->edges.items[back].to == tail_of(d, edge) &&
            d->prices[back] < (best == KBN_NO_EDGE ? KBN_FAR : d->prices[best]))
            best = back;
    return best;
}

/* With the channel's own links free of charge, the cheapest paths are its tree and the nearest ways to it. */
static const spread_tree *spread(kbn_dispatcher *d, uint32_t index) {
    spread_tree *tree = &d->trees[index];
    if (tree->down)
        return tree;
    const kbn_graph *graph = d->graph;
    const kbn_channel *channel = &d->plan->channels.items[index];
    KBN_AUTO_FREE kbn_milli *weights = kbn_memdup(d->prices, graph->edges.count * sizeof *weights);
    KBN_EACH (branch, channel->branches) {
        const kbn_edge *edge =
            kbn_graph_find_edge(graph, kbn_graph_find_node(graph, branch->from), branch->link);
        if (edge && weights[edge - graph->edges.items] != KBN_FAR)
            weights[edge - graph->edges.items] = 0;
    }
    uint32_t rendezvous = kbn_graph_find_node(graph, channel->rendezvous);
    *tree = (spread_tree){.down = by_node(d, sizeof *tree->down), .up = by_node(d, sizeof *tree->up)};
    kbn_paths_find(graph, weights, rendezvous == KBN_NO_NODE ? d->origin : rendezvous, d->scratch,
                   tree->down);
    for (size_t node = 0; node < graph->nodes.count; node++)
        tree->up[node] = tree->down[node] == KBN_NO_EDGE ? KBN_NO_EDGE : cheapest_back(d, tree->down[node]);
    return tree;
}

static const uint64_t *memberships(kbn_dispatcher *d) {
    if (d->memberships)
        return d->memberships;
    d->memberships = by_node(d, MEMBERSHIP_WORDS * sizeof *d->memberships);
    for (size_t i = 0; i < channel_count(d); i++) {
        KBN_EACH (name, d->plan->channels.items[i].members) {
            size_t node = kbn_graph_find_node(d->graph, *name);
            if (node != KBN_NO_NODE)
                d->memberships[node * MEMBERSHIP_WORDS + i / 64] |= UINT64_C(1) << i % 64;
        }
    }
    return d->memberships;
}

/* Scores each channel by how far its members and the sites are the same, from 0 to 1. */
static void rate_channels(kbn_dispatcher *d, float fits[KBN_MAX_CHANNELS]) {
    const uint64_t *bits = memberships(d);
    uint32_t common[KBN_MAX_CHANNELS] = {0};
    KBN_EACH (site, d->reachable)
        for (size_t word = 0; word < MEMBERSHIP_WORDS; word++)
            for (uint64_t left = bits[(size_t)site->node * MEMBERSHIP_WORDS + word]; left; left &= left - 1)
                common[word * 64 + (size_t)__builtin_ctzll(left)]++;
    for (size_t i = 0; i < channel_count(d); i++)
        fits[i] = (float)common[i] / (float)(d->reachable.count + d->plan->channels.items[i].members.count);
}

/* ---- The tree that is being built ---- */

static void start_tree(kbn_dispatcher *d) {
    d->marks[d->origin] = ++d->mark;
}

static bool is_in(const kbn_dispatcher *d, uint32_t node) {
    return d->marks[node] == d->mark;
}

static void attach(kbn_dispatcher *d, uint32_t edge) {
    uint32_t node = d->graph->edges.items[edge].to;
    d->inbound[node] = edge;
    d->marks[node] = d->mark;
}

static void follow_routes(kbn_dispatcher *d) {
    start_tree(d);
    KBN_EACH (site, d->reachable)
        for (const kbn_edge *edge = kbn_routes_next(d->routes, d->origin, site->node); edge;
             edge = kbn_routes_next(d->routes, edge->to, site->node))
            if (!is_in(d, edge->to))
                attach(d, (uint32_t)(edge - d->graph->edges.items));
}

static bool follow_channel(kbn_dispatcher *d, const spread_tree *tree) {
    start_tree(d);
    for (uint32_t node = d->origin; tree->up[node] != KBN_NO_EDGE; node = tail_of(d, tree->down[node]))
        attach(d, tree->up[node]);
    KBN_EACH (site, d->reachable) {
        for (uint32_t node = site->node; !is_in(d, node); node = tail_of(d, tree->down[node])) {
            if (tree->down[node] == KBN_NO_EDGE)
                return false;
            attach(d, tree->down[node]);
        }
    }
    return true;
}

static kbn_milli delay_to(const kbn_dispatcher *d, uint32_t node) {
    kbn_milli delay = 0;
    for (; node != d->origin; node = tail_of(d, d->inbound[node]))
        delay += delay_of(&d->graph->edges.items[d->inbound[node]]);
    return delay;
}

static void find_fastest(kbn_dispatcher *d) {
    KBN_AUTO_FREE kbn_milli *delays = kbn_alloc(d->graph->edges.count, sizeof *delays);
    for (size_t edge = 0; edge < d->graph->edges.count; edge++)
        delays[edge] = d->prices[edge] == KBN_FAR ? KBN_FAR : delay_of(&d->graph->edges.items[edge]);
    d->fastest = by_node(d, sizeof *d->fastest);
    d->least_delays = by_node(d, sizeof *d->least_delays);
    kbn_paths_find(d->graph, delays, d->origin, d->least_delays, d->fastest);
}

/* A late site goes back along its fastest path, to the first node from which that is soon enough. Each node
 * that gets a new parent gets a lower delay, so no loop forms and no other bound breaks. */
static bool meet_delay_bound(kbn_dispatcher *d, kbn_tree_member site) {
    if (site.max_delay == KBN_ANY_DELAY || d->pinned[site.node] || delay_to(d, site.node) <= site.max_delay)
        return false;
    if (!d->fastest)
        find_fastest(d);
    if (d->least_delays[site.node] == KBN_FAR)
        return false;
    kbn_milli slack = KBN_MAX(site.max_delay - d->least_delays[site.node], 0);
    d->path.count = 0;
    for (uint32_t node = site.node; !is_in(d, node) || delay_to(d, node) - d->least_delays[node] > slack;
         node = tail_of(d, d->fastest[node]))
        KBN_APPEND(d->path, d->fastest[node]);
    KBN_EACH (edge, d->path)
        attach(d, *edge);
    return d->path.count > 0;
}

/* Keeps only what leads to a site. */
static void collect(kbn_dispatcher *d, kbn_dispatch *out) {
    start_tree(d);
    out->edges.count = 0;
    out->cost = 0;
    KBN_EACH (site, d->reachable) {
        d->path.count = 0;
        for (uint32_t node = site->node; !is_in(d, node); node = tail_of(d, d->inbound[node])) {
            d->marks[node] = d->mark;
            KBN_APPEND(d->path, d->inbound[node]);
        }
        while (d->path.count) {
            const kbn_edge *edge = &d->graph->edges.items[d->path.items[--d->path.count]];
            KBN_APPEND(out->edges, edge);
            out->cost += cost_of(d, edge);
        }
    }
}

static void finish(kbn_dispatcher *d, uint32_t channel, kbn_dispatch *out) {
    out->channel = channel;
    out->moved_for_delay = false;
    KBN_EACH (site, d->reachable)
        out->moved_for_delay |= meet_delay_bound(d, *site);
    collect(d, out);
}

/* ---- Choosing ---- */

static void start_from_routes(kbn_dispatcher *d, const kbn_tree_member *sites, size_t count) {
    d->reachable.count = 0;
    for (size_t i = 0; i < count; i++)
        if (kbn_routes_next(d->routes, d->origin, sites[i].node))
            KBN_APPEND(d->reachable, sites[i]);
    follow_routes(d);
    finish(d, KBN_NO_CHANNEL, &d->best);
    d->best.routes_cost = d->trial.routes_cost = d->best.cost;
}

const kbn_dispatch *kbn_dispatcher_prune(kbn_dispatcher *dispatcher, uint32_t channel,
                                         const kbn_tree_member *sites, size_t count) {
    start_from_routes(dispatcher, sites, count);
    if (channel == KBN_NO_CHANNEL)
        return &dispatcher->best;
    if (channel >= channel_count(dispatcher) || !follow_channel(dispatcher, spread(dispatcher, channel)))
        return NULL;
    finish(dispatcher, channel, &dispatcher->trial);
    return &dispatcher->trial;
}

/* Of the few channels that fit the sites best, returns the one that is cheapest once pruned. */
static uint32_t cheapest_channel(kbn_dispatcher *d) {
    float fits[KBN_MAX_CHANNELS] = {0};
    rate_channels(d, fits);
    uint32_t cheapest = KBN_NO_CHANNEL;
    kbn_milli least = KBN_FAR;
    for (size_t tried = 0; tried < CHANNELS_TRIED; tried++) {
        uint32_t fittest = 0;
        for (uint32_t i = 1; i < channel_count(d); i++)
            fittest = fits[i] > fits[fittest] ? i : fittest;
        if (fits[fittest] == 0)
            break;
        fits[fittest] = 0;
        if (!follow_channel(d, spread(d, fittest)))
            continue;
        collect(d, &d->trial);
        if (d->trial.cost < least) {
            cheapest = fittest;
            least = d->trial.cost;
        }
    }
    return cheapest;
}

static const kbn_dispatch *choose_anew(kbn_dispatcher *d, const kbn_tree_member *sites, size_t count) {
    start_from_routes(d, sites, count);
    bool may_use_channels = d->reachable.count > 1 && channel_count(d) > 0;
    KBN_EACH (site, d->reachable)
        may_use_channels &= !d->pinned[site->node];
    uint32_t channel = may_use_channels ? cheapest_channel(d) : KBN_NO_CHANNEL;
    if (channel == KBN_NO_CHANNEL)
        return &d->best;
    if (!d->shortcuts)
        d->shortcuts = kbn_shortcuts_new(d->graph, d->prices, d->origin);
    follow_channel(d, spread(d, channel));
    collect(d, &d->trial);
    kbn_shortcuts_take(d->shortcuts, &d->trial, d->reachable.items, d->reachable.count, d->inbound);
    collect(d, &d->trial);
    finish(d, channel, &d->trial);
    return d->trial.cost < d->best.cost ? &d->trial : &d->best;
}

const kbn_dispatch *kbn_dispatcher_choose(kbn_dispatcher *dispatcher, const kbn_tree_member *sites,
                                          size_t count) {
    kbn_dispatcher *d = dispatcher;
    kbn_buffer_truncate(&d->key, 0);
    kbn_put_uint(&d->key, count);
    for (size_t i = 0; i < count; i++) {
        kbn_put_uint(&d->key, sites[i].node);
        kbn_put_uint(&d->key, sites[i].max_delay == KBN_ANY_DELAY ? 0 : (uint64_t)sites[i].max_delay + 1);
    }
    kbn_dispatch *known = kbn_table_get(&d->cache, d->key.data, d->key.size);
    if (known)
        return known;
    if (d->cached_edges > MOST_CACHED_EDGES) {
        kbn_table_clear(&d->cache, free_dispatch);
        d->cached_edges = 0;
    }
    known = kbn_memdup(choose_anew(d, sites, count), sizeof *known);
    known->edges.capacity = known->edges.count;
    known->edges.items =
        known->edges.count ? kbn_memdup(known->edges.items, known->edges.count * sizeof(kbn_edge *)) : NULL;
    d->cached_edges += known->edges.count + count + 1;
    kbn_table_put(&d->cache, d->key.data, d->key.size, known);
    return known;
}
