#include "connection.h"

#include <assert.h>
#include <string.h>

#include "kbn/base/clock.h"
#include "kbn/base/text.h"
#include "kbn/net/handle.h"
#include "kbn/net/socket.h"
#include "kbn/net/tcp.h"

enum {
    HANDSHAKE_STEPS = 3, /* These are TCP, TLS and the greeting. */
    SEGMENT_BYTES = 1448,
    READ_BYTES = 128 << 10,
    TURN_BYTES = 1 << 20,       /* After this much, the other connections have their turn. */
    MAX_OUTPUT_BYTES = 8 << 20, /* A link's window is half of this. */
    MAX_IDLE_BUFFER_BYTES = 256 << 10,
};

typedef enum { HANDSHAKING, GREETING, OPEN } phase;

struct kbn_direct_connection {
    kbn_direct_connection_hooks hooks;
    kbn_socket *socket;
    uv_poll_t *poll;
    int events;
    uv_timer_t *deadline;
    int64_t began_ms, rtt_ms;

    phase phase;
    bool has_dialled;
    char *site; /* at the other end: who it must be, or after accepting who it is */
    kbn_buffer input, output;
    size_t written; /* So much of the output has gone. */
    /* Each says that the socket must be tried again once it is writable. */
    bool must_read, must_write;
};

/* How a step has failed. */
typedef struct {
    kbn_direct_end end;
    kbn_error why;
} failure;

static void on_ready(uv_poll_t *poll, int status, int events);

static void watch(kbn_direct_connection *self, int events) {
    if (events != self->events)
        uv_poll_start(self->poll, events, on_ready);
    self->events = events;
}

static void watch_traffic(kbn_direct_connection *self) {
    watch(self, UV_READABLE | (self->must_read || self->must_write ? UV_WRITABLE : 0));
}

static void empty(kbn_buffer *buffer) {
    if (buffer->capacity > MAX_IDLE_BUFFER_BYTES)
        kbn_buffer_free(buffer);
    kbn_buffer_truncate(buffer, 0);
}

/* ---- Writing ---- */

static kbn_socket_status write_some(kbn_direct_connection *self, kbn_error *err) {
    kbn_socket_status status = KBN_SOCKET_DONE;
    if (self->written < self->output.size) {
        size_t moved = 0;
        kbn_cursor rest =
            kbn_cursor_over(self->output.data + self->written, self->output.size - self->written);
        status = kbn_socket_write(self->socket, rest, &moved, err);
        self->written += moved;
        if (self->written == self->output.size) {
            empty(&self->output);
            self->written = 0;
        } else if (self->written >= self->output.size / 2) {
            kbn_buffer_consume(&self->output, self->written);
            self->written = 0;
        }
    }
    self->must_write = status == KBN_SOCKET_WANTS_WRITE || status == KBN_SOCKET_FAILED;
    return status;
}

bool kbn_direct_connection_send(kbn_direct_connection *self, kbn_cursor frame) {
    assert(self->phase == OPEN && kbn_cursor_left(frame) <= KBN_MAX_DIRECT_FRAME_BYTES);
    if (self->output.size - self->written + kbn_cursor_left(frame) > MAX_OUTPUT_BYTES)
        return false;
    kbn_direct_record_add(&self->output, frame);
    return true;
}

/* A write that has failed is tried again from the loop, where the hook may be called. */
void kbn_direct_connection_flush(kbn_direct_connection *self) {
    if (!kbn_direct_connection_is_open(self) || self->must_write)
        return;
    write_some(self, NULL);
    watch_traffic(self);
}

/* ---- The greeting ---- */

static void open_up(kbn_direct_connection *self) {
    self->phase = OPEN;
    uv_timer_stop(self->deadline);
    self->hooks.opened(self->hooks.context);
}

static bool take_greeting(kbn_direct_connection *self, kbn_cursor record, failure *failed) {
    kbn_greeting greeting = {0};
    bool is_welcome = kbn_greeting_decode(record, &greeting, &failed->why) &&
                      self->hooks.greeted(self->hooks.context, self->site, greeting, &failed->why);
    kbn_answer_add(&self->output, is_welcome ? NULL : failed->why.text);
    write_some(self, NULL);
    if (!is_welcome)
        return false;
    if (greeting.is_trial) {
        failed->end = KBN_DIRECT_LOST;
        return kbn_fail(&failed->why, "it was only a trial");
    }
    open_up(self);
    return true;
}

