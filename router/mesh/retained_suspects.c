#include "retained_suspects.h"

#include <string.h>

#include "retained_history.h"

enum { MAX_WAITING = 5000, MAX_WAITING_BYTES = 640 << 10 };

typedef struct {
    char *topic;
    bool is_live, was_put_off;
    uint32_t latest, put_off; /* the contents of the latest message, and of the value that was put off */
} suspect;

static void free_suspect(void *value) {
    free(((suspect *)value)->topic);
    free(value);
}

bool kbn_retained_suspects_add(kbn_retained_suspects *suspects, const kbn_message *message, bool is_live) {
    suspect *known = kbn_table_get_text(&suspects->waiting, message->topic);
    if (!known) {
        if (kbn_table_count(&suspects->waiting) >= MAX_WAITING ||
            suspects->waiting_bytes >= MAX_WAITING_BYTES) {
            suspect *asked = kbn_table_get_text(&suspects->asked, message->topic);
            if (asked)
                asked->is_live = false;
            return false;
        }
        known = kbn_alloc(1, sizeof *known);
        known->topic = kbn_strdup(message->topic);
        kbn_table_put_text(&suspects->waiting, known->topic, known);
        suspects->waiting_bytes += strlen(known->topic);
    }
    known->is_live = is_live;
    known->latest = kbn_retained_content(message);
    return true;
}

void kbn_retained_suspects_ask(kbn_retained_suspects *suspects, size_t max_count, size_t max_bytes,
                               kbn_strings *names) {
    size_t bytes = 0;
    kbn_retained_suspects_forget_asked(suspects);
    KBN_TABLE_EACH (suspect, next, suspects->waiting) {
        if (names->count >= max_count || bytes >= max_bytes)
            break;
        bytes += strlen(next->topic);
        kbn_table_remove_text(&suspects->waiting, next->topic);
        kbn_table_put_text(&suspects->asked, next->topic, next);
        kbn_strings_add(names, next->topic);
    }
    suspects->waiting_bytes -= bytes;
}

void kbn_retained_suspects_forget_asked(kbn_retained_suspects *suspects) {
    kbn_table_clear(&suspects->asked, free_suspect);
}

void kbn_retained_suspects_free(kbn_retained_suspects *suspects) {
    kbn_retained_suspects_forget_asked(suspects);
    kbn_table_clear(&suspects->waiting, free_suspect);
}

bool kbn_retained_suspects_is_latest(const kbn_retained_suspects *suspects, const kbn_message *value) {
    const suspect *known = kbn_table_get_text(&suspects->waiting, value->topic);
    if (!known)
        known = kbn_table_get_text(&suspects->asked, value->topic);
    return known && known->is_live && known->latest == kbn_retained_content(value);
}

bool kbn_retained_suspects_put_off(kbn_retained_suspects *suspects, const kbn_message *value) {
    suspect *later = kbn_table_get_text(&suspects->waiting, value->topic);
    const suspect *asked = kbn_table_get_text(&suspects->asked, value->topic);
    uint32_t content = kbn_retained_content(value);
    if (!later || !later->is_live || later->latest == content ||
        (asked && asked->was_put_off && asked->put_off == content))
        return false;
    later->was_put_off = true;
    later->put_off = content;
    return true;
}
