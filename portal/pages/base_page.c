#include "base_page.h"

#include "reader/status.h"
#include "sent_form.h"

struct kbn_pages {
    xsltStylesheet *stylesheet;
    kbn_cache cache;
};

kbn_pages *kbn_pages_new(void) {
    return kbn_alloc(1, sizeof(kbn_pages));
}

void kbn_pages_free(kbn_pages *pages) {
    if (pages->stylesheet)
        xsltFreeStylesheet(pages->stylesheet);
    kbn_cache_free(&pages->cache);
    free(pages);
}

xsltStylesheet *kbn_pages_stylesheet(kbn_pages *pages) {
    if (!pages->stylesheet)
        pages->stylesheet = kbn_stylesheet_load();
    return pages->stylesheet;
}

kbn_cache *kbn_pages_cache(kbn_pages *pages) {
    return &pages->cache;
}

xmlNode *kbn_base_page_new(const kbn_request *request, const char *title) {
    xmlNode *page = kbn_document_new("page");
    KBN_AUTO_FREE char *root = kbn_request_root(request);
    kbn_set_text(page, "title", title);
    kbn_set_text(page, "root", root);
    if (request->route && request->route->page)
        kbn_set_text(page, "name", request->path + 1);
    if (request->account && kbn_audience_includes(KBN_FOR_VIEWERS, request->account->grant.role)) {
        kbn_set_text(page, "user", request->account->name);
        kbn_set_text(page, "role", kbn_role_names[request->account->grant.role]);
        xmlNode *status = kbn_element_add(page, "status");
        if (request->media == KBN_HTML)
            kbn_reader_describe_brief_status(&request->reader, status);
        else
            kbn_reader_describe_status(&request->reader, status);
    }
    return page;
}

bool kbn_page_answer_html(kbn_request *request, unsigned status, const xmlNode *page) {
    KBN_AUTO_BUFFER html = {0};
    kbn_buffer_add_text(&html, "<!DOCTYPE html>\n");
    kbn_render(kbn_pages_stylesheet(kbn_request_pages(request)), page, &html);
    return kbn_answer(request, status, kbn_media_type(KBN_HTML), &html);
}

static const char *notice_title(unsigned status, bool has_draft) {
    if (status == 200)
        return "Done";
    return status == 404 && !has_draft ? "Not found" : "Not done";
}

bool kbn_page_answer_notice(kbn_request *request, unsigned status, const xmlNode *notice) {
    bool has_draft = request->account && request->route && request->route->has_draft;
    KBN_AUTO_DOCUMENT *page = kbn_base_page_new(request, notice_title(status, has_draft));
    xmlNode *frame = kbn_element_add(page, "notice");
    kbn_element_copy(frame, notice);
    if (has_draft && status >= 400 && status != 403) /* A 403 may be for another site's form. */
        kbn_describe_sent_form(request->route, &request->fields, frame);
    return kbn_page_answer_html(request, status, page);
}

bool kbn_page_answer_question(kbn_request *request, const char *question) {
    KBN_AUTO_DOCUMENT *page = kbn_base_page_new(request, "Are you sure?");
    xmlNode *frame = kbn_element_add(page, "notice");
    kbn_set_text(kbn_element_add(frame, "question"), "text", question);
    kbn_describe_sent_form(request->route, &request->fields, frame);
    return kbn_page_answer_html(request, 200, page);
}

bool kbn_page_answer_draft(kbn_request *request, const kbn_http_route *route, const kbn_fields *fields) {
    KBN_AUTO_DOCUMENT *page = kbn_base_page_new(request, "Your draft");
    kbn_describe_sent_form(route, fields, kbn_element_add(page, "notice"));
    return kbn_page_answer_html(request, 200, page);
}

bool kbn_page_answer_sign_in(kbn_request *request, unsigned status, const char *problem, const char *draft) {
    KBN_AUTO_DOCUMENT *page = kbn_base_page_new(request, "Sign in");
    xmlNode *form = kbn_element_add(page, "sign-in");
    kbn_set_text(form, "problem", problem);
    kbn_set_text(form, "draft", draft);
    if (!request->route->has_draft) { /* In a draft, these fields mean something else. */
        kbn_set_text(form, "name", kbn_fields_get(&request->fields, "name"));
        kbn_set_text(form, "next", kbn_fields_get(&request->fields, "next"));
    }
    return kbn_page_answer_html(request, status, page);
}
