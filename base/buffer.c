#include "kbn/base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

char *kbn_buffer_reserve(kbn_buffer *buffer, size_t size) {
    if (!buffer->data || buffer->size + size >= buffer->capacity)
        buffer->data = kbn_grow(buffer->data, &buffer->capacity, KBN_MAX(buffer->size + size + 1, 64), 1);
    return buffer->data + buffer->size;
}

void kbn_buffer_commit(kbn_buffer *buffer, size_t size) {
    buffer->size += size;
    buffer->data[buffer->size] = '\0';
}

void kbn_buffer_add(kbn_buffer *buffer, const void *bytes, size_t size) {
    char *room = kbn_buffer_reserve(buffer, size);
    if (size)
        memcpy(room, bytes, size);
    kbn_buffer_commit(buffer, size);
}

void kbn_buffer_add_text(kbn_buffer *buffer, const char *text) {
    kbn_buffer_add(buffer, text, strlen(text));
}

void kbn_buffer_add_char(kbn_buffer *buffer, char character) {
    *kbn_buffer_reserve(buffer, 1) = character;
    kbn_buffer_commit(buffer, 1);
}

void kbn_buffer_printf(kbn_buffer *buffer, const char *format, ...) {
    for (size_t room = 128;;) {
        va_list arguments;
        va_start(arguments, format);
        int length = vsnprintf(kbn_buffer_reserve(buffer, room), room + 1, format, arguments);
        va_end(arguments);
        size_t needed = length < 0 ? 0 : (size_t)length;
        if (needed <= room) {
            kbn_buffer_commit(buffer, needed);
            return;
        }
        room = needed;
    }
}

void kbn_buffer_add_xml(kbn_buffer *buffer, const char *text) {
    for (;; text++) {
        size_t plain = strcspn(text, "&<>\"\t\n\r");
        kbn_buffer_add(buffer, text, plain);
        text += plain;
        switch (*text) {
        case '\0':
            return;
        case '&':
            kbn_buffer_add_text(buffer, "&amp;");
            break;
        case '<':
            kbn_buffer_add_text(buffer, "&lt;");
            break;
        case '>':
            kbn_buffer_add_text(buffer, "&gt;");
            break;
        case '"':
            kbn_buffer_add_text(buffer, "&quot;");
            break;
        default:
            kbn_buffer_printf(buffer, "&#%d;", *text);
        }
    }
}

void kbn_buffer_add_json(kbn_buffer *buffer, const char *text) {
    if (!text) {
        kbn_buffer_add_text(buffer, "null");
        return;
    }
    kbn_buffer_add_char(buffer, '"');
    for (; *text; text++) {
        if (*text == '"' || *text == '\\')
            kbn_buffer_printf(buffer, "\\%c", *text);
        else if ((unsigned char)*text < ' ')
            kbn_buffer_printf(buffer, "\\u%04x", *text);
        else
            kbn_buffer_add_char(buffer, *text);
    }
    kbn_buffer_add_char(buffer, '"');
}

void kbn_buffer_add_url(kbn_buffer *buffer, const char *text) {
    static const char unreserved[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~";
    for (;; text++) {
        size_t plain = strspn(text, unreserved);
        kbn_buffer_add(buffer, text, plain);
        text += plain;
        if (!*text)
            return;
        kbn_buffer_printf(buffer, "%%%02X", (unsigned char)*text);
    }
}

static bool looks_like_formula(const char *text) {
    text += strspn(text, " ");
    bool negative_number = text[0] == '-' && text[1] && !text[1 + strspn(text + 1, "0123456789.")];
    return *text && strchr("=+-@\t\r", *text) && !negative_number;
}

/* A reader drops these blanks, and no-break spaces too, unless the cell is quoted. */
static bool has_blank_at_an_end(const char *text) {
    size_t length = strlen(text);
    if (length >= 2 && (memcmp(text, "\u00a0", 2) == 0 || memcmp(text + length - 2, "\u00a0", 2) == 0))
        return true;
    return length && (text[0] == ' ' || text[length - 1] == ' ');
}

void kbn_buffer_add_csv(kbn_buffer *buffer, const char *text) {
    bool quoted = strpbrk(text, ",;\"\t\r\n") || has_blank_at_an_end(text);
    if (quoted)
        kbn_buffer_add_char(buffer, '"');
    kbn_buffer_add_text(buffer, looks_like_formula(text) ? "'" : "");
    for (; *text; text++) {
        if (*text == '"')
            kbn_buffer_add_char(buffer, '"');
        kbn_buffer_add_char(buffer, *text);
    }
    if (quoted)
        kbn_buffer_add_char(buffer, '"');
}

const char *kbn_buffer_text(const kbn_buffer *buffer) {
    return buffer->data ? buffer->data : "";
}

void kbn_buffer_truncate(kbn_buffer *buffer, size_t size) {
    if (size < buffer->size) {
        buffer->size = size;
        buffer->data[size] = '\0';
    }
}

void kbn_buffer_consume(kbn_buffer *buffer, size_t size) {
    if (size < buffer->size)
        memmove(buffer->data, buffer->data + size, buffer->size - size);
    kbn_buffer_truncate(buffer, buffer->size - KBN_MIN(size, buffer->size));
}

char *kbn_buffer_take(kbn_buffer *buffer) {
    char *text = buffer->data ? buffer->data : kbn_alloc(1, 1);
    *buffer = (kbn_buffer){0};
    return text;
}

void kbn_buffer_free(kbn_buffer *buffer) {
    free(buffer->data);
    *buffer = (kbn_buffer){0};
}
