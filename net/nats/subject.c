#include <string.h>

#include "kbn/base/text.h"
#include "kbn/net/mqtt_codec.h"
#include "kbn/net/nats_codec.h"
#include "kbn/net/nats_subject.h"

enum { MAX_PATTERN_BYTES = KBN_NATS_MAX_CONTROL_BYTES - 64 };

static size_t token_length(const char *at) {
    return (size_t)(strchrnul(at, '.') - at);
}

static bool is_token(const char *at, char wildcard) {
    return at[0] == wildcard && (!at[1] || at[1] == '.');
}

/* Returns the next token, or NULL after the last. */
static const char *next_token(const char *at) {
    const char *dot = strchr(at, '.');
    return dot ? dot + 1 : NULL;
}

/* ---- Topics ---- */

static bool add_level(const char *level, size_t length, kbn_buffer *subject, kbn_error *err) {
    if (length == 1 && (*level == '*' || *level == '>'))
        return kbn_fail(err, "its topic has no NATS subject, because the level %c would be a wildcard",
                        *level);
    if (!length)
        kbn_buffer_add_char(subject, '/');
    char *room = kbn_buffer_reserve(subject, 2 * length), *out = room;
    for (const char *at = level; at < level + length; at++) {
        if ((unsigned char)*at <= ' ' || *at == 0x7f)
            return kbn_fail(err, "its topic has no NATS subject, because it holds a %s",
                            *at == ' ' ? "blank" : "control character");
        if (*at == '.')
            *out++ = '/';
        *out++ = (char)(*at == '.' ? '/' : *at);
    }
    kbn_buffer_commit(subject, (size_t)(out - room));
    return true;
}

static bool add_levels(const char *topic, bool is_filter, kbn_buffer *subject, kbn_error *err) {
    for (const char *level = topic;; level++) {
        size_t length = (size_t)(strchrnul(level, '/') - level);
        if (is_filter && length == 1 && (*level == '+' || *level == '#'))
            kbn_buffer_add_char(subject, *level == '+' ? '*' : '>');
        else if (!add_level(level, length, subject, err))
            return false;
        level += length;
        if (!*level)
            return true;
        kbn_buffer_add_char(subject, '.');
    }
}

bool kbn_nats_subject_of(const char *topic, kbn_buffer *subject, kbn_error *err) {
    return *topic ? add_levels(topic, false, subject, err) : kbn_fail(err, "its topic is empty");
}

static void add_once(kbn_strings *patterns, const char *pattern) {
    if (!kbn_nats_subject_is_reserved(pattern) && strlen(pattern) <= MAX_PATTERN_BYTES &&
        !kbn_strings_has(patterns, pattern))
        kbn_strings_add(patterns, pattern);
}

static void add_patterns(kbn_strings *patterns, const char *filter) {
    KBN_AUTO_BUFFER pattern = {0};
    if (!add_levels(filter, true, &pattern, NULL))
        return;
    add_once(patterns, pattern.data);
    /* MQTT's a/# also matches a. */
    if (pattern.size > 1 && !kbn_nats_subject_is_reserved(pattern.data) &&
        filter[strlen(filter) - 1] == '#') {
        kbn_buffer_truncate(&pattern, pattern.size - strlen(".>"));
        add_once(patterns, pattern.data);
    }
}

void kbn_nats_patterns_of_interest(const kbn_strings *filters, kbn_strings *patterns) {
    KBN_EACH (filter, *filters)
        add_patterns(patterns, *filter);
}

bool kbn_nats_pattern_is_parent(const kbn_strings *patterns, const char *pattern) {
    KBN_AUTO_FREE char *below = kbn_format("%s.>", pattern);
    return kbn_strings_has(patterns, below);
}

/* Returns NULL, or what is wrong with the token. */
static const char *add_token(const char *token, size_t length, kbn_buffer *topic) {
    const char *flaw = length ? NULL : "an empty token";
    if (is_token(token, '*') || is_token(token, '>'))
        flaw = "a wildcard";
    if (is_token(token, '/'))
        return NULL;
    char *room = kbn_buffer_reserve(topic, length), *out = room;
    for (const char *at = token; at < token + length; at++) {
        if (at[0] == '/' && at[1] == '/') {
            *out++ = '.';
            at++;
        } else if (*at == '/' || *at == '+' || *at == '#') {
            flaw = *at == '/' ? "a / within a token" : "a + or a #";
            *out++ = '?';
        } else {
            flaw = *at == ' ' ? "a blank" : flaw;
            *out++ = *at;
        }
    }
    kbn_buffer_commit(topic, (size_t)(out - room));
    return flaw;
}

