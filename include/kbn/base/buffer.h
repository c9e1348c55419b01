/* buffer.h: growing bytes, and the escapes that keep users' text as text. */
#pragma once

#include "kbn/base/memory.h"

/* Zeroed means empty. Once anything was added, `data` ends in a NUL that `size` does not count. */
typedef struct {
    char *data;
    size_t size, capacity;
} kbn_buffer;

#define KBN_AUTO_BUFFER KBN_AUTO(kbn_buffer_free) kbn_buffer

void kbn_buffer_add(kbn_buffer *buffer, const void *bytes, size_t size);
void kbn_buffer_add_text(kbn_buffer *buffer, const char *text);
void kbn_buffer_add_char(kbn_buffer *buffer, char character);
void kbn_buffer_printf(kbn_buffer *buffer, const char *format, ...) KBN_PRINTF(2, 3);

void kbn_buffer_add_xml(kbn_buffer *buffer, const char *text);  /* Safe in content and in attributes. */
void kbn_buffer_add_json(kbn_buffer *buffer, const char *text); /* With its quotes; NULL is null. */
void kbn_buffer_add_url(kbn_buffer *buffer, const char *text);  /* Percent-encoded. */
/* One CSV field. Text that a spreadsheet would run as a formula gets an apostrophe before it. */
void kbn_buffer_add_csv(kbn_buffer *buffer, const char *text);

/* Returns room for `size` more bytes. Fill some, then pass their number to kbn_buffer_commit(). */
KBN_NONNULL char *kbn_buffer_reserve(kbn_buffer *buffer, size_t size);
void kbn_buffer_commit(kbn_buffer *buffer, size_t size);

KBN_NONNULL const char *kbn_buffer_text(const kbn_buffer *buffer); /* "" when empty. */
void kbn_buffer_truncate(kbn_buffer *buffer, size_t size);         /* Keeps the memory. */
void kbn_buffer_consume(kbn_buffer *buffer, size_t size);          /* Drops from the front. */
KBN_NONNULL char *kbn_buffer_take(kbn_buffer *buffer);             /* The caller frees it. */
void kbn_buffer_free(kbn_buffer *buffer);
