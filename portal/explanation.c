#include "explanation.h"

#include <string.h>

#include "detours.h"
#include "pages/render.h"
#include "views.h"

enum { MAX_ALTERNATIVES = 2 };

static bool is_pinned(const kbn_graph *graph, const kbn_edge *edge, uint32_t to) {
    KBN_EACH (pin, graph->pins)
        if (pin->from == edge->from && pin->to == to && pin->next == edge->to)
            return true;
    return false;
}

static void describe_path(const kbn_request *request, const kbn_path *path, xmlNode *element) {
    const kbn_node *nodes = kbn_routes_graph(request->engine->routes)->nodes.items;
    kbn_set_milli(element, "cost", path->weight.cost);
    kbn_set_integer(element, "fork", (int64_t)path->fork + 1);
    KBN_EACH (edge, path->edges) {
        xmlNode *hop = kbn_element_add(element, "hop");
        kbn_set_text(hop, "from", nodes[(*edge)->from].name);
        kbn_set_text(hop, "to", nodes[(*edge)->to].name);
        if (kbn_sees_broker(request->grant, nodes[(*edge)->from].name)) {
            kbn_set_text(hop, "name", (*edge)->name);
            kbn_set_milli(hop, "cost", (*edge)->weight.cost);
        }
    }
}

static char *why_it_lost(const kbn_graph *graph, const kbn_path *loser, const kbn_path *route, uint32_t to) {
    double more_ms = (double)(loser->weight.cost - route->weight.cost) / 1000;
    if (is_pinned(graph, route->edges.items[loser->fork], to))
        return kbn_format("The route is pinned elsewhere.");
    if (loser->weight.avoided && !route->weight.avoided)
        return kbn_format("Part of it is drained, on standby, or avoided by a rule.");
    if (more_ms > 0)
        return kbn_format("It costs %s ms more.", kbn_number_for_people(more_ms).text);
    if (more_ms == 0)
        return kbn_format("It costs the same, and routes do not move for nothing.");
    double margin_ms = (double)kbn_graph_margin(graph, route->weight.cost) / 1000;
    return kbn_format("It would save %s ms, and this route moves only for more than %s ms.",
                      kbn_number_for_people(-more_ms).text, kbn_number_for_people(margin_ms).text);
}

static void add_paths(const kbn_request *request, uint32_t from, uint32_t to, xmlNode *parent) {
    const kbn_graph *graph = kbn_routes_graph(request->engine->routes);
    KBN_AUTO(kbn_paths_free) kbn_paths paths = kbn_detours_find(request->engine->routes, from, to);
    /* The other paths are made of other brokers' links. */
    size_t shown = KBN_MIN(paths.count, kbn_sees_all_brokers(request->grant) ? 1U + MAX_ALTERNATIVES : 1U);
    for (size_t i = 0; i < shown; i++) {
        xmlNode *element = kbn_element_add(parent, "path");
        bool pinned = i == 0 && is_pinned(graph, paths.items[0].edges.items[0], to);
        KBN_AUTO_FREE char *why = i ? why_it_lost(graph, &paths.items[i], &paths.items[0], to) : NULL;
        kbn_set_text(element, "standing",
                     pinned   ? "pinned"
                     : i == 0 ? "in use"
                     : i == 1 ? "runner-up"
                              : "other");
        kbn_set_text(element, "why", why);
        describe_path(request, &paths.items[i], element);
    }
}

/* Direct links that are off the map, which is the first thing that anyone asks about. */
static void add_unusable(const kbn_network *network, const kbn_broker *from, const char *to,
                         xmlNode *parent) {
    KBN_EACH (each, from->links) {
        const kbn_link *link = *each;
        kbn_milli cost;
        if (!link->to || strcmp(link->key.to, to) != 0 || kbn_link_cost(network, link, &cost))
            continue;
        xmlNode *element = kbn_element_add(parent, "path");
        kbn_set_text(element, "standing", "unusable");
        kbn_set_text(element, "why",
                     link->held  ? "It was down, and must stay up for a while before it returns."
                     : link->out ? "It is down."
                                 : "A rule has disabled it, or it was never measured.");
        kbn_describe_subject(&link->key, kbn_element_add(element, "hop"));
    }
}

bool kbn_explain_route(const kbn_request *request, xmlNode *element, kbn_error *err) {
    const char *from_name = kbn_fields_require(&request->fields, "from", err);
    const char *to_name = from_name ? kbn_fields_require(&request->fields, "to", err) : NULL;
    const kbn_broker *broker = to_name ? kbn_find_visible_broker(request, from_name, err) : NULL;
    if (!broker || !kbn_check_sees_routes(request, err))
        return false;
    const kbn_graph *graph = kbn_routes_graph(request->engine->routes);
    uint32_t from = kbn_graph_find_node(graph, from_name), to = kbn_graph_find_node(graph, to_name);
    kbn_set_text(element, "from", from_name);
    kbn_set_text(element, "to", to_name);
    kbn_element_lists(element, "path");
    if (from != KBN_NO_NODE && to != KBN_NO_NODE)
        add_paths(request, from, to, element);
    add_unusable(&request->engine->network, broker, to_name, element);
    return true;
}
