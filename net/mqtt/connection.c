/* The client's I/O, and nothing else: a simulation replaces this one file when it is linked. */
#include <inttypes.h>

#include "kbn/base/clock.h"
#include "kbn/base/file.h"
#include "kbn/net/coalescer.h"
#include "kbn/net/handle.h"
#include "kbn/net/redial.h"
#include "kbn/net/socket.h"
#include "kbn/net/tcp.h"
#include "mqtt/negotiation.h"
#include "mqtt/scout.h"
#include "mqtt/target.h"

enum {
    READ_BYTES = 256 << 10,
    /* Mosquitto drops packets once 1,000 wait behind its socket, so a turn of the loop takes much. */
    TURN_BYTES = 4 << 20,
    MIN_ACK_BYTES = 4,
};

typedef struct {
    uv_loop_t *loop;
    kbn_mqtt *client;
    kbn_mqtt_target target;
    kbn_arena arena;
    uv_timer_t *timer;
    kbn_redial redial;
    kbn_mqtt_scout scout;
    char *other_id;   /* the client identifier of the witness and the scout */
    int64_t grace_ms; /* It follows the latest round trip, which may be that of an earlier connection. */

    kbn_address address; /* of the connection, or of the latest attempt */
    kbn_mqtt_negotiation negotiation;
    kbn_dns_watch *lookup;
    kbn_socket *socket;
    kbn_socket *replaced; /* It stays open during a take-over. */
    uv_poll_t *poll;
    kbn_coalescer *coalescer; /* or NULL */
    int events;
    char *password;
    bool paused;
    bool established; /* TCP and TLS are, and the client has begun. */
    int64_t established_ms, wake_ms;
    kbn_socket_status reading, writing; /* how the latest read and write have ended */
    kbn_error write_failure;
    bool owes_tcp_ack; /* Bytes were read, and none has been written since. */
} connection;

static void attempt(uv_timer_t *timer);
static void on_ready(uv_poll_t *poll, int status, int events);
static void on_tick(uv_timer_t *timer);

static void watch(connection *self, int events) {
    if (events != self->events)
        uv_poll_start(self->poll, events, on_ready);
    self->events = events;
}

/* TLS may hold unread bytes, which polling would not show. A writable socket then wakes the loop, and
 * else the next tick does. */
static void watch_traffic(connection *self) {
    bool wake = self->writing == KBN_SOCKET_WANTS_WRITE || self->reading != KBN_SOCKET_WANTS_READ;
    watch(self, UV_READABLE | (wake ? UV_WRITABLE : 0));
}

static void tick_by(connection *self, int64_t wake_ms) {
    if (wake_ms >= self->wake_ms)
        return;
    self->wake_ms = wake_ms;
    kbn_timer_set(self->timer, on_tick, wake_ms - kbn_steady_ms());
}

static void follow_round_trip(connection *self) {
    kbn_tcp_facts facts = kbn_tcp_facts_of(kbn_socket_descriptor(self->socket));
    if (facts.established)
        self->grace_ms = KBN_ROUND_TRIPS_OF_GRACE * facts.rtt_ms;
    kbn_mqtt_set_grace(self->client, self->grace_ms);
}

/* ---- Ending a connection ---- */

static void close_replaced(connection *self) {
    kbn_socket_close(self->replaced);
    self->replaced = NULL;
}

static void hang_up(connection *self) {
    kbn_mqtt_scout_stop(&self->scout);
    kbn_dns_watch_stop(self->lookup);
    kbn_handle_free(self->poll);
    kbn_coalescer_free(self->coalescer);
    kbn_socket_close(self->socket);
    kbn_string_set(&self->password, NULL);
    self->lookup = NULL;
    self->poll = NULL;
    self->coalescer = NULL;
    self->socket = NULL;
    self->events = 0;
    self->established = false;
}

static void give_up(connection *self, kbn_error err, bool leaves_url) {
    kbn_redial_end end = {.was_up = kbn_mqtt_is_up(self->client),
                          .lasted_ms = kbn_steady_ms() - self->established_ms,
                          .is_refused = err.fault == KBN_FAULT_DENIED,
                          .leaves_url = leaves_url};
    kbn_error_prefix(&err, "%s", kbn_redial_url(&self->redial)->text);
    hang_up(self);
    close_replaced(self);
    kbn_timer_set(self->timer, attempt, kbn_redial_advance(&self->redial, end));
    kbn_mqtt_end(self->client, &err);
}

