/* binary.h: the encoding of stored records. Numbers are LEB128 varints, so no format depends on the
 * host's byte order or struct layout. */
#pragma once

#include "kbn/base/buffer.h"

/* Each kbn_put function appends one value, which the kbn_get function of the same name reads back. */
void kbn_put_uint(kbn_buffer *out, uint64_t value);
void kbn_put_int(kbn_buffer *out, int64_t value);
void kbn_put_double(kbn_buffer *out, double value);
/* Appends the length and then the bytes. */
void kbn_put_bytes(kbn_buffer *out, const void *bytes, size_t size);
/* Appends a string, which may be NULL. A reader can tell NULL from "". */
void kbn_put_string(kbn_buffer *out, const char *text);

/* A cursor reads bytes that it borrows. Reading past the end sets `failed` and yields zeros, so check
 * once, after the last read. */
typedef struct {
    const uint8_t *at, *end;
    bool failed;
} kbn_cursor;

/* The smallest functions are inline, since a router calls them dozens of times for each message. */
static inline kbn_cursor kbn_cursor_over(const void *bytes, size_t size) {
    const uint8_t *start = bytes ? bytes : "";
    return (kbn_cursor){.at = start, .end = start + size, .failed = false};
}

/* Returns whether bytes are left to read. */
static inline bool kbn_cursor_more(const kbn_cursor *in) {
    return in->at < in->end;
}

/* This is the part of kbn_get_uint() that is not inline. */
uint64_t kbn_get_long_uint(kbn_cursor *in);

static inline uint64_t kbn_get_uint(kbn_cursor *in) {
    return kbn_cursor_more(in) && *in->at < 0x80 ? *in->at++ : kbn_get_long_uint(in);
}

int64_t kbn_get_int(kbn_cursor *in);
double kbn_get_double(kbn_cursor *in);
/* Reads an enum or an index, and fails unless it is below `limit`. */
uint32_t kbn_get_below(kbn_cursor *in, size_t limit);

/* Reads a number of items, and fails if it is more than the bytes that remain. */
static inline size_t kbn_get_count(kbn_cursor *in) {
    uint64_t count = kbn_get_uint(in);
    if (count <= (uint64_t)(in->end - in->at))
        return (size_t)count;
    in->at = in->end;
    in->failed = true;
    return 0;
}

/* The results of these three functions point into the input. */
static inline kbn_cursor kbn_get_bytes(kbn_cursor *in) {
    size_t size = kbn_get_count(in);
    kbn_cursor bytes = {.at = in->at, .end = in->at + size, .failed = in->failed};
    in->at += size;
    return bytes;
}

const char *kbn_get_string(kbn_cursor *in);
/* Reads a string, and fails if it was stored as NULL. */
KBN_NONNULL const char *kbn_get_text(kbn_cursor *in);

static inline kbn_cursor kbn_cursor_of(const kbn_buffer *buffer) {
    return kbn_cursor_over(kbn_buffer_text(buffer), buffer->size);
}

static inline size_t kbn_cursor_left(kbn_cursor in) {
    return (size_t)(in.end - in.at);
}

/* Maps 0, -1, 1, -2 to 0, 1, 2, 3, so that a small negative number makes a short varint. */
static inline uint64_t kbn_zigzag(int64_t value) {
    return ((uint64_t)value << 1) ^ (value < 0 ? UINT64_MAX : 0);
}

static inline int64_t kbn_unzigzag(uint64_t value) {
    return (int64_t)((value >> 1) ^ (0 - (value & 1)));
}
