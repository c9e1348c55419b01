/* handle.h: libuv handles that live on the heap. Their owner can then be freed at once, where a handle
 * inside it would have to outlive the loop's next turn. */
#pragma once

#include <uv.h>

#include "kbn/base/memory.h"

/* Both functions store `data` in the handle's `data` field. Free the handle with kbn_handle_free(). */
KBN_NONNULL uv_timer_t *kbn_timer_new(uv_loop_t *loop, void *data);
KBN_NONNULL uv_poll_t *kbn_poll_new(uv_loop_t *loop, int descriptor, void *data);

/* Calls `callback` once, after `wait_ms`, or at the next turn if that is not above 0. */
void kbn_timer_set(uv_timer_t *timer, uv_timer_cb callback, int64_t wait_ms);

/* Stops a handle of any kind now, and frees it at the loop's next turn. Accepts NULL. */
void kbn_handle_free(void *handle);
