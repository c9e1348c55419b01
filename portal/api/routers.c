/* What routers say of themselves. */
#include "api.h"
#include "kbn/aggregator/coordinator.h"

/* The next one follows in seconds, so this does not wait for the disk. */
bool kbn_post_router(kbn_request *request, kbn_error *err) {
    if (!kbn_engine_take_router_status(request->engine, request->grant, kbn_buffer_text(request->body),
                                       request->body->size, kbn_now(), err))
        return false;
    kbn_exchange_answer_no_content(request->exchange);
    return true;
}

bool kbn_post_demand(kbn_request *request, kbn_error *err) {
    return kbn_coordinator_take(kbn_aggregator_coordinator(request->portal->aggregator),
                                &request->engine->network, request->grant, request->body, kbn_now(),
                                &request->output, err) &&
           kbn_answer(request, 200, kbn_media_type(KBN_JSON), &request->output);
}

static bool write_routers(void *context, kbn_buffer *out, kbn_error *err) {
    (void)err;
    const kbn_request *request = context;
    KBN_AUTO_DOCUMENT *routers = kbn_document_new("routers");
    kbn_element_lists(routers, "router");
    KBN_EACH (broker, request->engine->network.brokers)
        if (kbn_visible_router(request->grant, *broker))
            kbn_describe_router(*broker, kbn_element_add(routers, "router"));
    kbn_media_write(request->media, routers, out);
    return true;
}

bool kbn_get_routers(kbn_request *request, kbn_error *err) {
    bool small = request->engine->network.link_count <= KBN_SMALL_NETWORK_LINKS;
    return kbn_answer_job(request, write_routers, small, KBN_WHOLE_VIEW_LIMIT_MS, err);
}
