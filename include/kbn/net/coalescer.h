/* coalescer.h: lets many small answers gather in a TCP socket, so that they wake the event loop once.
 *
 * The socket counts as readable only when most of the expected bytes have come (SO_RCVLOWAT), or after a
 * deadline. A peer with Nagle's algorithm holds its answers back until the first is read, so there the
 * deadline always ends the wait. It therefore follows the time that the peer needs for its answers. */
#pragma once

#include <uv.h>

#include "kbn/base/memory.h"

typedef struct kbn_coalescer kbn_coalescer;

/* Borrows the socket's descriptor. Returns NULL if the process has no descriptor left for a timer. The other
 * functions accept NULL, and then nothing gathers. */
kbn_coalescer *kbn_coalescer_new(uv_loop_t *loop, int socket);
void kbn_coalescer_free(kbn_coalescer *coalescer);

/* Call it before the loop sleeps, with the least number of bytes that the peer still owes. */
void kbn_coalescer_expect(kbn_coalescer *coalescer, size_t bytes);
void kbn_coalescer_note_read(kbn_coalescer *coalescer, size_t bytes);
