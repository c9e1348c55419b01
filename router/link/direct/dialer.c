#include "dialer.h"

#include <assert.h>

#include "kbn/base/clock.h"
#include "kbn/base/text.h"
#include "kbn/net/backoff.h"
#include "kbn/net/dns.h"
#include "kbn/net/handle.h"
#include "kbn/net/site_tls.h"

enum {
    STEADY_MS = 2000,           /* A connection that ends sooner does not reset the back-off. */
    METERED_REFUSAL_FACTOR = 6, /* Each refused attempt costs a whole handshake. */
};

struct kbn_direct_dialer {
    uv_loop_t *loop;
    kbn_direct_dialer_hooks hooks;
    kbn_arena arena;
    const char *description; /* of all that is copied from the link */
    kbn_urls urls;
    kbn_direct_call call;
    bool is_metered;
    SSL_CTX *tls;

    uv_timer_t *timer;
    kbn_backoff backoff;
    kbn_random random;
    bool is_held, is_due;
    size_t url, address_index, address_count; /* where it is connected, or tries next */
    kbn_dns_watch *lookup;
    kbn_direct_connection *connection;
    int64_t opened_ms;
};

static void attempt(uv_timer_t *timer);

/* Ends the connection or the attempt, and returns whether it was open. */
static bool drop(kbn_direct_dialer *self) {
    bool was_open = kbn_direct_connection_is_open(self->connection);
    if (was_open && kbn_steady_ms() - self->opened_ms >= STEADY_MS)
        kbn_backoff_reset(&self->backoff);
    if (self->connection)
        self->call.rtt_ms = kbn_direct_connection_rtt_ms(self->connection);
    kbn_dns_watch_stop(self->lookup);
    kbn_direct_connection_close(self->connection);
    self->lookup = NULL;
    self->connection = NULL;
    return was_open;
}

static void give_up(kbn_direct_dialer *self, kbn_direct_end end, kbn_error why, bool leaves_url) {
    kbn_error_prefix(&why, "%s", kbn_direct_dialer_url(self));
    if (!drop(self))
        leaves_url |= ++self->address_index >= self->address_count;
    if (leaves_url) {
        self->address_index = 0;
        self->url = (self->url + 1) % self->urls.count;
    }
    bool is_mid_round = leaves_url ? self->url > 0 : !self->opened_ms;
    int64_t wait_ms =
        is_mid_round ? KBN_BACKOFF_FIRST_MS : kbn_backoff_next_ms(&self->backoff, &self->random);
    if (self->is_metered && why.fault == KBN_FAULT_DENIED)
        wait_ms *= METERED_REFUSAL_FACTOR;
    kbn_timer_set(self->timer, attempt, wait_ms);
    self->hooks.ended(self->hooks.context, end, &why, leaves_url && self->url == 0);
}

static kbn_error unavailable(const char *why) {
    kbn_error err;
    kbn_error_set(&err, KBN_FAULT_UNAVAILABLE, "%s", why);
    return err;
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
    self->address_count = addresses ? addresses->count : 0;
    if (!addresses) {
        give_up(self, KBN_DIRECT_LOST, unavailable(not_found->text), false);
        return;
    }
    self->call.address = addresses->items[self->address_index % addresses->count];
    drop(self);
    uv_timer_stop(self->timer);
    kbn_direct_connection_hooks hooks = {
        .opened = on_opened, .frame = on_frame, .ended = on_ended, .context = self};
    kbn_error err;
    if (!(self->connection = kbn_direct_connection_dial(self->loop, self->tls, &self->call, hooks, &err)))
        give_up(self, KBN_DIRECT_LOST, unavailable(err.text), false);
}

static void on_lookup_overdue(uv_timer_t *timer) {
    kbn_direct_dialer *self = timer->data;
    give_up(self, KBN_DIRECT_LOST, unavailable("no answer from DNS"), true);
}

static void attempt(uv_timer_t *timer) {
    kbn_direct_dialer *self = timer->data;
    assert(!self->lookup && !self->connection);
    self->is_due = self->is_held;
    if (self->is_held)
        return;
    self->opened_ms = 0;
    self->lookup = kbn_dns_watch_start(self->loop, self->urls.items[self->url].endpoint, on_addresses, self);
    kbn_timer_set(timer, on_lookup_overdue, 2 * (KBN_DIRECT_HANDSHAKE_MS + self->call.rtt_ms));
}

void kbn_direct_dialer_hold(kbn_direct_dialer *self, bool is_held) {
    self->is_held = is_held;
    if (self->is_due && !is_held) {
        self->is_due = false;
        kbn_timer_set(self->timer, attempt, kbn_backoff_next_ms(&self->backoff, &self->random));
    }
}

void kbn_direct_dialer_hang_up(kbn_direct_dialer *self) {
    drop(self);
    self->backoff = (kbn_backoff){0};
    kbn_timer_set(self->timer, attempt, KBN_BACKOFF_FIRST_MS);
}

void kbn_direct_dialer_move_on(kbn_direct_dialer *self, const char *why) {
    assert(kbn_direct_connection_is_open(self->connection));
    give_up(self, KBN_DIRECT_LOST, unavailable(why), true);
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
    *self = (kbn_direct_dialer){.loop = loop,
                                .hooks = hooks,
                                .is_metered = link->metered,
                                .timer = kbn_timer_new(loop, self),
                                .random = kbn_random_from_system()};
    kbn_arena *arena = &self->arena;
    KBN_AUTO_BUFFER description = {0};
    describe(link, &description);
    self->description = kbn_arena_strdup(arena, description.data);
    self->call = (kbn_direct_call){
        .source = kbn_arena_strdup(arena, link->source),
        .site = kbn_arena_strdup(arena, link->key.to),
        .greeting = {.link = kbn_arena_strdup(arena, link->key.name), .is_trial = target.is_trial}};
    self->urls.items = kbn_arena_alloc(arena, link->urls.count, sizeof(kbn_url));
    KBN_EACH (url, link->urls)
        if (url->scheme == KBN_KBNS)
            self->urls.items[self->urls.count++] =
                kbn_url_with_host(url, kbn_arena_strdup(arena, url->endpoint.host), arena);
    assert(self->urls.count);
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
    return self->urls.items[self->url].text;
}
