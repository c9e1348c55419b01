#include "findings.h"

#include <stdarg.h>
#include <stdio.h>

#include "kbn/base/text.h"

enum { MAX_TEXT = 1024, MAX_PLACES_SHOWN = 4 };

typedef struct {
    char *text;
    kbn_table places; /* Each option is its own key. */
} finding;

void kbn_findings_add(kbn_findings *findings, const kbn_mosquitto_option *option, const char *format, ...) {
    char text[MAX_TEXT];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    finding *found = kbn_table_get_text(&findings->by_text, text);
    if (!found) {
        found = kbn_alloc(1, sizeof *found);
        found->text = kbn_strdup(text);
        kbn_table_put_text(&findings->by_text, text, found);
    }
    uintptr_t key = (uintptr_t)option;
    kbn_table_put(&found->places, &key, sizeof key, (void *)option);
}

static char *describe(const finding *found) {
    KBN_AUTO_BUFFER line = {0};
    size_t shown = 0, count = kbn_table_count(&found->places);
    KBN_TABLE_EACH (const kbn_mosquitto_option, place, found->places) {
        if (shown == MAX_PLACES_SHOWN)
            break;
        if (shown)
            kbn_buffer_add_text(&line, shown == 1 ? " (also " : ", ");
        kbn_buffer_add_text(&line, place->file);
        if (place->line)
            kbn_buffer_printf(&line, ":%d", place->line);
        if (!shown++)
            kbn_buffer_printf(&line, ": %s", found->text);
    }
    if (count > shown)
        kbn_buffer_printf(&line, " and %zu more", count - shown);
    if (count > 1)
        kbn_buffer_add_char(&line, ')');
    char *text = kbn_buffer_take(&line);
    kbn_text_make_plain(text);
    return text;
}

void kbn_findings_take(kbn_findings *findings, kbn_strings *lines) {
    KBN_TABLE_EACH (finding, found, findings->by_text) {
        KBN_APPEND(*lines, describe(found));
        kbn_table_clear(&found->places, NULL);
        free(found->text);
    }
    kbn_table_clear(&findings->by_text, free);
}
