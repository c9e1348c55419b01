#include "filter/scanner.h"

#include <ctype.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "kbn/base/text.h"

static const char *const keywords[] = {"AND", "OR",   "NOT",  "IN",    "BETWEEN", "LIKE",
                                       "IS",  "NULL", "TRUE", "FALSE", "ESCAPE",  "IS_A"};

static const struct {
    const char *typed, *advice;
} typos[] = {
    {"=", "write one = to compare"},
    {"&", "write AND"},
    {"|", "write OR"},
    {"!", "write NOT"},
    {":", "test a term with IS_A, or put it in single quotes"},
    {"\xe2\x80", "use straight quotes and a plain minus"},
    {"NULL", "write IS NULL or IS NOT NULL"},
};

void kbn_scanner_fail(kbn_scanner *s, const char *at, const char *format, ...) {
    if (s->failed)
        return;
    char cause[sizeof s->err->text];
    va_list values;
    va_start(values, format);
    vsnprintf(cause, sizeof cause, format, values);
    va_end(values);
    int column = 1;
    for (const char *c = s->text; c < at; c++)
        column += (*c & 0xc0) != 0x80;
    kbn_error_set(s->err, KBN_FAULT_INVALID, "column %d: %s", column, cause);
    s->failed = true;
    s->at = "";
}

void kbn_scanner_expected(kbn_scanner *s, const char *what) {
    const char *advice = NULL;
    for (size_t i = 0; i < KBN_COUNT(typos) && !advice; i++)
        if (strncasecmp(s->at, typos[i].typed, strlen(typos[i].typed)) == 0)
            advice = typos[i].advice;
    if (*s->at)
        kbn_scanner_fail(s, s->at, "expected %s at \"%.20s\"%s%s", what, s->at, advice ? "; " : "",
                         advice ? advice : "");
    else
        kbn_scanner_fail(s, s->at, "expected %s at the end", what);
}

/* Any character beyond ASCII is a letter, but for no-break spaces and typographic marks. */
static bool is_letter(const char *at) {
    if ((unsigned char)*at >= 0x80)
        return !kbn_text_starts_with(at, "\xc2\xa0") && !kbn_text_starts_with(at, "\xe2\x80");
    return isalpha((unsigned char)*at) || *at == '_' || *at == '$' || *at == '@';
}

static size_t word_length(const char *at) {
    size_t length = 0;
    while (is_letter(at + length) || isdigit((unsigned char)at[length]))
        length++;
    return length;
}

static void move_to(kbn_scanner *s, const char *at) {
    while (isspace((unsigned char)*at) || (at[0] == '\xc2' && at[1] == '\xa0'))
        at += *at == '\xc2' ? 2 : 1;
    s->at = s->failed ? "" : at;
}

static bool is_token_at(const char *at, const char *token) {
    /* Most tokens that are tried differ in their first byte, in more than the bit of its letter case. */
    if (*token && (*at ^ *token) & ~0x20)
        return false;
    size_t length = strlen(token);
    return strncasecmp(at, token, length) == 0 &&
           (!is_letter(token) || (word_length(at) == length && at[length] != '.' && at[length] != ':'));
}

bool kbn_scanner_accept(kbn_scanner *s, const char *token) {
    move_to(s, s->at);
    if (!is_token_at(s->at, token))
        return false;
    move_to(s, s->at + strlen(token));
    return true;
}

void kbn_scanner_expect(kbn_scanner *s, const char *token) {
    if (!kbn_scanner_accept(s, token))
        kbn_scanner_expected(s, token);
}

/* Adds what stands between two quotes, where a doubled one is itself. Returns what follows. */
static const char *add_quoted(kbn_scanner *s, const char *quote) {
    const char *at = quote + 1;
    for (; *at && (*at != *quote || at[1] == *quote); at += *at == *quote ? 2 : 1)
        kbn_buffer_add_char(&s->texts, *at);
    if (!*at)
        kbn_scanner_fail(s, quote, "this quote is never closed");
    return at + (*at != '\0');
}

static void finish_text(kbn_scanner *s, kbn_filter_kind kind, size_t start, kbn_filter_node *node) {
    size_t length = s->texts.size - start;
    *node = (kbn_filter_node){.kind = (uint8_t)kind,
                              .text = {(uint16_t)start, (uint16_t)length,
                                       kbn_field_hash(kbn_buffer_text(&s->texts) + start, length)}};
}

static bool read_text(kbn_scanner *s, kbn_filter_node *node) {
    size_t start = s->texts.size;
    if (*s->at != '\'')
        return false;
    move_to(s, add_quoted(s, s->at));
    finish_text(s, KBN_FILTER_TEXT, start, node);
    return true;
}

