#include "tokens.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "kbn/base/text.h"
#include "kbn/base/units.h"
#include "kbn/knowledge/stream.h"

static const char digits[] = "0123456789";

void kbn_tokens_fail(kbn_tokens *tokens, const char *position, const char *format, ...) {
    if (tokens->failed)
        return;
    int line = 1, column = 1;
    for (const char *at = tokens->text; at < position; at++) {
        line += *at == '\n';
        column = *at == '\n' ? 1 : column + ((*at & 0xc0) != 0x80);
    }
    char cause[sizeof tokens->err->text];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    kbn_text_make_plain(cause);
    kbn_error_set(tokens->err, KBN_FAULT_INVALID, "%d:%d: %s", line, column, cause);
    tokens->failed = true;
    tokens->kind = KBN_TOKEN_END;
}

void kbn_tokens_expected(kbn_tokens *tokens, const char *wanted) {
    if (tokens->kind == KBN_TOKEN_END)
        kbn_tokens_fail(tokens, tokens->start, "expected %s, but the query ends", wanted);
    else
        kbn_tokens_fail(tokens, tokens->start, "expected %s, not \"%.*s\"", wanted,
                        (int)KBN_MIN(tokens->end - tokens->start, 60), tokens->start);
}

static bool is_one_of(char byte, const char *set) {
    return byte && strchr(set, byte);
}

/* Editors and web pages slip these in: a no-break space and a byte order mark. */
static size_t blank_length(const char *at) {
    if (isspace((unsigned char)*at))
        return 1;
    if (kbn_text_starts_with(at, "\xc2\xa0"))
        return 2;
    return kbn_text_starts_with(at, "\xef\xbb\xbf") ? 3 : 0;
}

static bool in_name(const char *at) {
    return isalnum((unsigned char)*at) || *at == '_' || ((*at & 0x80) && !blank_length(at));
}

static const char *skip_blanks(const char *at) {
    for (size_t length; (length = *at == '#' ? strcspn(at, "\r\n") : blank_length(at));)
        at += length;
    return at;
}

/* `at` is a backslash. Returns what follows the escape. */
static const char *read_escape(kbn_tokens *tokens, const char *at) {
    static const char letters[] = "tbnrf\"'\\", meanings[] = "\t\b\n\r\f\"'\\";
    if (is_one_of(at[1], letters)) {
        kbn_buffer_add_char(&tokens->value, meanings[strchr(letters, at[1]) - letters]);
        return at + 2;
    }
    size_t length = at[1] == 'u' ? 4 : 8;
    char hex[9] = "";
    if (is_one_of(at[1], "uU") && strspn(at + 2, "0123456789abcdefABCDEF") >= length)
        memcpy(hex, at + 2, length);
    unsigned long code = strtoul(hex, NULL, 16);
    if (!*hex || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff)) {
        kbn_tokens_fail(tokens, at, "this is not an escape; write \\\\ for a backslash");
        return at + 1;
    }
    kbn_utf8_add(&tokens->value, (uint32_t)code);
    return at + 2 + length;
}

static const char *read_until(kbn_tokens *tokens, const char *at, const char *closer) {
    while (!kbn_text_starts_with(at, closer)) {
        if (!*at || (!closer[1] && is_one_of(*at, "\r\n"))) {
            kbn_tokens_fail(tokens, tokens->start, "this string has no closing %s", closer);
            return at;
        }
        if (*at == '\\')
            at = read_escape(tokens, at);
        else
            kbn_buffer_add_char(&tokens->value, *at++);
    }
    return at + strlen(closer);
}

static const char *read_string(kbn_tokens *tokens, const char *at) {
    char quotes[] = {*at, *at, *at, '\0'};
    if (!kbn_text_starts_with(at, quotes))
        quotes[1] = '\0';
    return read_until(tokens, at + strlen(quotes), quotes);
}

static size_t exponent_length(const char *at) {
    if (!is_one_of(*at, "eE"))
        return 0;
    size_t sign = is_one_of(at[1], "+-"), count = strspn(at + 1 + sign, digits);
    return count ? 1 + sign + count : 0;
}

static const char *end_of_number(const char *at) {
    at += strspn(at, digits);
    if (*at == '.' && (isdigit((unsigned char)at[1]) || exponent_length(at + 1)))
        at += 1 + strspn(at + 1, digits);
    return at + exponent_length(at);
}

/* A name may hold the `extra` signs, but it does not end in a dot. */
static const char *end_of_name(const char *at, const char *extra) {
    const char *end = at;
    while (in_name(at) || is_one_of(*at, extra)) {
        bool escape = *at == '\\';
        if (escape && !is_one_of(at[1], "_~.-!$&'()*+,;=/?#@%"))
            break;
        at += 1 + escape;
        if (escape || at[-1] != '.')
            end = at;
    }
    return end;
}

static const char *take(kbn_tokens *tokens, kbn_token_kind kind, const char *start, const char *end) {
    tokens->kind = kind;
    for (const char *at = start; at < end; at++)
        if (*at != '\\' || kind == KBN_TOKEN_WORD)
            kbn_buffer_add_char(&tokens->value, *at);
    return end;
}

