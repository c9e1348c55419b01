#include "kbn/client/follower.h"

#include <string.h>

#include "kbn/base/clock.h"
#include "kbn/net/backoff.h"
#include "kbn/net/handle.h"
#include "sse.h"

enum {
    STEADY_MS = 5000,  /* A connection that ends sooner does not reset the back-off. */
    OPENING_MS = 3000, /* A stream has this long to open before the next aggregator is tried. */
    SETTLE_MS = 1000,  /* A document may be this far behind the events. */
    /* A thrifty follower refreshes its document no more often than this, nor with more bytes than this. */
    THRIFTY_REFRESH_MS = 600000,
    THRIFTY_BYTES_PER_S = 8,
    NOTABLE_GRACE_MS = 20,
};

struct kbn_follower {
    kbn_follower_options options; /* Only its numbers and callbacks stay valid. */
    kbn_api api;
    char *events_path, *document_path;
    kbn_http *http; /* It is NULL if the egress has the clients. */
    /* This times the next attempt while there is no stream, and otherwise the next reading. */
    uv_timer_t timer;
    uv_timer_t *silence_timer; /* This runs only where there is another aggregator to go to. */
    kbn_sse sse;
    kbn_http_call *stream, *reading;
    size_t current, failures;
    kbn_backoff backoff;
    kbn_random random;
    int64_t connected_ms; /* This is KBN_NEVER until the follower is connected. */
    bool stale;           /* An event came after the last reading began. */
    bool settling;        /* The last reading was caused by an event. */
    bool thrifty;         /* The stream was opened over a metered uplink. */
    bool in_grace;        /* The silence timer has run out once, and now runs for the round trips. */
    bool stopped;
};

static void connect_stream(uv_timer_t *timer);
static void read_document(uv_timer_t *timer);

static const char *current_url(const kbn_follower *self) {
    return self->api.urls.items[self->current];
}

static kbn_http_call *get(kbn_follower *self, const char *path, kbn_http_request request) {
    KBN_AUTO_FREE char *url = kbn_format("%s%s", current_url(self), path);
    request.url = url;
    request.token = self->api.token;
    request.ca_file = self->api.ca_file;
    request.silence_ms =
        self->thrifty && request.on_data ? KBN_FOLLOWER_THRIFTY_SILENCE_MS : KBN_FOLLOWER_SILENCE_MS;
    request.context = self;
    const kbn_egress *egress = self->options.egress;
    return kbn_http_start(egress ? kbn_egress_client(egress, current_url(self)) : self->http, &request);
}

static bool is_steady(const kbn_follower *self) {
    return self->connected_ms <= kbn_steady_ms() - STEADY_MS;
}

static void fail_over(kbn_follower *self, const kbn_error *err) {
    kbn_http_cancel(self->stream);
    kbn_http_cancel(self->reading);
    self->stream = self->reading = NULL;
    uv_timer_stop(self->silence_timer);
    if (is_steady(self)) {
        kbn_backoff_reset(&self->backoff);
        self->failures = 0;
    }
    self->connected_ms = KBN_NEVER;
    self->current = (self->current + 1) % self->api.urls.count;
    bool all_failed = ++self->failures % self->api.urls.count == 0;
    int64_t wait_ms = all_failed ? kbn_backoff_next_ms(&self->backoff, &self->random) : 0;
    kbn_timer_set(&self->timer, connect_stream,
                  self->thrifty ? KBN_THRIFTY_BACKOFF_FACTOR * wait_ms : wait_ms);
    if (self->options.on_failure)
        self->options.on_failure(self->options.context, err);
}

static void on_silence(uv_timer_t *timer) {
    kbn_follower *self = timer->data;
    int64_t grace_ms = self->in_grace ? 0 : kbn_http_grace_ms(self->stream);
    self->in_grace = true;
    if (grace_ms > NOTABLE_GRACE_MS) {
        kbn_timer_set(timer, on_silence, grace_ms);
        return;
    }
    kbn_error err;
    kbn_error_set(&err, KBN_FAULT_UNAVAILABLE, "%s has fallen silent", current_url(self));
    fail_over(self, &err);
}

/* A dead host or a cut line closes no connection. But once all have failed, one that is merely slow will do.
 */
static void arm_silence_timer(kbn_follower *self, int64_t timeout_ms) {
    self->in_grace = false;
    if (self->api.urls.count > 1 && (self->failures < self->api.urls.count || is_steady(self)))
        kbn_timer_set(self->silence_timer, on_silence, timeout_ms);
}

static void notify_connected(kbn_follower *self) {
    if (self->connected_ms != KBN_NEVER)
        return;
    self->connected_ms = kbn_steady_ms();
    if (self->options.on_connected)
        self->options.on_connected(self->options.context, current_url(self));
}

static bool accept_document(kbn_follower *self, const kbn_http_answer *answer, kbn_error *err) {
    if (answer->status != 200)
        return kbn_api_explain(current_url(self), answer, err);
    json_auto_t *document = json_loadb(kbn_buffer_text(&answer->body), answer->body.size, 0, NULL);
    bool accepted = document ? self->options.on_document(self->options.context, document, err)
                             : kbn_fail(err, "the answer is not JSON; check the URL");
    return accepted || kbn_fail_within(err, "%s", current_url(self));
}

static int64_t refresh_ms(const kbn_follower *self, size_t document_bytes) {
    if (!self->thrifty)
        return self->options.refresh_ms;
    return KBN_MAX(THRIFTY_REFRESH_MS, (int64_t)document_bytes * 1000 / THRIFTY_BYTES_PER_S);
}

