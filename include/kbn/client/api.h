/* api.h: where the aggregators are and how to ask them, and calls that wait for the answer. */
#pragma once

#include <libxml/tree.h>

#include "kbn/net/http.h"

enum { KBN_MAX_API_URLS = 16 };

/* The struct owns its strings. A zeroed one names no aggregator. */
typedef struct {
    kbn_strings urls; /* These have no final slash, and are tried in this order. */
    char *token;      /* This may be NULL. */
    char *ca_file;    /* This is NULL for the system's authorities. */
} kbn_api;

/* Replaces the URLs with those of a list that has commas between them. */
bool kbn_api_set_urls(kbn_api *api, const char *list, kbn_error *err);
kbn_api kbn_api_copy(const kbn_api *api);
void kbn_api_free(kbn_api *api);

/* Adds NAME=VALUE to a query or a form. A NULL value adds nothing. */
void kbn_form_add(kbn_buffer *form, const char *name, const char *value);

/* Returns the aggregator's own message in a refusal that was asked for as JSON. The caller frees it. Returns
 * NULL if something else has answered, such as a proxy, whose status says nothing of what was sent. */
char *kbn_api_refusal(const kbn_http_answer *answer);
/* Fills `err` from an answer that is no success, asked for as JSON. Returns false. */
bool kbn_api_explain(const char *url, const kbn_http_answer *answer, kbn_error *err);
/* Does the same for a caller that has found the aggregator's `message` itself. That may be NULL. */
bool kbn_api_explain_with(const char *url, const kbn_http_answer *answer, const char *message,
                          kbn_error *err);

typedef struct {
    const char *method; /* The default is POST with a form or XML, and GET without. */
    const char *path;   /* such as "/api/v1/alerts" */
    const char *query, *form, *xml;
    bool json, csv; /* These ask for the answer in that format. */
} kbn_api_request;

/* Asks each aggregator in turn until one answers, and appends the answer to `body`, which may be NULL. */
bool kbn_api_call(const kbn_api *api, const kbn_api_request *request, kbn_buffer *body, kbn_error *err);
/* Does the same, and returns the parsed answer, or NULL. The caller frees it with kbn_document_free(). */
xmlNode *kbn_api_document(const kbn_api *api, const kbn_api_request *request, kbn_error *err);
