/* nats_codec.h: reads what a NATS server sends, and writes what a client sends. It does no I/O. */
#pragma once

#include "kbn/base/error.h"
#include "kbn/model/message.h"

enum {
    KBN_NATS_MAX_LINE_BYTES = 1 << 20, /* of a line from the server */
    /* By default a server hangs up over a publish whose subjects and sizes take more than this. */
    KBN_NATS_MAX_CONTROL_BYTES = 4096,
};

/* It borrows all that it points to. */
typedef struct {
    const char *subject;
    const char *reply;  /* or NULL */
    uint64_t sid;       /* of the subscription that it has matched */
    kbn_cursor headers; /* the whole block, from NATS/1.0 to the empty line; or nothing */
    kbn_cursor payload;
    /* Its headers and payload were over KBN_MAX_MESSAGE_BYTES and were skipped. This is that size, or 0. */
    size_t skipped_bytes;
} kbn_nats_message;

typedef enum {
    KBN_NATS_INCOMPLETE,
    KBN_NATS_MALFORMED,
    KBN_NATS_INFO,
    KBN_NATS_MSG,
    KBN_NATS_PING,
    KBN_NATS_PONG,
    KBN_NATS_OK,
    KBN_NATS_ERR,
} kbn_nats_op;

/* Zeroed means that a connection begins. */
typedef struct {
    kbn_nats_message message; /* of the latest MSG */
    kbn_buffer text;          /* the JSON of the latest INFO, or the words of the latest -ERR */
    size_t skip_bytes;
} kbn_nats_decoder;

/* Reads one operation, and moves `in` past what it has used. The result is good until the next call, and
 * while the input is. After KBN_NATS_INCOMPLETE, call it again with the rest and more. */
kbn_nats_op kbn_nats_decode(kbn_nats_decoder *decoder, kbn_cursor *in);
void kbn_nats_decoder_free(kbn_nats_decoder *decoder);

/* Returns what KBN_NATS_MAX_CONTROL_BYTES bounds. */
size_t kbn_nats_control_bytes(const kbn_nats_message *message);
/* Appends a PUB or HPUB. Its subjects must hold no blank or control character. */
void kbn_nats_encode_publish(const kbn_nats_message *message, kbn_buffer *out);

/* ---- Header blocks ---- */

/* Returns the status in the first line, such as 503, or 0 if there is none. */
int kbn_nats_status(kbn_cursor headers);

typedef struct {
    kbn_cursor name, value;
} kbn_nats_header;

/* Returns the lines of a block, for kbn_nats_header_next(). The result has `failed` if it is no block. */
kbn_cursor kbn_nats_header_lines(kbn_cursor headers);
/* Returns false at the end. It then sets `failed` in `lines` if a line is no header. */
bool kbn_nats_header_next(kbn_cursor *lines, kbn_nats_header *header);
/* Finds the first header of this name. */
bool kbn_nats_header_find(kbn_cursor headers, const char *name, kbn_cursor *value);

/* ---- Errors ---- */

typedef enum { KBN_NATS_NO_VIOLATION, KBN_NATS_PUBLISH_DENIED, KBN_NATS_SUBSCRIBE_DENIED } kbn_nats_violation;

/* Tells what the words of an -ERR say is not permitted, and appends the subject that they name. */
kbn_nats_violation kbn_nats_read_violation(const char *words, kbn_buffer *subject);
