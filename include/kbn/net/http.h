/* http.h: an HTTP and HTTPS client on the event loop. It keeps connections alive and follows no redirect.
 * Callbacks come from the loop, never from inside a call to this module. They may start and cancel
 * calls, and close the client. */
#pragma once

#include <uv.h>

#include "kbn/base/buffer.h"
#include "kbn/base/error.h"

enum {
    KBN_HTTP_CONNECT_TIMEOUT_MS = 10000,
    KBN_HTTP_THRIFTY_IDLE_S = 300, /* A thrifty client asks the server to keep its connection this long. */
    KBN_HTTP_SILENCE_MS = 30000,
    KBN_HTTP_MAX_ANSWER_BYTES = 64 << 20,
};

#define KBN_EVENT_STREAM "text/event-stream"

typedef struct kbn_http kbn_http;
typedef struct kbn_http_call kbn_http_call;

typedef struct {
    int status;             /* It is 0 if no whole answer came, and `err` then says why. */
    kbn_error err;          /* The error names the cause, but not the URL. */
    kbn_buffer body;        /* It leaves out the bytes that `on_data` got. */
    int64_t retry_after_ms; /* It is 0 without a Retry-After header. */
    int64_t date_wall_ms;   /* It is 0 without a Date header. */
    char type[32];          /* The media type is in lower case, without parameters. */
    /* The server's certificate ends then. It is 0 unless the request has asked, and made a new connection. */
    int64_t certificate_ends_wall_ms;
} kbn_http_answer;

/* Everything is copied when the call starts. Only `url` is required. */
typedef struct {
    const char *method; /* The default is POST with a body, and GET without. */
    const char *url;
    const char *token;          /* It is sent as a bearer token. */
    const char *ca_file;        /* The default is to trust the system's authorities. */
    const char *const *headers; /* Each is "Name: value", and NULL ends the list. */
    const void *body;
    size_t body_size;
    bool reads_certificate; /* The answer says when the server's certificate ends. */

    int64_t timeout_ms; /* It limits the whole call. The default is no limit. */
    /* It limits a pause in the data, and a few round trips are added. The default is KBN_HTTP_SILENCE_MS. */
    int64_t silence_ms;
    size_t max_answer_bytes; /* The default is KBN_HTTP_MAX_ANSWER_BYTES. */

    /* This streams a text/event-stream of status 200. It is called with no bytes once the headers are in,
     * and then with the bytes as they come. Any other answer is collected for `on_done`. */
    void (*on_data)(void *context, const char *bytes, size_t size);
    /* This is called once, at the end, unless the call is cancelled. The call is freed before, and the
     * answer afterwards. */
    void (*on_done)(void *context, const kbn_http_answer *answer);
    void *context;
} kbn_http_request;

/* Makes a client. It uses the proxy that the environment names, as libcurl does, except for loopback. */
KBN_NONNULL kbn_http *kbn_http_open(uv_loop_t *loop);
/* Makes a client whose connections leave from the address `source`, unless that is NULL. If it is `thrifty`,
 * they stay open between rare calls, and carry no keep-alives. */
KBN_NONNULL kbn_http *kbn_http_open_from(uv_loop_t *loop, const char *source, bool thrifty);
/* For two clients that call just one server: `http` first tries the address at which `other` has last reached
 * it. After each failed call it changes between that and the name. The resolver may have gone with the
 * other's uplink. */
void kbn_http_inherit_address(kbn_http *http, const kbn_http *other);
/* Fails the client's calls with `why` in the loop's next turn, and then closes it. Start no further call. */
void kbn_http_retire(kbn_http *http, const char *why);
/* Cancels the client's calls. Its memory is freed in the loop's next turn. It accepts NULL. */
void kbn_http_close(kbn_http *http);

/* Returns whether the latest call got no answer, or a connection has stalled. */
bool kbn_http_is_failing(const kbn_http *http);
/* Returns whether a call has waited for its answer's headers for `wait_ms` and a few round trips. */
bool kbn_http_is_late(const kbn_http *http, int64_t wait_ms);
/* Returns the IP bytes of all its connections so far, in both directions. */
int64_t kbn_http_ip_bytes(const kbn_http *http);

/* Returns what a deadline of the caller's own should add for the call's round trip, as far as that is known.
 */
int64_t kbn_http_grace_ms(const kbn_http_call *call);

/* Starts a call, which the client owns. Every failure, even a bad URL, is reported to `on_done`. */
KBN_NONNULL kbn_http_call *kbn_http_start(kbn_http *http, const kbn_http_request *request);
/* Ends and frees the call, after which no callback follows. It accepts NULL. */
void kbn_http_cancel(kbn_http_call *call);

/* Makes one call on a loop of its own, and waits. `on_done` is not used. Returns whether a whole answer
 * came, of any status. The caller frees `answer->body`, even after a failure. */
bool kbn_http_fetch(const kbn_http_request *request, kbn_http_answer *answer);
