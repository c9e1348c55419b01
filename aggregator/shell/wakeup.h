/* wakeup.h: makes the event loop take one more turn instead of sleeping, so that every part is polled again.
 */
#pragma once

#include <stdbool.h>
#include <uv.h>

typedef struct {
    uv_idle_t idle;
    bool closed;
} kbn_wakeup;

void kbn_wakeup_open(kbn_wakeup *wakeup, uv_loop_t *loop);
/* Asks for one more turn. It does nothing after kbn_wakeup_close(). */
void kbn_wakeup_request(kbn_wakeup *wakeup);
/* The memory must stay until the loop has run again. */
void kbn_wakeup_close(kbn_wakeup *wakeup);
