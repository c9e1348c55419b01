/* The client's I/O, and nothing else. */
#include "kbn/base/clock.h"
#include "kbn/base/log.h"
#include "kbn/base/text.h"
#include "kbn/net/handle.h"
#include "kbn/net/nats.h"
#include "kbn/net/redial.h"
#include "kbn/net/socket.h"
#include "kbn/net/tcp.h"
#include "nats/secrets.h"

enum {
    /* A server that sends no greeting for this long may be waiting for TLS, for 2 s by default. */
    GREETING_MS = 500,
    TICK_MS = 1000,
    READ_BYTES = 256 << 10,
    TURN_BYTES = 4 << 20,
};

typedef enum { IDLE, ESTABLISHING, AWAITING_GREETING, TALKING } connection_phase;

typedef struct {
    uv_loop_t *loop;
    kbn_nats *client;
    kbn_nats_target target;
    kbn_arena arena;
    char *description; /* It is the same for targets that mean the same. */
    uv_timer_t *timer;
    kbn_redial redial;
    kbn_error failure; /* Its text is empty unless the latest attempt has failed. */
    bool paused;
    int64_t grace_ms;
    bool guess_failed; /* The latest attempt began TLS for want of a greeting, and got nowhere. */

    kbn_address address; /* of the connection, or of the latest attempt */
    connection_phase phase;
    kbn_dns_watch *lookup;
    kbn_socket *socket;
    uv_poll_t *poll;
    int events;
    bool has_tls;
    int64_t up_ms;     /* It is 0 until the server has accepted the login. */
    size_t in_transit; /* at the latest tick */
    bool has_waited;   /* Since then, a write has had to wait and has gone on. */
    kbn_socket_status reading, writing;
    kbn_error write_failure;
} connection;

static void attempt(uv_timer_t *timer);
static void on_ready(uv_poll_t *poll, int status, int events);
static void on_tick(uv_timer_t *timer);

static void watch(connection *self, int events) {
    if (events != self->events)
        uv_poll_start(self->poll, events, on_ready);
    self->events = events;
}

static void follow_round_trip(connection *self) {
    kbn_tcp_facts facts = kbn_tcp_facts_of(kbn_socket_descriptor(self->socket));
    if (facts.established)
        self->grace_ms = KBN_ROUND_TRIPS_OF_GRACE * facts.rtt_ms;
}

/* ---- Ending a connection ---- */

static void hang_up(connection *self) {
    kbn_dns_watch_stop(self->lookup);
    kbn_handle_free(self->poll);
    kbn_socket_close(self->socket);
    self->lookup = NULL;
    self->poll = NULL;
    self->socket = NULL;
    self->events = 0;
    self->phase = IDLE;
    self->has_tls = false;
    self->up_ms = 0;
}

static void give_up(connection *self, kbn_error err, bool leaves_url) {
    kbn_redial_end end = {.was_up = kbn_nats_is_up(self->client),
                          .lasted_ms = self->up_ms ? kbn_steady_ms() - self->up_ms : 0,
                          .is_refused = err.fault == KBN_FAULT_DENIED,
                          .leaves_url = leaves_url};
    kbn_error_prefix(&err, "%s", kbn_redial_url(&self->redial)->text);
    self->guess_failed = self->has_tls && !kbn_nats_nonce(self->client) && !end.is_refused;
    hang_up(self);
    kbn_timer_set(self->timer, attempt, kbn_redial_advance(&self->redial, end));
    if (self->target.log_as && !kbn_text_equal(self->failure.text, err.text))
        kbn_log_warning("%s: %s; trying again", self->target.log_as, err.text);
    self->failure = err;
    kbn_nats_end(self->client, &err);
}

/* ---- Making one ---- */

static void on_overdue(uv_timer_t *timer) {
    connection *self = timer->data;
    give_up(self, kbn_unavailable(self->lookup ? "no answer from DNS" : "no answer"), self->lookup != NULL);
}

static void await(connection *self, int events) {
    watch(self, events);
    kbn_timer_set(self->timer, on_overdue, KBN_NATS_CONNECT_MS + self->grace_ms);
}

