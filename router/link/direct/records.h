/* records.h: what two routers send each other inside TLS. It has no I/O.
 *
 * The stream is cut into *records*, each a varint length and that many bytes. They have nothing to do with
 * TLS's own.
 *
 *   client -> server   greeting: the protocol's version, and which link this connection is for
 *   server -> client   answer: accepted, or the reason for a refusal
 *   both ways          one frame in each later record
 *
 * docs/router-formats.md has the bytes. */
#pragma once

#include "kbn/base/binary.h"
#include "kbn/base/error.h"

enum { KBN_DIRECT_VERSION = 1, KBN_MAX_GREETING_BYTES = 1024, KBN_MAX_DIRECT_FRAME_BYTES = 1 << 20 };

/* Appends the length and the bytes. */
void kbn_direct_record_add(kbn_buffer *out, kbn_cursor record);

typedef enum {
    KBN_DIRECT_RECORD_WHOLE,
    KBN_DIRECT_RECORD_PARTIAL,
    KBN_DIRECT_RECORD_TOO_LARGE
} kbn_direct_record_state;

/* Moves `input` past a record that is whole, and points `record` at that. A length over `max_bytes` is
 * refused before its bytes have come. */
kbn_direct_record_state kbn_direct_record_next(kbn_cursor *input, size_t max_bytes, kbn_cursor *record);

typedef struct {
    const char *link; /* the name of a parallel link, or NULL */
    bool is_trial;    /* The client only asks whether it would be accepted, and the server then closes. */
} kbn_greeting;

/* These two append a whole record. `refusal` is NULL to accept. */
void kbn_greeting_add(kbn_buffer *out, kbn_greeting greeting);
void kbn_answer_add(kbn_buffer *out, const char *refusal);
/* The greeting points into the record. */
bool kbn_greeting_decode(kbn_cursor record, kbn_greeting *greeting, kbn_error *err);
/* Returns true if the server has accepted. Otherwise `err` has its reason. */
bool kbn_answer_decode(kbn_cursor record, kbn_error *err);
