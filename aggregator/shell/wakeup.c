#include "shell/wakeup.h"

static void on_idle(uv_idle_t *idle) {
    uv_idle_stop(idle);
}

void kbn_wakeup_open(kbn_wakeup *wakeup, uv_loop_t *loop) {
    wakeup->closed = false;
    uv_idle_init(loop, &wakeup->idle);
}

void kbn_wakeup_request(kbn_wakeup *wakeup) {
    if (!wakeup->closed)
        uv_idle_start(&wakeup->idle, on_idle);
}

void kbn_wakeup_close(kbn_wakeup *wakeup) {
    wakeup->closed = true;
    uv_close((uv_handle_t *)&wakeup->idle, NULL);
}
