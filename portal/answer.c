#include "answer.h"

#include <string.h>

#include "kbn/base/log.h"
#include "kbn/base/text.h"
#include "pages/base_page.h"
#include "state.h"

void kbn_run_handler(kbn_request *request, kbn_handler *handler) {
    kbn_error err;
    if (!handler(request, &err))
        kbn_answer_error(request, &err);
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
    if (changes_settings)
        kbn_aggregator_when_shared(request->portal->aggregator, on_stored, request);
    else
        kbn_request_when_stored(request, on_stored);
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

static unsigned status_of(const kbn_error *err) {
    static const unsigned statuses[] = {
        [KBN_FAULT_INVALID] = 400,   [KBN_FAULT_DENIED] = 403,      [KBN_FAULT_MISSING] = 404,
        [KBN_FAULT_TOO_LARGE] = 413, [KBN_FAULT_UNAVAILABLE] = 503, [KBN_FAULT_SYSTEM] = 500,
    };
    return statuses[err->fault];
}

void kbn_answer_error(kbn_request *request, const kbn_error *err) {
    if (err->fault == KBN_FAULT_SYSTEM)
        kbn_log_error("%s: %s", request->path, err->text);
    kbn_answer_refusal(request, status_of(err), err->text);
}

static xmlNode *new_error(unsigned status, const char *message) {
    KBN_AUTO_FREE char *plain = kbn_strdup(message);
    kbn_text_make_plain(plain);
    xmlNode *error = kbn_document_new("error");
    kbn_set_integer(error, "status", status);
    kbn_set_text(error, "message", plain);
    return error;
}

void kbn_answer_conflict(kbn_request *request, const char *message, const char *version) {
    KBN_AUTO_DOCUMENT *error = new_error(409, message);
    kbn_set_text(error, "version", version);
    answer_document(request, 409, error);
}

void kbn_answer_refusal(kbn_request *request, unsigned status, const char *message) {
    KBN_AUTO_DOCUMENT *error = new_error(status, message);
    answer_document(request, status, error);
    if (status == 401)
        kbn_exchange_add_header(request->exchange, "WWW-Authenticate", "Bearer realm=\"kbn\"");
    if (status == 503)
        kbn_exchange_add_header(request->exchange, "Retry-After", "2");
}
