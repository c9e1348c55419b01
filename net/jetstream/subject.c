#include <ctype.h>
#include <string.h>

#include "kbn/net/jetstream.h"

static void add_token(kbn_buffer *subject, const char *name) {
    for (const unsigned char *at = (const unsigned char *)name; *at; at++)
        kbn_buffer_printf(subject, isalnum(*at) || *at == '-' || *at == '_' ? "%c" : "%%%02X", *at);
}

char *kbn_jetstream_subject(const kbn_jetstream_settings *settings, const char *domain, const char *broker) {
    kbn_buffer subject = {0};
    kbn_buffer_printf(&subject, "%s.%s.", settings->name, domain ? domain : "_");
    add_token(&subject, broker);
    return kbn_buffer_take(&subject);
}

bool kbn_jetstream_subject_is_of(const char *subject, const char *broker) {
    KBN_AUTO_BUFFER token = {0};
    add_token(&token, broker);
    const char *dot = strrchr(subject, '.');
    return dot && strcmp(dot + 1, kbn_buffer_text(&token)) == 0;
}

char *kbn_jetstream_filter(const kbn_jetstream_settings *settings, const char *domain) {
    return kbn_format("%s.%s.*", settings->name, domain ? domain : "*");
}
