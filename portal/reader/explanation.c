/* Why a route is as it is. routes.h declares the one public function. */
#include <string.h>

#include "format.h"
#include "kbn/topology/detours.h"
#include "routes.h"
#include "uncut.h"

enum { MAX_ALTERNATIVES = 2 };

static bool is_pinned(const kbn_graph *graph, const kbn_edge *edge, uint32_t to) {
    KBN_EACH (pin, graph->pins)
        if (pin->from == edge->from && pin->to == to && pin->next == edge->to)
            return true;
    return false;
}

static void describe_path(const kbn_reader *reader, const kbn_detour *path, xmlNode *element) {
    const kbn_node *nodes = kbn_routes_graph(engine_of(reader)->routes)->nodes.items;
    kbn_set_milli(element, "cost", path->weight.cost);
    kbn_set_integer(element, "fork", (int64_t)path->fork + 1);
    KBN_EACH (edge, path->edges) {
        xmlNode *hop = kbn_element_add(element, "hop");
        kbn_set_text(hop, "from", nodes[(*edge)->from].name);
        kbn_set_text(hop, "to", nodes[(*edge)->to].name);
        if (kbn_sees_broker(reader->grant, nodes[(*edge)->from].name)) {
            kbn_set_text(hop, "name", (*edge)->name);
            kbn_set_milli(hop, "cost", (*edge)->weight.cost);
        }
    }
}

static kbn_milli uncertainty_from(const kbn_detour *path, size_t first) {
    kbn_milli most = 0;
    for (size_t i = first; i < path->edges.count; i++)
        most = KBN_MAX(most, path->edges.items[i]->uncertainty);
    return most;
}

/* Says which link of the path is full, if any. Whoever sees costs may see these figures too. */
static void add_full_link(const kbn_reader *reader, const kbn_detour *path, size_t first, kbn_buffer *out) {
    const kbn_graph *graph = kbn_routes_graph(engine_of(reader)->routes);
    for (size_t i = first; i < path->edges.count; i++) {
        kbn_link_key key = kbn_graph_edge_key(graph, path->edges.items[i]);
        const kbn_link *link = kbn_network_find_link(network_of(reader), &key);
        if (!link || !kbn_link_is_full(link) || !kbn_sees_broker(reader->grant, key.from))
            continue;
        kbn_buffer_printf(out, "%sThe link %s ", out->size ? " " : "", kbn_link_describe(&key).text);
        kbn_congestion_describe(&link->load->congestion, out);
        kbn_buffer_add_char(out, '.');
        return;
    }
}

static char *why_it_lost(const kbn_graph *graph, const kbn_detour *loser, const kbn_detour *route,
                         uint32_t to) {
    double more_ms = (double)(loser->weight.cost - route->weight.cost) / 1000;
    if (is_pinned(graph, route->edges.items[loser->fork], to))
        return kbn_format("The route is pinned elsewhere.");
    if (loser->weight.avoided && !route->weight.avoided)
        return kbn_format("Part of it is drained, on standby, or avoided by a rule.");
    if (more_ms > 0)
        return kbn_format("It costs %s ms more.", kbn_number_for_people(more_ms).text);
    if (more_ms == 0)
        return kbn_format("It costs the same, and routes do not move for nothing.");
    kbn_milli uncertainty = uncertainty_from(route, loser->fork) + uncertainty_from(loser, loser->fork);
    double margin_ms = (double)(kbn_graph_margin(graph, route->weight.cost) + uncertainty) / 1000;
    return kbn_format("It would save %s ms, and this route moves only for more than %s ms.",
                      kbn_number_for_people(-more_ms).text, kbn_number_for_people(margin_ms).text);
}

static const char *standing_of(size_t rank, bool pinned) {
    if (rank == 0)
        return pinned ? "pinned" : "in use";
    return rank == 1 ? "runner-up" : "other";
}

static void add_paths(const kbn_reader *reader, uint32_t from, uint32_t to, xmlNode *parent) {
    const kbn_graph *graph = kbn_routes_graph(engine_of(reader)->routes);
    KBN_AUTO(kbn_detours_free) kbn_detours paths = kbn_detours_find(engine_of(reader)->routes, from, to);
    /* The other paths are made of other brokers' links. */
    size_t shown = KBN_MIN(paths.count, kbn_sees_all_brokers(reader->grant) ? 1U + MAX_ALTERNATIVES : 1U);
    for (size_t i = 0; i < shown; i++) {
        xmlNode *element = kbn_element_add(parent, "path");
        bool pinned = i == 0 && is_pinned(graph, paths.items[0].edges.items[0], to);
        KBN_AUTO_FREE char *loss = i ? why_it_lost(graph, &paths.items[i], &paths.items[0], to) : NULL;
        KBN_AUTO_BUFFER why = {0};
        kbn_buffer_add_text(&why, loss ? loss : "");
        add_full_link(reader, &paths.items[i], i ? paths.items[i].fork : 0, &why);
        kbn_set_text(element, "standing", standing_of(i, pinned));
        kbn_set_text(element, "why", why.size ? why.data : NULL);
        describe_path(reader, &paths.items[i], element);
    }
}

