/* Chooses between the connection that this site has dialled and the one that the neighbour has. */
#include <string.h>

#include "dialer.h"
#include "kbn/base/log.h"
#include "kbn/base/text.h"
#include "listener.h"

typedef struct {
    uv_loop_t *loop;
    kbn_direct_listener *listener;
    kbn_link_events events;
    const kbn_mesh_link *link; /* It is NULL before the first configure(). */
    kbn_uuid id;
    bool enabled;
    kbn_direct_dialer *dialer; /* It is NULL if this site does not dial. */
    kbn_direct_incoming incoming;
    bool is_dialled; /* The connection in use is the dialer's. */
    kbn_direct_connection *in_use;
    bool has_failed;
    kbn_error failure; /* the latest, until it is connected */
} transport;

/* If both ends of a link that shares its connection have dialled at once, they keep the same one. */
static bool gives_way(const transport *self) {
    return self->link->shares_connection && strcmp(self->link->key.from, self->link->key.to) > 0;
}

static const char *url(const void *context) {
    const transport *self = context;
    if (!self->in_use)
        return NULL;
    return self->is_dialled ? kbn_direct_dialer_url(self->dialer) : self->incoming.url;
}

/* It follows each change of either connection, before another can take the address of one that has ended. */
static void choose_connection(transport *self) {
    if (self->dialer) {
        if (self->incoming.connection && gives_way(self))
            kbn_direct_dialer_hang_up(self->dialer);
        kbn_direct_dialer_hold(self->dialer, self->incoming.connection && self->link->shares_connection);
    }
    kbn_direct_connection *dialled = kbn_direct_dialer_connection(self->dialer), *former = self->in_use;
    self->is_dialled = dialled;
    self->in_use = dialled || !self->enabled ? dialled : self->incoming.connection;
    if (self->in_use == former)
        return;
    if (self->in_use)
        kbn_log_info("%s: connected %s %s", kbn_link_describe(&self->link->key).text, dialled ? "to" : "from",
                     url(self));
    self->events.connection_changed(self->events.context, &self->link->key);
}

static void on_incoming_changed(void *context) {
    choose_connection(context);
}

static void on_opened(void *context) {
    transport *self = context;
    self->failure = (kbn_error){0};
    self->has_failed = false;
    choose_connection(self);
}

static void on_frame(void *context, kbn_cursor frame) {
    const transport *self = context;
    self->events.frame(self->events.context, self->link->key.to, frame);
}

static void on_ended(void *context, kbn_direct_end end, const kbn_error *why, bool is_exhausted) {
    transport *self = context;
    const kbn_link_key *key = &self->link->key;
    if (end == KBN_DIRECT_REJECTED && self->is_dialled)
        kbn_direct_listener_count_rejection(self->listener);
    if (!kbn_text_equal(self->failure.text, why->text))
        kbn_log_warning("%s: %s; trying again", kbn_link_describe(key).text, why->text);
    self->failure = *why;
    self->has_failed = true;
    choose_connection(self);
    if (is_exhausted && self->events.exhausted)
        self->events.exhausted(self->events.context, key);
}

static void close_dialer(transport *self) {
    kbn_direct_dialer *dialer = self->dialer;
    self->dialer = NULL;
    self->has_failed = false;
    choose_connection(self);
    kbn_direct_dialer_close(dialer);
}

static void configure(void *context, const kbn_mesh *mesh, const kbn_mesh_link *link, bool enabled) {
    transport *self = context;
    if (!self->link) {
        self->id = kbn_link_id(&link->key);
        kbn_direct_listener_watch(self->listener, self->id, &self->incoming);
    }
    self->link = link;
    self->enabled = enabled;
    kbn_direct_target target = {.link = link, .tls = kbn_direct_listener_tls(self->listener)};
    bool dials = enabled && kbn_urls_count(&link->urls, KBN_SCHEME_BIT(KBN_KBNS)) &&
                 !kbn_mesh_find_broker(mesh, link->key.to, NULL)->dial_only;
    if (self->dialer && !(dials && kbn_direct_dialer_retarget(self->dialer, target)))
        close_dialer(self);
    if (dials && !self->dialer)
        self->dialer = kbn_direct_dialer_open(
            self->loop, target,
            (kbn_direct_dialer_hooks){
                .opened = on_opened, .frame = on_frame, .ended = on_ended, .context = self});
    choose_connection(self);
}

/* TCP drops nothing, so the core's own window is the only limit. */
static size_t max_in_flight(const void *self) {
    (void)self;
    return SIZE_MAX;
}

static bool send_frame(void *context, kbn_cursor frame) {
    const transport *self = context;
    return self->in_use && kbn_direct_connection_send(self->in_use, frame);
}

static void flush(void *context) {
    const transport *self = context;
    kbn_direct_connection_flush(kbn_direct_dialer_connection(self->dialer));
    kbn_direct_connection_flush(self->incoming.connection);
}

static void reconnect(void *context, const char *why) {
    transport *self = context;
    if (self->is_dialled) {
        kbn_direct_dialer_move_on(self->dialer, why);
    } else if (self->in_use) {
        kbn_log_warning("%s: %s: %s; closing it", kbn_link_describe(&self->link->key).text, url(self), why);
        kbn_direct_listener_hang_up(self->listener, self->id);
    }
}

static const kbn_error *failure(const void *context) {
    static const kbn_error waiting = {
        .fault = KBN_FAULT_UNAVAILABLE,
        .text =
            "the router there has not connected; check that it runs, and can reach this site's router_port"};
    const transport *self = context;
    if (self->in_use || !self->enabled)
        return NULL;
    if (self->dialer)
        return self->has_failed ? &self->failure : NULL;
    const kbn_error *deaf = kbn_direct_listener_failure(self->listener);
    if (deaf)
        return deaf;
    return *self->incoming.refusal.text ? &self->incoming.refusal : &waiting;
}

static void close_transport(void *context) {
    transport *self = context;
    kbn_direct_listener_unwatch(self->listener, self->id);
    kbn_direct_dialer_close(self->dialer);
    free(self);
}

kbn_link_transport kbn_direct_transport_new(uv_loop_t *loop, kbn_direct_listener *listener,
                                            kbn_link_events events) {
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
    *self = (transport){.loop = loop,
                        .listener = listener,
                        .events = events,
                        .incoming = {.changed = on_incoming_changed, .context = self}};
    return (kbn_link_transport){.ops = &ops, .self = self};
}
