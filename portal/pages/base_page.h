/* base_page.h: what surrounds the content of every page: its title, the menu and the status line. It also
 * holds what all pages share, and serves the pages that have no panels. */
#pragma once

#include "cache.h"
#include "render.h"
#include "request.h"

KBN_NONNULL kbn_pages *kbn_pages_new(void);
void kbn_pages_free(kbn_pages *pages);
/* The first call compiles the stylesheets, so an aggregator that serves no page does not pay for them. */
KBN_NONNULL xsltStylesheet *kbn_pages_stylesheet(kbn_pages *pages);
KBN_NONNULL kbn_cache *kbn_pages_cache(kbn_pages *pages);

/* Returns a <page> without content, which the caller frees. */
KBN_NONNULL xmlNode *kbn_base_page_new(const kbn_request *request, const char *title);
/* Answers with the HTML of a <page>. This function and those below return true. */
bool kbn_page_answer_html(kbn_request *request, unsigned status, const xmlNode *page);
/* Answers with a page around one element, such as an <error>. */
bool kbn_page_answer_notice(kbn_request *request, unsigned status, const xmlNode *notice);
/* Answers with a question, and a button that sends the request's form again without it. */
bool kbn_page_answer_question(kbn_request *request, const char *question);
/* Answers with a form that was sent to `route` without a session, and a button that sends it now. */
bool kbn_page_answer_draft(kbn_request *request, const kbn_http_route *route, const kbn_fields *fields);
/* Answers with the sign-in form. `problem` may be NULL, and so may `draft`, which is a packed form. */
bool kbn_page_answer_sign_in(kbn_request *request, unsigned status, const char *problem, const char *draft);
