#include "effects.h"

#include "kbn/aggregator/override_effects.h"
#include "kbn/base/text.h"
#include "uncut.h"

enum { QUICK_NODES = 100, QUICK_LINKS = 1000, QUICK_ALERTS = 2000 };
/* Either takes about a quarter of a second. A plan tries each link once for each destination. */
enum { MAX_ROUTES_TRACED = 10000000, MAX_LINKS_TRIED = 50000000 };

bool kbn_reader_effects_are_quick(const kbn_reader *reader) {
    return network_of(reader)->brokers.count <= QUICK_NODES &&
           network_of(reader)->link_count <= QUICK_LINKS &&
           kbn_table_count(&engine_of(reader)->alerts) <= QUICK_ALERTS;
}

bool kbn_reader_can_count_routes(const kbn_reader *reader, size_t drains) {
    uint64_t nodes = network_of(reader)->brokers.count;
    return nodes * nodes * drains <= MAX_ROUTES_TRACED;
}

bool kbn_reader_can_forecast_routes(const kbn_reader *reader) {
    /* Each of two drains is counted before and after. */
    return kbn_reader_can_count_routes(reader, 4) &&
           (uint64_t)network_of(reader)->brokers.count * network_of(reader)->link_count <= MAX_LINKS_TRIED;
}

static int64_t count_silenced(const kbn_reader *reader, const kbn_override *silence) {
    int64_t count = 0;
    KBN_EACH_ALERT (alert, reader)
        count += kbn_silence_covers(silence, &alert_of(alert)->facts);
    return count;
}

bool kbn_reader_pin_holds(const kbn_reader *reader, const kbn_override *pin) {
    return kbn_pin_holds(engine_of(reader)->routes, pin);
}

void kbn_reader_describe_effect(const kbn_reader *reader, const kbn_override *override, xmlNode *element) {
    const kbn_routes *routes = engine_of(reader)->routes;
    if (override->kind == KBN_SILENCE) {
        kbn_set_integer(element, "alerts", count_silenced(reader, override));
    } else if (!kbn_reader_check_routes(reader, NULL)) {
        return;
    } else if (override->kind == KBN_DRAIN) {
        kbn_set_integer(element, "routes", (int64_t)kbn_drain_count_routes(routes, override, reader->grant));
    } else {
        bool holds = kbn_pin_holds(routes, override);
        kbn_error obstacle;
        kbn_set_flag(element, "holds", holds);
        if (!holds && !kbn_pin_check(kbn_routes_graph(routes), engine_of(reader)->mesh, override, &obstacle))
            kbn_set_text(element, "obstacle", obstacle.text);
    }
}

static void describe_pinned_route(const kbn_routes *routes, const kbn_override *pin, xmlNode *element) {
    const kbn_graph *graph = kbn_routes_graph(routes);
    uint32_t from = kbn_graph_find_node(graph, pin->from), to = kbn_graph_find_node(graph, pin->to);
    if (from == KBN_NO_NODE || to == KBN_NO_NODE || !kbn_routes_next(routes, from, to))
        return;
    kbn_set_milli(element, "cost", kbn_routes_weight(routes, from, to).cost);
    for (const kbn_edge *edge; (edge = kbn_routes_next(routes, from, to)); from = edge->to)
        kbn_set_text(kbn_element_add(element, "via"), "broker", graph->nodes.items[edge->to].name);
}

/* No route crosses a link in both directions, so the counts add up. */
static int64_t count_crossing(const kbn_reader *reader, const kbn_routes *routes, const kbn_override *drains,
                              size_t count) {
    size_t sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += kbn_drain_count_routes(routes, &drains[i], reader->grant);
    return (int64_t)sum;
}

void kbn_reader_forecast_effect(const kbn_reader *reader, const kbn_override *overrides, size_t count,
                                xmlNode *element) {
    if (overrides->kind == KBN_SILENCE) {
        kbn_reader_describe_effect(reader, overrides, element);
        return;
    }
    if (!kbn_sees_broker(reader->grant, overrides->from) || !kbn_reader_check_routes(reader, NULL))
        return;
    const kbn_routes *before = engine_of(reader)->routes;
    kbn_routes *after = kbn_routes_with_overrides(before, overrides, count);
    if (overrides->kind == KBN_DRAIN) {
        kbn_set_integer(element, "routes_before", count_crossing(reader, before, overrides, count));
        kbn_set_integer(element, "routes", count_crossing(reader, after, overrides, count));
    } else {
        describe_pinned_route(before, overrides, kbn_element_add(element, "before"));
        describe_pinned_route(after, overrides, kbn_element_add(element, "after"));
    }
    kbn_routes_free(after);
}

static bool crosses(const kbn_routes *routes, const kbn_visible_route *route, const kbn_override *drain) {
    uint32_t from = route->from_node;
    for (const kbn_edge *edge; (edge = kbn_routes_next(routes, from, route->to_node)); from = edge->to)
        if (kbn_drain_is_crossed(kbn_routes_graph(routes), drain, edge, route->to_node))
            return true;
    return false;
}

void kbn_reader_describe_steering(const kbn_reader *reader, const kbn_visible_route *route,
                                  xmlNode *element) {
    const kbn_routes *routes = engine_of(reader)->routes;
    const char *from = kbn_routes_graph(routes)->nodes.items[route->from_node].name, *pin = NULL;
    bool drained = false;
    KBN_EACH_OVERRIDE (override, reader) {
        if (override->kind == KBN_DRAIN)
            drained = drained || crosses(routes, route, override);
        else if (override->kind == KBN_PIN && kbn_text_equal(override->from, from) &&
                 kbn_text_equal(override->to, route->to))
            pin = override->next;
    }
    kbn_set_text(element, "pin", pin);
    if (drained)
        kbn_set_flag(element, "drained", true);
}
