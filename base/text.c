#include "kbn/base/text.h"

#include <ctype.h>
#include <string.h>

size_t kbn_utf8_next(const char *text, size_t size, uint32_t *code_point) {
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    const uint8_t *bytes = (const uint8_t *)text;
    if (size == 0)
        return 0;
    *code_point = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    size_t length = 2U + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || length > size)
        return 0;
    uint32_t value = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (bytes[i] & 0x3fU);
    }
    *code_point = value;
    return value >= least[length] && value <= 0x10ffff && (value < 0xd800 || value > 0xdfff) ? length : 0;
}

void kbn_utf8_add(kbn_buffer *out, uint32_t code_point) {
    unsigned more = (unsigned)((code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000));
    kbn_buffer_add_char(out, (char)((more ? 0xff80U >> more : 0) | code_point >> 6 * more));
    while (more--)
        kbn_buffer_add_char(out, (char)(0x80 | (code_point >> 6 * more & 0x3f)));
}

bool kbn_utf8_valid(const char *text, size_t size) {
    uint32_t code_point;
    for (size_t length; size; text += length, size -= length) {
        uint64_t eight = UINT64_MAX;
        if (size >= sizeof eight)
            memcpy(&eight, text, sizeof eight);
        bool ascii = !(eight & UINT64_C(0x8080808080808080));
        if (!(length = ascii ? sizeof eight : kbn_utf8_next(text, size, &code_point)))
            return false;
    }
    return true;
}

static size_t plain_length(const char *text, size_t size) {
    uint32_t c = 0;
    size_t length = kbn_utf8_next(text, size, &c);
    bool control = c < 0x20 || (c >= 0x7f && c < 0xa0), banned_in_xml = c == 0xfffe || c == 0xffff;
    return control || banned_in_xml ? 0 : length;
}

bool kbn_text_is_plain(const char *text, size_t size) {
    for (size_t length; size; text += length, size -= length)
        if (!(length = plain_length(text, size)))
            return false;
    return true;
}

void kbn_text_make_plain(char *text) {
    for (size_t size = strlen(text), length; size; text += length, size -= length) {
        if (!(length = plain_length(text, size))) {
            *text = '?';
            length = 1;
        }
    }
}

size_t kbn_utf8_mark_length(const char *text, size_t size) {
    static const char mark[] = "\xef\xbb\xbf";
    return size >= strlen(mark) && memcmp(text, mark, strlen(mark)) == 0 ? strlen(mark) : 0;
}

/* A carriage return is a line end unless a line feed follows. A second conversion to CRLF leaves "\r\r\n". */
static bool ends_line(const char *at, const char *end) {
    if (*at != '\r')
        return *at == '\n';
    size_t left = (size_t)(end - at);
    return !(left > 1 && at[1] == '\n') && !(left > 2 && at[1] == '\r' && at[2] == '\n');
}

int kbn_text_line_at(const char *text, size_t offset) {
    int line = 1;
    for (size_t i = 0; i < offset; i++)
        line += ends_line(text + i, text + offset);
    return line;
}

bool kbn_text_check(const char *text, size_t size, int *line, kbn_error *err) {
    if (size == 0 || (kbn_utf8_valid(text, size) && !memchr(text, '\0', size)))
        return true;
    size_t offset = 0;
    uint32_t code_point;
    for (size_t length; (length = kbn_utf8_next(text + offset, size - offset, &code_point)) && code_point;)
        offset += length;
    if (line)
        *line = kbn_text_line_at(text, offset);
    return kbn_fail(err,
                    "the byte 0x%02X is not UTF-8 text; save the file as UTF-8, or convert it with "
                    "\"iconv -f ENCODING -t UTF-8\", where ENCODING is the one that it has now, such as "
                    "WINDOWS-1252 or UTF-16",
                    (unsigned char)text[offset]);
}

void kbn_text_normalize(const char *text, size_t size, kbn_buffer *out) {
    for (size_t mark; (mark = kbn_utf8_mark_length(text, size)); size -= mark)
        text += mark;
    kbn_buffer_add(out, "", 0); /* Even empty text gets its NUL. */
    for (size_t done = 0; done < size; done++) {
        const char *carriage_return = memchr(text + done, '\r', size - done);
        size_t length = carriage_return ? (size_t)(carriage_return - text) - done : size - done;
        kbn_buffer_add(out, text + done, length);
        done += length;
        if (carriage_return && ends_line(carriage_return, text + size))
            kbn_buffer_add_char(out, '\n');
    }
}

bool kbn_text_decode(const void *bytes, size_t size, kbn_buffer *out, kbn_error *err) {
    int line;
    if (!kbn_text_check(bytes, size, &line, err))
        return kbn_fail_within(err, "line %d", line);
    kbn_text_normalize(bytes, size, out);
    return true;
}

size_t kbn_percent_decode(char *text, size_t length) {
    size_t size = 0;
    for (size_t i = 0; i < length; i++) {
        if (text[i] == '%' && length - i > 2 && isxdigit((unsigned char)text[i + 1]) &&
            isxdigit((unsigned char)text[i + 2])) {
            char digits[] = {text[i + 1], text[i + 2], '\0'};
            text[size++] = (char)strtol(digits, NULL, 16);
            i += 2;
        } else {
            text[size++] = text[i];
        }
    }
    text[size] = '\0';
    return size;
}

bool kbn_text_equal(const char *a, const char *b) {
    return a && b ? strcmp(a, b) == 0 : a == b;
}

bool kbn_text_starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

char *kbn_text_trim(char *text) {
    static const char no_break_space[] = "\xc2\xa0";
    while (isspace((unsigned char)*text) || kbn_text_starts_with(text, no_break_space))
        text += *text == no_break_space[0] ? 2 : 1;
    for (size_t length = strlen(text); length; text[length] = '\0') {
        if (isspace((unsigned char)text[length - 1]))
            length--;
        else if (length >= 2 && strcmp(text + length - 2, no_break_space) == 0)
            length -= 2;
        else
            break;
    }
    return text;
}

enum { LONGEST_WORD = 128 };

/* Edits that turn `a` into `b`, whatever the letter case. A swap of neighbours is one edit. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length) {
    size_t rows[3][LONGEST_WORD + 1] = {{0}};
    for (size_t i = 0; i <= a_length; i++) {
        size_t *row = rows[i % 3], *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        for (size_t j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                row[j] = i + j;
                continue;
            }
            bool differ = tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]);
            row[j] = KBN_MIN(KBN_MIN(above[j], row[j - 1]) + 1, above[j - 1] + differ);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                row[j] = KBN_MIN(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[a_length % 3][b_length];
}

void kbn_suggestion_offer(kbn_suggestion *suggestion, const char *known) {
    size_t length = strlen(suggestion->word), known_length = strlen(known);
    if (length > LONGEST_WORD || known_length > LONGEST_WORD)
        return;
    size_t distance = edit_distance(suggestion->word, length, known, known_length);
    bool near =
        distance <= KBN_MAX(length / 3, 1) || (length >= 3 && kbn_text_starts_with(known, suggestion->word));
    if (near && (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = known;
        suggestion->distance = distance;
    }
}
