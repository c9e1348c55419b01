/* Takes the status and the demand of routers, and serves their status. */
#include "api.h"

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
        if (router)
            kbn_describe_router(&request->reader, router, kbn_visible_broker_name(broker),
                                kbn_element_add(routers, "router"));
    }
    kbn_media_write(request->media, routers, out);
    return true;
}

bool kbn_get_routers(kbn_request *request, kbn_error *err) {
    bool small = kbn_request_network_is_small(request);
    return kbn_answer_job(request, write_routers, small, KBN_WHOLE_VIEW_LIMIT_MS, err);
}
