#include <stdio.h>

#include "kbn/base/random.h"
#include "kbn/topology/routes.h"
#include "kbn/topology/tree.h"
#include "testing.h"

enum { NODES = 12 };
#define NO_WAY (INT64_MAX / 4)

typedef struct {
    kbn_milli of[NODES][NODES];
} costs;

static void shake(costs *c, kbn_random *r, double share) {
    for (size_t from = 0; from < NODES; from++)
        for (size_t to = 0; to < NODES; to++)
            if (kbn_random_chance(r, share))
                c->of[from][to] = from == to || kbn_random_chance(r, 0.7)
                                      ? NO_WAY
                                      : (kbn_milli)kbn_random_below(r, 40) * 100;
}

static kbn_graph graph_of(const costs *c, double margin) {
    kbn_graph graph = {.margin = margin};
    for (int node = 0; node < NODES; node++)
        kbn_graph_add_node(&graph, (char[]){(char)('a' + node), 0});
    for (uint32_t from = 0; from < NODES; from++)
        for (uint32_t to = 0; to < NODES; to++)
            if (c->of[from][to] != NO_WAY)
                kbn_graph_add_edge(&graph, (kbn_edge){from,
                                                      to,
                                                      {.cost = c->of[from][to]},
                                                      .id.bytes = {(uint8_t)from, (uint8_t)to}});
    kbn_graph_seal(&graph);
    return graph;
}

static costs floyd_warshall(costs c) {
    for (size_t via = 0; via < NODES; via++)
        for (size_t from = 0; from < NODES; from++)
            for (size_t to = 0; to < NODES; to++)
                c.of[from][to] = KBN_MIN(c.of[from][to], c.of[from][via] + c.of[via][to]);
    return c;
}

/* Follows the next hops, and fails on a loop or a dead end. */
static kbn_milli walk(const kbn_routes *routes, uint32_t from, uint32_t to, uint64_t seed) {
    kbn_milli cost = 0;
    for (int hops = 0; from != to; hops++) {
        const kbn_edge *next = kbn_routes_next(routes, from, to);
        if (!next && hops == 0)
            return NO_WAY;
        if (!next || hops == NODES)
            fail_with("seed %d: a loop or a dead end", (int)seed);
        cost += next->weight.cost;
        from = next->to;
    }
    return cost;
}

static void check_plans(uint64_t seed, double margin, size_t pins) {
    kbn_random r = {seed};
    costs c;
    kbn_routes *routes = NULL;
    for (int round = 0; round < 10; round++) {
        shake(&c, &r, round ? 0.15 : 1);
        kbn_graph graph = graph_of(&c, margin);
        KBN_EACH (edge, graph.edges)
            edge->uncertainty = margin > 0 && seed % 3 ? (kbn_milli)kbn_random_below(&r, 1000) : 0;
        for (uint32_t from = 1; from <= pins; from++)
            KBN_APPEND(graph.pins, (kbn_pin){from, 0, (uint32_t)kbn_random_below(&r, NODES)});
        kbn_routes *previous = routes;
        routes = kbn_routes_plan(previous, &graph);
        kbn_routes_free(previous);
        costs best = floyd_warshall(c);
        for (uint32_t pair = 0; pair < NODES * NODES; pair++) {
            uint32_t from = pair / NODES, to = pair % NODES;
            kbn_milli cost = walk(routes, from, to, seed), least = from == to ? 0 : best.of[from][to];
            if (margin > 0 || pins ? (cost == NO_WAY) != (least == NO_WAY) : cost != least)
                fail_with("seed %d: %u to %u costs %ld, not %ld", (int)seed, from, to, (long)cost,
                          (long)least);
        }
    }
    kbn_routes_free(routes);
}

TEST(without_a_margin_every_plan_is_exactly_the_cheapest) {
    for (uint64_t seed = 1; seed <= 100; seed++)
        check_plans(seed, 0, 0);
}

TEST(neither_a_margin_nor_pins_make_a_loop_or_cut_a_broker_off) {
    for (uint64_t seed = 1; seed <= 200; seed++)
        check_plans(seed, 0.2, seed % 8);
}

TEST(a_next_hop_moves_only_for_more_than_the_margin) {
    static const struct {
        kbn_milli direct;
        uint32_t next;
    } steps[] = {{19000, 2}, {21000, 2}, {21100, 1}, {19100, 1}, {18900, 2}};
    costs c;
    for (size_t pair = 0; pair < (size_t)NODES * NODES; pair++)
        c.of[pair / NODES][pair % NODES] = NO_WAY;
    c.of[0][1] = c.of[1][2] = 10000;
    kbn_routes *routes = NULL;
    for (size_t i = 0; i < KBN_COUNT(steps); i++) {
        c.of[0][2] = steps[i].direct;
        kbn_graph graph = graph_of(&c, 0.05);
        kbn_routes *previous = routes;
        routes = kbn_routes_plan(previous, &graph);
        kbn_routes_free(previous);
        assert_int_equal(kbn_routes_next(routes, 0, 2)->to, steps[i].next);
    }
    kbn_routes_free(routes);
}

