#include <inttypes.h>

#include "kbn/topology/detours.h"
#include "testing.h"

TEST(the_runner_up_may_leave_the_route_late_and_never_loops) {
    static const struct {
        const char *from, *to;
        kbn_milli cost;
    } links[] = {{"a", "b", 1}, {"b", "c", 1}, {"b", "x", 1}, {"x", "b", 1},
                 {"x", "c", 5}, {"a", "c", 9}, {"b", "a", 1}};
    kbn_graph graph = {0};
    for (size_t i = 0; i < KBN_COUNT(links); i++) {
        uint32_t from = kbn_graph_add_node(&graph, links[i].from),
                 to = kbn_graph_add_node(&graph, links[i].to);
        kbn_graph_add_edge(&graph,
                           (kbn_edge){from, to, .weight.cost = links[i].cost, .id = kbn_uuid_random()});
    }
    kbn_graph_seal(&graph);
    uint32_t from = kbn_graph_find_node(&graph, "a"), to = kbn_graph_find_node(&graph, "c");
    kbn_routes *routes = kbn_routes_plan(NULL, &graph);
    KBN_AUTO(kbn_detours_free) kbn_detours paths = kbn_detours_find(routes, from, to);
    KBN_AUTO_BUFFER found = {0};
    KBN_EACH (path, paths) {
        KBN_EACH (edge, path->edges)
            kbn_buffer_add_text(&found, kbn_routes_graph(routes)->nodes.items[(*edge)->to].name);
        kbn_buffer_printf(&found, "=%" PRId64 " ", path->weight.cost);
    }
    assert_string_equal(kbn_buffer_text(&found), "bc=2 bxc=7 c=9 ");
    kbn_routes_free(routes);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_runner_up_may_leave_the_route_late_and_never_loops),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
