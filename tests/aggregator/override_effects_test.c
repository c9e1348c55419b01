#include "kbn/aggregator/override_effects.h"

#include "testing.h"

enum { NODES = 7, SEEDS = 300, PINS_TRIED = 12 };

static const char *const names[NODES] = {"a", "b", "c", "d", "e", "f", "g"};

static kbn_routes *random_routes(kbn_random *random) {
    kbn_graph graph = {0};
    for (size_t i = 0; i < NODES; i++)
        kbn_graph_add_node(&graph, names[i]);
    graph.nodes.items[0].no_transit = kbn_random_below(random, 2);
    for (uint32_t from = 0; from < NODES; from++) {
        for (uint32_t to = 0; to < NODES; to++) {
            if (from == to || kbn_random_below(random, 5) >= 2)
                continue;
            kbn_graph_add_edge(
                &graph, (kbn_edge){.from = from,
                                   .to = to,
                                   .weight = {.cost = 1000 + (kbn_milli)kbn_random_below(random, 9000)},
                                   .id = kbn_link_id(&(kbn_link_key){.from = names[from], .to = names[to]})});
        }
    }
    kbn_graph_seal(&graph);
    return kbn_routes_plan(NULL, &graph);
}

TEST(a_pin_is_accepted_exactly_if_it_and_all_earlier_ones_then_hold) {
    size_t accepted = 0, refused = 0;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        kbn_random random = {.state = seed};
        kbn_routes *routes = random_routes(&random);
        kbn_override pins[NODES] = {0};
        for (size_t i = 0; i < PINS_TRIED; i++) {
            size_t from = kbn_random_below(&random, NODES - 1);
            kbn_override pin = {.kind = KBN_PIN,
                                .from = names[from],
                                .to = names[NODES - 1],
                                .next = names[(from + 1 + kbn_random_below(&random, NODES - 1)) % NODES]};
            kbn_routes *after = kbn_routes_with_overrides(routes, &pin, 1);
            bool all_hold = kbn_pin_holds(after, &pin);
            for (size_t other = 0; other < NODES; other++)
                if (other != from && pins[other].from && !kbn_pin_holds(after, &pins[other]))
                    all_hold = false;
            if (kbn_pin_check(kbn_routes_graph(routes), NULL, &pin, NULL) != all_hold)
                fail_with("seed %d: the planner disagrees on %s through %s", (int)seed, pin.from, pin.next);
            kbn_routes_free(all_hold ? routes : after);
            if (all_hold) {
                routes = after;
                pins[from] = pin;
            }
            accepted += all_hold;
            refused += !all_hold;
        }
        kbn_routes_free(routes);
    }
    assert_true(accepted > SEEDS && refused > SEEDS);
}

/* `far` is KBN_NO_NODE for the drain of the broker `near`. */
static size_t count_by_walking(const kbn_routes *routes, uint32_t from, uint32_t near, uint32_t far) {
    size_t count = 0;
    for (uint32_t to = 0; to < NODES; to++)
        for (const kbn_edge *edge = kbn_routes_next(routes, from, to); edge;
             edge = kbn_routes_next(routes, edge->to, to))
            count += edge->from == near && (far == KBN_NO_NODE ? near != from : edge->to == far);
    return count;
}

TEST(a_drain_counts_the_visible_routes_that_cross_it) {
    kbn_grant all = {.role = KBN_ADMIN};
    KBN_AUTO(kbn_grant_free) kbn_grant one = {.role = KBN_OPERATOR};
    kbn_strings_add(&one.brokers, "d");
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        kbn_random random = {.state = seed};
        kbn_routes *routes = random_routes(&random);
        uint32_t near = 1, far = seed % 2 ? 2 : KBN_NO_NODE;
        kbn_override drain = {
            .kind = KBN_DRAIN, .from = names[near], .to = far == KBN_NO_NODE ? NULL : names[far]};
        size_t walked = 0;
        for (uint32_t from = 0; from < NODES; from++)
            walked += count_by_walking(routes, from, near, far);
        if (kbn_drain_count_routes(routes, &drain, &all) != walked ||
            kbn_drain_count_routes(routes, &drain, &one) != count_by_walking(routes, 3, near, far))
            fail_with("seed %d: the count differs from a walk of each route", (int)seed);
        kbn_routes_free(routes);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pin_is_accepted_exactly_if_it_and_all_earlier_ones_then_hold),
        cmocka_unit_test(a_drain_counts_the_visible_routes_that_cross_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
