#include "kbn/topology/map.h"

#include <string.h>

#include "kbn/base/clock.h"
#include "kbn/base/text.h"

/* ---- Writing ---- */

static const char *transit_name(const kbn_node *node) {
    if (node->no_transit)
        return "refused";
    return node->transit.avoided ? "avoided" : "allowed";
}

/* Lists, for each destination, the position of the next hop among the broker's links, or "-". An element for
 * each pair of brokers would make the map of 1,000 brokers fifty times as large. */
static void describe_next_hops(const kbn_routes *routes, uint32_t from, xmlNode *broker) {
    const kbn_graph *graph = kbn_routes_graph(routes);
    KBN_AUTO_BUFFER hops = {0};
    for (uint32_t to = 0; graph->nodes.items[from].edge_count && to < graph->nodes.count; to++) {
        const kbn_edge *edge = kbn_routes_next(routes, from, to);
        kbn_buffer_add_text(&hops, to ? " " : "");
        if (edge)
            kbn_buffer_printf(&hops, "%td", edge - graph->edges.items - graph->nodes.items[from].first_edge);
        else
            kbn_buffer_add_char(&hops, '-');
    }
    kbn_set_text(broker, "next_hops", kbn_buffer_text(&hops));
}

static void describe_node(const kbn_routes *routes, uint32_t index, xmlNode *broker) {
    const kbn_graph *graph = kbn_routes_graph(routes);
    const kbn_node *node = &graph->nodes.items[index];
    kbn_set_text(broker, "id", node->name);
    kbn_set_text(broker, "transit", transit_name(node));
    kbn_set_milli(broker, "transit_cost", node->transit.cost);
    describe_next_hops(routes, index, broker);
    kbn_element_lists(broker, "link");
    for (uint32_t i = 0; i < node->edge_count; i++) {
        const kbn_edge *edge = &graph->edges.items[node->first_edge + i];
        xmlNode *link = kbn_element_add(broker, "link");
        kbn_set_text(link, "id", kbn_uuid_format(edge->id).text);
        kbn_set_text(link, "to", graph->nodes.items[edge->to].name);
        kbn_set_text(link, "name", edge->name);
        kbn_set_milli(link, "cost", edge->weight.cost);
        kbn_set_flag(link, "avoided", edge->weight.avoided);
    }
}

xmlNode *kbn_map_describe(const kbn_map_source *source) {
    xmlNode *map = kbn_document_new("map");
    kbn_set_text(map, "version", source->version);
    kbn_element_lists(map, "broker pin drain ban");
    for (uint32_t node = 0; node < kbn_routes_graph(source->routes)->nodes.count; node++)
        describe_node(source->routes, node, kbn_element_add(map, "broker"));
    KBN_EACH (id, source->disabled)
        kbn_set_text(kbn_element_add(map, "ban"), "id", kbn_uuid_format(*id).text);
    KBN_EACH (override, source->overrides)
        if (override->kind != KBN_SILENCE)
            kbn_override_describe(override, kbn_element_add(map, kbn_override_kind_names[override->kind]));
    return map;
}

/* ---- Reading ---- */

static kbn_milli cost_in(const json_t *object, const char *key) {
    double cost = json_number_value(json_object_get(object, key));
    return kbn_milli_from_double(KBN_MIN(KBN_MAX(cost, 0), 1e9));
}

static uint32_t node_in(const kbn_graph *graph, const json_t *object, const char *key) {
    const char *name = kbn_json_text(object, key);
    return name ? kbn_graph_find_node(graph, name) : KBN_NO_NODE;
}

static bool id_in(const json_t *object, kbn_uuid *id) {
    const char *text = kbn_json_text(object, "id");
    return text && kbn_uuid_parse(text, id);
}

