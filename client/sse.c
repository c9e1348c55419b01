#include "sse.h"

#include <string.h>

#include "kbn/base/text.h"

static void take_field(kbn_sse *sse, char *name) {
    char *value = strchrnul(name, ':');
    if (*value)
        *value++ = '\0';
    value += *value == ' ';
    size_t length = strlen(value);
    if (strcmp(name, "data") == 0) {
        kbn_buffer_add(&sse->data, value, length);
        kbn_buffer_add_char(&sse->data, '\n');
    } else if (strcmp(name, "event") == 0) {
        kbn_buffer_truncate(&sse->kind, 0);
        kbn_buffer_add(&sse->kind, value, length);
    } else if (strcmp(name, "id") == 0 && length <= KBN_MAX_EVENT_ID && kbn_text_is_plain(value, length)) {
        kbn_string_set(&sse->id, length ? value : NULL);
    }
}

/* Unlike a browser, it returns a named event that has no data: "reset" needs none. */
static bool end_event(kbn_sse *sse) {
    kbn_string_set(&sse->last_id, sse->id);
    if (!sse->data.size && !sse->kind.size)
        return false;
    if (sse->data.size)
        kbn_buffer_truncate(&sse->data, sse->data.size - 1);
    if (!sse->kind.size)
        kbn_buffer_add_text(&sse->kind, "message");
    return true;
}

static void clear_event(kbn_sse *sse) {
    kbn_buffer_truncate(&sse->kind, 0);
    kbn_buffer_truncate(&sse->data, 0);
    sse->returned = false;
}

kbn_sse_step kbn_sse_read(kbn_sse *sse, const char **at, const char *end) {
    if (sse->returned)
        clear_event(sse);
    while (*at < end) {
        char byte = *(*at)++;
        bool second_half = byte == '\n' && sse->after_return;
        sse->after_return = byte == '\r';
        if (second_half)
            continue;
        if (byte != '\n' && byte != '\r') {
            if (sse->line.size + sse->data.size >= KBN_MAX_EVENT_BYTES)
                return KBN_SSE_TOO_LONG;
            kbn_buffer_add_char(&sse->line, byte);
        } else if (sse->line.size) {
            take_field(sse, sse->line.data);
            kbn_buffer_truncate(&sse->line, 0);
        } else if ((sse->returned = end_event(sse))) {
            return KBN_SSE_EVENT;
        }
    }
    return KBN_SSE_MORE;
}

void kbn_sse_restart(kbn_sse *sse) {
    clear_event(sse);
    kbn_buffer_truncate(&sse->line, 0);
    kbn_string_set(&sse->id, sse->last_id);
    sse->after_return = false;
}

void kbn_sse_free(kbn_sse *sse) {
    kbn_buffer_free(&sse->kind);
    kbn_buffer_free(&sse->data);
    kbn_buffer_free(&sse->line);
    free(sse->last_id);
    free(sse->id);
    *sse = (kbn_sse){0};
}
