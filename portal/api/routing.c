/* Routing tables, and the map that they come from. */
#include "api.h"
#include "explanation.h"

enum { QUICK_TABLE_NODES = 300, QUICK_MAP_NODES = 30 };

static void describe_table(const kbn_request *request, const char *name, xmlNode *table) {
    const kbn_engine *engine = request->engine;
    const kbn_graph *graph = kbn_routes_graph(engine->routes);
    kbn_set_text(table, "version", kbn_version_of(request->portal, engine->routes_version).text);
    kbn_set_text(table, "from", name);
    kbn_element_lists(table, "route");
    uint32_t from = kbn_graph_find_node(graph, name);
    for (uint32_t to = 0; from != KBN_NO_NODE && to < graph->nodes.count; to++)
        if (kbn_routes_next(engine->routes, from, to))
            kbn_describe_route(engine->routes, from, to, kbn_element_add(table, "route"));
}

static bool write_table(void *context, kbn_buffer *out, kbn_error *err) {
    (void)err;
    const kbn_request *request = context;
    KBN_AUTO_DOCUMENT *table = kbn_document_new("routes");
    describe_table(request, kbn_fields_get(&request->fields, "from"), table);
    kbn_media_write(request->media, table, out);
    return true;
}

static bool has_table(const kbn_request *request, const kbn_broker *broker) {
    return broker->listed && kbn_sees_broker(request->grant, broker->name);
}

static bool has_too_many_routes(const kbn_request *request) {
    const kbn_routes *routes = request->engine->routes;
    const kbn_graph *graph = kbn_routes_graph(routes);
    size_t count = 0;
    KBN_EACH (broker, request->engine->network.brokers) {
        uint32_t from =
            has_table(request, *broker) ? kbn_graph_find_node(graph, (*broker)->name) : KBN_NO_NODE;
        for (uint32_t to = 0; from != KBN_NO_NODE && to < graph->nodes.count; to++)
            if (kbn_routes_next(routes, from, to) && ++count > KBN_MAX_ROUTES_AT_ONCE)
                return true;
    }
    return false;
}

static bool write_tables(void *context, kbn_buffer *out, kbn_error *err) {
    const kbn_request *request = context;
    if (has_too_many_routes(request))
        return kbn_fail(err, "there are more than %d routes; ask for one broker's", KBN_MAX_ROUTES_AT_ONCE);
    KBN_AUTO_DOCUMENT *tables = kbn_document_new("tables");
    kbn_element_lists(tables, "table");
    KBN_EACH (broker, request->engine->network.brokers)
        if (has_table(request, *broker))
            describe_table(request, (*broker)->name, kbn_element_add(tables, "table"));
    kbn_media_write(request->media, tables, out);
    return true;
}

bool kbn_get_routes(kbn_request *request, kbn_error *err) {
    const char *from = kbn_fields_get(&request->fields, "from");
    if ((from && !kbn_find_visible_broker(request, from, err)) || !kbn_check_sees_routes(request, err))
        return false;
    bool quick = kbn_routes_graph(request->engine->routes)->nodes.count <=
                 (from ? QUICK_TABLE_NODES : QUICK_MAP_NODES);
    return kbn_answer_job(request, from ? write_table : write_tables, quick, KBN_WHOLE_VIEW_LIMIT_MS, err);
}

/* An element for each pair of brokers would make the map of 1,000 fifty times as large. */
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
    kbn_set_text(broker, "transit",
                 node->no_transit        ? "refused"
                 : node->transit.avoided ? "avoided"
                                         : "allowed");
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

/* A router falls back on any link that its heartbeats cross, on the map or not, unless it is banned. */
static void describe_bans(const kbn_network *network, xmlNode *map) {
    KBN_EACH (broker, network->brokers)
        KBN_EACH (link, (*broker)->links)
            if ((*link)->steering.strongest == KBN_DISABLE)
                kbn_set_text(kbn_element_add(map, "ban"), "id", kbn_uuid_format((*link)->id).text);
}

static bool write_map(void *context, kbn_buffer *out, kbn_error *err) {
    (void)err;
    const kbn_request *request = context;
    const kbn_engine *engine = request->engine;
    KBN_AUTO_DOCUMENT *map = kbn_document_new("map");
    kbn_set_text(map, "version", kbn_version_of(request->portal, engine->routes_version).text);
    kbn_element_lists(map, "broker pin drain ban");
    for (uint32_t node = 0; node < kbn_routes_graph(engine->routes)->nodes.count; node++)
        describe_node(engine->routes, node, kbn_element_add(map, "broker"));
    describe_bans(&engine->network, map);
    KBN_EACH (override, engine->overrides.active) {
        if (override->kind == KBN_SILENCE)
            continue;
        kbn_override anonymous = *override;
        anonymous.who = anonymous.comment = NULL;
        kbn_describe_override(&anonymous, kbn_element_add(map, kbn_override_kind_names[override->kind]));
    }
    kbn_media_write(request->media, map, out);
    return true;
}

bool kbn_get_map(kbn_request *request, kbn_error *err) {
    bool quick = kbn_routes_graph(request->engine->routes)->nodes.count <= QUICK_MAP_NODES;
    return kbn_answer_job(request, write_map, quick, KBN_WHOLE_VIEW_LIMIT_MS, err);
}

bool kbn_get_why(kbn_request *request, kbn_error *err) {
    KBN_AUTO_DOCUMENT *explanation = kbn_document_new("explanation");
    return kbn_explain_route(request, explanation, err) && kbn_answer_document(request, explanation);
}
