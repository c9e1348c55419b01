#include "request.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "kbn/base/log.h"
#include "kbn/base/text.h"
#include "pages/page.h"
#include "routes.h"

void *kbn_request_keep(kbn_request *request, size_t size, void (*release)(void *state)) {
    request->release_state = release;
    return request->state = kbn_alloc(1, size);
}

void kbn_request_run(kbn_request *request, kbn_handler *handler) {
    kbn_error err;
    if (!handler(request, &err))
        kbn_answer_error(request, &err);
}

char *kbn_request_root(const kbn_request *request) {
    kbn_buffer root = {0};
    for (const char *at = request->path; *at && (at = strchr(at + 1, '/'));)
        kbn_buffer_add_text(&root, "../");
    kbn_buffer_add_text(&root, root.size ? "" : "./");
    return kbn_buffer_take(&root);
}

void kbn_request_audit(const kbn_request *request, const char *format, ...) {
    char what[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    kbn_text_make_plain(what);
    kbn_engine_record(request->engine, &(kbn_operator_action){.who = request->account->name, .what = what},
                      kbn_now());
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
    (media == KBN_JSON ? kbn_document_write_json : kbn_document_write_xml)(root, out);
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

static bool answer_document(kbn_request *request, unsigned status, const xmlNode *root) {
    if (request->media == KBN_HTML)
        return kbn_page_answer_notice(request, status, root);
    KBN_AUTO_BUFFER body = {0};
    kbn_media_write(request->media, root, &body);
    return kbn_answer(request, status, kbn_media_type(request->media == KBN_JSON ? KBN_JSON : KBN_XML),
                      &body);
}

bool kbn_answer_document(kbn_request *request, const xmlNode *root) {
    return answer_document(request, 200, root);
}

static bool stays_in_portal(const char *target) {
    const char *rest = target + strspn(target, "abcdefghijklmnopqrstuvwxyz-");
    if (*rest && *rest != '?')
        return false;
    while (*rest > ' ' && *rest <= '~')
        rest++;
    return !*rest;
}

bool kbn_answer_redirect(kbn_request *request, const char *target) {
    KBN_AUTO_FREE char *root = kbn_request_root(request);
    KBN_AUTO_FREE char *location = kbn_format("%s%s", root, target && stays_in_portal(target) ? target : "");
    kbn_answer(request, 303, "text/plain", NULL);
    kbn_exchange_add_header(request->exchange, "Location", location);
    return true;
}

static void on_stored(void *context, const kbn_error *err) {
    kbn_request *request = context;
    const char *back = kbn_fields_get(&request->fields, "return");
    if (err)
        kbn_answer_error(request, err);
    else if (back)
        kbn_answer_redirect(request, back);
    else if (request->document)
        kbn_answer_document(request, request->document);
    else
        kbn_exchange_answer_no_content(request->exchange);
}

bool kbn_answer_when_stored(kbn_request *request) {
    bool changes_settings = request->route->audience != KBN_FOR_BROKERS;
    (changes_settings ? kbn_aggregator_when_shared : kbn_aggregator_when_stored)(request->portal->aggregator,
                                                                                 on_stored, request);
    return true;
}

void kbn_answer_output(void *context, const kbn_error *err) {
    kbn_request *request = context;
    const char *type = request->route->content_type;
    if (err)
        kbn_answer_error(request, err);
    else
        kbn_answer(request, 200, type ? type : kbn_media_type(request->media), &request->output);
}

static void on_job_done(void *context, kbn_buffer *out, const kbn_error *err) {
    kbn_request *request = context;
    if (!err) {
        request->output = *out;
        *out = (kbn_buffer){0};
    }
    kbn_answer_output(request, err);
}

bool kbn_answer_job(kbn_request *request, kbn_isolated_job *job, bool quick, int64_t limit_ms,
                    kbn_error *err) {
    if (!quick)
        kbn_aggregator_isolate(request->portal->aggregator, limit_ms, job, on_job_done, request);
    else if (job(request, &request->output, err))
        kbn_answer_output(request, NULL);
    else
        return false;
    return true;
}

unsigned kbn_status_of(const kbn_error *err) {
    static const unsigned statuses[] = {
        [KBN_FAULT_INVALID] = 400,   [KBN_FAULT_DENIED] = 403,      [KBN_FAULT_MISSING] = 404,
        [KBN_FAULT_TOO_LARGE] = 413, [KBN_FAULT_UNAVAILABLE] = 503, [KBN_FAULT_SYSTEM] = 500,
    };
    return statuses[err->fault];
}

void kbn_answer_error(kbn_request *request, const kbn_error *err) {
    if (err->fault == KBN_FAULT_SYSTEM)
        kbn_log_error("%s: %s", request->path, err->text);
    kbn_answer_refusal(request, kbn_status_of(err), err->text);
}

void kbn_answer_refusal(kbn_request *request, unsigned status, const char *message) {
    KBN_AUTO_FREE char *plain = kbn_strdup(message);
    kbn_text_make_plain(plain);
    KBN_AUTO_DOCUMENT *error = kbn_document_new("error");
    kbn_set_integer(error, "status", status);
    kbn_set_text(error, "message", plain);
    answer_document(request, status, error);
    if (status == 401)
        kbn_exchange_add_header(request->exchange, "WWW-Authenticate", "Bearer realm=\"kbn\"");
    if (status == 503)
        kbn_exchange_add_header(request->exchange, "Retry-After", "2");
}
