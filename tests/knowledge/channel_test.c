#include <string.h>

#include "kbn/knowledge/channel.h"
#include "kbn/topology/paths.h"
#include "testing.h"

enum { NODES = 24, FILTERS = 40, SAMPLES = 60 };

static void add_link(kbn_graph *graph, uint32_t from, uint32_t to, kbn_weight weight) {
    kbn_graph_add_edge(graph, (kbn_edge){from, to, weight, .id.bytes = {(uint8_t)from, (uint8_t)to}});
}

static void add_nodes(kbn_graph *graph, size_t count) {
    for (size_t node = 0; node < count; node++)
        kbn_graph_add_node(graph, (char[]){(char)('a' + node), 0});
}

/* The same `layout` gives the same links. `wear` is the chance of each kind of trouble. */
static kbn_graph random_graph(kbn_random layout, kbn_random *r, double wear) {
    kbn_graph graph = {0};
    add_nodes(&graph, NODES);
    for (uint32_t a = 0; a < NODES; a++) {
        graph.nodes.items[a].no_transit = kbn_random_chance(r, wear / 2);
        graph.nodes.items[a].transit =
            (kbn_weight){kbn_random_chance(r, wear) ? 900 : 0, kbn_random_chance(r, wear / 2)};
        for (uint32_t b = 0; b < a; b++) {
            kbn_milli cost = (kbn_milli)kbn_random_below(&layout, 40) * 100;
            for (int way = kbn_random_chance(&layout, 0.2) ? 0 : 2; way < 2; way++)
                if (!kbn_random_chance(r, wear))
                    add_link(&graph, way ? a : b, way ? b : a,
                             (kbn_weight){kbn_random_chance(r, wear) ? 5 * cost : cost,
                                          kbn_random_chance(r, wear)});
        }
    }
    kbn_graph_seal(&graph);
    return graph;
}

static kbn_tree_member random_site(kbn_random *r) {
    return (kbn_tree_member){(uint32_t)kbn_random_below(r, NODES), kbn_random_chance(r, 0.3)
                                                                       ? (kbn_milli)kbn_random_below(r, 3000)
                                                                       : KBN_ANY_DELAY};
}

static kbn_channel_plan random_plan(const kbn_graph *graph, kbn_random *r) {
    kbn_tree_member sites[FILTERS][3];
    kbn_channel_filter filters[FILTERS];
    for (size_t i = 0; i < FILTERS; i++) {
        for (size_t k = 0; k < 3; k++)
            sites[i][k] = random_site(r);
        filters[i] =
            (kbn_channel_filter){sites[i], kbn_random_below(r, 4), kbn_random_chance(r, 0.3) ? i % 5 : i};
    }
    uint32_t matched[SAMPLES][FILTERS];
    kbn_channel_sample samples[SAMPLES];
    for (size_t i = 0; i < SAMPLES; i++) {
        samples[i] = (kbn_channel_sample){random_site(r).node, matched[i], 0, (double)kbn_random_below(r, 9)};
        for (uint32_t filter = 0; filter < FILTERS; filter++)
            if (kbn_random_chance(r, filter % 5 == i % 5 ? 0.7 : 0.02))
                matched[i][samples[i].filter_count++] = filter;
    }
    return kbn_channels_plan(&(kbn_channel_demand){graph, filters, FILTERS, samples, SAMPLES, 2000});
}

static bool forwards(const kbn_graph *graph, const kbn_edge *edge, uint32_t origin, bool gladly) {
    const kbn_node *tail = &graph->nodes.items[edge->from];
    return !(gladly && edge->weight.avoided) &&
           (edge->from == origin || !(tail->no_transit || (gladly && tail->transit.avoided)));
}

/* When a message that every site passes on to every neighbour first reaches each. */
static void flood(const kbn_graph *graph, uint32_t origin, bool gladly, kbn_milli arrivals[NODES]) {
    for (size_t node = 0; node < NODES; node++)
        arrivals[node] = node == origin ? 0 : KBN_FAR;
    for (size_t round = 0; round < NODES; round++)
        KBN_EACH (edge, graph->edges)
            if (forwards(graph, edge, origin, gladly))
                arrivals[edge->to] =
                    KBN_MIN(arrivals[edge->to], arrivals[edge->from] + edge->weight.cost / 2);
}

