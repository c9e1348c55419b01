#include "kbn/aggregator/override_effects.h"

#include <string.h>

#include "kbn/base/text.h"

static kbn_pin pin_on(const kbn_graph *graph, const kbn_override *pin) {
    return (kbn_pin){.from = kbn_graph_find_node(graph, pin->from),
                     .to = kbn_graph_find_node(graph, pin->to),
                     .next = kbn_graph_find_node(graph, pin->next)};
}

static bool is_on_graph(kbn_pin pin) {
    return pin.from != KBN_NO_NODE && pin.to != KBN_NO_NODE && pin.next != KBN_NO_NODE;
}

static const kbn_edge *edge_of(const kbn_graph *graph, uint32_t node, size_t index) {
    return &graph->edges.items[graph->nodes.items[node].first_edge + index];
}

static bool has_first_link(const kbn_graph *graph, kbn_pin pin) {
    for (size_t i = 0; i < graph->nodes.items[pin.from].edge_count; i++)
        if (edge_of(graph, pin.from, i)->to == pin.next)
            return true;
    return false;
}

/* Returns whether the pin's neighbour reaches the destination without coming back. `forced` may be NULL, and
 * otherwise has the only next hop that each node may take, or KBN_NO_NODE. */
static bool leads_on(const kbn_graph *graph, kbn_pin pin, const uint32_t *forced, bool heeds_transit) {
    KBN_AUTO_FREE bool *seen = kbn_alloc(graph->nodes.count, sizeof *seen);
    KBN_AUTO_FREE uint32_t *queue = kbn_alloc(graph->nodes.count, sizeof *queue);
    size_t count = 0;
    seen[pin.from] = seen[pin.next] = true;
    queue[count++] = pin.next;
    for (size_t taken = 0; taken < count; taken++) {
        uint32_t node = queue[taken];
        if (node == pin.to)
            return true;
        if (heeds_transit && graph->nodes.items[node].no_transit)
            continue;
        for (size_t i = 0; i < graph->nodes.items[node].edge_count; i++) {
            uint32_t far = edge_of(graph, node, i)->to;
            if (seen[far] || (forced && forced[node] != KBN_NO_NODE && forced[node] != far))
                continue;
            seen[far] = true;
            queue[count++] = far;
        }
    }
    return false;
}

/* The planner drops a pin that leads nowhere, so such a pin forces nothing. */
static uint32_t *forced_hops(const kbn_graph *graph, uint32_t to) {
    uint32_t *forced = kbn_alloc(graph->nodes.count, sizeof *forced);
    for (size_t node = 0; node < graph->nodes.count; node++)
        forced[node] = KBN_NO_NODE;
    KBN_EACH (pin, graph->pins)
        if (pin->to == to && has_first_link(graph, *pin) && leads_on(graph, *pin, NULL, true))
            forced[pin->from] = pin->next;
    return forced;
}

bool kbn_pin_check(const kbn_graph *graph, const kbn_mesh *mesh, const kbn_override *pin, kbn_error *err) {
    kbn_pin nodes = pin_on(graph, pin);
    if (!is_on_graph(nodes) || !has_first_link(graph, nodes))
        return kbn_fail(err, "%s has no usable link to %s", pin->from, pin->next);
    if (nodes.next != nodes.to && mesh && !kbn_mesh_has_transit(mesh, pin->next))
        return kbn_fail(err, "%s has no transit in the mesh file, so it carries nothing for %s", pin->next,
                        pin->to);
    if (!leads_on(graph, nodes, NULL, false))
        return kbn_fail(err, "%s has no way on to %s that avoids %s", pin->next, pin->to, pin->from);
    if (!leads_on(graph, nodes, NULL, true))
        return kbn_fail(
            err, "each way from %s on to %s crosses a site that has no transit, or that a rule has disabled",
            pin->next, pin->to);
    KBN_AUTO_FREE uint32_t *forced = forced_hops(graph, nodes.to);
    return leads_on(graph, nodes, forced, true) ||
           kbn_fail(err, "another pin sends traffic for %s from %s back to %s, which would be a loop",
                    pin->to, pin->next, pin->from);
}

