/* text.h: UTF-8, and text as editors save it. */
#pragma once

#include "kbn/base/buffer.h"
#include "kbn/base/error.h"

/* Returns the length of the character at `text` and stores its code point, or 0 if it is not UTF-8. */
size_t kbn_utf8_next(const char *text, size_t size, uint32_t *code_point);
void kbn_utf8_add(kbn_buffer *out, uint32_t code_point);
bool kbn_utf8_valid(const char *text, size_t size);
/* Valid UTF-8 without control characters, and so safe in XML, a log line and a terminal. */
bool kbn_text_is_plain(const char *text, size_t size);
/* Replaces each byte that would fail kbn_text_is_plain() with '?'. */
void kbn_text_make_plain(char *text);

/* Appends `bytes` as UTF-8 with "\n" line ends and no byte order mark. Reads UTF-8, UTF-16 with or
 * without a mark, and otherwise Windows-1252, which includes Latin-1. Fails on binary data. */
bool kbn_text_decode(const void *bytes, size_t size, kbn_buffer *out, kbn_error *err);

bool kbn_text_equal(const char *a, const char *b); /* NULL equals only NULL. */
bool kbn_text_starts_with(const char *text, const char *prefix);
/* Cuts blanks, no-break spaces too, off both ends in place. Returns the new start. */
char *kbn_text_trim(char *text);

/* Finds the known word that a mistyped one is nearest to. Set `word`, offer each, read `best`. */
typedef struct {
    const char *word;
    const char *best; /* NULL while nothing was near enough */
    size_t distance;
} kbn_suggestion;

void kbn_suggestion_offer(kbn_suggestion *suggestion, const char *known);