static void set_uncertainty(kbn_graph *graph, uint32_t from, uint32_t to, kbn_milli uncertainty) {
    KBN_EACH (edge, graph->edges)
        if (edge->from == from && edge->to == to)
            edge->uncertainty = uncertainty;
}

TEST(a_next_hop_moves_only_for_more_than_the_uncertainty_of_both_paths) {
    static const struct {
        kbn_milli direct;
        uint32_t next;
    } steps[] = {{15000, 2}, {23000, 2}, {23100, 1}, {17000, 1}, {16900, 2}};
    costs c;
    for (size_t pair = 0; pair < (size_t)NODES * NODES; pair++)
        c.of[pair / NODES][pair % NODES] = NO_WAY;
    c.of[0][1] = c.of[1][2] = 10000;
    kbn_routes *routes = NULL;
    for (size_t i = 0; i < KBN_COUNT(steps); i++) {
        c.of[0][2] = steps[i].direct;
        kbn_graph graph = graph_of(&c, 0);
        set_uncertainty(&graph, 0, 2, 1000);
        set_uncertainty(&graph, 0, 1, 500);
        set_uncertainty(&graph, 1, 2, 2000);
        kbn_routes *previous = routes;
        routes = kbn_routes_plan(previous, &graph);
        kbn_routes_free(previous);
        assert_int_equal(kbn_routes_next(routes, 0, 2)->to, steps[i].next);
    }
    kbn_routes_free(routes);
}

static kbn_milli delay_to(const kbn_tree *tree, const kbn_tree_request *request, uint32_t node) {
    kbn_milli delay = 0;
    for (int hops = 0; node != request->root; hops++) {
        const kbn_edge *edge = tree->inbound[node];
        if (!edge || hops == NODES)
            return NO_WAY;
        delay += request->delays[edge - request->graph->edges.items];
        node = edge->from;
    }
    return delay;
}

TEST(a_tree_reaches_all_that_it_can_and_breaks_no_feasible_bound) {
    for (uint64_t seed = 1; seed <= 300; seed++) {
        kbn_random r = {seed};
        costs prices, times;
        shake(&prices, &r, 1);
        times = prices;
        KBN_AUTO(kbn_graph_free) kbn_graph graph = graph_of(&prices, 0);
        kbn_milli delays[NODES * NODES];
        KBN_EACH (edge, graph.edges)
            times.of[edge->from][edge->to] = delays[edge - graph.edges.items] =
                (kbn_milli)kbn_random_below(&r, 10);
        costs fastest = floyd_warshall(times);
        kbn_tree_member members[5];
        for (size_t i = 0; i < KBN_COUNT(members); i++)
            members[i] = (kbn_tree_member){1 + (uint32_t)kbn_random_below(&r, NODES - 1),
                                           i == 0 ? KBN_ANY_DELAY : (kbn_milli)kbn_random_below(&r, 20)};
        kbn_tree_request request = {&graph, delays, 0, members, KBN_COUNT(members), seed % 3 * 10000};
        KBN_AUTO(kbn_tree_free) kbn_tree tree = kbn_tree_plan(&request);
        size_t late = 0;
        for (size_t i = 0; i < KBN_COUNT(members); i++) {
            kbn_milli least = fastest.of[0][members[i].node],
                      delay = delay_to(&tree, &request, members[i].node);
            late += least != NO_WAY && least > members[i].max_delay;
            if ((delay == NO_WAY) != (least == NO_WAY) || delay > KBN_MAX(least, members[i].max_delay))
                fail_with("seed %d: member %zu takes %ld", (int)seed, i, (long)delay);
        }
        assert_int_equal(tree.late, late);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(without_a_margin_every_plan_is_exactly_the_cheapest),
        cmocka_unit_test(neither_a_margin_nor_pins_make_a_loop_or_cut_a_broker_off),
        cmocka_unit_test(a_next_hop_moves_only_for_more_than_the_margin),
        cmocka_unit_test(a_next_hop_moves_only_for_more_than_the_uncertainty_of_both_paths),
        cmocka_unit_test(a_tree_reaches_all_that_it_can_and_breaks_no_feasible_bound),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
