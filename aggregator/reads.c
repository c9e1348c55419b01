#include "reads.h"

#include <stdio.h>
#include <string.h>

bool kbn_reads_next_custom(const char **list, char name[KBN_MAX_CUSTOM_NAME + 1]) {
    if (!*list || !**list)
        return false;
    size_t length = strcspn(*list, " ");
    snprintf(name, KBN_MAX_CUSTOM_NAME + 1, "%.*s", (int)length, *list);
    *list += length + ((*list)[length] == ' ');
    return true;
}

static bool lists(const char *list, const char *wanted) {
    for (char name[KBN_MAX_CUSTOM_NAME + 1]; kbn_reads_next_custom(&list, name);)
        if (strcmp(name, wanted) == 0)
            return true;
    return false;
}

kbn_reads kbn_reads_join(kbn_reads a, kbn_reads b, kbn_arena *arena) {
    a.metrics |= b.metrics;
    if (!b.custom)
        return a;
    KBN_AUTO_BUFFER joined = {0};
    kbn_buffer_add_text(&joined, a.custom ? a.custom : "");
    for (char name[KBN_MAX_CUSTOM_NAME + 1]; kbn_reads_next_custom(&b.custom, name);)
        if (!lists(a.custom, name))
            kbn_buffer_printf(&joined, "%s%s", joined.size ? " " : "", name);
    const char *list = kbn_buffer_text(&joined);
    a.custom = lists(list, "*") ? "*" : kbn_arena_strdup(arena, list);
    return a;
}

bool kbn_reads_any(kbn_reads reads) {
    return reads.metrics || reads.custom;
}

void kbn_put_reads(kbn_buffer *out, kbn_reads reads) {
    kbn_put_uint(out, reads.metrics);
    kbn_put_string(out, reads.custom);
}

kbn_reads kbn_get_reads(kbn_cursor *in) {
    kbn_metric_set metrics = (kbn_metric_set)kbn_get_uint(in);
    return (kbn_reads){.metrics = metrics, .custom = kbn_get_string(in)};
}