/* ---- Making one ---- */

static void on_overdue(uv_timer_t *timer) {
    connection *self = timer->data;
    const char *why = "no answer";
    if (self->lookup)
        why = "no answer from DNS";
    else if (self->events == UV_READABLE)
        why = "no answer to the TLS handshake";
    give_up(self, kbn_unavailable(why), self->lookup != NULL);
}

static void dial(connection *self) {
    const kbn_login *login = &self->target.login;
    const kbn_url *url = kbn_redial_url(&self->redial);
    kbn_error err;
    hang_up(self);
    self->password =
        login->password_file ? kbn_file_read_secret(login->password_file, &err) : kbn_strdup(login->password);
    if (self->password || !login->password_file)
        self->socket = kbn_socket_dial(&self->address, self->target.source, login,
                                       url->scheme == KBN_MQTTS ? url->endpoint.host : NULL, &err);
    if (!self->socket) {
        give_up(self, kbn_unavailable(err.text), false);
        return;
    }
    self->poll = kbn_poll_new(self->loop, kbn_socket_descriptor(self->socket), self);
    watch(self, UV_WRITABLE);
    kbn_timer_set(self->timer, on_overdue, KBN_MQTT_CONNECT_MS + self->grace_ms);
}

static void on_addresses(void *context, const kbn_addresses *addresses, const kbn_error *not_found) {
    connection *self = context;
    if (!addresses) {
        give_up(self, kbn_unavailable(not_found->text), true);
        return;
    }
    self->address = kbn_redial_choose(&self->redial, addresses);
    dial(self);
}

static void attempt(uv_timer_t *timer) {
    connection *self = timer->data;
    self->negotiation = kbn_mqtt_negotiation_begin(self->target.as_bridge);
    self->lookup =
        kbn_dns_watch_start(self->loop, kbn_redial_url(&self->redial)->endpoint, on_addresses, self);
    kbn_timer_set(timer, on_overdue, KBN_MQTT_CONNECT_MS + self->grace_ms);
}

static void begin(connection *self) {
    kbn_mqtt_connect connect = {.version = self->negotiation.version,
                                .as_bridge = self->negotiation.as_bridge,
                                .client_id = self->target.client_id,
                                .username = self->target.login.username,
                                .password = self->password,
                                .session_expiry_s = self->target.session_expiry_s,
                                .manual_acks = self->target.manual_acks};
    if (self->negotiation.is_witness)
        connect = (kbn_mqtt_connect){.version = KBN_MQTT_311,
                                     .client_id = self->other_id,
                                     .username = connect.username,
                                     .password = connect.password,
                                     .only_asks = true};
    if (self->target.metered)
        connect.keep_alive_s = KBN_MQTT_METERED_KEEP_ALIVE_S;
    self->established = true;
    self->established_ms = kbn_steady_ms();
    self->reading = KBN_SOCKET_WANTS_READ;
    self->writing = KBN_SOCKET_DONE;
    self->wake_ms = KBN_NEVER;
    kbn_mqtt_begin(self->client, &connect, self->established_ms);
    watch(self, UV_READABLE);
    tick_by(self, self->established_ms);
}

static void establish(connection *self) {
    kbn_error err;
    follow_round_trip(self);
    kbn_socket_status status = kbn_socket_establish(self->socket, &err);
    if (status == KBN_SOCKET_FAILED) {
        give_up(self, err, false);
    } else if (status == KBN_SOCKET_DONE) {
        begin(self);
    } else {
        /* Certificates take long on a slow line, so the time starts again whenever bytes have moved. */
        watch(self, status == KBN_SOCKET_WANTS_READ ? UV_READABLE : UV_WRITABLE);
        kbn_timer_set(self->timer, on_overdue, KBN_MQTT_CONNECT_MS + self->grace_ms);
    }
}

/* ---- Using it ---- */

