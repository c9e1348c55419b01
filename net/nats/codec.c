#include <assert.h>
#include <ctype.h>
#include <string.h>

#include "kbn/base/text.h"
#include "kbn/net/nats_codec.h"

#define VERSION_LINE "NATS/1.0"
enum { MAX_FIELDS = 5, MAX_DIGITS = 18 };

static bool is_blank(uint8_t byte) {
    return byte == ' ' || byte == '\t';
}

static void skip_blanks(kbn_cursor *in) {
    while (in->at < in->end && is_blank(*in->at))
        in->at++;
}

static kbn_cursor next_word(kbn_cursor *line) {
    skip_blanks(line);
    const uint8_t *start = line->at;
    while (line->at < line->end && !is_blank(*line->at))
        line->at++;
    return (kbn_cursor){.at = start, .end = line->at};
}

static bool is_word(kbn_cursor word, const char *text) {
    return kbn_cursor_left(word) == strlen(text) && memcmp(word.at, text, strlen(text)) == 0;
}

static bool read_number(kbn_cursor word, uint64_t *number) {
    if (word.at == word.end || kbn_cursor_left(word) > MAX_DIGITS)
        return false;
    for (*number = 0; word.at < word.end; word.at++) {
        if (!isdigit(*word.at))
            return false;
        *number = *number * 10 + (uint64_t)(*word.at - '0');
    }
    return true;
}

/* Takes a line off `in`, without its end. Returns false if the line is not whole. */
static bool next_line(kbn_cursor *in, kbn_cursor *line) {
    const uint8_t *end = in->at < in->end ? memchr(in->at, '\n', kbn_cursor_left(*in)) : NULL;
    if (!end)
        return false;
    *line = (kbn_cursor){.at = in->at, .end = end > in->at && end[-1] == '\r' ? end - 1 : end};
    in->at = end + 1;
    return true;
}

/* ---- From the server ---- */

/* A NUL would cut the text short, and a subject would then pass for another. */
static void add_string(kbn_buffer *out, kbn_cursor text) {
    size_t size = kbn_cursor_left(text);
    char *room = kbn_buffer_reserve(out, size + 1);
    for (size_t i = 0; i < size; i++)
        room[i] = (char)(text.at[i] ? text.at[i] : '\x01');
    room[size] = '\0';
    kbn_buffer_commit(out, size + 1);
}

/* The fields are: subject, sid, [reply], [size of the headers], size of all. */
static kbn_nats_op decode_message(kbn_nats_decoder *decoder, kbn_cursor line, bool has_headers,
                                  kbn_cursor *rest) {
    kbn_cursor fields[MAX_FIELDS + 1];
    size_t count = 0, least = 3U + has_headers;
    while (count <= MAX_FIELDS && kbn_cursor_left(fields[count] = next_word(&line)))
        count++;
    uint64_t sid = 0, header_bytes = 0, total = 0;
    if (count < least || count > least + 1 || !read_number(fields[1], &sid) ||
        !read_number(fields[count - 1], &total) ||
        (has_headers && !read_number(fields[count - 2], &header_bytes)) || header_bytes > total)
        return KBN_NATS_MALFORMED;
    kbn_nats_message *message = &decoder->message;
    *message = (kbn_nats_message){.sid = sid};
    if (total > KBN_MAX_MESSAGE_BYTES) {
        message->skipped_bytes = total;
        decoder->skip_bytes = total + 2;
    } else if (kbn_cursor_left(*rest) < total + 2) {
        return KBN_NATS_INCOMPLETE;
    } else if (memcmp(rest->at + total, "\r\n", 2) != 0) {
        return KBN_NATS_MALFORMED;
    } else {
        message->headers = kbn_cursor_over(rest->at, header_bytes);
        message->payload = kbn_cursor_over(rest->at + header_bytes, total - header_bytes);
        rest->at += total + 2;
    }
    add_string(&decoder->text, fields[0]);
    size_t reply_at = decoder->text.size;
    if (count > least) {
        add_string(&decoder->text, fields[2]);
        message->reply = decoder->text.data + reply_at;
    }
    message->subject = decoder->text.data;
    return KBN_NATS_MSG;
}

static kbn_nats_op decode_line(kbn_nats_decoder *decoder, kbn_cursor line, kbn_cursor *rest) {
    kbn_cursor verb = next_word(&line);
    if (is_word(verb, "MSG") || is_word(verb, "HMSG"))
        return decode_message(decoder, line, *verb.at == 'H', rest);
    if (is_word(verb, "PING"))
        return KBN_NATS_PING;
    if (is_word(verb, "PONG"))
        return KBN_NATS_PONG;
    if (is_word(verb, "+OK"))
        return KBN_NATS_OK;
    bool is_error = is_word(verb, "-ERR");
    if (!is_error && !is_word(verb, "INFO"))
        return KBN_NATS_MALFORMED;
    skip_blanks(&line);
    if (is_error && kbn_cursor_left(line) >= 2 && *line.at == '\'' && line.end[-1] == '\'')
        line = (kbn_cursor){.at = line.at + 1, .end = line.end - 1};
    add_string(&decoder->text, line);
    return is_error ? KBN_NATS_ERR : KBN_NATS_INFO;
}

kbn_nats_op kbn_nats_decode(kbn_nats_decoder *decoder, kbn_cursor *in) {
    size_t skipped = KBN_MIN(decoder->skip_bytes, kbn_cursor_left(*in));
    decoder->skip_bytes -= skipped;
    if (skipped)
        in->at += skipped;
    kbn_cursor rest = *in, line;
    if (!next_line(&rest, &line))
        return kbn_cursor_left(*in) > KBN_NATS_MAX_LINE_BYTES ? KBN_NATS_MALFORMED : KBN_NATS_INCOMPLETE;
    if (rest.at - in->at > KBN_NATS_MAX_LINE_BYTES + 1)
        return KBN_NATS_MALFORMED;
    kbn_buffer_truncate(&decoder->text, 0);
    kbn_nats_op op = decode_line(decoder, line, &rest);
    if (op != KBN_NATS_INCOMPLETE)
        *in = rest;
    return op;
}