static void on_addresses(void *context, const kbn_addresses *addresses, const kbn_error *not_found) {
    connection *self = context;
    if (!addresses) {
        give_up(self, kbn_unavailable(not_found->text), true);
        return;
    }
    self->address = kbn_redial_choose(&self->redial, addresses);
    hang_up(self);
    kbn_error err;
    if (!(self->socket = kbn_socket_dial(&self->address, self->target.source, NULL, NULL, &err))) {
        give_up(self, err, false);
        return;
    }
    self->poll = kbn_poll_new(self->loop, kbn_socket_descriptor(self->socket), self);
    self->phase = ESTABLISHING;
    await(self, UV_WRITABLE);
}

static void attempt(uv_timer_t *timer) {
    connection *self = timer->data;
    self->lookup =
        kbn_dns_watch_start(self->loop, kbn_redial_url(&self->redial)->endpoint, on_addresses, self);
    kbn_timer_set(timer, on_overdue, KBN_NATS_CONNECT_MS + self->grace_ms);
}

static bool start_tls(connection *self, kbn_error *err) {
    if (!kbn_socket_start_tls(self->socket, &self->target.login, kbn_redial_url(&self->redial)->endpoint.host,
                              err))
        return false;
    self->has_tls = true;
    self->phase = ESTABLISHING;
    await(self, UV_WRITABLE);
    return true;
}

static bool log_in(connection *self, kbn_error *err) {
    KBN_AUTO(kbn_arena_free) kbn_arena secrets = {0};
    kbn_nats_connect connect = {.name = self->target.name, .keep_alive_ms = KBN_NATS_KEEP_ALIVE_MS};
    if (self->target.metered)
        connect.keep_alive_ms = KBN_NATS_METERED_KEEP_ALIVE_MS;
    if (!kbn_nats_secrets_read(&self->target.login, kbn_nats_nonce(self->client), &secrets, &connect, err)) {
        err->fault = KBN_FAULT_DENIED;
        return false;
    }
    kbn_nats_log_in(self->client, &connect, kbn_steady_ms());
    self->phase = TALKING;
    self->reading = KBN_SOCKET_WANTS_READ;
    self->writing = KBN_SOCKET_DONE;
    watch(self, UV_READABLE);
    kbn_timer_set(self->timer, on_tick, TICK_MS);
    return true;
}

/* Anybody on the way could strike TLS from the greeting, but nobody is on the way to a loopback address. */
static bool answer_greeting(connection *self, kbn_error *err) {
    const kbn_nats_server *server = kbn_nats_server_of(self->client);
    const kbn_login *login = &self->target.login;
    bool insists = login->ca_file || login->tls_certificate;
    bool has_secret = login->username || login->nats_token_file || login->credentials_file;
    if (!self->has_tls && (server->requires_tls || (server->offers_tls && insists)))
        return start_tls(self, err);
    if (!self->has_tls && insists && (has_secret || !kbn_address_is_loopback(&self->address)))
        return kbn_fail_as(
            err, KBN_FAULT_DENIED,
            "the server offers no TLS; give it a certificate, or set ca_file and tls_certificate "
            "only for the brokers that have TLS");
    return log_in(self, err);
}

static bool read_some(connection *self, kbn_error *err) {
    uint8_t room[READ_BYTES];
    size_t total = 0;
    do {
        size_t size = 0;
        self->reading = kbn_socket_read(self->socket, room, sizeof room, &size, err);
        total += size;
        /* An -ERR says more than the end of the input behind it, so its error replaces that one. */
        if (!kbn_nats_receive(self->client, kbn_cursor_over(room, size), kbn_steady_ms(), err))
            return false;
    } while (self->reading == KBN_SOCKET_DONE && total < TURN_BYTES);
    return self->reading != KBN_SOCKET_FAILED;
}

static bool read_greeting(connection *self, kbn_error *err) {
    return read_some(self, err) && (!kbn_nats_nonce(self->client) || answer_greeting(self, err));
}

static void on_no_greeting(uv_timer_t *timer) {
    connection *self = timer->data;
    kbn_error err;
    /* The greeting may have come while this process was held up. */
    if (!read_greeting(self, &err) || (self->phase == AWAITING_GREETING && !start_tls(self, &err)))
        give_up(self, err, false);
}