static const char *fault_of(const kbn_graph *graph, uint32_t origin, const kbn_tree_member *sites,
                            size_t count, const kbn_dispatch *tree) {
    kbn_milli arrivals[NODES], flooded[NODES], fastest[NODES];
    bool useful[NODES] = {0};
    flood(graph, origin, false, flooded);
    flood(graph, origin, true, fastest);
    for (size_t node = 0; node < NODES; node++)
        arrivals[node] = node == origin ? 0 : KBN_FAR;
    KBN_EACH (step, tree->edges) {
        const kbn_edge *edge = *step;
        if (arrivals[edge->from] == KBN_FAR || arrivals[edge->to] != KBN_FAR)
            return "it is no tree";
        if (!forwards(graph, edge, origin, tree->channel != KBN_NO_CHANNEL))
            return "it passes where it should not";
        arrivals[edge->to] = arrivals[edge->from] + edge->weight.cost / 2;
        useful[edge->from] = true;
    }
    for (const kbn_tree_member *site = sites; site < sites + count; site++) {
        useful[site->node] = true;
        if ((arrivals[site->node] == KBN_FAR) != (flooded[site->node] == KBN_FAR))
            return "it does not reach what flooding does";
        if (arrivals[site->node] > KBN_MAX(site->max_delay, fastest[site->node]))
            return "a feasible bound is broken";
    }
    KBN_EACH (edge, tree->edges)
        if (!useful[(*edge)->to])
            return "it ends at a site that does not want the message";
    return NULL;
}

TEST(channels_deliver_what_flooding_would_and_break_no_feasible_bound) {
    size_t by_channel = 0, moved_for_delay = 0;
    for (uint64_t seed = 0; seed < 150; seed++) {
        kbn_random r = {seed}, layout = {~seed};
        KBN_AUTO(kbn_graph_free) kbn_graph planned_on = random_graph(layout, &r, seed % 2 ? 0.05 : 0);
        KBN_AUTO(kbn_channels_free) kbn_channel_plan plan = random_plan(&planned_on, &r);
        kbn_graph later = random_graph(layout, &r, 0.05 * (double)(seed % 4));
        kbn_routes *routes = kbn_routes_plan(NULL, &later);
        uint32_t origin = random_site(&r).node;
        kbn_dispatcher *dispatcher = kbn_dispatcher_new(routes, origin, &plan);
        for (size_t message = 0; message < 20; message++) {
            kbn_tree_member sites[NODES];
            size_t count = kbn_random_below(&r, NODES);
            for (size_t i = 0; i < count; i++)
                sites[i] = random_site(&r);
            const kbn_dispatch *tree = kbn_dispatcher_choose(dispatcher, sites, count);
            const char *fault = fault_of(kbn_routes_graph(routes), origin, sites, count, tree);
            require(tree->cost <= tree->routes_cost);
            by_channel += tree->channel != KBN_NO_CHANNEL;
            moved_for_delay += tree->moved_for_delay;
            if (!fault && (tree = kbn_dispatcher_prune(dispatcher, (uint32_t)message, sites, count)))
                fault = fault_of(kbn_routes_graph(routes), origin, sites, count, tree);
            if (fault)
                fail_with("seed %d, message %zu: %s", (int)seed, message, fault);
        }
        kbn_dispatcher_free(dispatcher);
        kbn_routes_free(routes);
    }
    require(by_channel > 500 && moved_for_delay > 200);
}

/* a is 100 from each of b, c and d, which are 1 apart in a row; e is 100 from a, and from nothing else. */
static kbn_graph two_coasts(void) {
    static const struct {
        uint32_t a, b;
        kbn_milli cost;
    } links[] = {{0, 1, 100}, {0, 2, 100}, {0, 3, 100}, {1, 2, 1}, {2, 3, 1}, {0, 4, 100}};
    kbn_graph graph = {0};
    add_nodes(&graph, 5);
    for (size_t i = 0; i < KBN_COUNT(links); i++) {
        add_link(&graph, links[i].a, links[i].b, (kbn_weight){.cost = links[i].cost * 1000});
        add_link(&graph, links[i].b, links[i].a, (kbn_weight){.cost = links[i].cost * 1000});
    }
    kbn_graph_seal(&graph);
    return graph;
}

