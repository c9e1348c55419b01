#include "kbn/model/topic.h"

#include <string.h>

#include "kbn/base/text.h"

bool kbn_topic_filter_check(const char *filter, kbn_error *err) {
    size_t length = strlen(filter);
    if (length == 0 || length > KBN_MAX_TOPIC || !kbn_text_is_plain(filter, length))
        return kbn_fail(err, "a topic filter is 1 to %d bytes of UTF-8 without control characters",
                        KBN_MAX_TOPIC);
    for (const char *at = filter; (at = strpbrk(at, "+#")); at++) {
        bool starts_level = at == filter || at[-1] == '/';
        if (*at == '#' && (!starts_level || at[1]))
            return kbn_fail(err, "in \"%.60s\", \"#\" must be the whole last level, as in plant/#", filter);
        if (!starts_level || (at[1] && at[1] != '/'))
            return kbn_fail(err, "in \"%.60s\", \"+\" must be a whole level, as in plant/+/status", filter);
    }
    return true;
}

bool kbn_topic_matches(const char *filter, const char *topic) {
    for (;; filter++) {
        if (*filter == '#')
            return true;
        if (*filter == '+')
            topic += strcspn(topic, "/");
        else if (*filter != *topic)
            return !*topic && strcmp(filter, "/#") == 0;
        else if (!*topic++)
            return true;
    }
}

/* If some topic matches both, returns the narrowest filter that covers them. The caller frees it. */
static char *join(const char *a, const char *b) {
    KBN_AUTO_BUFFER joined = {0};
    for (; *a != '#' && *b != '#'; a++, b++) {
        size_t length = strcspn(a, "/"), other = strcspn(b, "/");
        bool same = length == other && memcmp(a, b, length) == 0;
        if (!same && *a != '+' && *b != '+')
            return NULL;
        kbn_buffer_add(&joined, same ? a : "+", same ? length : 1);
        a += length;
        b += other;
        if (!*a && !*b)
            return kbn_buffer_take(&joined);
        if (!*a || !*b)
            return strcmp(*a ? a : b, "/#") == 0 ? kbn_format("%s/#", kbn_buffer_text(&joined)) : NULL;
        kbn_buffer_add_char(&joined, '/');
    }
    return kbn_format("%s#", kbn_buffer_text(&joined));
}

void kbn_topic_cover_add(kbn_strings *cover, const char *filter) {
    KBN_AUTO_FREE char *wide = kbn_strdup(filter);
    for (size_t i = 0; i < cover->count;) {
        char *joined = join(wide, cover->items[i]);
        if (!joined) {
            i++;
            continue;
        }
        free(wide);
        wide = joined;
        free(cover->items[i]);
        KBN_REMOVE(*cover, i);
        i = 0;
    }
    kbn_strings_add(cover, wide);
}

char *kbn_topic_filters_intersect(const char *a, const char *b) {
    KBN_AUTO_BUFFER met = {0};
    for (; *a != '#' && *b != '#'; a++, b++) {
        size_t length = strcspn(a, "/"), other = strcspn(b, "/");
        if (*a != '+' && *b != '+' && (length != other || memcmp(a, b, length) != 0))
            return NULL;
        kbn_buffer_add(&met, *a == '+' ? b : a, *a == '+' ? other : length);
        a += length;
        b += other;
        if (!*a || !*b)
            return (!*a && !*b) || strcmp(*a ? a : b, "/#") == 0 ? kbn_buffer_take(&met) : NULL;
        kbn_buffer_add_char(&met, '/');
    }
    return kbn_format("%s%s", kbn_buffer_text(&met), *a == '#' ? b : a);
}

bool kbn_topic_filters_overlap(const char *a, const char *b) {
    KBN_AUTO_FREE char *met = kbn_topic_filters_intersect(a, b);
    return met;
}

bool kbn_topic_filter_covers(const char *wide, const char *narrow) {
    for (;; wide++) {
        if (*wide == '#' || *narrow == '#')
            return *wide == '#';
        if (*wide == '+')
            narrow += strcspn(narrow, "/");
        else if (*wide != *narrow)
            return !*narrow && strcmp(wide, "/#") == 0;
        else if (!*narrow++)
            return true;
    }
}

void kbn_topic_filters_add(kbn_strings *filters, const char *filter) {
    KBN_EACH (other, *filters)
        if (kbn_topic_filter_covers(*other, filter))
            return;
    for (size_t i = filters->count; i--;) {
        if (kbn_topic_filter_covers(filter, filters->items[i])) {
            free(filters->items[i]);
            KBN_REMOVE(*filters, i);
        }
    }
    kbn_strings_add(filters, filter);
}

bool kbn_topic_is_local(const char *topic) {
    return *topic == '$' || kbn_text_starts_with(topic, "kbn/");
}

char *kbn_topic_escape(const char *topic, const char *characters) {
    KBN_AUTO_BUFFER escaped = {0};
    for (const char *at = topic; *at; at++) {
        if (strchr(characters, *at))
            kbn_buffer_printf(&escaped, "%%%02X", (unsigned char)*at);
        else
            kbn_buffer_add_char(&escaped, *at);
    }
    return kbn_strdup(kbn_buffer_text(&escaped));
}
