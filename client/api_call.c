/* These calls wait for their answer. They have a file of their own, so that the installed library needs no
 * XML parser. */
#include <libxml/parser.h>
#include <string.h>

#include "kbn/base/text.h"
#include "kbn/client/api.h"
#include "kbn/model/document.h"

enum { MAX_ANSWER_BYTES = 256 << 20 };

static xmlNode *parse(const kbn_buffer *body) {
    xmlDoc *document =
        xmlReadMemory(kbn_buffer_text(body), (int)body->size, NULL, NULL,
                      XML_PARSE_NONET | XML_PARSE_NOBLANKS | XML_PARSE_NOERROR | XML_PARSE_NOWARNING);
    if (document && !document->intSubset)
        return xmlDocGetRootElement(document);
    xmlFreeDoc(document);
    return NULL;
}

/* A wrong URL often leads to a web server or a sign-in page that answers 200 to anything. */
static bool is_success(const kbn_api_request *request, const kbn_http_answer *answer) {
    if (answer->status != 200 || request->xml)
        return answer->status == 204;
    if (request->json)
        return strcmp(answer->type, "application/json") == 0;
    if (request->csv)
        return strcmp(answer->type, "text/csv") == 0;
    if (kbn_text_starts_with(request->path, "/api/v1/triples"))
        return strcmp(answer->type, "text/plain") == 0 || strcmp(answer->type, "text/turtle") == 0;
    return strcmp(answer->type, "application/xml") == 0;
}

static bool call_one(const kbn_api *api, const char *base, const kbn_api_request *request, kbn_buffer *body,
                     kbn_error *err) {
    KBN_AUTO_BUFFER query = {0};
    kbn_buffer_add_text(&query, request->query ? request->query : "");
    kbn_form_add(&query, "format", request->json ? "json" : NULL);
    kbn_form_add(&query, "format", request->csv ? "csv" : NULL);
    KBN_AUTO_FREE char *url = kbn_format("%s%s%s%s", base, request->path, query.size ? "?" : "", query.data);
    const char *content = request->xml ? request->xml : request->form;
    const char *headers[] = {request->xml ? "Content-Type: application/xml" : NULL, NULL};
    kbn_http_answer answer;
    kbn_http_fetch(&(kbn_http_request){.method = request->method,
                                       .url = url,
                                       .token = api->token,
                                       .ca_file = api->ca_file,
                                       .headers = headers,
                                       .body = content,
                                       .body_size = content ? strlen(content) : 0,
                                       .max_answer_bytes = MAX_ANSWER_BYTES},
                   &answer);
    KBN_AUTO_BUFFER received = answer.body;
    if (is_success(request, &answer)) {
        if (body)
            kbn_buffer_add(body, kbn_buffer_text(&received), received.size);
        return true;
    }
    KBN_AUTO_DOCUMENT *refusal = parse(&received);
    return refusal ? kbn_api_explain_with(base, &answer, kbn_element_get(refusal, "message"), err)
                   : kbn_api_explain(base, &answer, err);
}

bool kbn_api_call(const kbn_api *api, const kbn_api_request *request, kbn_buffer *body, kbn_error *err) {
    kbn_error last = {.fault = KBN_FAULT_UNAVAILABLE, .text = "no aggregator is named"};
    KBN_AUTO_BUFFER failures = {0};
    for (size_t i = 0; i < api->urls.count && last.fault == KBN_FAULT_UNAVAILABLE; i++) {
        if (call_one(api, api->urls.items[i], request, body, &last))
            return true;
        kbn_buffer_printf(&failures, "%s%s", i ? "; " : "", last.text);
    }
    bool all_away = last.fault == KBN_FAULT_UNAVAILABLE && failures.size;
    return kbn_fail_as(err, last.fault, "%s", all_away ? failures.data : last.text);
}

xmlNode *kbn_api_document(const kbn_api *api, const kbn_api_request *request, kbn_error *err) {
    KBN_AUTO_BUFFER body = {0};
    if (!kbn_api_call(api, request, &body, err))
        return NULL;
    xmlNode *root = parse(&body);
    if (!root)
        kbn_error_set(err, KBN_FAULT_INVALID, "the answer is not an aggregator's XML; check the URL");
    return root;
}
