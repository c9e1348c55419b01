/* Takes reports, and serves the state of the network. */

#include "api.h"
#include "reader/paths.h"
#include "reader/status.h"

bool kbn_post_reports(kbn_request *request, kbn_error *err) {
    kbn_exchange_keep_if_asked(request->exchange);
    const char *date = kbn_exchange_header(request->exchange, "Date");
    int64_t sender_wall_ms;
    if (!date || !kbn_time_parse_http(date, &sender_wall_ms))
        sender_wall_ms = KBN_NOT_GIVEN;
    return kbn_command_ingest_reports(request, sender_wall_ms, err) && kbn_answer_when_stored(request);
}

bool kbn_get_health(kbn_request *request, kbn_error *err) {
    /* Anyone may ask, so the answer does not have the cause, which names a path. */
    if (kbn_reader_store_is_failing(&request->reader))
        return kbn_fail_as(err, KBN_FAULT_UNAVAILABLE, "the store cannot write");
    kbn_buffer_add_text(&request->output, "ok\n");
    kbn_answer_output(request, NULL);
    return true;
}

bool kbn_get_status(kbn_request *request, kbn_error *err) {
    (void)err;
    KBN_AUTO_DOCUMENT *status = kbn_document_new("status");
    kbn_reader_describe_status(&request->reader, status);
    kbn_reader_describe_store(&request->reader, status);
    return kbn_answer_document(request, status);
}

static bool write_network(void *context, kbn_buffer *out, kbn_error *err) {
    (void)err;
    const kbn_request *request = context;
    KBN_AUTO_DOCUMENT *network = kbn_reader_network_document(&request->reader);
    kbn_media_write(request->media, network, out);
    return true;
}

bool kbn_get_network(kbn_request *request, kbn_error *err) {
    bool small = kbn_request_network_is_small(request);
    return kbn_answer_job(request, write_network, small, KBN_WHOLE_VIEW_LIMIT_MS, err);
}

bool kbn_get_path(kbn_request *request, kbn_error *err) {
    kbn_link_key key;
    if (!kbn_read_link_key(&request->fields, &key, err))
        return false;
    const kbn_visible_link *link = kbn_reader_find_link(&request->reader, &key);
    if (!link)
        return kbn_fail_no_link(&key, err);
    KBN_AUTO_DOCUMENT *path = kbn_document_new("path");
    kbn_reader_describe_path(&request->reader, link, path);
    return kbn_answer_document(request, path);
}

static bool write_query(void *context, kbn_buffer *out, kbn_error *err) {
    const kbn_request *request = context;
    KBN_AUTO_DOCUMENT *result =
        kbn_reader_query(&request->reader, kbn_fields_get(&request->fields, "xpath"), err);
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
    KBN_EACH_ALERT (alert, &request->reader) {
        kbn_alert_facts facts = kbn_reader_alert_facts(&request->reader, alert);
        kbn_describe_alert(&request->reader, &facts, kbn_element_add(alerts, "alert"));
    }
    kbn_media_write(request->media, alerts, out);
    return true;
}

bool kbn_get_alerts(kbn_request *request, kbn_error *err) {
    bool few = kbn_reader_sizes(&request->reader).alerts <= KBN_SMALL_NETWORK_LINKS;
    return kbn_answer_job(request, write_alerts, few, KBN_WHOLE_VIEW_LIMIT_MS, err);
}

bool kbn_delete_broker(kbn_request *request, kbn_error *err) {
    const char *name = kbn_fields_require(&request->fields, "name", err);
    if (!name)
        return false;
    /* A page offers this only for a silent broker, which may have come back since. */
    const kbn_visible_broker *broker = kbn_reader_find_broker(&request->reader, name, NULL);
    bool only_if_silent = false;
    if (!kbn_fields_get_switch(&request->fields, "only_if_silent", &only_if_silent, err))
        return false;
    if (only_if_silent && broker && kbn_visible_broker_facts(broker).state != KBN_BROKER_SILENT)
        return kbn_fail(err, "%s is reporting again, so it was not forgotten", name);
    return kbn_command_forget_broker(request, name, err) && kbn_answer_when_stored(request);
}
