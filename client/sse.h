/* sse.h: reads server-sent events (HTML standard, section 9.2) from bytes that arrive in any pieces. */
#pragma once

#include "kbn/base/buffer.h"

enum { KBN_MAX_EVENT_BYTES = 8 << 20, KBN_MAX_EVENT_ID = 256 };

/* A zeroed reader has read nothing. */
typedef struct {
    kbn_buffer kind, data; /* These describe the event that was just returned. */
    char *last_id;         /* This is the id as of the last whole event, or NULL. */

    kbn_buffer line;
    char *id;
    bool after_return, returned;
} kbn_sse;

typedef enum { KBN_SSE_MORE, KBN_SSE_EVENT, KBN_SSE_TOO_LONG } kbn_sse_step;

/* Reads from `*at` until an event is whole or the bytes end. */
kbn_sse_step kbn_sse_read(kbn_sse *sse, const char **at, const char *end);
/* Drops half an event, for a new connection. `last_id` stays. */
void kbn_sse_restart(kbn_sse *sse);
void kbn_sse_free(kbn_sse *sse);
