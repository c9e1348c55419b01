/* Reports in, and the state of the network out. */

#include <string.h>

#include "api.h"
#include "kbn/base/text.h"

bool kbn_post_reports(kbn_request *request, kbn_error *err) {
    const char *date = kbn_exchange_header(request->exchange, "Date");
    int64_t sender_wall_ms;
    if (!date || !kbn_time_parse_http(date, &sender_wall_ms))
        sender_wall_ms = KBN_NOT_GIVEN;
    return kbn_aggregator_ingest(request->portal->aggregator, request->grant, kbn_buffer_text(request->body),
                                 request->body->size, sender_wall_ms, err) &&
           kbn_answer_when_stored(request);
}

bool kbn_get_health(kbn_request *request, kbn_error *err) {
    (void)err;
    kbn_buffer_add_text(&request->output, "ok\n");
    kbn_answer_output(request, NULL);
    return true;
}

bool kbn_get_status(kbn_request *request, kbn_error *err) {
    (void)err;
    KBN_AUTO_DOCUMENT *status = kbn_document_new("status");
    kbn_describe_status(request, status);
    if (request->grant->role == KBN_ADMIN) {
        KBN_AUTO_FREE char *path = realpath(kbn_aggregator_store_path(request->portal->aggregator), NULL);
        kbn_set_text(status, "store", path && kbn_text_is_plain(path, strlen(path)) ? path : NULL);
        kbn_set_text(status, "store_id", kbn_aggregator_id(request->portal->aggregator));
    }
    return kbn_answer_document(request, status);
}

static bool write_network(void *context, kbn_buffer *out, kbn_error *err) {
    (void)err;
    const kbn_request *request = context;
    kbn_lens lens = kbn_lens_make(&request->engine->network, request->grant);
    KBN_AUTO_DOCUMENT *network = kbn_view_network(&lens, kbn_wall_ms());
    kbn_media_write(request->media, network, out);
    return true;
}

bool kbn_get_network(kbn_request *request, kbn_error *err) {
    bool small = request->engine->network.link_count <= KBN_SMALL_NETWORK_LINKS;
    return kbn_answer_job(request, write_network, small, KBN_WHOLE_VIEW_LIMIT_MS, err);
}

static bool write_query(void *context, kbn_buffer *out, kbn_error *err) {
    const kbn_request *request = context;
    KBN_AUTO_DOCUMENT *result = kbn_query_for(request, kbn_fields_get(&request->fields, "xpath"), err);
    if (result)
        kbn_media_write(request->media, result, out);
    return result != NULL;
}

bool kbn_get_query(kbn_request *request, kbn_error *err) {
    return kbn_fields_require(&request->fields, "xpath", err) &&
           kbn_answer_job(request, write_query, false, KBN_ISOLATED_LIMIT_MS, err);
}

static bool write_alerts(void *context, kbn_buffer *out, kbn_error *err) {
    (void)err;
    const kbn_request *request = context;
    KBN_AUTO_DOCUMENT *alerts = kbn_document_new("alerts");
    kbn_element_lists(alerts, "alert");
    KBN_TABLE_EACH (kbn_alert, alert, request->engine->alerts)
        if (kbn_sees_alert(request->grant, &alert->facts))
            kbn_describe_alert(request, &alert->facts, kbn_element_add(alerts, "alert"));
    kbn_media_write(request->media, alerts, out);
    return true;
}

bool kbn_get_alerts(kbn_request *request, kbn_error *err) {
    bool few = kbn_table_count(&request->engine->alerts) <= KBN_SMALL_NETWORK_LINKS;
    return kbn_answer_job(request, write_alerts, few, KBN_WHOLE_VIEW_LIMIT_MS, err);
}

bool kbn_delete_broker(kbn_request *request, kbn_error *err) {
    const char *name = kbn_fields_require(&request->fields, "name", err);
    return name && kbn_engine_forget(request->engine, request->account->name, name, kbn_now(), err) &&
           kbn_answer_when_stored(request);
}