static bool establish(connection *self, kbn_error *err) {
    follow_round_trip(self);
    kbn_socket_status status = kbn_socket_establish(self->socket, err);
    if (status == KBN_SOCKET_FAILED) {
        if (self->has_tls && !kbn_nats_nonce(self->client) && !kbn_socket_has_heard_tls(self->socket))
            *err = kbn_unavailable("no greeting has come; check that a NATS server listens there");
        return false;
    }
    if (status != KBN_SOCKET_DONE) {
        await(self, status == KBN_SOCKET_WANTS_READ ? UV_READABLE : UV_WRITABLE);
        return true;
    }
    if (kbn_nats_nonce(self->client))
        return log_in(self, err);
    self->phase = AWAITING_GREETING;
    await(self, UV_READABLE);
    /* A server that is only slow gets its full time at every other attempt. */
    if (!self->has_tls && !self->guess_failed)
        kbn_timer_set(self->timer, on_no_greeting, GREETING_MS + self->grace_ms / KBN_ROUND_TRIPS_OF_GRACE);
    /* TLS may have read the greeting ahead. */
    return read_greeting(self, err);
}

/* ---- Using it ---- */

static bool serve(connection *self, kbn_error *err) {
    if (self->paused)
        kbn_nats_excuse_silence(self->client, kbn_steady_ms());
    else if (!read_some(self, err))
        return false;
    if (!self->up_ms && kbn_nats_is_up(self->client)) {
        self->up_ms = kbn_steady_ms();
        self->failure = (kbn_error){0};
        if (self->target.log_as)
            kbn_log_info("%s: connected to %s", self->target.log_as, kbn_redial_url(&self->redial)->text);
    }
    if (self->writing != KBN_SOCKET_FAILED)
        return true;
    *err = self->write_failure;
    return false;
}

static bool go_on(connection *self, bool has_input, kbn_error *err) {
    if (self->phase == ESTABLISHING)
        return establish(self, err);
    if (self->phase == AWAITING_GREETING)
        return read_greeting(self, err);
    /* Only a flush writes, and it asks again if it needs room. */
    watch(self, self->paused ? 0 : UV_READABLE);
    /* On a slow line, even one record of TLS takes long. */
    if (has_input)
        kbn_nats_excuse_silence(self->client, kbn_steady_ms());
    return (!has_input && self->reading == KBN_SOCKET_WANTS_READ) || serve(self, err);
}

static void on_ready(uv_poll_t *poll, int status, int events) {
    connection *self = poll->data;
    /* At an error libuv stops polling, and the socket's next call gives the cause. */
    if (status < 0)
        self->events = 0;
    kbn_error err;
    if (!go_on(self, status < 0 || events & UV_READABLE, &err))
        give_up(self, err, false);
}

/* It reads before it judges, since the answer may have come while this process was held up. */
static void on_tick(uv_timer_t *timer) {
    connection *self = timer->data;
    follow_round_trip(self);
    size_t in_transit = kbn_socket_in_transit(self->socket);
    /* A ping may be waiting behind bytes that are still moving. */
    if (in_transit && (in_transit < self->in_transit || self->has_waited))
        kbn_nats_excuse_silence(self->client, kbn_steady_ms());
    self->in_transit = in_transit;
    self->has_waited = false;
    kbn_timer_set(timer, on_tick, TICK_MS);
    kbn_error err;
    if (!serve(self, &err) || !kbn_nats_tick(self->client, kbn_steady_ms(), self->grace_ms, &err))
        give_up(self, err, false);
}

void kbn_nats_flush(kbn_nats *nats) {
    connection *self = kbn_nats_io(nats);
    self->paused = false;
    if (self->phase != TALKING || self->writing == KBN_SOCKET_FAILED)
        return;
    kbn_cursor bytes = kbn_nats_output(nats);
    if (kbn_cursor_left(bytes)) {
        size_t size = 0;
        bool was_full = self->writing == KBN_SOCKET_WANTS_WRITE;
        self->writing = kbn_socket_write(self->socket, bytes, &size, &self->write_failure);
        self->has_waited |= was_full && size;
        kbn_nats_written(nats, size);
    }
    /* TLS may hold unread bytes, which polling would not show. A writable socket then wakes the loop. */
    bool wake = self->writing == KBN_SOCKET_WANTS_WRITE || self->reading != KBN_SOCKET_WANTS_READ;
    watch(self, UV_READABLE | (wake ? UV_WRITABLE : 0));
    /* The tick gives up, once it has read the server's last words. */
    if (self->writing == KBN_SOCKET_FAILED)
        kbn_timer_set(self->timer, on_tick, 0);
}

