#include "template.h"

#include <string.h>
#include <strings.h>

#include "kbn/base/text.h"

/* Reads what stands at a brace, and returns its length, or 0 if it means nothing. */
static size_t read_brace(const char *at, kbn_buffer *out) {
    static const struct {
        const char *written, *meaning;
    } forms[] = {{"{from}", KBN_TEMPLATE_FROM}, {"{to}", KBN_TEMPLATE_TO}, {"{{", "{"}};
    for (size_t i = 0; i < KBN_COUNT(forms); i++) {
        size_t length = strlen(forms[i].written);
        if (strncasecmp(at, forms[i].written, length) == 0) {
            kbn_buffer_add_text(out, forms[i].meaning);
            return length;
        }
    }
    return 0;
}

const char *kbn_template_parse(const char *text, kbn_arena *arena, kbn_error *err) {
    if (!kbn_text_is_plain(text, strlen(text))) {
        kbn_error_set(err, KBN_FAULT_INVALID, "a topic cannot hold a control character; remove it");
        return NULL;
    }
    KBN_AUTO_BUFFER template = {0};
    for (const char *at = text; *at;) {
        size_t length = strcspn(at, "{");
        kbn_buffer_add(&template, at, length);
        if (!length && !(length = read_brace(at, &template))) {
            kbn_error_set(err, KBN_FAULT_INVALID,
                          "in \"%.60s\", a brace must start {from} or {to}; write {{ for a brace itself",
                          text);
            return NULL;
        }
        at += length;
    }
    return kbn_arena_strdup(arena, kbn_buffer_text(&template));
}

void kbn_template_expand(const char *template, const char *from, const char *to, kbn_buffer *out) {
    for (const char *at = template; *at;) {
        size_t length = strcspn(at, KBN_TEMPLATE_NAMES);
        kbn_buffer_add(out, at, length);
        at += length;
        if (*at)
            kbn_buffer_add_text(out, *at++ == *KBN_TEMPLATE_FROM ? from : to);
    }
}

const char *kbn_template_text(const char *template, const char *from, const char *to, kbn_buffer *scratch) {
    if (!strpbrk(template, KBN_TEMPLATE_NAMES))
        return template;
    kbn_buffer_truncate(scratch, 0);
    kbn_template_expand(template, from, to, scratch);
    return kbn_buffer_text(scratch);
}

void kbn_template_write(const char *template, kbn_buffer *out) {
    KBN_AUTO_BUFFER escaped = {0};
    for (const char *at = template; *at; at++) {
        if (*at == '{')
            kbn_buffer_add_char(&escaped, '{');
        kbn_buffer_add_char(&escaped, *at);
    }
    kbn_template_expand(kbn_buffer_text(&escaped), "{from}", "{to}", out);
}

void kbn_template_widen(const char *template, kbn_buffer *out) {
    for (const char *level = template;; level++) {
        size_t length = strcspn(level, "/");
        if (strcspn(level, KBN_TEMPLATE_NAMES) < length)
            kbn_buffer_add_char(out, '+');
        else
            kbn_buffer_add(out, level, length);
        level += length;
        if (!*level)
            return;
        kbn_buffer_add_char(out, '/');
    }
}

/* A name holds no slash, so it lies within its level. It is as long as the rest of that level leaves room
 * for.
 */
bool kbn_template_find_destination(const char *template, const char *from, const char *topic,
                                   char name[KBN_MAX_NAME + 1]) {
    const char *first = strchr(template, *KBN_TEMPLATE_TO), *level = template;
    for (const char *slash; (slash = memchr(level, '/', (size_t)(first - level))); level = slash + 1)
        topic += strcspn(topic, "/") + 1;
    size_t start = 0, others = 0, copies = 0;
    for (const char *at = level; *at && *at != '/'; at++) {
        if (at == first)
            start = others;
        if (*at == *KBN_TEMPLATE_TO)
            copies++;
        else
            others += *at == *KBN_TEMPLATE_FROM ? strlen(from) : 1;
    }
    size_t level_length = strcspn(topic, "/");
    if (!copies || level_length <= others || (level_length - others) / copies > KBN_MAX_NAME)
        return false;
    size_t length = (level_length - others) / copies;
    memcpy(name, topic + start, length);
    name[length] = '\0';
    return true;
}
