/* Plans that only mend, held against plans made from nothing. */
#include <stdio.h>
#include <string.h>

#include "kbn/base/random.h"
#include "kbn/topology/routes.h"
#include "testing.h"

enum { MOST_SITES = 1000, LINKS = 3, NO_WAY = -1 };
#define AVOIDED ((kbn_milli)1 << 40)

typedef struct {
    bool down;
    uint32_t to;
    kbn_weight weight;
} site_link;

typedef struct {
    bool gone, no_transit, cost_jumped;
    kbn_weight transit;
    site_link links[LINKS];
} site;

typedef struct {
    kbn_random random;
    uint32_t count;
    double margin;
    site sites[MOST_SITES];
    bool pinned;
    kbn_pin pin;
} world;

static uint32_t any_site(world *w) {
    return (uint32_t)kbn_random_below(&w->random, w->count);
}

static kbn_weight any_weight(world *w) {
    kbn_milli cost = 1 + (kbn_milli)kbn_random_below(&w->random, 100000);
    return (kbn_weight){cost, kbn_random_chance(&w->random, 0.1)};
}

static world *world_new(uint64_t seed, uint32_t count, double margin) {
    world *w = kbn_alloc(1, sizeof *w);
    *w = (world){{seed}, count, .margin = margin};
    for (uint32_t i = 0; i < count * LINKS; i++) {
        site_link *link = &w->sites[i / LINKS].links[i % LINKS];
        link->to = (i / LINKS + 1 + (uint32_t)kbn_random_below(&w->random, count - 1)) % count;
        link->weight = any_weight(w);
        link->down = kbn_random_chance(&w->random, 0.25);
        w->sites[i / LINKS].gone = kbn_random_chance(&w->random, 0.1);
    }
    return w;
}

static void change_something(world *w) {
    uint32_t number = any_site(w);
    site *s = &w->sites[number];
    site_link *link = &s->links[kbn_random_below(&w->random, LINKS)];
    uint64_t kind = kbn_random_below(&w->random, 8);
    s->cost_jumped |= kind < 3;
    if (kind == 0)
        link->weight = any_weight(w);
    else if (kind == 1)
        s->transit = any_weight(w);
    else if (kind == 2)
        s->no_transit ^= true;
    else if (kind == 3)
        s->gone ^= true;
    else if (kind > 4)
        link->down ^= true;
    else if ((w->pinned ^= true))
        w->pin = (kbn_pin){number, any_site(w), link->to};
}

static kbn_graph graph_of(world *w) {
    kbn_graph graph = {.margin = w->margin};
    uint32_t nodes[MOST_SITES];
    for (uint32_t i = 0; i < w->count; i++) {
        char name[16];
        snprintf(name, sizeof name, "%u", i);
        site *s = &w->sites[i];
        nodes[i] = s->gone ? KBN_NO_NODE : kbn_graph_add_node(&graph, name);
        if (s->gone)
            continue;
        kbn_node *node = &graph.nodes.items[nodes[i]];
        *node = (kbn_node){node->name, s->transit, s->no_transit, .cost_jumped = s->cost_jumped};
        s->cost_jumped = false;
    }
    for (uint32_t i = 0; i < w->count * LINKS; i++) {
        site_link *link = &w->sites[i / LINKS].links[i % LINKS];
        kbn_edge edge = {nodes[i / LINKS], nodes[link->to], .weight = link->weight};
        edge.uncertainty = (kbn_milli)(w->margin * (i % 7) * 10000);
        memcpy(edge.id.bytes, &i, sizeof i);
        if (!link->down && edge.from != KBN_NO_NODE && edge.to != KBN_NO_NODE)
            kbn_graph_add_edge(&graph, edge);
    }
    kbn_pin pin = {nodes[w->pin.from], nodes[w->pin.to], nodes[w->pin.next]};
    if (w->pinned && pin.from != pin.to && KBN_MAX(pin.from, KBN_MAX(pin.to, pin.next)) != KBN_NO_NODE)
        KBN_APPEND(graph.pins, pin);
    kbn_graph_seal(&graph);
    return graph;
}

static kbn_routes *plan_afresh(world *w) {
    kbn_graph graph = graph_of(w);
    return kbn_routes_plan(NULL, &graph);
}

static kbn_milli price_of(kbn_weight weight) {
    return weight.cost + (weight.avoided ? AVOIDED : 0);
}

/* Fails on a loop, a dead end, or a way through a broker that refuses transit. */
static kbn_milli walk(const kbn_routes *routes, uint32_t from, uint32_t to) {
    const kbn_graph *graph = kbn_routes_graph(routes);
    kbn_milli price = 0;
    for (size_t hops = 0; from != to; hops++) {
        const kbn_edge *next = kbn_routes_next(routes, from, to);
        if (!next && hops == 0)
            return NO_WAY;
        if (!next || hops == graph->nodes.count || (hops && graph->nodes.items[from].no_transit))
            fail_with("no way on from %s to %s", graph->nodes.items[from].name, graph->nodes.items[to].name);
        price += price_of(next->weight) + (hops ? price_of(graph->nodes.items[from].transit) : 0);
        from = next->to;
    }
    return price;
}

