#include "hex.h"

#include <string.h>

#include "testing.h"

void hex_add(kbn_buffer *out, const char *text) {
    while (*(text += strspn(text, " "))) {
        if (*text == '\'') {
            size_t length = strcspn(++text, "'");
            kbn_buffer_add(out, text, length);
            text += length + 1;
        } else {
            char *end;
            kbn_buffer_add_char(out, (char)strtoul(text, &end, 16));
            require(end == text + 2);
            text = end;
        }
    }
}

void assert_hex(const char *name, kbn_cursor got, const char *want) {
    KBN_AUTO_BUFFER wanted = {0}, shown = {0};
    hex_add(&wanted, want);
    if (wanted.size == kbn_cursor_left(got) && memcmp(kbn_buffer_text(&wanted), got.at, wanted.size) == 0)
        return;
    for (; got.at < got.end; got.at++)
        kbn_buffer_printf(&shown, " %02x", *got.at);
    fail_with("%s: got%s, want %s", name, kbn_buffer_text(&shown), want);
}
