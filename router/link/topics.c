#include <assert.h>
#include <string.h>

#include "kbn/base/text.h"
#include "kbn/router/link.h"

static const char inbox_prefix[] = "kbn/in/";

void kbn_inbox_topic(const kbn_link_key *link, kbn_buffer *out) {
    kbn_buffer_add_text(out, inbox_prefix);
    kbn_buffer_add_url(out, link->from);
}

void kbn_outbox_topic(const kbn_link_key *link, kbn_buffer *out) {
    kbn_buffer_add_text(out, "kbn/out/");
    kbn_buffer_add_url(out, link->to);
    if (link->name) {
        kbn_buffer_add_char(out, '/');
        kbn_buffer_add_url(out, link->name);
    }
}

kbn_inbox_name kbn_inbox_sender(const char *topic) {
    assert(kbn_text_starts_with(topic, inbox_prefix));
    kbn_inbox_name name;
    const char *encoded = topic + strlen(inbox_prefix);
    size_t length = strnlen(encoded, sizeof name.text - 1);
    memcpy(name.text, encoded, length);
    /* RabbitMQ turns a dot into a slash. A slash in the name itself is encoded. */
    for (size_t i = 0; i < length; i++)
        if (name.text[i] == '/')
            name.text[i] = '.';
    length = kbn_percent_decode(name.text, length);
    /* A name with a NUL in it must not pass for the neighbour whose name it starts with. */
    if (length != strlen(name.text))
        name.text[0] = '\0';
    return name;
}
