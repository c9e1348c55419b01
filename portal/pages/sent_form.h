/* sent_form.h: gives a form back to a browser without JavaScript, which has left the page that held it. The
 * form can then be sent again after a question, a conflict or a sign-in. Passwords are never given back. */
#pragma once

#include "request.h"

/* Adds a <sent> to `parent`, with the form's target and its fields. */
void kbn_describe_sent_form(const kbn_http_route *route, const kbn_fields *fields, xmlNode *parent);
/* Returns the request's form as one text, which the sign-in form carries in the field "draft". The caller
 * frees it. */
KBN_NONNULL char *kbn_sent_form_pack(const kbn_request *request);
/* Reads such a text. `*method` and `*path` name its route, and last as long as `fields`. */
bool kbn_sent_form_unpack(const char *text, kbn_fields *fields, const char **method, const char **path);
