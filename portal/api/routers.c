/* Takes the status and the demand of routers, and serves their status and backlog. */
#include "api.h"
#include "reader/whereabouts.h"

/* The next status follows in seconds, so this does not wait for the disk. */
bool kbn_post_router(kbn_request *request, kbn_error *err) {
    kbn_exchange_keep_if_asked(request->exchange);
    if (!kbn_command_ingest_router_status(request, err))
        return false;
    kbn_exchange_answer_no_content(request->exchange);
    return true;
}

bool kbn_post_demand(kbn_request *request, kbn_error *err) {
    return kbn_command_ingest_demand(request, err) &&
           kbn_answer(request, 200, kbn_media_type(KBN_JSON), &request->output);
}

static bool write_routers(void *context, kbn_buffer *out, kbn_error *err) {
    (void)err;
    const kbn_request *request = context;
    KBN_AUTO_DOCUMENT *routers = kbn_document_new("routers");
    kbn_element_lists(routers, "router");
    KBN_EACH_BROKER (broker, &request->reader) {
        const kbn_router_record *router = kbn_reader_router(&request->reader, broker);
        if (!router)
            continue;
        xmlNode *element = kbn_element_add(routers, "router");
        kbn_describe_router(&request->reader, router, kbn_visible_broker_name(broker), element);
        KBN_AUTO(kbn_whereabouts_free) kbn_whereabouts all = kbn_reader_whereabouts(&request->reader, broker);
        kbn_whereabouts_describe(&all, element);
    }
    kbn_media_write(request->media, routers, out);
    return true;
}

bool kbn_get_routers(kbn_request *request, kbn_error *err) {
    bool small = kbn_request_network_is_small(request) && kbn_reader_backlog_is_quick(&request->reader);
    return kbn_answer_job(request, write_routers, small, KBN_WHOLE_VIEW_LIMIT_MS, err);
}

static bool write_backlog(void *context, kbn_buffer *out, kbn_error *err) {
    const kbn_request *request = context;
    KBN_AUTO(kbn_visible_queues_free) kbn_visible_queues queues = {0};
    if (!kbn_reader_backlog(&request->reader, kbn_fields_get(&request->fields, "from"),
                            kbn_fields_get(&request->fields, "to"), &queues, err))
        return false;
    KBN_AUTO_DOCUMENT *backlog = kbn_document_new("backlog");
    kbn_element_lists(backlog, "queue");
    KBN_EACH (each, queues) {
        xmlNode *element = kbn_element_add(backlog, "queue");
        kbn_set_text(element, "from", each->from);
        kbn_queue_describe(&each->queue, element);
        kbn_set_text(element, "why", kbn_queue_explain(&each->queue));
        kbn_set_time(element, "reported", each->reported_wall_ms);
        if (each->is_stale)
            kbn_set_flag(element, "stale", true);
    }
    kbn_media_write(request->media, backlog, out);
    return true;
}

bool kbn_get_backlog(kbn_request *request, kbn_error *err) {
    bool is_quick = kbn_reader_backlog_is_quick(&request->reader);
    return kbn_answer_job(request, write_backlog, is_quick, KBN_WHOLE_VIEW_LIMIT_MS, err);
}
