#include "methods.h"

#include <string.h>

enum { BROKERS_SAMPLED = 6 };

static void drop_plan(kbn_forwarding *forwarding, const kbn_bench_tables *tables) {
    for (size_t site = 0; forwarding->dispatchers && site < tables->sites; site++)
        kbn_dispatcher_free(forwarding->dispatchers[site]);
    for (size_t i = 0; forwarding->channels_of && i < tables->traffic->subscribers.count; i++)
        free(forwarding->channels_of[i].items);
    free(forwarding->dispatchers);
    free(forwarding->channels_of);
    kbn_channels_free(&forwarding->plan);
}

void kbn_forwarding_replan(kbn_forwarding *forwarding, const kbn_bench_tables *tables,
                           kbn_channel_plan plan) {
    drop_plan(forwarding, tables);
    *forwarding = (kbn_forwarding){
        .routes = forwarding->routes,
        .plan = plan,
        .dispatchers = kbn_alloc(tables->sites, sizeof(kbn_dispatcher *)),
        .channels_of = kbn_alloc(tables->traffic->subscribers.count, sizeof *forwarding->channels_of)};
    for (uint32_t channel = 0; channel < plan.channels.count; channel++)
        KBN_EACH (position, plan.channels.items[channel].filters)
            KBN_APPEND(forwarding->channels_of[*position], channel);
}

void kbn_forwarding_free(kbn_forwarding *forwarding, const kbn_bench_tables *tables) {
    drop_plan(forwarding, tables);
    kbn_routes_free(forwarding->routes);
}

static kbn_dispatcher *dispatcher_of(const kbn_carrier *c, kbn_forwarding *forwarding) {
    kbn_dispatcher **slot = &forwarding->dispatchers[c->origin];
    if (!*slot)
        *slot = kbn_dispatcher_new(forwarding->routes, c->origin, &forwarding->plan);
    return *slot;
}

static void cross(kbn_carrier *c, const kbn_edge *edge) {
    c->crossings++;
    c->cost += edge->weight.cost;
    c->delays[edge->to] = (edge->from == c->origin ? 0 : c->delays[edge->from]) + edge->weight.cost / 2;
    if (c->arrivals[edge->to] < 0 || c->delays[edge->to] < c->arrivals[edge->to])
        c->arrivals[edge->to] = c->delays[edge->to];
}

static void send_along(kbn_carrier *c, const kbn_dispatch *tree) {
    if (tree)
        KBN_EACH (edge, tree->edges)
            cross(c, *edge);
}

static const kbn_dispatch *choose(kbn_carrier *c, kbn_forwarding *forwarding) {
    kbn_bench_tables_match(c->tables, c->payload);
    return kbn_dispatcher_choose(dispatcher_of(c, forwarding), c->tables->wanting.items,
                                 c->tables->wanting.count);
}

static void unicast(kbn_carrier *c, kbn_forwarding *forwarding) {
    kbn_bench_tables_match(c->tables, c->payload);
    KBN_EACH (site, c->tables->wanting)
        for (const kbn_edge *edge = kbn_routes_next(forwarding->routes, c->origin, site->node); edge;
             edge = kbn_routes_next(forwarding->routes, edge->to, site->node))
            cross(c, edge);
}

/* A broker's table has much the same filters as the origin's, so the one index stands for each. */
static void filter_at_each_hop(kbn_carrier *c, kbn_forwarding *forwarding) {
    send_along(c, choose(c, forwarding));
    for (size_t hop = 0; hop < c->crossings; hop++)
        kbn_bench_tables_match(c->tables, c->payload);
}

static void prune(kbn_carrier *c, kbn_forwarding *forwarding) {
    send_along(c, choose(c, forwarding));
}

/* NOLINTNEXTLINE(misc-no-recursion): a noise channel's head has joined only earlier channels. */
static bool enters(const kbn_forwarding *forwarding, const bool *head_matches, uint32_t channel) {
    const kbn_channel *own = &forwarding->plan.channels.items[channel];
    if (!head_matches[channel])
        return false;
    KBN_EACH (other, forwarding->channels_of[own->filters.items[0]])
        if (*other != channel && enters(forwarding, head_matches, *other))
            return false;
    return true;
}