static bool read_number(kbn_scanner *s, kbn_filter_node *node) {
    const char *digits = s->at + (*s->at == '-' || *s->at == '+');
    if (!isdigit((unsigned char)digits[*digits == '.']))
        return false;
    char *end;
    *node = (kbn_filter_node){.kind = KBN_FILTER_NUMBER, .number = strtod(s->at, &end)};
    node->rest = kbn_read_rest(s->at, (size_t)(end - s->at), node->number);
    end += *end && strchr("lLfFdD", *end) && word_length(end) == 1; /* Java's suffixes are ignored. */
    if (!isfinite(node->number))
        kbn_scanner_fail(s, s->at, "this number is too large");
    if (word_length(end) || *end == '.')
        kbn_scanner_fail(s, s->at, "\"%.*s\" is not a number; it takes no unit",
                         (int)(end - s->at) + (int)word_length(end), s->at);
    move_to(s, end);
    return true;
}

bool kbn_scanner_literal(kbn_scanner *s, kbn_filter_node *node) {
    bool truth = kbn_scanner_accept(s, "TRUE");
    *node = (kbn_filter_node){.kind = KBN_FILTER_TRUTH, .number = truth};
    return truth || kbn_scanner_accept(s, "FALSE") || read_text(s, node) || read_number(s, node);
}

bool kbn_scanner_field(kbn_scanner *s, kbn_filter_node *node) {
    for (size_t i = 0; i < KBN_COUNT(keywords); i++)
        if (is_token_at(s->at, keywords[i]))
            return false;
    const char *at = s->at;
    if (!is_letter(at) && *at != '"')
        return false;
    size_t start = s->texts.size;
    for (bool more = true; more; at += more) {
        size_t length = word_length(at);
        kbn_buffer_add(&s->texts, at, length);
        at = *at == '"' ? add_quoted(s, at) : at + length;
        more = *at == '.' && (word_length(at + 1) || at[1] == '"');
        kbn_buffer_add(&s->texts, ".", more);
    }
    if (s->texts.size - start > KBN_MAX_FIELD_NAME)
        kbn_scanner_fail(s, s->at, "this name is longer than the limit of %d bytes", KBN_MAX_FIELD_NAME);
    move_to(s, at);
    finish_text(s, KBN_FILTER_FIELD, start, node);
    return true;
}

static void resolve(kbn_scanner *s, const char *at, const char *name, size_t length, kbn_filter_node *node) {
    KBN_AUTO_FREE char *copy = kbn_strndup(name, length);
    kbn_error err;
    *node = (kbn_filter_node){.kind = KBN_FILTER_TERM, .next = node->next};
    if (!kbn_ontology_resolve(s->ontology, copy, &node->term, &err))
        kbn_scanner_fail(s, at, "%s", err.text);
}

void kbn_scanner_make_term(kbn_scanner *s, const char *at, kbn_filter_node *node) {
    resolve(s, at, kbn_buffer_text(&s->texts) + node->text.start, node->text.length, node);
}

bool kbn_scanner_term(kbn_scanner *s, bool or_quoted, kbn_filter_node *node) {
    const char *start = s->at;
    if (or_quoted && read_text(s, node)) {
        kbn_scanner_make_term(s, start, node);
        return true;
    }
    size_t length = *start == '<' ? strcspn(start, "> ") : strcspn(start, " \t\r\n,()'<>=");
    if (*start == '<' ? start[length++] != '>' : !memchr(start, ':', length))
        return false;
    node->next = 0;
    resolve(s, start, start, length, node);
    move_to(s, start + length);
    return true;
}

/* The pattern is never longer than its text, so it takes that one's place. */
void kbn_scanner_make_pattern(kbn_scanner *s, const char *escape, kbn_filter_node *node) {
    size_t escape_length = strlen(escape), length = 0;
    for (size_t i = 0; i < node->text.length; i++) {
        char *text = s->texts.data + node->text.start;
        bool escaped = escape_length && i + escape_length <= node->text.length &&
                       memcmp(text + i, escape, escape_length) == 0;
        i += escaped ? escape_length : 0;
        if (i == node->text.length)
            kbn_scanner_fail(s, s->at, "the pattern ends in its escape character");
        else if (!escaped && text[i] == '%')
            text[length++] = (char)KBN_LIKE_ANY;
        else if (!escaped && text[i] == '_')
            text[length++] = (char)KBN_LIKE_ONE;
        else
            text[length++] = text[i];
    }
    node->text.length = (uint16_t)length;
}

bool kbn_scanner_pattern(kbn_scanner *s, kbn_filter_node *node) {
    if (!read_text(s, node))
        return false;
    kbn_filter_node mark = {0};
    bool has_escape = kbn_scanner_accept(s, "ESCAPE");
    const char *at = s->at;
    if (has_escape && !read_text(s, &mark))
        kbn_scanner_expected(s, "a character in single quotes");
    KBN_AUTO_FREE char *escape = kbn_strndup(kbn_buffer_text(&s->texts) + mark.text.start, mark.text.length);
    uint32_t code_point;
    if (has_escape && (!*escape || kbn_utf8_next(escape, mark.text.length, &code_point) != mark.text.length))
        kbn_scanner_fail(s, at, "ESCAPE takes one character");
    kbn_scanner_make_pattern(s, escape, node);
    return true;
}