static bool read_some(connection *self, kbn_error *err) {
    uint8_t room[READ_BYTES];
    size_t total = 0;
    do {
        size_t size = 0;
        self->reading = kbn_socket_read(self->socket, room, sizeof room, &size, err);
        total += size;
        /* A DISCONNECT says more than the end of the input behind it, so its error replaces that one. */
        if (!kbn_mqtt_receive(self->client, kbn_cursor_over(room, size), kbn_steady_ms(), err))
            return false;
    } while (self->reading == KBN_SOCKET_DONE && total < TURN_BYTES && !self->paused);
    self->owes_tcp_ack |= total > 0;
    kbn_coalescer_note_read(self->coalescer, total);
    return self->reading != KBN_SOCKET_FAILED;
}

static void write_some(connection *self) {
    if (self->writing == KBN_SOCKET_FAILED)
        return;
    self->writing = KBN_SOCKET_DONE;
    for (size_t total = 0, size = 0; self->writing == KBN_SOCKET_DONE; total += size) {
        kbn_cursor bytes = kbn_mqtt_output(self->client);
        if (!kbn_cursor_more(&bytes))
            return;
        if (total >= TURN_BYTES) {
            self->writing = KBN_SOCKET_WANTS_WRITE;
            return;
        }
        self->writing = kbn_socket_write(self->socket, bytes, &size, &self->write_failure);
        kbn_mqtt_written(self->client, size, kbn_steady_ms());
        self->owes_tcp_ack &= !size;
    }
}

/* It reads before it judges, since the answer may have come while this process was held up. */
static bool read_and_tick(connection *self, kbn_error *err) {
    if (self->paused)
        kbn_mqtt_excuse_silence(self->client, kbn_steady_ms());
    else if (!read_some(self, err))
        return false;
    if (self->writing == KBN_SOCKET_FAILED && (self->paused || self->reading != KBN_SOCKET_DONE)) {
        *err = self->write_failure;
        return false;
    }
    int64_t wake_ms;
    if (!kbn_mqtt_tick(self->client, kbn_steady_ms(), &wake_ms, err))
        return false;
    tick_by(self, wake_ms);
    return true;
}

static void serve(connection *self) {
    kbn_error err;
    if (read_and_tick(self, &err)) {
        if (kbn_mqtt_is_up(self->client))
            close_replaced(self);
        return;
    }
    bool was_closed = self->reading == KBN_SOCKET_FAILED || self->writing == KBN_SOCKET_FAILED;
    kbn_mqtt_reply reply = kbn_mqtt_reply_to_connect(self->client);
    if (reply == KBN_MQTT_REPLY_CONNACK)
        write_some(self); /* The witness says goodbye. */
    if (self->target.allow_311 && kbn_mqtt_negotiation_step(&self->negotiation, reply, was_closed))
        dial(self);
    else
        give_up(self, err, false);
}

static void doubt_version(connection *self) {
    kbn_mqtt_target target = {.urls = {.items = &self->target.urls.items[self->redial.url_index], .count = 1},
                              .client_id = self->other_id,
                              .source = self->target.source,
                              .login = self->target.login};
    if (!self->negotiation.is_guess)
        self->scout.pause_ms = 0;
    else if (kbn_mqtt_scout_step(&self->scout, self->loop, &target, kbn_steady_ms()))
        give_up(self, kbn_unavailable("the broker speaks MQTT 5 after all"), false);
}

static void on_ready(uv_poll_t *poll, int status, int events) {
    connection *self = poll->data;
    /* At an error libuv stops polling, and the socket's next call gives the cause. */
    if (status < 0)
        self->events = 0;
    if (!self->established) {
        establish(self);
        return;
    }
    /* Only a flush writes, and it asks again if it needs room. */
    watch(self, self->paused ? 0 : UV_READABLE);
    /* On a slow line, even one record of TLS takes long. */
    if (events & UV_READABLE)
        kbn_mqtt_excuse_silence(self->client, kbn_steady_ms());
    if (status < 0 || events & UV_READABLE || self->reading != KBN_SOCKET_WANTS_READ)
        serve(self);
}

static void on_tick(uv_timer_t *timer) {
    connection *self = timer->data;
    self->wake_ms = KBN_NEVER;
    follow_round_trip(self);
    kbn_mqtt_in_transit(self->client, kbn_socket_in_transit(self->socket), kbn_steady_ms());
    serve(self);
    if (kbn_mqtt_is_up(self->client))
        doubt_version(self);
}

