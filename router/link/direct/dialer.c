#include "dialer.h"

#include <assert.h>

#include "kbn/base/clock.h"
#include "kbn/base/text.h"
#include "kbn/net/handle.h"
#include "kbn/net/redial.h"
#include "kbn/net/site_tls.h"

struct kbn_direct_dialer {
    uv_loop_t *loop;
    kbn_direct_dialer_hooks hooks;
    kbn_arena arena;
    const char *description; /* of all that is copied from the link */
    kbn_direct_call call;
    SSL_CTX *tls;

    uv_timer_t *timer;
    kbn_redial redial;
    bool is_held, is_due;
    kbn_dns_watch *lookup;
    kbn_direct_connection *connection;
    int64_t opened_ms;
};

static void attempt(uv_timer_t *timer);

/* Ends the connection or the attempt. */
static void drop(kbn_direct_dialer *self) {
    if (self->connection)
        self->call.rtt_ms = kbn_direct_connection_rtt_ms(self->connection);
    kbn_dns_watch_stop(self->lookup);
    kbn_direct_connection_close(self->connection);
    self->lookup = NULL;
    self->connection = NULL;
}

static void give_up(kbn_direct_dialer *self, kbn_direct_end end, kbn_error why, bool leaves_url) {
    kbn_error_prefix(&why, "%s", kbn_direct_dialer_url(self));
    kbn_redial_end ended = {.was_up = kbn_direct_connection_is_open(self->connection),
                            .lasted_ms = kbn_steady_ms() - self->opened_ms,
                            .is_refused = why.fault == KBN_FAULT_DENIED,
                            .leaves_url = leaves_url};
    drop(self);
    kbn_timer_set(self->timer, attempt, kbn_redial_advance(&self->redial, ended));
    self->hooks.ended(self->hooks.context, end, &why, self->redial.is_exhausted);
}

static void on_opened(void *context) {
    kbn_direct_dialer *self = context;
    self->opened_ms = kbn_steady_ms();
    self->hooks.opened(self->hooks.context);
}

static void on_frame(void *context, kbn_cursor frame) {
    const kbn_direct_dialer *self = context;
    self->hooks.frame(self->hooks.context, frame);
}

static void on_ended(void *context, kbn_direct_end end, const kbn_error *why) {
    give_up(context, end, *why, false);
}

static void on_addresses(void *context, const kbn_addresses *addresses, const kbn_error *not_found) {
    kbn_direct_dialer *self = context;
    if (!addresses) {
        give_up(self, KBN_DIRECT_LOST, kbn_unavailable(not_found->text), true);
        return;
    }
    self->call.address = kbn_redial_choose(&self->redial, addresses);
    drop(self);
    uv_timer_stop(self->timer);
    kbn_direct_connection_hooks hooks = {
        .opened = on_opened, .frame = on_frame, .ended = on_ended, .context = self};
    kbn_error err;
    if (!(self->connection = kbn_direct_connection_dial(self->loop, self->tls, &self->call, hooks, &err)))
        give_up(self, KBN_DIRECT_LOST, kbn_unavailable(err.text), false);
}

static void on_lookup_overdue(uv_timer_t *timer) {
    kbn_direct_dialer *self = timer->data;
    give_up(self, KBN_DIRECT_LOST, kbn_unavailable("no answer from DNS"), true);
}

static void attempt(uv_timer_t *timer) {
    kbn_direct_dialer *self = timer->data;
    assert(!self->lookup && !self->connection);
    self->is_due = self->is_held;
    if (self->is_held)
        return;
    self->lookup =
        kbn_dns_watch_start(self->loop, kbn_redial_url(&self->redial)->endpoint, on_addresses, self);
    kbn_timer_set(timer, on_lookup_overdue, 2 * (KBN_DIRECT_HANDSHAKE_MS + self->call.rtt_ms));
}

void kbn_direct_dialer_hold(kbn_direct_dialer *self, bool is_held) {
    self->is_held = is_held;
    if (self->is_due && !is_held) {
        self->is_due = false;
        kbn_timer_set(self->timer, attempt, kbn_backoff_next_ms(&self->redial.backoff, &self->redial.random));
    }
}

void kbn_direct_dialer_hang_up(kbn_direct_dialer *self) {
    drop(self);
    kbn_backoff_reset(&self->redial.backoff);
    kbn_timer_set(self->timer, attempt, KBN_BACKOFF_FIRST_MS);
}

void kbn_direct_dialer_move_on(kbn_direct_dialer *self, const char *why) {
    assert(kbn_direct_connection_is_open(self->connection));
    give_up(self, KBN_DIRECT_LOST, kbn_unavailable(why), true);
}

static void describe(const kbn_mesh_link *link, kbn_buffer *out) {
    kbn_buffer_printf(out, "%d %s", link->metered, link->source ? link->source : "");
    KBN_EACH (url, link->urls)
        if (url->scheme == KBN_KBNS)
            kbn_buffer_printf(out, " %s", url->text);
}

static void take_tls(kbn_direct_dialer *self, SSL_CTX *tls) {
    SSL_CTX_up_ref(tls);
    SSL_CTX_free(self->tls);
    self->tls = tls;
}

kbn_direct_dialer *kbn_direct_dialer_open(uv_loop_t *loop, kbn_direct_target target,
                                          kbn_direct_dialer_hooks hooks) {
    const kbn_mesh_link *link = target.link;
    kbn_direct_dialer *self = kbn_alloc(1, sizeof *self);
    *self = (kbn_direct_dialer){.loop = loop, .hooks = hooks, .timer = kbn_timer_new(loop, self)};
    kbn_arena *arena = &self->arena;
    KBN_AUTO_BUFFER description = {0};
    describe(link, &description);
    self->description = kbn_arena_strdup(arena, description.data);
    self->call = (kbn_direct_call){
        .source = kbn_arena_strdup(arena, link->source),
        .site = kbn_arena_strdup(arena, link->key.to),
        .greeting = {.link = kbn_arena_strdup(arena, link->key.name), .is_trial = target.is_trial}};
    self->redial = (kbn_redial){.urls = kbn_urls_copy(&link->urls, KBN_SCHEME_BIT(KBN_KBNS), arena),
                                .is_metered = link->metered,
                                .random = kbn_random_from_system()};
    take_tls(self, target.tls);
    kbn_timer_set(self->timer, attempt, 0);
    return self;
}

bool kbn_direct_dialer_retarget(kbn_direct_dialer *self, kbn_direct_target target) {
    KBN_AUTO_BUFFER description = {0};
    describe(target.link, &description);
    if (!kbn_text_equal(description.data, self->description) ||
        !kbn_site_tls_trusts_alike(self->tls, target.tls))
        return false;
    take_tls(self, target.tls);
    return true;
}

void kbn_direct_dialer_close(kbn_direct_dialer *self) {
    if (!self)
        return;
    drop(self);
    kbn_handle_free(self->timer);
    SSL_CTX_free(self->tls);
    kbn_arena_free(&self->arena);
    free(self);
}

kbn_direct_connection *kbn_direct_dialer_connection(const kbn_direct_dialer *self) {
    return self && kbn_direct_connection_is_open(self->connection) ? self->connection : NULL;
}

const char *kbn_direct_dialer_url(const kbn_direct_dialer *self) {
    return kbn_redial_url(&self->redial)->text;
}
