#include "kbn/net/handle.h"

#include "kbn/base/log.h"

uv_timer_t *kbn_timer_new(uv_loop_t *loop, void *data) {
    uv_timer_t *timer = kbn_alloc(1, sizeof *timer);
    uv_timer_init(loop, timer);
    timer->data = data;
    return timer;
}

uv_poll_t *kbn_poll_new(uv_loop_t *loop, int descriptor, void *data) {
    uv_poll_t *poll = kbn_alloc(1, sizeof *poll);
    int status = uv_poll_init(loop, poll, descriptor);
    if (status != 0) { /* The kernel is out of memory, or the descriptor is our own bug. */
        kbn_log_error("cannot watch a socket: %s", uv_strerror(status));
        abort();
    }
    poll->data = data;
    return poll;
}

void kbn_timer_set(uv_timer_t *timer, uv_timer_cb callback, int64_t wait_ms) {
    uv_timer_start(timer, callback, (uint64_t)KBN_MAX(wait_ms, 0), 0);
}

static void on_closed(uv_handle_t *handle) {
    free(handle);
}

void kbn_handle_free(void *handle) {
    if (handle)
        uv_close(handle, on_closed);
}