static bool take_record(kbn_direct_connection *self, kbn_cursor record, failure *failed) {
    if (self->phase == OPEN) {
        self->hooks.frame(self->hooks.context, record);
        return true;
    }
    if (!self->has_dialled)
        return take_greeting(self, record, failed);
    if (!kbn_answer_decode(record, &failed->why))
        return false;
    open_up(self);
    return true;
}

/* ---- Reading ---- */

/* Leaves `bytes` at the start of a record that is not whole yet. */
static bool take_records(kbn_direct_connection *self, kbn_cursor *bytes, failure *failed) {
    failed->end = KBN_DIRECT_REJECTED;
    for (;;) {
        size_t max_bytes = self->phase == OPEN ? KBN_MAX_DIRECT_FRAME_BYTES : KBN_MAX_GREETING_BYTES;
        kbn_cursor record;
        kbn_direct_record_state state = kbn_direct_record_next(bytes, max_bytes, &record);
        if (state == KBN_DIRECT_RECORD_PARTIAL)
            return true;
        if (state == KBN_DIRECT_RECORD_TOO_LARGE)
            return kbn_fail_as(&failed->why, KBN_FAULT_DENIED, "it has sent a %s of over %zu bytes",
                               self->phase == OPEN ? "frame" : "greeting", max_bytes);
        if (!take_record(self, record, failed))
            return false;
    }
}

/* Whole records are taken from where they were read, and only the rest is kept. */
static bool take_bytes(kbn_direct_connection *self, kbn_cursor bytes, failure *failed) {
    bool has_rest = self->input.size;
    if (has_rest) {
        kbn_buffer_add(&self->input, bytes.at, kbn_cursor_left(bytes));
        bytes = kbn_cursor_of(&self->input);
    }
    if (!take_records(self, &bytes, failed))
        return false;
    if (!kbn_cursor_more(&bytes))
        empty(&self->input);
    else if (has_rest)
        kbn_buffer_consume(&self->input, self->input.size - kbn_cursor_left(bytes));
    else
        kbn_buffer_add(&self->input, bytes.at, kbn_cursor_left(bytes));
    return true;
}

static bool read_some(kbn_direct_connection *self, failure *failed) {
    uint8_t room[READ_BYTES];
    kbn_socket_status status = KBN_SOCKET_DONE;
    kbn_error err;
    size_t total = 0;
    for (size_t size = 0; status == KBN_SOCKET_DONE && total < TURN_BYTES; total += size) {
        status = kbn_socket_read(self->socket, room, sizeof room, &size, &err);
        /* A refusal says more than the end of the input behind it. */
        if (!take_bytes(self, kbn_cursor_over(room, size), failed))
            return false;
    }
    /* Where data goes mostly one way, Linux acknowledges each small segment as it is read, and that ack is
     * half as large as a reading's frame. */
    if (total && total < SEGMENT_BYTES)
        kbn_socket_delay_acks(self->socket);
    /* TLS may hold unread bytes, which polling would not show. */
    self->must_read = status != KBN_SOCKET_WANTS_READ;
    if (status == KBN_SOCKET_FAILED)
        *failed = (failure){.end = KBN_DIRECT_LOST, .why = err};
    return status != KBN_SOCKET_FAILED;
}

static bool exchange(kbn_direct_connection *self, failure *failed) {
    if (!read_some(self, failed))
        return false;
    failed->end = KBN_DIRECT_LOST;
    if ((self->must_write || self->phase != OPEN) && write_some(self, &failed->why) == KBN_SOCKET_FAILED)
        return false;
    watch_traffic(self);
    return true;
}

/* ---- The handshake ---- */

static bool check_site(kbn_direct_connection *self, kbn_error *err) {
    KBN_AUTO_FREE char *site = kbn_socket_peer_site(self->socket);
    if (!site)
        return kbn_fail_as(err, KBN_FAULT_DENIED, "its certificate is not that of a site");
    if (self->has_dialled && strcmp(site, self->site) != 0)
        return kbn_fail_as(err, KBN_FAULT_DENIED,
                           "the router of %s answers there, and not that of %s; check the address", site,
                           self->site);
    kbn_string_set(&self->site, site);
    return true;
}

static void follow_round_trip(kbn_direct_connection *self) {
    kbn_tcp_facts facts = kbn_tcp_facts_of(kbn_socket_descriptor(self->socket));
    if (facts.established)
        self->rtt_ms = facts.rtt_ms;
}

