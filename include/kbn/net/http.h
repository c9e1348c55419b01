/* http.h: an HTTP and HTTPS client on the event loop. It keeps connections alive and follows no redirect.
 * Callbacks come from the loop, never from inside a call to this module. They may start and cancel
 * calls, and close the client. */
#pragma once

#include <uv.h>

#include "kbn/base/buffer.h"
#include "kbn/base/error.h"

enum {
    KBN_HTTP_CONNECT_TIMEOUT_MS = 10000,
    KBN_HTTP_SILENCE_MS = 30000,
    KBN_HTTP_MAX_ANSWER_BYTES = 64 << 20,
};

#define KBN_EVENT_STREAM "text/event-stream"

typedef struct kbn_http kbn_http;
typedef struct kbn_http_call kbn_http_call;

typedef struct {
    int status;             /* 0 if no whole answer came: `err` then says why */
    kbn_error err;          /* names the cause, not the URL */
    kbn_buffer body;        /* without what `on_data` got */
    int64_t retry_after_ms; /* 0 without such a header */
    int64_t date_wall_ms;   /* from the Date header, or 0 */
    char type[32];          /* such as "text/html": in lower case, without parameters */
} kbn_http_answer;

/* Everything is copied when the call starts. Only `url` is required. */
typedef struct {
    const char *method; /* default: POST with a body, GET without */
    const char *url;
    const char *token;          /* sent as a bearer token */
    const char *ca_file;        /* whom to trust; default: the system's authorities */
    const char *const *headers; /* "Name: value", up to a NULL */
    const void *body;
    size_t body_size;

    int64_t timeout_ms;      /* for the whole call; default: none */
    int64_t silence_ms;      /* gives up when no byte moves for so long; default: KBN_HTTP_SILENCE_MS */
    size_t max_answer_bytes; /* default: KBN_HTTP_MAX_ANSWER_BYTES */

    /* Streams a text/event-stream of status 200: called with no bytes once its headers are in, then with
     * each piece as it comes. Any other answer is collected for `on_done`. */
    void (*on_data)(void *context, const char *bytes, size_t size);
    /* Called once, last, unless the call is cancelled. The call is gone by then, and the answer after it. */
    void (*on_done)(void *context, const kbn_http_answer *answer);
    void *context;
} kbn_http_request;

KBN_NONNULL kbn_http *kbn_http_open(uv_loop_t *loop);
/* Cancels its calls. The memory is free after the loop's next turn. Accepts NULL. */
void kbn_http_close(kbn_http *http);

/* Every failure, a bad URL too, goes to `on_done`. */
KBN_NONNULL kbn_http_call *kbn_http_start(kbn_http *http, const kbn_http_request *request);
/* No callback follows. Accepts NULL. */
void kbn_http_cancel(kbn_http_call *call);

/* Makes one call on a loop of its own, and waits. `on_done` is not used. Returns whether a whole answer
 * came, of any status. Either way the caller frees `answer->body`. */
bool kbn_http_fetch(const kbn_http_request *request, kbn_http_answer *answer);