/* Counts the destinations to which some route is dearer than it need be. */
static size_t count_dear_trees(world *w, const kbn_routes *routes) {
    kbn_routes *best = plan_afresh(w);
    size_t count = kbn_routes_graph(routes)->nodes.count, dear = 0;
    for (uint32_t to = 0; to < count; to++) {
        bool differs = false;
        for (uint32_t from = 0; from < count; from++) {
            kbn_milli price = walk(routes, from, to), least = walk(best, from, to);
            assert_int_equal(price == NO_WAY, least == NO_WAY);
            differs |= price != least;
        }
        dear += differs;
    }
    kbn_routes_free(best);
    return dear;
}

typedef struct {
    const kbn_routes *before, *after;
    size_t told;
} audit;

static const kbn_edge *next_by_name(const kbn_routes *routes, const char *from, const char *to) {
    const kbn_graph *graph = kbn_routes_graph(routes);
    return kbn_routes_next(routes, kbn_graph_find_node(graph, from), kbn_graph_find_node(graph, to));
}

static bool differ(const kbn_edge *before, const kbn_edge *after) {
    return before && after ? !kbn_uuid_equal(before->id, after->id) : before || after;
}

static void check_changes(const kbn_route_change *changes, size_t count, void *context) {
    audit *a = context;
    for (const kbn_route_change *change = changes; change < changes + count; change++, a->told++) {
        assert_string_equal(change->from, changes->from);
        assert_ptr_equal(change->before, next_by_name(a->before, change->from, change->to));
        assert_ptr_equal(change->after, next_by_name(a->after, change->from, change->to));
        assert_true(differ(change->before, change->after));
    }
}

static void check_comparison(const world *w, const kbn_routes *before, const kbn_routes *after) {
    audit a = {before, after, 0};
    kbn_routes_compare(before, after, check_changes, &a);
    uint32_t was[MOST_SITES], is[MOST_SITES];
    for (uint32_t i = 0; i < w->count; i++) {
        char name[16];
        snprintf(name, sizeof name, "%u", i);
        was[i] = kbn_graph_find_node(kbn_routes_graph(before), name);
        is[i] = kbn_graph_find_node(kbn_routes_graph(after), name);
    }
    size_t changed = 0;
    for (uint32_t from = 0; from < w->count; from++)
        for (uint32_t to = 0; to < w->count; to++)
            changed +=
                differ(kbn_routes_next(before, was[from], was[to]), kbn_routes_next(after, is[from], is[to]));
    assert_int_equal(a.told, changed);
}

/* Returns whether every tree had its turn. */
static bool follow(world *w, kbn_routes **routes, bool urgent, bool cut_short) {
    kbn_graph graph = graph_of(w);
    kbn_routes *previous = *routes;
    atomic_bool enough = cut_short;
    *routes = kbn_routes_carry(previous, &graph);
    bool complete = kbn_routes_update(*routes, previous, urgent, &enough);
    check_comparison(w, previous, *routes);
    kbn_routes_free(previous);
    return complete;
}

static void check_mending(uint64_t seed, double margin) {
    KBN_AUTO_FREE world *w = world_new(seed, 120, margin);
    kbn_routes *routes = plan_afresh(w);
    int mends = 0;
    for (int round = 0; round < 16; round++) {
        for (int i = 0; i <= round % 3; i++)
            change_something(w);
        mends += !follow(w, &routes, true, true);
        if (count_dear_trees(w, routes) && margin == 0)
            fail_with("seed %d, round %d: a mended route is not the cheapest", (int)seed, round);
    }
    assert_true(mends >= 8);
    kbn_routes_free(routes);
}

TEST(without_a_margin_mending_alone_keeps_every_route_the_cheapest) {
    for (uint64_t seed = 1; seed <= 12; seed++)
        check_mending(seed, 0);
}

TEST(with_a_margin_mending_makes_no_loop_and_cuts_no_broker_off) {
    for (uint64_t seed = 1; seed <= 8; seed++)
        check_mending(seed, 0.2);
}

static void drift(world *w) {
    for (uint32_t i = 0; i < w->count * LINKS; i++)
        w->sites[i / LINKS].links[i % LINKS].weight = any_weight(w);
}

TEST(a_plan_that_is_cut_short_leaves_drift_to_the_next) {
    KBN_AUTO_FREE world *w = world_new(1, 100, 0);
    kbn_routes *routes = plan_afresh(w);
    drift(w);
    assert_false(follow(w, &routes, false, true));
    assert_true(count_dear_trees(w, routes) > 50);
    assert_true(follow(w, &routes, false, false));
    assert_int_equal(count_dear_trees(w, routes), 0);
    kbn_routes_free(routes);
}

TEST(urgent_plans_take_the_trees_in_turn) {
    KBN_AUTO_FREE world *w = world_new(1, MOST_SITES, 0);
    for (uint32_t i = 0; i < w->count * LINKS; i++)
        w->sites[i / LINKS].gone = w->sites[i / LINKS].links[i % LINKS].down = false;
    kbn_routes *routes = plan_afresh(w);
    drift(w);
    assert_false(follow(w, &routes, true, false));
    assert_false(follow(w, &routes, true, false));
    assert_int_equal(count_dear_trees(w, routes), 0);
    kbn_routes_free(routes);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(without_a_margin_mending_alone_keeps_every_route_the_cheapest),
        cmocka_unit_test(with_a_margin_mending_makes_no_loop_and_cuts_no_broker_off),
        cmocka_unit_test(a_plan_that_is_cut_short_leaves_drift_to_the_next),
        cmocka_unit_test(urgent_plans_take_the_trees_in_turn),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
