/* text.h: checks and cleans UTF-8 text, and has small helpers for strings. */
#pragma once

#include "kbn/base/buffer.h"
#include "kbn/base/error.h"

/* Returns the length of the character at `text` and stores its code point, or 0 if it is not UTF-8. */
size_t kbn_utf8_next(const char *text, size_t size, uint32_t *code_point);
/* Appends a code point as UTF-8. */
void kbn_utf8_add(kbn_buffer *out, uint32_t code_point);
bool kbn_utf8_valid(const char *text, size_t size);
/* Returns whether the text is UTF-8 without control characters, and so is safe in XML, a log line and a
 * terminal. */
bool kbn_text_is_plain(const char *text, size_t size);
/* Replaces each byte that would fail kbn_text_is_plain() with '?'. */
void kbn_text_make_plain(char *text);

/* Returns the length of the byte order mark that `text` starts with, or 0. */
size_t kbn_utf8_mark_length(const char *text, size_t size);
/* Returns the number of the line that holds `text[offset]`, counted from 1. */
int kbn_text_line_at(const char *text, size_t offset);

/* Text is UTF-8 without NUL bytes, and no other encoding is ever guessed. For anything else, this sets
 * `line`, which may be NULL, and an error that says how to convert the file. */
bool kbn_text_check(const char *text, size_t size, int *line, kbn_error *err);
/* Appends the text without its byte order mark, and with "\n" for every kind of line end. */
void kbn_text_normalize(const char *text, size_t size, kbn_buffer *out);
/* Checks the text and then normalizes it. An error starts with "line N: ". */
bool kbn_text_decode(const void *bytes, size_t size, kbn_buffer *out, kbn_error *err);

/* Replaces each %XX in place, adds a NUL, and returns the new length. `text` needs room for `length` + 1
 * bytes. A '%' without two hexadecimal digits stays. The result may hold any byte, even NUL. */
size_t kbn_percent_decode(char *text, size_t length);

/* Compares two strings, either of which may be NULL. NULL equals only NULL. */
bool kbn_text_equal(const char *a, const char *b);
bool kbn_text_starts_with(const char *text, const char *prefix);
/* Cuts blanks, no-break spaces too, off both ends in place. Returns the new start. */
char *kbn_text_trim(char *text);

/* Finds the known word that a mistyped one is nearest to. Set `word`, offer each, read `best`. */
typedef struct {
    const char *word;
    const char *best; /* It is NULL until a word was near enough. */
    size_t distance;
} kbn_suggestion;

void kbn_suggestion_offer(kbn_suggestion *suggestion, const char *known);
