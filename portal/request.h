/* request.h: one request, as a route's handler sees it, and the ways to answer it. */
#pragma once

#include "http/fields.h"
#include "kbn/aggregator/attributes.h"
#include "state.h"

enum { KBN_MAX_FORM_BYTES = 512 << 10 };
/* Up to here a view of the whole network takes a few milliseconds, and is made on the loop. */
enum { KBN_SMALL_NETWORK_LINKS = 1000, KBN_WHOLE_VIEW_LIMIT_MS = 30000 };

/* What a request can ask for with format=, and then what browsers get. */
typedef enum { KBN_XML, KBN_JSON, KBN_CSV, KBN_HTML } kbn_media;
typedef enum { KBN_BY_NOTHING, KBN_BY_TOKEN, KBN_BY_COOKIE, KBN_BY_PROXY } kbn_proof;

/* If it succeeds it has answered, or has started something that will. If it fails its caller answers. */
typedef bool kbn_handler(kbn_request *request, kbn_error *err);

struct kbn_request {
    kbn_portal *portal;
    kbn_engine *engine;
    kbn_exchange *exchange;
    const struct kbn_route *route;
    const char *path;       /* without a proxy's prefix */
    kbn_fields fields;      /* of the query and the form */
    const kbn_buffer *body; /* only during the handler's call */
    kbn_media media;

    kbn_account *account; /* NULL on an open route */
    const kbn_grant *grant;
    kbn_proof proof;
    uint64_t identified_at; /* the settings' revision */

    /* These last while the answer is awaited, and are released with the request. */
    xmlNode *document;
    kbn_buffer output;
    void *state;
    void (*release_state)(void *state);
};

/* Gives the request zeroed state. `release` frees what the state points to, and may be NULL. */
KBN_NONNULL void *kbn_request_keep(kbn_request *request, size_t size, void (*release)(void *state));
/* Calls `handler`, and answers if it fails. */
void kbn_request_run(kbn_request *request, kbn_handler *handler);
/* The way from this request's URL back to the portal's root, such as "../../". Every link is relative,
 * so that no page needs to know where a proxy shows it. The caller frees it. */
KBN_NONNULL char *kbn_request_root(const kbn_request *request);
/* Adds "WHO WHAT" to the audit log, for administrators. */
void kbn_request_audit(const kbn_request *request, const char *format, ...) KBN_PRINTF(2, 3);

const char *kbn_media_type(kbn_media media);
void kbn_media_write(kbn_media media, const xmlNode *root, kbn_buffer *out); /* As JSON, or else as XML. */

/* These return true, for `return kbn_answer(...)`. Headers may be added to the exchange afterwards. */
bool kbn_answer(kbn_request *request, unsigned status, const char *content_type, kbn_buffer *body);
bool kbn_answer_document(kbn_request *request, const xmlNode *root);
/* `target` is relative to the portal's root. One that could lead elsewhere goes to the home page. */
bool kbn_answer_redirect(kbn_request *request, const char *target);
/* Waits for the disk, and for the peers' if settings may have changed. Then a form with a "return" field goes
 * there, and any other request gets `request->document`, or 204 without one. */
bool kbn_answer_when_stored(kbn_request *request);
/* Answers with what `job` writes; it gets the request. It is isolated unless `quick`. */
bool kbn_answer_job(kbn_request *request, kbn_isolated_job *job, bool quick, int64_t limit_ms,
                    kbn_error *err);
/* A kbn_done that answers with `request->output`. */
void kbn_answer_output(void *request, const kbn_error *err);

unsigned kbn_status_of(const kbn_error *err);
void kbn_answer_error(kbn_request *request, const kbn_error *err);
void kbn_answer_refusal(kbn_request *request, unsigned status, const char *message);