static const char *read_token(kbn_tokens *tokens, const char *at) {
    static const char *const pairs[] = {"<=", ">=", "!=", "&&", "||", "^^"};
    if (*at == '"' || *at == '\'') {
        tokens->kind = KBN_TOKEN_STRING;
        return read_string(tokens, at);
    }
    if (*at == '<' && at[1 + strcspn(at + 1, "<>\"{}|^` \t\r\n")] == '>') {
        tokens->kind = KBN_TOKEN_IRI;
        return read_until(tokens, at + 1, ">");
    }
    if (is_one_of(*at, "?$") && in_name(at + 1))
        return take(tokens, KBN_TOKEN_VARIABLE, at + 1, end_of_name(at + 1, ""));
    if (*at == '@' && isalpha((unsigned char)at[1]))
        return take(tokens, KBN_TOKEN_LANGUAGE, at + 1, end_of_name(at + 1, "-"));
    if (*at == '_' && at[1] == ':' && in_name(at + 2))
        return take(tokens, KBN_TOKEN_BLANK, at, end_of_name(at + 2, "-."));
    if (isdigit((unsigned char)at[*at == '.']))
        return take(tokens, KBN_TOKEN_NUMBER, at, end_of_number(at));
    const char *colon = in_name(at) ? end_of_name(at, "-.") : at;
    if (*colon == ':')
        return take(tokens, KBN_TOKEN_PREFIXED, at,
                    is_one_of(colon[1], ".-") ? colon + 1 : end_of_name(colon, "-.:%\\"));
    if (in_name(at))
        return take(tokens, KBN_TOKEN_WORD, at, end_of_name(at, ""));
    size_t length = 1;
    for (size_t i = 0; i < KBN_COUNT(pairs); i++)
        length += kbn_text_starts_with(at, pairs[i]);
    return take(tokens, KBN_TOKEN_WORD, at, at + length);
}

void kbn_tokens_next(kbn_tokens *tokens) {
    if (tokens->failed)
        return;
    kbn_buffer_truncate(&tokens->value, 0);
    tokens->start = skip_blanks(tokens->end);
    tokens->kind = KBN_TOKEN_END;
    tokens->end = *tokens->start ? read_token(tokens, tokens->start) : tokens->start;
}

bool kbn_tokens_at(const kbn_tokens *tokens, const char *word) {
    return tokens->kind == KBN_TOKEN_WORD && strcasecmp(kbn_buffer_text(&tokens->value), word) == 0;
}

bool kbn_tokens_accept(kbn_tokens *tokens, const char *word) {
    bool found = kbn_tokens_at(tokens, word);
    if (found)
        kbn_tokens_next(tokens);
    return found;
}

void kbn_tokens_expect(kbn_tokens *tokens, const char *word) {
    if (kbn_tokens_accept(tokens, word))
        return;
    KBN_AUTO_FREE char *wanted = kbn_format(isalpha((unsigned char)*word) ? "%s" : "\"%s\"", word);
    kbn_tokens_expected(tokens, wanted);
}

/* PT1M30S becomes 1M30S. An M before the T would be months, so that one stays as it is, to be refused. */
static void drop_iso_marks(kbn_buffer *text) {
    size_t date = strcspn(text->data, "Tt");
    if (!is_one_of(*text->data, "Pp") || strcspn(text->data, "Mm") < date)
        return;
    if (date < text->size)
        memmove(text->data + date, text->data + date + 1, text->size-- - date);
    kbn_buffer_consume(text, 1);
}

int64_t kbn_tokens_duration(kbn_tokens *tokens) {
    if (tokens->kind != KBN_TOKEN_NUMBER && (tokens->kind != KBN_TOKEN_WORD || !in_name(tokens->start))) {
        kbn_tokens_expected(tokens, "a duration, such as 30s or PT30S");
        return 0;
    }
    const char *start = tokens->start, *end = end_of_name(start, ".");
    KBN_AUTO_BUFFER text = {0};
    kbn_buffer_add(&text, start, (size_t)(end - start));
    drop_iso_marks(&text);
    int64_t duration_ms = 0;
    kbn_error err;
    bool read = kbn_parse_duration(kbn_buffer_text(&text), &duration_ms, &err);
    const char *unit = skip_blanks(end), *after_unit = end_of_name(unit, "");
    if (isalpha((unsigned char)*unit)) {
        kbn_buffer_add(&text, unit, (size_t)(after_unit - unit));
        if (kbn_parse_duration(text.data, &duration_ms, NULL)) {
            read = true;
            end = after_unit;
        }
    }
    if (!read)
        kbn_tokens_fail(tokens, start, "%s", err.text);
    else if (duration_ms > KBN_MAX_STREAM_TIME)
        kbn_tokens_fail(tokens, start, "this duration is too long");
    tokens->end = end;
    kbn_tokens_next(tokens);
    return tokens->failed ? 0 : duration_ms;
}
