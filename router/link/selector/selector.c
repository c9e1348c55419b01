#include "kbn/router/link/selector.h"

#include "kbn/base/log.h"
#include "kbn/base/text.h"
#include "kbn/net/backoff.h"
#include "kbn/net/handle.h"
#include "kbn/router/link/nats.h"

typedef enum { DIRECT, MQTT, NATS, KIND_COUNT, NO_KIND = KIND_COUNT } transport_kind;

typedef struct selector selector;

typedef struct {
    selector *selector;
    kbn_link_transport transport;
    kbn_mesh_link link; /* It has only the URLs that this transport is to dial now. */
} member;

/* A run is the URLs of one kind that follow each other in the list. Their transport tries those by itself. */
struct selector {
    kbn_link_events events;
    const kbn_mesh *mesh;
    const kbn_mesh_link *link; /* It is NULL before the first configure(). */
    char *listed;              /* the link's URLs, to see whether a reload changes them */
    bool enabled, has_outbox, dials_nats;
    member members[KIND_COUNT];
    size_t run_start, run_end; /* They are equal while it waits between two runs, or has none. */
    transport_kind in_use;
    uv_timer_t *timer;
    kbn_backoff backoff;
    kbn_random random;
    kbn_error failure; /* This is that of an earlier run, or has no text. */
};

static transport_kind kind_of(const selector *self, const kbn_url *url) {
    if (url->scheme == KBN_NATS && self->dials_nats)
        return NATS;
    if (url->scheme == KBN_KBNS)
        return DIRECT;
    return kbn_url_is_mqtt(url) ? MQTT : NO_KIND;
}

static transport_kind kind_of_run(const selector *self) {
    return self->run_start < self->run_end ? kind_of(self, &self->link->urls.items[self->run_start])
                                           : NO_KIND;
}

static const char *url_of(const selector *self, transport_kind kind) {
    const kbn_link_transport *transport = kind == NO_KIND ? NULL : &self->members[kind].transport;
    return transport ? transport->ops->url(transport->self) : NULL;
}

/* ---- Which transport takes the frames ---- */

static transport_kind choose_kind(const selector *self) {
    if (url_of(self, kind_of_run(self)))
        return kind_of_run(self);
    if (url_of(self, DIRECT))
        return DIRECT;
    /* The MQTT transport leaves frames in the outbox while it has no connection. */
    return self->has_outbox ? MQTT : NO_KIND;
}

static void review(selector *self, transport_kind changed) {
    transport_kind former = self->in_use;
    self->in_use = choose_kind(self);
    if (self->in_use != former || (changed != NO_KIND && changed == former))
        self->events.connection_changed(self->events.context, &self->link->key);
}

static void on_connection_changed(void *context, const kbn_link_key *link) {
    (void)link;
    const member *changed = context;
    selector *self = changed->selector;
    transport_kind kind = (transport_kind)(changed - self->members);
    if (kind == kind_of_run(self) && url_of(self, kind))
        self->failure = (kbn_error){0};
    review(self, kind);
}

static void on_frame(void *context, const char *neighbour, kbn_cursor frame) {
    selector *self = ((const member *)context)->selector;
    kbn_backoff_reset(&self->backoff);
    self->events.frame(self->events.context, neighbour, frame);
}

/* ---- Going through the runs ---- */

static void configure_members(selector *self) {
    for (transport_kind kind = 0; kind < KIND_COUNT; kind++) {
        member *each = &self->members[kind];
        each->link = *self->link;
        each->link.urls = (kbn_urls){0};
        if (kind == kind_of_run(self))
            each->link.urls = (kbn_urls){.items = self->link->urls.items + self->run_start,
                                         .count = self->run_end - self->run_start};
        each->transport.ops->configure(each->transport.self, self->mesh, &each->link, self->enabled);
    }
    review(self, NO_KIND);
}

/* Returns where the first run from `at` on starts, or the number of URLs. */
static size_t find_run(const selector *self, size_t at) {
    const kbn_urls *urls = &self->link->urls;
    while (at < urls->count && kind_of(self, &urls->items[at]) == NO_KIND)
        at++;
    return at;
}

/* A URL that no router can use, such as tcp://, does not end a run. */
static void choose_run(selector *self, size_t from) {
    const kbn_urls *urls = &self->link->urls;
    size_t start = find_run(self, from), end = start;
    while (end < urls->count && kind_of(self, &urls->items[end]) == kind_of(self, &urls->items[start]))
        end = find_run(self, end + 1);
    self->run_start = start;
    self->run_end = end;
}

static void start_next_run(uv_timer_t *timer) {
    selector *self = timer->data;
    choose_run(self, self->run_end % self->link->urls.count);
    configure_members(self);
}

static void end_run(uv_timer_t *timer) {
    selector *self = timer->data;
    self->run_start = self->run_end;
    configure_members(self);
    bool ends_round = self->run_end == self->link->urls.count;
    kbn_timer_set(timer, start_next_run, ends_round ? kbn_backoff_next_ms(&self->backoff, &self->random) : 0);
}

