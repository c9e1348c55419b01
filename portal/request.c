#include "request.h"

#include <string.h>

#include "state.h"

bool kbn_audience_includes(kbn_audience audience, kbn_role role) {
    if (audience == KBN_FOR_PEERS)
        return false;
    if (role == KBN_ADMIN || audience <= KBN_FOR_ANY_ROLE)
        return true;
    if (role == KBN_BROKER_ROLE)
        return audience == KBN_FOR_BROKERS;
    return audience == KBN_FOR_VIEWERS || (audience == KBN_FOR_OPERATORS && role == KBN_OPERATOR);
}

void *kbn_request_new_state(kbn_request *request, size_t size, void (*release)(void *state)) {
    request->release_state = release;
    request->state = kbn_alloc(1, size);
    return request->state;
}

char *kbn_request_root(const kbn_request *request) {
    kbn_buffer root = {0};
    for (const char *at = request->path; *at && (at = strchr(at + 1, '/'));)
        kbn_buffer_add_text(&root, "../");
    kbn_buffer_add_text(&root, root.size ? "" : "./");
    return kbn_buffer_take(&root);
}

char *kbn_request_address(const kbn_request *request) {
    kbn_buffer address = {0};
    kbn_buffer_printf(&address, "%s%s", request->path + 1, request->fields.all.count ? "?" : "");
    kbn_fields_write(&request->fields, &address);
    return kbn_buffer_take(&address);
}

bool kbn_request_network_is_small(const kbn_request *request) {
    return request->portal->engine->network.link_count <= KBN_SMALL_NETWORK_LINKS;
}

bool kbn_request_run_blocking(const kbn_request *request, kbn_blocking_task *run, kbn_done *done,
                              void *context, kbn_error *err) {
    return kbn_workers_submit(request->portal->workers, run, done, context, err);
}

void kbn_request_isolate(const kbn_request *request, int64_t limit_ms, kbn_isolated_job *job,
                         kbn_isolated_done *done, void *context) {
    kbn_aggregator_isolate(request->portal->aggregator, limit_ms, job, done, context);
}

void kbn_request_when_stored(kbn_request *request, kbn_done *done) {
    kbn_aggregator_when_stored(request->portal->aggregator, done, request);
}

bool kbn_request_can_store(const kbn_request *request, kbn_error *err) {
    return kbn_aggregator_can_store(request->portal->aggregator, err);
}

kbn_pages *kbn_request_pages(const kbn_request *request) {
    return request->portal->pages;
}

kbn_event_streams *kbn_request_event_streams(const kbn_request *request) {
    return request->portal->event_streams;
}

const char *kbn_media_type(kbn_media media) {
    static const char *const types[] = {
        [KBN_XML] = "application/xml; charset=utf-8",
        [KBN_JSON] = "application/json",
        [KBN_CSV] = "text/csv; charset=utf-8",
        [KBN_HTML] = "text/html; charset=utf-8",
    };
    return types[media];
}

void kbn_media_write(kbn_media media, const xmlNode *root, kbn_buffer *out) {
    if (media == KBN_JSON)
        kbn_document_write_json(root, out);
    else
        kbn_document_write_xml(root, out);
}

bool kbn_answer(kbn_request *request, unsigned status, const char *content_type, kbn_buffer *body) {
    kbn_exchange *exchange = request->exchange;
    kbn_exchange_answer(exchange, status, body);
    kbn_exchange_add_header(exchange, "Content-Type", content_type);
    kbn_exchange_add_header(exchange, "Cache-Control", "no-store");
    kbn_exchange_add_header(exchange, "X-Content-Type-Options", "nosniff");
    kbn_exchange_add_header(exchange, "Referrer-Policy", "same-origin");
    kbn_exchange_add_header(
        exchange, "Content-Security-Policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'self'; frame-ancestors 'none'");
    return true;
}