void kbn_mqtt_flush(kbn_mqtt *mqtt) {
    connection *self = kbn_mqtt_io(mqtt);
    self->paused = false;
    if (!self->established)
        return;
    kbn_mqtt_scout_flush(&self->scout);
    write_some(self);
    /* Mosquitto leaves Nagle's algorithm on, and would sit out each delayed acknowledgement. */
    if (self->owes_tcp_ack)
        kbn_socket_quick_ack(self->socket);
    self->owes_tcp_ack = false;
    watch_traffic(self);
    /* The tick gives up, once it has read the broker's last words. */
    if (self->writing == KBN_SOCKET_FAILED)
        tick_by(self, kbn_steady_ms());
}

void kbn_mqtt_expect_acks(kbn_mqtt *mqtt, size_t count) {
    connection *self = kbn_mqtt_io(mqtt);
    if (self->established && count && !self->coalescer)
        self->coalescer = kbn_coalescer_new(self->loop, kbn_socket_descriptor(self->socket));
    kbn_coalescer_expect(self->coalescer, count * MIN_ACK_BYTES);
}

void kbn_mqtt_pause(kbn_mqtt *mqtt) {
    connection *self = kbn_mqtt_io(mqtt);
    self->paused = true;
    if (self->established)
        watch(self, self->events & UV_WRITABLE && self->writing == KBN_SOCKET_WANTS_WRITE ? UV_WRITABLE : 0);
}

void kbn_mqtt_leave(kbn_mqtt *mqtt) {
    connection *self = kbn_mqtt_io(mqtt);
    kbn_mqtt_disconnect(mqtt);
    if (self->established)
        write_some(self);
}

void kbn_mqtt_reconnect(kbn_mqtt *mqtt, const char *why) {
    if (kbn_mqtt_is_up(mqtt))
        give_up(kbn_mqtt_io(mqtt), kbn_unavailable(why), true);
}

static void dial_again(uv_timer_t *timer) {
    dial(timer->data);
}

void kbn_mqtt_take_over(kbn_mqtt *mqtt) {
    connection *self = kbn_mqtt_io(mqtt);
    if (!kbn_mqtt_is_up(mqtt))
        return;
    kbn_error why = kbn_unavailable("the session moves to a new connection");
    kbn_error_prefix(&why, "%s", kbn_redial_url(&self->redial)->text);
    self->replaced = self->socket;
    self->socket = NULL;
    hang_up(self);
    kbn_timer_set(self->timer, dial_again, 0);
    kbn_mqtt_end(mqtt, &why);
}

kbn_mqtt *kbn_mqtt_open(uv_loop_t *loop, const kbn_mqtt_target *target, kbn_mqtt_hooks hooks) {
    connection *self = kbn_alloc(1, sizeof *self);
    *self =
        (connection){.loop = loop, .client = kbn_mqtt_new(hooks, self), .timer = kbn_timer_new(loop, self)};
    self->target = kbn_mqtt_target_copy(target, &self->arena);
    self->redial = (kbn_redial){.urls = self->target.urls,
                                .is_metered = target->metered,
                                .is_nearby = target->nearby,
                                .random = kbn_random_from_system()};
    self->other_id = kbn_format("kbn-version-%08" PRIx32, (uint32_t)kbn_random_next(&self->redial.random));
    kbn_timer_set(self->timer, attempt, 0);
    return self->client;
}

bool kbn_mqtt_has_target(const kbn_mqtt *mqtt, const kbn_mqtt_target *target) {
    const connection *self = kbn_mqtt_io(mqtt);
    return kbn_mqtt_target_equal(&self->target, target);
}

const char *kbn_mqtt_url(const kbn_mqtt *mqtt) {
    return kbn_redial_url(&((const connection *)kbn_mqtt_io(mqtt))->redial)->text;
}

bool kbn_mqtt_is_exhausted(const kbn_mqtt *mqtt) {
    return ((const connection *)kbn_mqtt_io(mqtt))->redial.is_exhausted;
}

void kbn_mqtt_close(kbn_mqtt *mqtt) {
    if (!mqtt)
        return;
    connection *self = kbn_mqtt_io(mqtt);
    hang_up(self);
    close_replaced(self);
    kbn_handle_free(self->timer);
    kbn_arena_free(&self->arena);
    free(self->other_id);
    free(self);
    kbn_mqtt_free(mqtt);
}
