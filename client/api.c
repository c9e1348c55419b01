#include "kbn/client/api.h"

#include <jansson.h>
#include <string.h>

#include "kbn/base/text.h"
#include "kbn/model/mesh.h"

bool kbn_api_set_urls(kbn_api *api, const char *list, kbn_error *err) {
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    KBN_AUTO(kbn_strings_free) kbn_strings urls = {0};
    for (char *rest = kbn_arena_strdup(&arena, list); rest;) {
        const char *item = kbn_text_trim(strsep(&rest, ","));
        kbn_url url;
        if (!kbn_url_parse(item, KBN_WEB_SCHEMES, &arena, &url, err))
            return false;
        if (urls.count == KBN_MAX_API_URLS)
            return kbn_fail(err, "there can be at most %d aggregators", KBN_MAX_API_URLS);
        kbn_strings_add(&urls, url.text);
    }
    kbn_strings_free(&api->urls);
    api->urls = urls;
    urls = (kbn_strings){0};
    return true;
}

kbn_api kbn_api_copy(const kbn_api *api) {
    kbn_api copy = {.token = kbn_strdup(api->token), .ca_file = kbn_strdup(api->ca_file)};
    KBN_EACH (url, api->urls)
        kbn_strings_add(&copy.urls, *url);
    return copy;
}

void kbn_api_free(kbn_api *api) {
    kbn_strings_free(&api->urls);
    free(api->token);
    free(api->ca_file);
    *api = (kbn_api){0};
}

void kbn_form_add(kbn_buffer *form, const char *name, const char *value) {
    if (!value)
        return;
    kbn_buffer_printf(form, "%s%s=", form->size ? "&" : "", name);
    kbn_buffer_add_url(form, value);
}

static kbn_fault fault_of(int status) {
    switch (status) {
    case 401:
    case 403:
        return KBN_FAULT_DENIED;
    case 404:
        return KBN_FAULT_MISSING;
    case 413:
        return KBN_FAULT_TOO_LARGE;
    default:
        return status == 429 || status >= 500 ? KBN_FAULT_UNAVAILABLE : KBN_FAULT_INVALID;
    }
}

bool kbn_api_explain_with(const char *url, const kbn_http_answer *answer, const char *message,
                          kbn_error *err) {
    if (!answer->status)
        return kbn_fail_as(err, answer->err.fault, "%s: %s", url, answer->err.text);
    if (message)
        return kbn_fail_as(err, fault_of(answer->status), "%s", message);
    return kbn_fail_as(err, fault_of(answer->status),
                       "%s answers with HTTP status %d, and not as an aggregator does; check the URL", url,
                       answer->status);
}

char *kbn_api_refusal(const kbn_http_answer *answer) {
    json_auto_t *refusal = json_loadb(kbn_buffer_text(&answer->body), answer->body.size, 0, NULL);
    bool ours = json_integer_value(json_object_get(refusal, "status")) == answer->status;
    return ours ? kbn_strdup(json_string_value(json_object_get(refusal, "message"))) : NULL;
}

bool kbn_api_explain(const char *url, const kbn_http_answer *answer, kbn_error *err) {
    KBN_AUTO_FREE char *message = kbn_api_refusal(answer);
    return kbn_api_explain_with(url, answer, message, err);
}
