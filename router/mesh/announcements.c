#include "announcements.h"

typedef struct {
    char *topic, *author;
    uint64_t clock;
} announcement;

static void free_announcement(void *value) {
    announcement *announced = value;
    free(announced->topic);
    free(announced->author);
    free(announced);
}

void kbn_announcements_free(kbn_announcements *all) {
    kbn_table_clear(&all->current, free_announcement);
    kbn_table_clear(&all->recovered, free_announcement);
}

static int compare(const announcement *announced, kbn_retained_version version) {
    return kbn_retained_version_compare(
        (kbn_retained_version){.clock = announced->clock, .author = announced->author}, version);
}

static void save(const kbn_announcements *all, const announcement *announced) {
    kbn_buffer *out = kbn_router_journal_begin(all->journal, KBN_JOURNAL_ANNOUNCED);
    kbn_put_string(out, announced->topic);
    kbn_put_uint(out, announced->clock);
    kbn_put_string(out, announced->author);
    kbn_router_journal_end(all->journal);
}

/* Returns NULL if that version, or a later one, is announced already. */
static announcement *raise_to(kbn_announcements *all, const char *topic, kbn_retained_version version) {
    announcement *announced = kbn_table_get_text(&all->current, topic);
    if (announced && compare(announced, version) >= 0)
        return NULL;
    if (!announced) {
        announced = kbn_alloc(1, sizeof *announced);
        announced->topic = kbn_strdup(topic);
        kbn_table_put_text(&all->current, topic, announced);
    }
    announced->clock = version.clock;
    kbn_string_set(&announced->author, version.author);
    return announced;
}

bool kbn_announcements_add(kbn_announcements *all, const char *topic, kbn_retained_version version) {
    const announcement *announced = raise_to(all, topic, version);
    if (!announced)
        return false;
    save(all, announced);
    all->ticket = kbn_router_journal_request_sync(all->journal);
    return true;
}

void kbn_announcements_end(kbn_announcements *all, const char *topic, kbn_retained_version version) {
    const announcement *announced = kbn_table_get_text(&all->current, topic);
    if (announced && compare(announced, version) <= 0)
        free_announcement(kbn_table_remove_text(&all->current, topic));
}

bool kbn_announcements_has(const kbn_announcements *all, const char *topic) {
    return kbn_table_get_text(&all->current, topic) || kbn_table_get_text(&all->recovered, topic);
}

uint64_t kbn_announcements_remove_recovered(kbn_announcements *all, const char *topic) {
    announcement *recovered = kbn_table_remove_text(&all->recovered, topic);
    if (!recovered)
        return 0;
    uint64_t clock = recovered->clock;
    free_announcement(recovered);
    return clock;
}

bool kbn_announcements_is_overtaken(const kbn_announcements *all, const char *topic,
                                    kbn_retained_version version) {
    const announcement *recovered = kbn_table_get_text(&all->recovered, topic);
    return recovered && compare(recovered, version) > 0;
}

bool kbn_announcements_has_later(const kbn_announcements *all, const char *topic,
                                 kbn_retained_version version) {
    const announcement *current = kbn_table_get_text(&all->current, topic);
    return current && compare(current, version) > 0;
}

void kbn_announcements_expire(kbn_announcements *all) {
    kbn_table_clear(&all->recovered, free_announcement);
}

void kbn_announcements_save_all(const kbn_announcements *all) {
    KBN_TABLE_EACH (announcement, recovered, all->recovered)
        save(all, recovered);
    KBN_TABLE_EACH (announcement, announced, all->current)
        save(all, announced);
}

void kbn_announcements_load(kbn_announcements *all, kbn_cursor in) {
    const char *topic = kbn_get_text(&in);
    kbn_retained_version version = {.clock = kbn_get_uint(&in)};
    version.author = kbn_get_text(&in);
    if (!in.failed)
        raise_to(all, topic, version);
}

void kbn_announcements_finish_loading(kbn_announcements *all) {
    all->recovered = all->current;
    all->current = (kbn_table){0};
}