static bool shake_hands(kbn_direct_connection *self, failure *failed) {
    follow_round_trip(self);
    kbn_socket_status status = kbn_socket_establish(self->socket, &failed->why);
    if (status == KBN_SOCKET_FAILED) {
        /* It is no offence to leave, as a health check does, or a router that has got another connection. */
        failed->end = failed->why.fault == KBN_FAULT_UNAVAILABLE ? KBN_DIRECT_LOST : KBN_DIRECT_REJECTED;
        return false;
    }
    if (status != KBN_SOCKET_DONE) {
        watch(self, status == KBN_SOCKET_WANTS_READ ? UV_READABLE : UV_WRITABLE);
        return true;
    }
    self->phase = GREETING;
    failed->end = KBN_DIRECT_REJECTED;
    return check_site(self, &failed->why) && exchange(self, failed);
}

static void on_ready(uv_poll_t *poll, int status, int events) {
    (void)events;
    kbn_direct_connection *self = poll->data;
    /* At an error libuv stops polling, and the socket's next call gives the cause. */
    if (status < 0)
        self->events = 0;
    failure failed;
    if (!(self->phase == HANDSHAKING ? shake_hands(self, &failed) : exchange(self, &failed)))
        self->hooks.ended(self->hooks.context, failed.end, &failed.why);
}

static int64_t time_left_ms(const kbn_direct_connection *self) {
    int64_t allowed_ms = KBN_DIRECT_HANDSHAKE_MS + self->rtt_ms * HANDSHAKE_STEPS * KBN_ROUND_TRIPS_OF_GRACE;
    return self->began_ms + KBN_MIN(allowed_ms, KBN_MAX_DIRECT_HANDSHAKE_MS) - kbn_steady_ms();
}

static void on_deadline(uv_timer_t *timer) {
    kbn_direct_connection *self = timer->data;
    follow_round_trip(self);
    if (time_left_ms(self) > 0) {
        kbn_timer_set(timer, on_deadline, time_left_ms(self));
        return;
    }
    bool is_reached = kbn_tcp_facts_of(kbn_socket_descriptor(self->socket)).established;
    kbn_error why;
    kbn_error_set(&why, KBN_FAULT_UNAVAILABLE, is_reached ? "its handshake takes too long" : "no answer");
    self->hooks.ended(self->hooks.context, self->has_dialled ? KBN_DIRECT_LOST : KBN_DIRECT_REJECTED, &why);
}

/* ---- Its life ---- */

static kbn_direct_connection *start(uv_loop_t *loop, SSL_CTX *tls, int descriptor,
                                    kbn_direct_connection first, kbn_error *err) {
    if (!(first.socket = kbn_socket_between_routers(descriptor, tls, !first.has_dialled, err)))
        return NULL;
    kbn_direct_connection *self = kbn_memdup(&first, sizeof first);
    self->poll = kbn_poll_new(loop, descriptor, self);
    self->deadline = kbn_timer_new(loop, self);
    self->began_ms = kbn_steady_ms();
    watch(self, self->has_dialled ? UV_WRITABLE : UV_READABLE);
    kbn_timer_set(self->deadline, on_deadline, time_left_ms(self));
    return self;
}

kbn_direct_connection *kbn_direct_connection_dial(uv_loop_t *loop, SSL_CTX *tls, const kbn_direct_call *call,
                                                  kbn_direct_connection_hooks hooks, kbn_error *err) {
    int descriptor = kbn_tcp_dial(&call->address, call->source, err);
    kbn_direct_connection first = {.hooks = hooks, .has_dialled = true, .rtt_ms = call->rtt_ms};
    kbn_direct_connection *self = descriptor < 0 ? NULL : start(loop, tls, descriptor, first, err);
    if (self) {
        self->site = kbn_strdup(call->site);
        kbn_greeting_add(&self->output, call->greeting);
    }
    return self;
}

kbn_direct_connection *kbn_direct_connection_accept(uv_loop_t *loop, SSL_CTX *tls, int descriptor,
                                                    kbn_direct_connection_hooks hooks, kbn_error *err) {
    return start(loop, tls, descriptor, (kbn_direct_connection){.hooks = hooks}, err);
}

void kbn_direct_connection_close(kbn_direct_connection *self) {
    if (!self)
        return;
    kbn_handle_free(self->poll);
    kbn_handle_free(self->deadline);
    kbn_socket_close(self->socket);
    kbn_buffer_free(&self->input);
    kbn_buffer_free(&self->output);
    free(self->site);
    free(self);
}

bool kbn_direct_connection_is_open(const kbn_direct_connection *self) {
    return self && self->phase == OPEN;
}

int64_t kbn_direct_connection_rtt_ms(const kbn_direct_connection *self) {
    return self->rtt_ms;
}

const char *kbn_direct_connection_outdated_site(const kbn_direct_connection *self) {
    return kbn_socket_outdated_site(self->socket);
}