bool kbn_pin_holds(const kbn_routes *routes, const kbn_override *pin) {
    kbn_pin nodes = pin_on(kbn_routes_graph(routes), pin);
    const kbn_edge *first = is_on_graph(nodes) ? kbn_routes_next(routes, nodes.from, nodes.to) : NULL;
    return first && first->to == nodes.next;
}

bool kbn_drain_is_crossed(const kbn_graph *graph, const kbn_override *drain, const kbn_edge *edge,
                          uint32_t to) {
    const char *near = graph->nodes.items[edge->from].name, *far = graph->nodes.items[edge->to].name;
    if (!drain->to)
        return edge->to != to && kbn_text_equal(far, drain->from);
    return kbn_text_equal(near, drain->from) && kbn_text_equal(far, drain->to) &&
           (!drain->name || kbn_text_equal(drain->name, edge->name));
}

typedef enum { UNTRACED, CLEAR, CROSSING } trace;

/* Routes to one destination form a tree, so each is followed only until it joins one that is traced. */
static bool route_crosses(const kbn_routes *routes, const bool *drained_edges, uint32_t from, uint32_t to,
                          trace *traces) {
    const kbn_edge *edges = kbn_routes_graph(routes)->edges.items;
    uint32_t end = from;
    while (traces[end] == UNTRACED) {
        const kbn_edge *edge = kbn_routes_next(routes, end, to);
        if (!edge)
            traces[end] = CLEAR;
        else if (drained_edges[edge - edges])
            traces[end] = CROSSING;
        else
            end = edge->to;
    }
    for (uint32_t node = from; node != end; node = kbn_routes_next(routes, node, to)->to)
        traces[node] = traces[end];
    return traces[from] == CROSSING;
}

size_t kbn_drain_count_routes(const kbn_routes *routes, const kbn_override *drain, const kbn_grant *grant) {
    const kbn_graph *graph = kbn_routes_graph(routes);
    size_t nodes = graph->nodes.count, count = 0;
    KBN_AUTO_FREE bool *drained_edges = kbn_alloc(graph->edges.count + 1, sizeof *drained_edges);
    for (size_t i = 0; i < graph->edges.count; i++)
        drained_edges[i] = kbn_drain_is_crossed(graph, drain, &graph->edges.items[i], KBN_NO_NODE);
    KBN_AUTO_FREE trace *traces = kbn_alloc(nodes + 1, sizeof *traces);
    /* A route that ends at a drained broker does not pass through it. */
    uint32_t drained_node = kbn_graph_find_node(graph, drain->from);
    for (uint32_t to = 0; drained_node != KBN_NO_NODE && to < nodes; to++) {
        const kbn_edge *onward = kbn_routes_next(routes, drained_node, to);
        if (!onward || (drain->to && !drained_edges[onward - graph->edges.items]))
            continue;
        memset(traces, 0, nodes * sizeof *traces);
        for (uint32_t from = 0; from < nodes; from++)
            count += route_crosses(routes, drained_edges, from, to, traces) &&
                     kbn_sees_broker(grant, graph->nodes.items[from].name);
    }
    return count;
}

static void add_drain(kbn_graph *graph, const kbn_override *drain) {
    uint32_t node = kbn_graph_find_node(graph, drain->from);
    if (node != KBN_NO_NODE && !drain->to)
        graph->nodes.items[node].transit.avoided = true;
    KBN_EACH (edge, graph->edges)
        if (drain->to && kbn_drain_is_crossed(graph, drain, edge, KBN_NO_NODE))
            edge->weight.avoided = true;
}

static void add_pin(kbn_graph *graph, kbn_pin added) {
    if (!is_on_graph(added))
        return;
    KBN_EACH (pin, graph->pins) {
        if (pin->from == added.from && pin->to == added.to) {
            *pin = added;
            return;
        }
    }
    KBN_APPEND(graph->pins, added);
}

kbn_routes *kbn_routes_with_overrides(const kbn_routes *routes, const kbn_override *overrides, size_t count) {
    kbn_graph graph = kbn_graph_copy(kbn_routes_graph(routes));
    for (const kbn_override *override = overrides; override < overrides + count; override++) {
        if (override->kind == KBN_DRAIN)
            add_drain(&graph, override);
        else if (override->kind == KBN_PIN)
            add_pin(&graph, pin_on(&graph, override));
    }
    return kbn_routes_plan(routes, &graph);
}