/* Every member gets all that enters a channel. The routes serve the wanting sites that this leaves out. */
static void flood_channels(kbn_carrier *c, kbn_forwarding *forwarding) {
    kbn_bench_tables_match(c->tables, c->payload);
    bool head_matches[KBN_MAX_CHANNELS] = {0};
    KBN_EACH (position, c->tables->matched)
        KBN_EACH (channel, forwarding->channels_of[*position])
            head_matches[*channel] |= forwarding->plan.channels.items[*channel].filters.items[0] == *position;
    kbn_bench_sites sites = {0};
    for (uint32_t channel = 0; channel < forwarding->plan.channels.count; channel++) {
        if (!enters(forwarding, head_matches, channel))
            continue;
        sites.count = 0;
        KBN_EACH (name, forwarding->plan.channels.items[channel].members)
            KBN_APPEND(sites,
                       (kbn_tree_member){kbn_graph_find_node(kbn_routes_graph(forwarding->routes), *name),
                                         KBN_ANY_DELAY});
        send_along(c, kbn_dispatcher_prune(dispatcher_of(c, forwarding), channel, sites.items, sites.count));
    }
    sites.count = 0;
    KBN_EACH (site, c->tables->wanting)
        if (c->arrivals[site->node] < 0)
            KBN_APPEND(sites, *site);
    send_along(c,
               kbn_dispatcher_prune(dispatcher_of(c, forwarding), KBN_NO_CHANNEL, sites.items, sites.count));
    free(sites.items);
}

static void plan_each_message(kbn_carrier *c, kbn_forwarding *forwarding) {
    kbn_bench_tables_match(c->tables, c->payload);
    const kbn_graph *graph = kbn_routes_graph(forwarding->routes);
    KBN_AUTO(kbn_tree_free)
    kbn_tree tree = kbn_tree_plan(
        &(kbn_tree_request){graph, NULL, c->origin, c->tables->wanting.items, c->tables->wanting.count, 1});
    for (size_t node = 0; node < graph->nodes.count; node++) {
        if (tree.inbound[node]) {
            c->crossings++;
            c->arrivals[node] = tree.delays[node];
        }
    }
    c->cost = tree.cost;
}

static double all_announced(const kbn_carrier *c, const kbn_forwarding *forwarding) {
    (void)forwarding;
    return (double)c->tables->announced;
}

/* A filter that lies wholly in a channel is held only by its own site. */
static double heads_and_strays(const kbn_carrier *c, const kbn_forwarding *forwarding) {
    size_t count = forwarding->plan.channels.count;
    for (size_t i = 0; i < c->tables->traffic->subscribers.count; i++)
        count += c->tables->numbers[i] && !forwarding->channels_of[i].count;
    return (double)count;
}

/* Counts the filters behind each neighbour that no other filter there covers, as a mean of a few brokers. */
static double covers_by_neighbour(const kbn_carrier *c, const kbn_forwarding *forwarding) {
    const kbn_graph *graph = kbn_routes_graph(forwarding->routes);
    const kbn_bench_traffic *traffic = c->tables->traffic;
    KBN_AUTO_FREE size_t *coverers = kbn_alloc(traffic->subscribers.count, sizeof *coverers);
    size_t entries = 0;
    for (size_t sample = 0; sample < BROKERS_SAMPLED; sample++) {
        uint32_t broker = (uint32_t)((2 * sample + 1) * graph->nodes.count / 2 / BROKERS_SAMPLED);
        const kbn_node *node = &graph->nodes.items[broker];
        for (uint32_t edge = node->first_edge; edge < node->first_edge + node->edge_count; edge++) {
            kbn_filter_numbers behind = {0};
            for (uint32_t i = 0; i < traffic->subscribers.count; i++)
                if (c->tables->numbers[i] &&
                    kbn_routes_next(forwarding->routes, broker, traffic->subscribers.items[i].site) ==
                        &graph->edges.items[edge])
                    KBN_APPEND(behind, i);
            entries += kbn_bench_tables_cover(c->tables, &behind, coverers);
            free(behind.items);
        }
    }
    return (double)entries / BROKERS_SAMPLED;
}

const kbn_method kbn_methods[KBN_METHODS] = {
    {"Unicast", KBN_BY_ROUTES, unicast, all_announced},
    {"Filtering at each hop", KBN_BY_SPANNING_TREE, filter_at_each_hop, covers_by_neighbour},
    {"Shortest paths from each source", KBN_BY_ROUTES, prune, all_announced},
    {"Whole channels, incremental trees", KBN_BY_INCREMENTAL, flood_channels, heads_and_strays},
    {"Whole channels, central trees", KBN_BY_CENTRAL, flood_channels, heads_and_strays},
    {"Pruned channels", KBN_BY_CENTRAL, prune, all_announced},
    {"A new tree for each message", KBN_BY_ROUTES, plan_each_message, all_announced},
};