static void on_read(void *context, const kbn_http_answer *answer) {
    kbn_follower *self = context;
    self->reading = NULL;
    kbn_error err;
    bool accepted = accept_document(self, answer, &err);
    if (self->stopped)
        return;
    if (!accepted) {
        fail_over(self, &err);
        return;
    }
    int64_t wait_ms = self->settling ? SETTLE_MS : refresh_ms(self, answer->body.size);
    kbn_timer_set(&self->timer, read_document, self->stale ? 0 : wait_ms);
    notify_connected(self);
}

static void read_document(uv_timer_t *timer) {
    kbn_follower *self = timer->data;
    self->settling = self->stale;
    self->stale = false;
    self->reading = get(self, self->document_path, (kbn_http_request){.on_done = on_read});
}

/* However many events come, one reading runs and one more waits. */
static void mark_stale(kbn_follower *self) {
    self->stale = true;
    if (self->document_path && !self->reading)
        kbn_timer_set(&self->timer, read_document, 0);
}

static void on_bytes(void *context, const char *bytes, size_t size) {
    kbn_follower *self = context;
    arm_silence_timer(self, self->thrifty ? KBN_FOLLOWER_THRIFTY_SILENCE_MS : KBN_FOLLOWER_FAILOVER_MS);
    /* A call without bytes says that the stream has opened. */
    if (size == 0 && self->document_path)
        mark_stale(self);
    else if (size == 0)
        notify_connected(self);
    const char *end = bytes + size;
    for (kbn_sse_step step;
         !self->stopped && (step = kbn_sse_read(&self->sse, &bytes, end)) != KBN_SSE_MORE;) {
        if (step == KBN_SSE_TOO_LONG) {
            kbn_error err;
            kbn_error_set(&err, KBN_FAULT_TOO_LARGE, "%s: an event is over the limit of 8 MiB",
                          current_url(self));
            fail_over(self, &err);
            return;
        }
        const char *kind = kbn_buffer_text(&self->sse.kind);
        if (strcmp(kind, "alert") != 0)
            mark_stale(self);
        if (self->options.on_event)
            self->options.on_event(self->options.context, kind,
                                   self->sse.data.size ? self->sse.data.data : "{}");
    }
}

static void on_stream_end(void *context, const kbn_http_answer *answer) {
    kbn_follower *self = context;
    self->stream = NULL;
    kbn_error err;
    if (answer->status == 200 && strcmp(answer->type, KBN_EVENT_STREAM) == 0)
        kbn_error_set(&err, KBN_FAULT_UNAVAILABLE, "%s: the event stream has ended", current_url(self));
    else
        kbn_api_explain(current_url(self), answer, &err);
    fail_over(self, &err);
}

static void connect_stream(uv_timer_t *timer) {
    kbn_follower *self = timer->data;
    kbn_sse_restart(&self->sse);
    /* Another aggregator does not know this id, and so tells us that events were missed. */
    KBN_AUTO_FREE char *resume =
        self->sse.last_id ? kbn_format("Last-Event-ID: %s", self->sse.last_id) : NULL;
    const char *headers[] = {"Accept: text/event-stream", resume, NULL};
    self->thrifty = self->options.egress && kbn_egress_is_thrifty(self->options.egress, current_url(self));
    KBN_AUTO_FREE char *path = kbn_format("%s%s", self->events_path, self->thrifty ? "&thrifty=on" : "");
    self->stream = get(self, path,
                       (kbn_http_request){.headers = headers, .on_data = on_bytes, .on_done = on_stream_end});
    arm_silence_timer(self, OPENING_MS);
}

kbn_follower *kbn_follower_start(uv_loop_t *loop, const kbn_follower_options *options) {
    KBN_AUTO_BUFFER query = {0};
    kbn_form_add(&query, "broker", options->broker);
    kbn_form_add(&query, "actions", "on");
    kbn_form_add(&query, "firing", options->firing ? "on" : NULL);
    kbn_form_add(&query, "failover", options->api->urls.count > 1 ? "on" : NULL);
    kbn_form_add(&query, "format", "json"); /* This makes its errors come as JSON. */
    kbn_follower *self = kbn_alloc(1, sizeof *self);
    *self = (kbn_follower){.options = *options,
                           .api = kbn_api_copy(options->api),
                           .events_path = kbn_format("/api/v1/events?%s", query.data),
                           .http = options->egress ? NULL : kbn_http_open(loop),
                           .random = kbn_random_from_system(),
                           .connected_ms = KBN_NEVER};
    if (options->document)
        self->document_path =
            kbn_format("%s%cformat=json", options->document, strchr(options->document, '?') ? '&' : '?');
    if (!options->refresh_ms)
        self->options.refresh_ms = KBN_FOLLOWER_REFRESH_MS;
    uv_timer_init(loop, &self->timer);
    self->timer.data = self;
    self->silence_timer = kbn_timer_new(loop, self);
    kbn_timer_set(&self->timer, connect_stream, 0);
    return self;
}

static void on_closed(uv_handle_t *timer) {
    kbn_follower *self = timer->data;
    kbn_sse_free(&self->sse);
    kbn_api_free(&self->api);
    free(self->events_path);
    free(self->document_path);
    free(self);
}

void kbn_follower_stop(kbn_follower *follower) {
    if (!follower)
        return;
    follower->stopped = true;
    kbn_http_cancel(follower->stream);
    kbn_http_cancel(follower->reading);
    kbn_http_close(follower->http);
    kbn_handle_free(follower->silence_timer);
    uv_close((uv_handle_t *)&follower->timer, on_closed);
}