static const kbn_error *failure_of(const selector *self, transport_kind kind) {
    const kbn_link_transport *transport = kind == NO_KIND ? NULL : &self->members[kind].transport;
    return transport ? transport->ops->failure(transport->self) : NULL;
}

/* A transport cannot be configured from within its own event, so the timer does that. */
static void on_exhausted(void *context, const kbn_link_key *link) {
    (void)link;
    selector *self = ((const member *)context)->selector;
    const kbn_urls *urls = &self->link->urls;
    if (self->run_start == find_run(self, 0) && self->run_end == urls->count)
        return;
    const kbn_error *failure = failure_of(self, kind_of_run(self));
    if (failure)
        self->failure = *failure;
    kbn_timer_set(self->timer, end_run, 0);
}

/* ---- What the core calls ---- */

static void configure(void *context, const kbn_mesh *mesh, const kbn_mesh_link *link, bool enabled) {
    selector *self = context;
    if (self->link && enabled != self->enabled)
        kbn_log_info("%s: the standby link %s", kbn_link_describe(&link->key).text,
                     enabled ? "opens" : "closes");
    self->dials_nats = kbn_mesh_dials_nats(mesh, link);
    KBN_AUTO_BUFFER listed = {0};
    KBN_EACH (url, link->urls)
        kbn_buffer_printf(&listed, "%s %d ", url->text, kind_of(self, url));
    bool starts_anew = enabled != self->enabled || !kbn_text_equal(self->listed, kbn_buffer_text(&listed));
    kbn_string_set(&self->listed, kbn_buffer_text(&listed));
    self->mesh = mesh;
    self->link = link;
    self->enabled = enabled;
    self->has_outbox =
        !kbn_mesh_is_direct_only(kbn_mesh_find_broker(mesh, link->key.to, NULL), link->key.from);
    if (starts_anew) {
        uv_timer_stop(self->timer);
        self->failure = (kbn_error){0};
        choose_run(self, 0);
    }
    configure_members(self);
}

/* The core asks once for all of the link's life, so the narrowest transport that it may take decides. */
static size_t max_in_flight(const void *context) {
    const selector *self = context;
    bool has_broker = self->has_outbox || kbn_urls_count(&self->link->urls, KBN_BROKER_SCHEMES);
    const kbn_link_transport *narrowest = &self->members[has_broker ? MQTT : DIRECT].transport;
    return narrowest->ops->max_in_flight(narrowest->self);
}

static bool send_frame(void *context, kbn_cursor frame) {
    const selector *self = context;
    if (self->in_use == NO_KIND)
        return false;
    const kbn_link_transport *transport = &self->members[self->in_use].transport;
    return transport->ops->send(transport->self, frame);
}

static void flush(void *context) {
    const selector *self = context;
    for (const member *each = self->members; each < self->members + KIND_COUNT; each++)
        each->transport.ops->flush(each->transport.self);
}

static void reconnect(void *context, const char *why) {
    const selector *self = context;
    if (self->in_use == NO_KIND)
        return;
    const kbn_link_transport *transport = &self->members[self->in_use].transport;
    transport->ops->reconnect(transport->self, why);
}

static const char *url(const void *context) {
    const selector *self = context;
    return url_of(self, self->in_use);
}

static const kbn_error *failure(const void *context) {
    const selector *self = context;
    if (url(self))
        return NULL;
    const kbn_error *present = failure_of(self, kind_of_run(self));
    if (present)
        return present;
    if (*self->failure.text)
        return &self->failure;
    return self->link->is_direct ? failure_of(self, DIRECT) : NULL;
}

static void close_selector(void *context) {
    selector *self = context;
    for (const member *each = self->members; each < self->members + KIND_COUNT; each++)
        each->transport.ops->close(each->transport.self);
    kbn_handle_free(self->timer);
    free(self->listed);
    free(self);
}

static kbn_link_events events_for(selector *self, transport_kind kind) {
    self->members[kind].selector = self;
    return (kbn_link_events){.connection_changed = on_connection_changed,
                             .frame = on_frame,
                             .exhausted = on_exhausted,
                             .context = &self->members[kind]};
}

kbn_link_transport kbn_link_selector_new(uv_loop_t *loop, kbn_direct_listener *listener,
                                         kbn_link_outbox outbox, kbn_link_events events) {
    static const kbn_link_ops ops = {
        .configure = configure,
        .max_in_flight = max_in_flight,
        .send = send_frame,
        .flush = flush,
        .reconnect = reconnect,
        .url = url,
        .failure = failure,
        .close = close_selector,
    };
    selector *self = kbn_alloc(1, sizeof *self);
    *self = (selector){.events = events,
                       .in_use = NO_KIND,
                       .timer = kbn_timer_new(loop, self),
                       .random = kbn_random_from_system()};
    self->members[DIRECT].transport = kbn_direct_transport_new(loop, listener, events_for(self, DIRECT));
    self->members[MQTT].transport = kbn_mqtt_transport_new(loop, outbox, events_for(self, MQTT));
    self->members[NATS].transport = kbn_nats_transport_new(loop, events_for(self, NATS));
    return (kbn_link_transport){.ops = &ops, .self = self};
}
