/* buffer.h: a byte buffer that grows, and the escapes that make users' text safe in XML, JSON, URLs and
 * CSV. */
#pragma once

#include "kbn/base/memory.h"

/* A zeroed buffer is empty. Once anything was added, `data` ends in a NUL that `size` does not count. */
typedef struct {
    char *data;
    size_t size, capacity;
} kbn_buffer;

#define KBN_AUTO_BUFFER KBN_AUTO(kbn_buffer_free) kbn_buffer

void kbn_buffer_add(kbn_buffer *buffer, const void *bytes, size_t size);
void kbn_buffer_add_text(kbn_buffer *buffer, const char *text);
void kbn_buffer_add_char(kbn_buffer *buffer, char character);
void kbn_buffer_printf(kbn_buffer *buffer, const char *format, ...) KBN_PRINTF(2, 3);

/* Appends the text escaped, so that it is safe in an element's content and in an attribute. */
void kbn_buffer_add_xml(kbn_buffer *buffer, const char *text);
/* Appends a JSON string with its quotes, or null for NULL. Outside hot paths, use kbn/model/json.h. */
void kbn_buffer_add_json(kbn_buffer *buffer, const char *text);
/* Appends the text percent-encoded. kbn_percent_decode() reverses that. */
void kbn_buffer_add_url(kbn_buffer *buffer, const char *text);
/* Appends one CSV cell. Text that a spreadsheet would run as a formula gets an apostrophe before it. */
void kbn_buffer_add_csv(kbn_buffer *buffer, const char *text);

/* Returns room for `size` more bytes. Fill some, then pass their number to kbn_buffer_commit(). */
KBN_NONNULL char *kbn_buffer_reserve(kbn_buffer *buffer, size_t size);
void kbn_buffer_commit(kbn_buffer *buffer, size_t size);

/* Returns the content, which is "" for an empty buffer. */
KBN_NONNULL const char *kbn_buffer_text(const kbn_buffer *buffer);
/* Shortens the content to `size` bytes, and keeps the memory. */
void kbn_buffer_truncate(kbn_buffer *buffer, size_t size);
/* Drops the first `size` bytes. */
void kbn_buffer_consume(kbn_buffer *buffer, size_t size);
/* Returns the content, which the caller frees, and leaves the buffer empty. */
KBN_NONNULL char *kbn_buffer_take(kbn_buffer *buffer);
void kbn_buffer_free(kbn_buffer *buffer);
