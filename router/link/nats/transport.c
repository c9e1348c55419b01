#include "kbn/base/log.h"
#include "kbn/net/nats.h"
#include "kbn/net/nats_subject.h"
#include "kbn/router/link/nats.h"

/* A server queues 64 MB for a client, and all links into a site share that for its inbox. */
enum { INBOX_FRAMES = 800, MIN_FRAMES_IN_FLIGHT = 16, SID_OUTBOX = 1 };

typedef struct {
    uv_loop_t *loop;
    kbn_link_events events;
    const kbn_mesh_link *link; /* It is NULL before the first configure(). */
    size_t max_in_flight;
    kbn_nats *nats;
    bool is_up;
    bool was_denied; /* on this connection */
    kbn_buffer inbox, outbox;
} transport;

static void set_up(transport *self, bool is_up) {
    bool has_changed = self->is_up != is_up;
    self->is_up = is_up;
    if (has_changed)
        self->events.connection_changed(self->events.context, &self->link->key);
}

static void on_up(void *context) {
    transport *self = context;
    self->was_denied = false;
    kbn_nats_subscribe(self->nats, self->outbox.data, NULL, SID_OUTBOX);
    set_up(self, true);
}

static void on_down(void *context, const kbn_error *err) {
    (void)err;
    transport *self = context;
    set_up(self, false);
    if (self->events.exhausted && kbn_nats_is_exhausted(self->nats))
        self->events.exhausted(self->events.context, &self->link->key);
}

static void on_message(void *context, const kbn_nats_message *message) {
    const transport *self = context;
    self->events.frame(self->events.context, self->link->key.to, message->payload);
}

static void on_denied(void *context, kbn_nats_violation violation, const char *subject) {
    transport *self = context;
    if (violation != KBN_NATS_PUBLISH_DENIED || self->was_denied)
        return;
    self->was_denied = true;
    kbn_log_warning("%s: %s does not let this router publish on %.200s; permit that there",
                    kbn_link_describe(&self->link->key).text, kbn_nats_url(self->nats), subject);
}

static void name_subjects(transport *self, const kbn_link_key *key) {
    KBN_AUTO_BUFFER inbox = {0}, outbox = {0};
    kbn_inbox_topic(key, &inbox);
    kbn_outbox_topic(&(kbn_link_key){.from = key->to, .to = key->from, .name = key->name}, &outbox);
    /* Names are percent-encoded in these topics, so both have a subject. */
    kbn_nats_subject_of(inbox.data, &self->inbox, NULL);
    kbn_nats_subject_of(outbox.data, &self->outbox, NULL);
}

static void configure(void *context, const kbn_mesh *mesh, const kbn_mesh_link *link, bool enabled) {
    transport *self = context;
    if (!self->link)
        name_subjects(self, &link->key);
    const kbn_mesh_broker *far = kbn_mesh_find_broker(mesh, link->key.to, NULL);
    self->link = link;
    self->max_in_flight = KBN_MAX(INBOX_FRAMES / KBN_MAX(far->links.count, 1), MIN_FRAMES_IN_FLIGHT);
    KBN_AUTO_FREE char *name = kbn_format("kbn-link-%s", link->key.from);
    KBN_AUTO_FREE char *log_as = kbn_strdup(kbn_link_describe(&link->key).text);
    kbn_nats_target target = {.urls = link->urls,
                              .name = name,
                              .log_as = log_as,
                              .source = link->source,
                              .metered = link->metered,
                              .login = kbn_mesh_login(mesh, far)};
    bool dials = enabled && !far->dial_only && kbn_urls_are_nats(&link->urls);
    if (dials && kbn_nats_has_target(self->nats, &target))
        return;
    kbn_nats_close(self->nats);
    kbn_nats_hooks hooks = {
        .up = on_up, .down = on_down, .message = on_message, .denied = on_denied, .context = self};
    self->nats = dials ? kbn_nats_open(self->loop, &target, hooks) : NULL;
    set_up(self, false);
}

static size_t max_in_flight(const void *self) {
    return ((const transport *)self)->max_in_flight;
}

static bool send_frame(void *context, kbn_cursor frame) {
    const transport *self = context;
    return self->is_up &&
           kbn_nats_publish(self->nats, &(kbn_nats_message){.subject = self->inbox.data, .payload = frame},
                            NULL);
}

static void flush(void *context) {
    const transport *self = context;
    if (self->nats)
        kbn_nats_flush(self->nats);
}

static void reconnect(void *context, const char *why) {
    kbn_nats_reconnect(((const transport *)context)->nats, why);
}

static const char *url(const void *context) {
    const transport *self = context;
    return self->is_up ? kbn_nats_url(self->nats) : NULL;
}

static const kbn_error *failure(const void *context) {
    return kbn_nats_failure(((const transport *)context)->nats);
}

static void close_transport(void *context) {
    transport *self = context;
    kbn_nats_close(self->nats);
    kbn_buffer_free(&self->inbox);
    kbn_buffer_free(&self->outbox);
    free(self);
}

kbn_link_transport kbn_nats_transport_new(uv_loop_t *loop, kbn_link_events events) {
    static const kbn_link_ops ops = {
        .configure = configure,
        .max_in_flight = max_in_flight,
        .send = send_frame,
        .flush = flush,
        .reconnect = reconnect,
        .url = url,
        .failure = failure,
        .close = close_transport,
    };
    transport *self = kbn_alloc(1, sizeof *self);
    *self = (transport){.loop = loop, .events = events};
    return (kbn_link_transport){.ops = &ops, .self = self};
}