static const char *why_unusable(const kbn_link *link) {
    if (link->held)
        return "It was down, and must stay up for a while before it returns.";
    return link->out ? "It is down." : "A rule has disabled it, or it was never measured.";
}

/* Adds the direct links that are off the map, because they are the first thing that anyone asks about. */
static void add_unusable(const kbn_network *network, const kbn_broker *from, const char *to,
                         xmlNode *parent) {
    KBN_EACH (each, from->links) {
        const kbn_link *link = *each;
        kbn_milli cost;
        if (!link->to || strcmp(link->key.to, to) != 0 || kbn_link_cost(network, link, &cost))
            continue;
        xmlNode *element = kbn_element_add(parent, "path");
        kbn_set_text(element, "standing", "unusable");
        kbn_set_text(element, "why", why_unusable(link));
        kbn_describe_subject(&link->key, kbn_element_add(element, "hop"));
    }
}

/* Returns the last edge of the cheapest path to each node if every site had transit. The caller frees it. */
static const kbn_edge **paths_through_any_site(const kbn_graph *graph, uint32_t from, kbn_milli *costs) {
    const kbn_edge **last = kbn_alloc(graph->nodes.count, sizeof(const kbn_edge *));
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        KBN_EACH (edge, graph->edges) {
            kbn_milli cost = costs[edge->from] + edge->weight.cost;
            bool is_reached = edge->from == from || last[edge->from];
            if (!is_reached || edge->to == from || (last[edge->to] && costs[edge->to] <= cost))
                continue;
            costs[edge->to] = cost;
            last[edge->to] = edge;
            has_changed = true;
        }
    }
    return last;
}

/* Adds the cheapest path of all, if it is closed by a site without transit. */
static void add_closed_path(const kbn_reader *reader, uint32_t from, uint32_t to, xmlNode *parent) {
    const kbn_mesh *mesh = engine_of(reader)->mesh;
    if (mesh->router.transit.is_all || !kbn_sees_all_brokers(reader->grant))
        return;
    const kbn_graph *graph = kbn_routes_graph(engine_of(reader)->routes);
    KBN_AUTO_FREE kbn_milli *costs = kbn_alloc(graph->nodes.count, sizeof *costs);
    KBN_AUTO_FREE const kbn_edge **last = paths_through_any_site(graph, from, costs);
    KBN_ARRAY(const kbn_edge *) edges = {0};
    const char *closed = NULL;
    for (const kbn_edge *edge = last[to]; edge; edge = last[edge->from]) {
        KBN_INSERT(edges, 0, edge);
        if (edge->from != from && !kbn_mesh_has_transit(mesh, graph->nodes.items[edge->from].name))
            closed = graph->nodes.items[edge->from].name;
    }
    if (closed) {
        xmlNode *element = kbn_element_add(parent, "path");
        KBN_AUTO_FREE char *why = kbn_format("%s has no transit in the mesh file.", closed);
        kbn_set_text(element, "standing", "unusable");
        kbn_set_text(element, "why", why);
        KBN_EACH (edge, edges)
            kbn_describe_subject(&(kbn_link_key){.from = graph->nodes.items[(*edge)->from].name,
                                                 .to = graph->nodes.items[(*edge)->to].name,
                                                 .name = (*edge)->name,
                                                 .kind = KBN_KIND_BROKER},
                                 kbn_element_add(element, "hop"));
    }
    free(edges.items);
}

bool kbn_reader_explain_route(const kbn_reader *reader, const char *from, const char *to, xmlNode *element,
                              kbn_error *err) {
    const kbn_visible_broker *broker = kbn_reader_find_broker(reader, from, err);
    if (!broker || !kbn_reader_check_routes(reader, err))
        return false;
    const kbn_graph *graph = kbn_routes_graph(engine_of(reader)->routes);
    uint32_t from_node = kbn_graph_find_node(graph, from), to_node = kbn_graph_find_node(graph, to);
    kbn_set_text(element, "from", from);
    kbn_set_text(element, "to", to);
    kbn_element_lists(element, "path");
    if (from_node != KBN_NO_NODE && to_node != KBN_NO_NODE) {
        add_paths(reader, from_node, to_node, element);
        add_closed_path(reader, from_node, to_node, element);
    }
    add_unusable(network_of(reader), broker_of(broker), to, element);
    return true;
}
