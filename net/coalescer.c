#include "kbn/net/coalescer.h"

#include <sys/socket.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "kbn/net/handle.h"

enum {
    MIN_EXPECTED_BYTES = 16,
    SPARE_PERCENT = 40, /* The peer works on this share of its answers while the owner sends it more. */
    MIN_NS_A_BYTE = 250,
    FIRST_NS_A_BYTE = 2000,
    MAX_WAIT_NS = 8000000,
    /* The first read after a deadline lets the peer send what it has held back, and the second gets that. */
    LATE_READS = 2,
};

struct kbn_coalescer {
    int socket, timer;
    uv_poll_t *poll;
    enum { IDLE, WAITING, LATE } state;
    int low_water;                     /* as the socket has it */
    size_t expected_bytes, read_bytes; /* since the wait began */
    int late_reads;
    int64_t ns_a_byte;
};

static void set_low_water(kbn_coalescer *self, int bytes) {
    if (bytes != self->low_water)
        setsockopt(self->socket, SOL_SOCKET, SO_RCVLOWAT, &bytes, sizeof bytes);
    self->low_water = bytes;
}

/* This also forgets that it has expired. A wait of 0 stops it. */
static void set_timer(const kbn_coalescer *self, int64_t wait_ns) {
    timerfd_settime(self->timer, 0, &(struct itimerspec){.it_value.tv_nsec = wait_ns}, NULL);
}

static void stop_waiting(kbn_coalescer *self) {
    if (self->low_water > 1)
        set_timer(self, 0);
    set_low_water(self, 1);
}

static void on_deadline(uv_poll_t *poll, int status, int events) {
    (void)status;
    (void)events;
    kbn_coalescer *self = poll->data;
    stop_waiting(self);
    if (self->state == WAITING)
        self->state = LATE;
}

kbn_coalescer *kbn_coalescer_new(uv_loop_t *loop, int socket) {
    int timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    if (timer < 0)
        return NULL;
    kbn_coalescer *self = kbn_alloc(1, sizeof *self);
    *self = (kbn_coalescer){.socket = socket,
                            .timer = timer,
                            .poll = kbn_poll_new(loop, timer, self),
                            .low_water = 1,
                            .ns_a_byte = FIRST_NS_A_BYTE};
    uv_poll_start(self->poll, UV_READABLE, on_deadline);
    return self;
}

void kbn_coalescer_free(kbn_coalescer *self) {
    if (!self)
        return;
    kbn_handle_free(self->poll);
    close(self->timer);
    free(self);
}

static void begin_waiting(kbn_coalescer *self, size_t bytes) {
    int awaited = (int)KBN_MIN(bytes - bytes * SPARE_PERCENT / 100, (size_t)UINT16_MAX);
    self->state = WAITING;
    self->expected_bytes = bytes;
    self->read_bytes = 0;
    self->late_reads = 0;
    self->ns_a_byte = KBN_MAX(KBN_MIN(self->ns_a_byte, MAX_WAIT_NS / awaited), MIN_NS_A_BYTE);
    set_low_water(self, awaited);
    set_timer(self, KBN_MIN(self->ns_a_byte * awaited, MAX_WAIT_NS));
}

void kbn_coalescer_expect(kbn_coalescer *self, size_t bytes) {
    if (!self)
        return;
    if (bytes < MIN_EXPECTED_BYTES) {
        stop_waiting(self);
        self->state = IDLE;
    } else if (self->state == IDLE) {
        begin_waiting(self, bytes);
    }
}

void kbn_coalescer_note_read(kbn_coalescer *self, size_t bytes) {
    if (!self || !bytes || self->state == IDLE)
        return;
    self->read_bytes += bytes;
    bool peer_was_idle = self->state == LATE && self->read_bytes >= self->expected_bytes;
    if (self->state == LATE && !peer_was_idle && ++self->late_reads < LATE_READS)
        return;
    self->ns_a_byte += peer_was_idle ? -self->ns_a_byte / 4 : self->ns_a_byte / 16;
    self->state = IDLE;
}