void kbn_nats_decoder_free(kbn_nats_decoder *decoder) {
    kbn_buffer_free(&decoder->text);
    *decoder = (kbn_nats_decoder){0};
}

/* ---- To the server ---- */

static size_t count_digits(size_t number) {
    size_t digits = 1;
    for (; number >= 10; number /= 10)
        digits++;
    return digits;
}

size_t kbn_nats_control_bytes(const kbn_nats_message *message) {
    size_t header_bytes = kbn_cursor_left(message->headers);
    return strlen(message->subject) + (message->reply ? 1 + strlen(message->reply) : 0) +
           (header_bytes ? 1 + count_digits(header_bytes) : 0) + 1 +
           count_digits(header_bytes + kbn_cursor_left(message->payload));
}

static void add_subject(kbn_buffer *out, const char *subject) {
    assert(*subject && !strpbrk(subject, " \t\r\n"));
    kbn_buffer_add_char(out, ' ');
    kbn_buffer_add_text(out, subject);
}

static void add_number(kbn_buffer *out, size_t number) {
    size_t digits = count_digits(number);
    char *room = kbn_buffer_reserve(out, 1 + digits);
    room[0] = ' ';
    for (size_t i = digits; i; i--, number /= 10)
        room[i] = (char)('0' + number % 10);
    kbn_buffer_commit(out, 1 + digits);
}

void kbn_nats_encode_publish(const kbn_nats_message *message, kbn_buffer *out) {
    size_t header_bytes = kbn_cursor_left(message->headers),
           payload_bytes = kbn_cursor_left(message->payload);
    kbn_buffer_add_text(out, header_bytes ? "HPUB" : "PUB");
    add_subject(out, message->subject);
    if (message->reply)
        add_subject(out, message->reply);
    if (header_bytes)
        add_number(out, header_bytes);
    add_number(out, header_bytes + payload_bytes);
    kbn_buffer_add(out, "\r\n", 2);
    kbn_buffer_add(out, message->headers.at, header_bytes);
    kbn_buffer_add(out, message->payload.at, payload_bytes);
    kbn_buffer_add(out, "\r\n", 2);
}

/* ---- Header blocks ---- */

int kbn_nats_status(kbn_cursor headers) {
    kbn_cursor line;
    uint64_t status = 0;
    if (!next_line(&headers, &line) || !is_word(next_word(&line), VERSION_LINE) ||
        !read_number(next_word(&line), &status) || status > 999)
        return 0;
    return (int)status;
}

kbn_cursor kbn_nats_header_lines(kbn_cursor headers) {
    kbn_cursor line;
    if (kbn_cursor_left(headers))
        headers.failed = !next_line(&headers, &line) || !is_word(next_word(&line), VERSION_LINE);
    return headers;
}

bool kbn_nats_header_next(kbn_cursor *lines, kbn_nats_header *header) {
    kbn_cursor line = {0};
    while (!lines->failed && !kbn_cursor_left(line) && kbn_cursor_left(*lines))
        lines->failed = !next_line(lines, &line);
    if (!kbn_cursor_left(line))
        return false;
    const uint8_t *colon = memchr(line.at, ':', kbn_cursor_left(line));
    lines->failed = !colon || colon == line.at;
    if (lines->failed)
        return false;
    *header =
        (kbn_nats_header){.name = {.at = line.at, .end = colon}, .value = {.at = colon + 1, .end = line.end}};
    skip_blanks(&header->value);
    return true;
}

bool kbn_nats_header_find(kbn_cursor headers, const char *name, kbn_cursor *value) {
    kbn_nats_header header;
    for (kbn_cursor lines = kbn_nats_header_lines(headers); kbn_nats_header_next(&lines, &header);) {
        if (is_word(header.name, name)) {
            *value = header.value;
            return true;
        }
    }
    return false;
}

/* ---- Errors ---- */

/* The server quotes a subject as Go does. Returns where the escape ends. */
static const char *add_escaped(const char *at, kbn_buffer *out) {
    size_t digits = 0;
    if (*at == 'x')
        digits = 2;
    else if (*at == 'u' || *at == 'U')
        digits = *at == 'u' ? 4 : 8;
    if (!digits || strspn(at + 1, "0123456789abcdef") < digits) {
        kbn_buffer_add_char(out, *at);
        return at + 1;
    }
    KBN_AUTO_FREE char *hex = kbn_strndup(at + 1, digits);
    uint32_t code = (uint32_t)strtoul(hex, NULL, 16);
    if (*at == 'x')
        kbn_buffer_add_char(out, (char)code);
    else
        kbn_utf8_add(out, KBN_MIN(code, 0x10ffff));
    return at + 1 + digits;
}

kbn_nats_violation kbn_nats_read_violation(const char *words, kbn_buffer *subject) {
    bool is_publish = kbn_text_starts_with(words, "Permissions Violation for Publish to \"");
    if (!is_publish && !kbn_text_starts_with(words, "Permissions Violation for Subscription to \""))
        return KBN_NATS_NO_VIOLATION;
    for (const char *at = words + strcspn(words, "\"") + 1; *at && *at != '"';) {
        if (*at == '\\' && at[1])
            at = add_escaped(at + 1, subject);
        else
            kbn_buffer_add_char(subject, *at++);
    }
    return is_publish ? KBN_NATS_PUBLISH_DENIED : KBN_NATS_SUBSCRIBE_DENIED;
}
