/* Serves routing tables, the map that they come from, and the explanation of a route. */
#include "api.h"
#include "reader/routes.h"
#include "reader/status.h"

enum { MAX_ROUTES_AT_ONCE = 100000 };
/* Up to these sizes of the map, an answer is written on the event loop. */
enum { QUICK_TABLE_NODES = 300, QUICK_MAP_NODES = 30 };

static void describe_route(const kbn_reader *reader, const kbn_visible_route *route, xmlNode *element) {
    kbn_set_text(element, "to", route->to);
    kbn_set_text(element, "next", route->next);
    kbn_set_milli(element, "cost", kbn_reader_route_cost(reader, route));
    kbn_set_text(element, "link", kbn_uuid_format(*route->link_id).text);
    kbn_set_text(element, "link_name", route->link_name);
    kbn_element_lists(element, "via");
    kbn_route_hop hop = {0};
    while (kbn_reader_next_hop(reader, route, &hop) && !hop.is_last)
        kbn_set_text(kbn_element_add(element, "via"), "broker", hop.to);
}

static void describe_table(const kbn_reader *reader, const char *from, xmlNode *table) {
    kbn_set_text(table, "version", kbn_reader_routes_version(reader).text);
    kbn_set_text(table, "from", from);
    kbn_element_lists(table, "route");
    KBN_AUTO(kbn_visible_routes_free) kbn_visible_routes routes = kbn_reader_routes_from(reader, from);
    KBN_EACH (route, routes)
        describe_route(reader, route, kbn_element_add(table, "route"));
}

static bool write_table(void *context, kbn_buffer *out, kbn_error *err) {
    (void)err;
    const kbn_request *request = context;
    KBN_AUTO_DOCUMENT *table = kbn_document_new("routes");
    describe_table(&request->reader, kbn_fields_get(&request->fields, "from"), table);
    kbn_media_write(request->media, table, out);
    return true;
}

static bool has_too_many_routes(const kbn_reader *reader) {
    size_t count = 0;
    KBN_EACH_LISTED_BROKER (broker, reader) {
        count += kbn_reader_count_routes_from(reader, kbn_visible_broker_name(broker));
        if (count > MAX_ROUTES_AT_ONCE)
            return true;
    }
    return false;
}

static bool write_tables(void *context, kbn_buffer *out, kbn_error *err) {
    const kbn_request *request = context;
    if (has_too_many_routes(&request->reader))
        return kbn_fail(err, "there are more than %d routes; ask for one broker's", MAX_ROUTES_AT_ONCE);
    KBN_AUTO_DOCUMENT *tables = kbn_document_new("tables");
    kbn_element_lists(tables, "table");
    KBN_EACH_LISTED_BROKER (broker, &request->reader)
        describe_table(&request->reader, kbn_visible_broker_name(broker), kbn_element_add(tables, "table"));
    kbn_media_write(request->media, tables, out);
    return true;
}

bool kbn_get_routes(kbn_request *request, kbn_error *err) {
    const char *from = kbn_fields_get(&request->fields, "from");
    if ((from && !kbn_reader_find_broker(&request->reader, from, err)) ||
        !kbn_reader_check_routes(&request->reader, err))
        return false;
    bool quick = kbn_reader_sizes(&request->reader).map_nodes <= (from ? QUICK_TABLE_NODES : QUICK_MAP_NODES);
    return kbn_answer_job(request, from ? write_table : write_tables, quick, KBN_WHOLE_VIEW_LIMIT_MS, err);
}

static bool write_map(void *context, kbn_buffer *out, kbn_error *err) {
    const kbn_request *request = context;
    KBN_AUTO_DOCUMENT *map = kbn_reader_map(&request->reader, err);
    if (map)
        kbn_media_write(request->media, map, out);
    return map != NULL;
}

bool kbn_get_map(kbn_request *request, kbn_error *err) {
    bool quick = kbn_reader_sizes(&request->reader).map_nodes <= QUICK_MAP_NODES;
    return kbn_answer_job(request, write_map, quick, KBN_WHOLE_VIEW_LIMIT_MS, err);
}

bool kbn_get_why(kbn_request *request, kbn_error *err) {
    const char *from = kbn_fields_require(&request->fields, "from", err);
    const char *to = from ? kbn_fields_require(&request->fields, "to", err) : NULL;
    KBN_AUTO_DOCUMENT *explanation = kbn_document_new("explanation");
    return to && kbn_reader_explain_route(&request->reader, from, to, explanation, err) &&
           kbn_answer_document(request, explanation);
}