static const kbn_tree_member coasts[] = {
    {1, KBN_ANY_DELAY}, {2, KBN_ANY_DELAY}, {3, KBN_ANY_DELAY}, {4, KBN_ANY_DELAY}};

/* Filter N is at coasts[N]. Each word of `seen` lists the filters that one message from a matched. */
static kbn_channel_plan plan_coasts(const kbn_graph *graph, const char *seen, size_t coverer_of_2) {
    kbn_channel_filter filters[] = {
        {&coasts[0], 1, 0}, {&coasts[1], 1, 1}, {&coasts[2], 1, coverer_of_2}, {&coasts[3], 1, 3}};
    uint32_t matched[64];
    kbn_channel_sample samples[16] = {{0, matched, 0, 1}};
    size_t count = 1;
    for (size_t i = 0; seen[i]; i++) {
        if (seen[i] == ' ')
            samples[count++] = (kbn_channel_sample){0, &matched[i + 1], 0, 1};
        else
            samples[count - 1].filter_count++;
        matched[i] = (uint32_t)(seen[i] - '0');
    }
    return kbn_channels_plan(&(kbn_channel_demand){graph, filters, KBN_COUNT(filters), samples, count, 1000});
}

TEST(filters_share_a_channel_only_where_that_pays) {
    static const struct {
        const char *name, *seen;
        size_t coverer_of_2;
        const char *want;
    } cases[] = {
        {"nothing in common", "0 1 2", 2, ""},
        {"contained, and near", "0 0 01", 2, "01"},
        {"contained, but far away", "0 0 03", 2, ""},
        {"never seen, but covered", "0 01", 0, "012"},
        {"seen only where its coverer went unreported", "01 0 2", 0, "012"},
        {"what does not overlap goes by a noise channel", "0 0 0 0 01 12 1", 2, "01 noise:12"},
    };
    KBN_AUTO(kbn_graph_free) kbn_graph graph = two_coasts();
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        KBN_AUTO(kbn_channels_free)
        kbn_channel_plan plan = plan_coasts(&graph, cases[i].seen, cases[i].coverer_of_2);
        KBN_AUTO_BUFFER got = {0};
        KBN_EACH (channel, plan.channels) {
            kbn_buffer_printf(&got, "%s%s", got.size ? " " : "", channel->noise ? "noise:" : "");
            KBN_EACH (filter, channel->filters)
                kbn_buffer_printf(&got, "%u", *filter);
        }
        if (strcmp(kbn_buffer_text(&got), cases[i].want) != 0)
            fail_with("%s: \"%s\", want \"%s\"", cases[i].name, kbn_buffer_text(&got), cases[i].want);
    }
}

TEST(a_channel_crosses_once_unless_a_pin_or_a_bound_says_otherwise) {
    static const struct {
        const char *name;
        kbn_milli max_delay, want_cost;
        bool pinned;
    } cases[] = {
        {"a site that is no member joins at the nearest point", KBN_ANY_DELAY, 102000, false},
        {"a bound that only the direct link meets", 50000, 201000, false},
        {"a pin", KBN_ANY_DELAY, 300000, true},
    };
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        kbn_graph graph = two_coasts();
        KBN_AUTO(kbn_channels_free) kbn_channel_plan plan = plan_coasts(&graph, "0 01", 2);
        if (cases[i].pinned)
            KBN_APPEND(graph.pins, (kbn_pin){0, 3, 3});
        kbn_routes *routes = kbn_routes_plan(NULL, &graph);
        kbn_dispatcher *dispatcher = kbn_dispatcher_new(routes, 0, &plan);
        const kbn_tree_member sites[] = {coasts[0], coasts[1], {3, cases[i].max_delay}};
        const kbn_dispatch *tree = kbn_dispatcher_choose(dispatcher, sites, KBN_COUNT(sites));
        if (tree->cost != cases[i].want_cost || tree->routes_cost != 300000)
            fail_with("%s: costs %ld, by routes %ld", cases[i].name, (long)tree->cost,
                      (long)tree->routes_cost);
        kbn_dispatcher_free(dispatcher);
        kbn_routes_free(routes);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(channels_deliver_what_flooding_would_and_break_no_feasible_bound),
        cmocka_unit_test(filters_share_a_channel_only_where_that_pays),
        cmocka_unit_test(a_channel_crosses_once_unless_a_pin_or_a_bound_says_otherwise),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
