#include "kbn/topology/map.h"
#include "testing.h"

enum { A, B, C, D, ISLAND, BROKER_COUNT };
#define END_WALL_MS INT64_C(1780000000000)

static kbn_routes *plan_example(void) {
    static const char *const names[BROKER_COUNT] = {"a", "b", "c", "zürich", "island"};
    static const kbn_edge edges[] = {
        {.from = A, .to = B, .weight = {.cost = 1500}},
        {.from = A, .to = B, .weight = {.cost = 1001}, .name = "fibre"},
        {.from = A, .to = C, .weight = {.cost = 90000}},
        {.from = B, .to = C, .weight = {.cost = 2250}},
        {.from = B, .to = A, .weight = {.cost = 7, .avoided = true}},
        {.from = C, .to = D, .weight = {.cost = 3000}},
        {.from = D, .to = A, .weight = {.cost = 4000}},
    };
    kbn_graph graph = {0};
    for (size_t i = 0; i < BROKER_COUNT; i++)
        kbn_graph_add_node(&graph, names[i]);
    graph.nodes.items[B].transit = (kbn_weight){.cost = 125};
    graph.nodes.items[C].transit = (kbn_weight){.avoided = true};
    graph.nodes.items[D].no_transit = true;
    for (size_t i = 0; i < KBN_COUNT(edges); i++) {
        kbn_edge edge = edges[i];
        edge.id = kbn_uuid_random();
        kbn_graph_add_edge(&graph, edge);
    }
    KBN_APPEND(graph.pins, (kbn_pin){.from = A, .to = C, .next = C});
    kbn_graph_seal(&graph);
    return kbn_routes_plan(NULL, &graph);
}

static void write_json(const kbn_map_source *source, kbn_buffer *out) {
    KBN_AUTO_DOCUMENT *document = kbn_map_describe(source);
    kbn_document_write_json(document, out);
}

static void assert_same_next_hops(const kbn_routes *written, const kbn_routes *read) {
    for (uint32_t from = 0; from < BROKER_COUNT; from++) {
        for (uint32_t to = 0; to < BROKER_COUNT; to++) {
            const kbn_edge *expected = kbn_routes_next(written, from, to);
            const kbn_edge *found = kbn_routes_next(read, from, to);
            assert_int_equal(found != NULL, expected != NULL);
            if (expected && found)
                assert_memory_equal(&found->id, &expected->id, sizeof found->id);
        }
    }
}

TEST(a_map_is_read_back_as_it_was_written) {
    kbn_routes *routes = plan_example();
    kbn_uuid banned = kbn_uuid_random();
    kbn_override overrides[] = {
        {.kind = KBN_PIN, .from = "a", .to = "c", .next = "c", .until_wall_ms = END_WALL_MS},
        {.kind = KBN_DRAIN, .from = "c", .until_wall_ms = END_WALL_MS + 1000},
        {.kind = KBN_SILENCE, .from = "b", .until_wall_ms = END_WALL_MS},
    };
    kbn_map_source source = {.version = "store-7",
                             .routes = routes,
                             .disabled = {.items = &banned, .count = 1},
                             .overrides = {.items = overrides, .count = KBN_COUNT(overrides)}};
    KBN_AUTO_BUFFER written = {0};
    write_json(&source, &written);
    json_auto_t *document = json_loads(kbn_buffer_text(&written), 0, NULL);
    KBN_AUTO(kbn_map_free) kbn_map map = {0};
    require(kbn_map_parse(document, &map, NULL));

    assert_same_next_hops(routes, map.routes);
    const kbn_graph *graph = kbn_routes_graph(map.routes);
    assert_string_equal(kbn_routes_next(map.routes, A, B)->name, "fibre");
    require(graph->nodes.items[D].no_transit && graph->nodes.items[C].transit.avoided);
    require(graph->pins.count == 1 && graph->pins.items[0].next == C);
    require(map.disabled.count == 1 && map.expiries.count == 2);
    assert_memory_equal(&map.disabled.items[0], &banned, sizeof banned);
    const kbn_override_expiry *pin = &map.expiries.items[0], *drain = &map.expiries.items[1];
    require(pin->pin && pin->from == A && pin->to == C && pin->wall_ms == END_WALL_MS);
    require(!drain->pin && drain->from == C && drain->to == KBN_NO_NODE);
    assert_int_equal(drain->wall_ms, END_WALL_MS + 1000);

    /* The same text shows that every name, id and weight has survived. */
    source.routes = map.routes;
    KBN_AUTO_BUFFER rewritten = {0};
    write_json(&source, &rewritten);
    assert_string_equal(kbn_buffer_text(&rewritten), kbn_buffer_text(&written));
    kbn_routes_free(routes);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_map_is_read_back_as_it_was_written),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
