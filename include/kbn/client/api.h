/* api.h: where the aggregators are and how to ask them, and calls that wait for the answer. */
#pragma once

#include <libxml/tree.h>

#include "kbn/net/http.h"

enum { KBN_MAX_API_URLS = 16 };

/* It owns its strings. Zeroed means no aggregator. */
typedef struct {
    kbn_strings urls; /* without a final slash, in the order in which they are tried */
    char *token;      /* or NULL */
    char *ca_file;    /* NULL for the system's authorities */
} kbn_api;

/* Replaces the URLs with those of a list that has commas between them. */
bool kbn_api_set_urls(kbn_api *api, const char *list, kbn_error *err);
kbn_api kbn_api_copy(const kbn_api *api);
void kbn_api_free(kbn_api *api);

/* Adds NAME=VALUE to a query or a form. A NULL value adds nothing. */
void kbn_form_add(kbn_buffer *form, const char *name, const char *value);

/* The aggregator's own words in a refusal that was asked for as JSON. The caller frees them. NULL if
 * something else has answered, such as a proxy, whose status says nothing of what was sent. */
char *kbn_api_refusal(const kbn_http_answer *answer);
/* Fills `err` from an answer that is no success, asked for as JSON. Returns false. */
bool kbn_api_explain(const char *url, const kbn_http_answer *answer, kbn_error *err);
/* The same, for a caller that has found the aggregator's `message` itself. It may be NULL. */
bool kbn_api_explain_with(const char *url, const kbn_http_answer *answer, const char *message,
                          kbn_error *err);

typedef struct {
    const char *method; /* default: POST with a form or XML, GET without */
    const char *path;   /* such as "/api/v1/alerts" */
    const char *query, *form, *xml;
    bool json; /* asks for the answer as JSON */
} kbn_api_request;

/* Asks each aggregator in turn until one answers, and appends the answer to `body`, which may be NULL. */
bool kbn_api_call(const kbn_api *api, const kbn_api_request *request, kbn_buffer *body, kbn_error *err);
/* The same, parsed. The caller frees the root with kbn_document_free(). NULL on failure. */
xmlNode *kbn_api_document(const kbn_api *api, const kbn_api_request *request, kbn_error *err);