static bool read_broker(const json_t *broker, kbn_graph *graph) {
    uint32_t from = kbn_graph_add_node(graph, kbn_json_text(broker, "id"));
    kbn_node *node = &graph->nodes.items[from];
    node->no_transit = kbn_text_equal(kbn_json_text(broker, "transit"), "refused");
    node->transit = (kbn_weight){.cost = cost_in(broker, "transit_cost"),
                                 .avoided = kbn_text_equal(kbn_json_text(broker, "transit"), "avoided")};
    size_t i;
    const json_t *link;
    json_array_foreach(json_object_get(broker, "links"), i, link) {
        kbn_edge edge = {.from = from,
                         .to = node_in(graph, link, "to"),
                         .weight = {cost_in(link, "cost"), json_is_true(json_object_get(link, "avoided"))},
                         .name = kbn_json_text(link, "name")};
        if (edge.to == KBN_NO_NODE || !id_in(link, &edge.id))
            return false;
        kbn_graph_add_edge(graph, edge);
    }
    return true;
}

static bool read_graph(const json_t *document, kbn_graph *graph) {
    const json_t *brokers = json_object_get(document, "brokers"), *item;
    size_t i;
    json_array_foreach(brokers, i, item) {
        if (!kbn_json_text(item, "id") || kbn_graph_add_node(graph, kbn_json_text(item, "id")) != i)
            return false;
    }
    json_array_foreach(brokers, i, item) {
        if (!read_broker(item, graph))
            return false;
    }
    json_array_foreach(json_object_get(document, "pins"), i, item) {
        kbn_pin pin = {.from = node_in(graph, item, "from"),
                       .to = node_in(graph, item, "to"),
                       .next = node_in(graph, item, "next")};
        if (pin.from != KBN_NO_NODE && pin.to != KBN_NO_NODE && pin.next != KBN_NO_NODE)
            KBN_APPEND(graph->pins, pin);
    }
    kbn_graph_seal(graph);
    return json_is_array(brokers);
}

static void read_next_hops(const char *hops, uint32_t from, kbn_routes *routes) {
    const kbn_graph *graph = kbn_routes_graph(routes);
    const kbn_node *node = &graph->nodes.items[from];
    for (uint32_t to = 0; hops && *hops && to < graph->nodes.count; to++) {
        unsigned long hop = *hops == '-' ? node->edge_count : strtoul(hops, NULL, 10);
        if (hop < node->edge_count)
            kbn_routes_set(routes, from, to, &graph->edges.items[node->first_edge + hop]);
        hops += strcspn(hops, " ");
        hops += *hops == ' ';
    }
}

static void read_expiries(const json_t *overrides, bool pin, kbn_map *map) {
    const kbn_graph *graph = kbn_routes_graph(map->routes);
    size_t i;
    const json_t *item;
    json_array_foreach(overrides, i, item) {
        kbn_override_expiry expiry = {
            .pin = pin, .from = node_in(graph, item, "from"), .to = node_in(graph, item, "to")};
        const char *until = kbn_json_text(item, "until");
        if (until && kbn_time_parse(until, &expiry.wall_ms, NULL))
            KBN_APPEND(map->expiries, expiry);
    }
}

bool kbn_map_parse(const json_t *document, kbn_map *map, kbn_error *err) {
    *map = (kbn_map){0};
    KBN_AUTO(kbn_graph_free) kbn_graph graph = {0};
    const json_t *brokers = json_object_get(document, "brokers"), *item;
    if (json_array_size(brokers) > KBN_MAX_BROKERS || !read_graph(document, &graph))
        return kbn_fail(err, "the map cannot be read; check the URL");
    map->routes = kbn_routes_carry(NULL, &graph);
    size_t i;
    json_array_foreach(brokers, i, item) {
        read_next_hops(kbn_json_text(item, "next_hops"), (uint32_t)i, map->routes);
    }
    read_expiries(json_object_get(document, "pins"), true, map);
    read_expiries(json_object_get(document, "drains"), false, map);
    json_array_foreach(json_object_get(document, "bans"), i, item) {
        kbn_uuid id;
        if (id_in(item, &id))
            KBN_APPEND(map->disabled, id);
    }
    return true;
}

void kbn_map_free(kbn_map *map) {
    kbn_routes_free(map->routes);
    free(map->disabled.items);
    free(map->expiries.items);
    *map = (kbn_map){0};
}