bool kbn_nats_topic_of(const char *subject, kbn_buffer *topic, kbn_error *err) {
    size_t start = topic->size;
    const char *flaw = add_token(subject, token_length(subject), topic);
    for (const char *token = next_token(subject); token; token = next_token(token)) {
        kbn_buffer_add_char(topic, '/');
        const char *found = add_token(token, token_length(token), topic);
        flaw = flaw ? flaw : found;
    }
    if (topic->size == start) {
        flaw = "no text";
        kbn_buffer_add_char(topic, '?');
    }
    if (!kbn_mqtt_text_is_valid(topic->data + start, topic->size - start)) {
        flaw = "a control character, bytes that are not UTF-8, or over 65,535 bytes";
        kbn_buffer_truncate(topic, KBN_MIN(topic->size, start + UINT16_MAX));
        kbn_text_make_plain(topic->data + start);
    }
    if (!flaw)
        return true;
    KBN_AUTO_FREE char *shown = kbn_strndup(subject, strnlen(subject, 200));
    kbn_text_make_plain(shown);
    return kbn_fail(err, "the NATS subject %s has no topic, because it holds %s", shown, flaw);
}

/* ---- Patterns ---- */

bool kbn_nats_subject_is_reserved(const char *pattern) {
    if (*pattern == '_')
        return kbn_text_starts_with(pattern, "_INBOX.") || kbn_text_starts_with(pattern, "_R_.") ||
               kbn_text_starts_with(pattern, "_GR_.");
    return *pattern == '$' || kbn_text_starts_with(pattern, "kbn.");
}

static bool is_same_token(const char *a, const char *b) {
    size_t length = token_length(a);
    return length == token_length(b) && memcmp(a, b, length) == 0;
}

bool kbn_nats_covers(const char *wide, const char *narrow) {
    for (; wide && narrow; wide = next_token(wide), narrow = next_token(narrow)) {
        if (is_token(wide, '>'))
            return true;
        if (is_token(narrow, '>') || (!is_token(wide, '*') && !is_same_token(wide, narrow)))
            return false;
    }
    return !wide && !narrow;
}

bool kbn_nats_any_covers(const kbn_strings *patterns, const char *narrow) {
    KBN_EACH (pattern, *patterns)
        if (kbn_nats_covers(*pattern, narrow))
            return true;
    return false;
}

char *kbn_nats_intersect(const char *a, const char *b) {
    KBN_AUTO_BUFFER met = {0};
    for (bool is_first = true; a && b; a = next_token(a), b = next_token(b), is_first = false) {
        kbn_buffer_add_text(&met, is_first ? "" : ".");
        if (is_token(a, '>') || is_token(b, '>')) {
            kbn_buffer_add_text(&met, is_token(a, '>') ? b : a);
            return kbn_buffer_take(&met);
        }
        if (!is_token(a, '*') && !is_token(b, '*') && !is_same_token(a, b))
            return NULL;
        const char *narrower = is_token(a, '*') ? b : a;
        kbn_buffer_add(&met, narrower, token_length(narrower));
    }
    return a || b ? NULL : kbn_buffer_take(&met);
}

char *kbn_nats_join(const char *a, const char *b) {
    KBN_AUTO_BUFFER joined = {0};
    for (;;) {
        const char *next_a = next_token(a), *next_b = next_token(b);
        if (is_token(a, '>') || is_token(b, '>') || !next_a != !next_b) {
            kbn_buffer_add_char(&joined, '>');
            break;
        }
        if (is_same_token(a, b))
            kbn_buffer_add(&joined, a, token_length(a));
        else
            kbn_buffer_add_char(&joined, '*');
        if (!next_a)
            break;
        kbn_buffer_add_char(&joined, '.');
        a = next_a;
        b = next_b;
    }
    return kbn_buffer_take(&joined);
}