void kbn_nats_pause(kbn_nats *nats) {
    connection *self = kbn_nats_io(nats);
    if (!kbn_nats_is_up(nats))
        return;
    self->paused = true;
    watch(self, self->writing == KBN_SOCKET_WANTS_WRITE ? UV_WRITABLE : 0);
}

void kbn_nats_reconnect(kbn_nats *nats, const char *why) {
    if (kbn_nats_is_up(nats))
        give_up(kbn_nats_io(nats), kbn_unavailable(why), true);
}

/* ---- Its life ---- */

static char *describe(const kbn_nats_target *target) {
    const kbn_login *login = &target->login;
    const char *texts[] = {target->name,           target->source,         login->username, login->password,
                           login->password_file,   login->nats_token_file, login->ca_file,  login->tls_key,
                           login->tls_certificate, login->credentials_file};
    KBN_AUTO_BUFFER out = {0};
    for (size_t i = 0; i < KBN_COUNT(texts); i++)
        kbn_buffer_add_json(&out, texts[i]);
    KBN_EACH (url, target->urls)
        if (url->scheme == KBN_NATS)
            kbn_buffer_printf(&out, "%s %u ", url->endpoint.host, url->endpoint.port);
    return kbn_format("%s%d", out.data, target->metered);
}

static kbn_nats_target copy_target(const kbn_nats_target *target, kbn_arena *arena) {
    kbn_nats_target copy = *target;
    copy.urls = kbn_urls_copy(&target->urls, KBN_SCHEME_BIT(KBN_NATS), arena);
    copy.name = kbn_arena_strdup(arena, target->name);
    copy.log_as = kbn_arena_strdup(arena, target->log_as);
    copy.source = kbn_arena_strdup(arena, target->source);
    copy.login = kbn_login_copy(&target->login, arena);
    return copy;
}

kbn_nats *kbn_nats_open(uv_loop_t *loop, const kbn_nats_target *target, kbn_nats_hooks hooks) {
    connection *self = kbn_alloc(1, sizeof *self);
    *self = (connection){.loop = loop,
                         .client = kbn_nats_new(hooks, self),
                         .description = describe(target),
                         .timer = kbn_timer_new(loop, self)};
    self->target = copy_target(target, &self->arena);
    self->redial = (kbn_redial){.urls = self->target.urls,
                                .is_metered = target->metered,
                                .is_nearby = target->nearby,
                                .random = kbn_random_from_system()};
    kbn_timer_set(self->timer, attempt, 0);
    return self->client;
}

bool kbn_nats_has_target(const kbn_nats *nats, const kbn_nats_target *target) {
    KBN_AUTO_FREE char *description = describe(target);
    return nats && kbn_text_equal(((const connection *)kbn_nats_io(nats))->description, description);
}

const char *kbn_nats_url(const kbn_nats *nats) {
    return kbn_redial_url(&((const connection *)kbn_nats_io(nats))->redial)->text;
}

bool kbn_nats_is_exhausted(const kbn_nats *nats) {
    return ((const connection *)kbn_nats_io(nats))->redial.is_exhausted;
}

const kbn_error *kbn_nats_failure(const kbn_nats *nats) {
    const connection *self = nats ? kbn_nats_io(nats) : NULL;
    return self && *self->failure.text && !kbn_nats_is_up(nats) ? &self->failure : NULL;
}

void kbn_nats_close(kbn_nats *nats) {
    if (!nats)
        return;
    connection *self = kbn_nats_io(nats);
    hang_up(self);
    kbn_handle_free(self->timer);
    kbn_arena_free(&self->arena);
    free(self->description);
    free(self);
    kbn_nats_free(nats);
}
