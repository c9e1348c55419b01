#include "engine/setting_table.h"

#include <string.h>

#include "engine/journal_buffer.h"

static kbn_buffer table_key(const char *kind, const char *key) {
    kbn_buffer both = {0};
    kbn_buffer_add(&both, kind, strlen(kind) + 1);
    kbn_buffer_add_text(&both, key);
    return both;
}

kbn_setting *kbn_setting_table_find(const kbn_table *table, const char *kind, const char *key) {
    KBN_AUTO_BUFFER both = table_key(kind, key);
    return kbn_table_get(table, both.data, both.size);
}

kbn_setting *kbn_setting_table_put(kbn_table *table, const kbn_setting *given) {
    kbn_setting *setting = kbn_setting_table_find(table, given->kind, given->key);
    if (!setting) {
        KBN_AUTO_BUFFER both = table_key(given->kind, given->key);
        setting = kbn_alloc(1, sizeof *setting);
        *setting = (kbn_setting){.kind = kbn_strdup(given->kind), .key = kbn_strdup(given->key)};
        kbn_table_put(table, both.data, both.size, setting);
    }
    kbn_string_set(&setting->value, given->value);
    setting->changed_wall_ms = given->changed_wall_ms;
    return setting;
}

static void free_setting(void *memory) {
    kbn_setting *setting = memory;
    free(setting->kind);
    free(setting->key);
    free(setting->value);
    free(setting);
}

void kbn_setting_table_free(kbn_table *table) {
    kbn_table_clear(table, free_setting);
}

static void purge_removed(kbn_table *table) {
    KBN_TABLE_EACH (kbn_setting, setting, *table) {
        KBN_AUTO_BUFFER both = table_key(setting->kind, setting->key);
        if (!setting->value)
            free_setting(kbn_table_remove(table, both.data, both.size));
    }
}

static bool has_room(const kbn_engine *engine) {
    return kbn_table_count(&engine->settings.all) + kbn_table_count(&engine->local_state) < KBN_MAX_SETTINGS;
}

static bool make_room(kbn_engine *engine) {
    if (has_room(engine))
        return true;
    purge_removed(&engine->settings.all);
    purge_removed(&engine->local_state);
    kbn_journal_buffer_begin(engine->journal);
    kbn_journal_buffer_append(engine->journal, KBN_RECORD_PURGE);
    return has_room(engine);
}

static bool check_limits(kbn_engine *engine, const kbn_table *table, const kbn_setting *given,
                         kbn_error *err) {
    if (given->value && strlen(given->value) > KBN_MAX_SETTING_BYTES)
        return kbn_fail_as(err, KBN_FAULT_TOO_LARGE, "this %s is larger than the limit of %d bytes",
                           given->kind, KBN_MAX_SETTING_BYTES);
    if (!kbn_setting_table_find(table, given->kind, given->key) && !make_room(engine))
        return kbn_fail(err, "there are %d settings already; remove some first", KBN_MAX_SETTINGS);
    return true;
}

kbn_setting *kbn_setting_table_store(kbn_engine *engine, kbn_table *table, const kbn_setting *given,
                                     kbn_error *err) {
    if (!check_limits(engine, table, given, err))
        return NULL;
    kbn_setting *setting = kbn_setting_table_put(table, given);
    kbn_setting_encode(setting, kbn_journal_buffer_begin(engine->journal));
    kbn_journal_buffer_append(engine->journal, KBN_RECORD_SETTING);
    return setting;
}

bool kbn_setting_table_stamp(const kbn_table *table, kbn_setting *change) {
    const kbn_setting *before = kbn_setting_table_find(table, change->kind, change->key);
    change->changed_wall_ms = KBN_MAX(change->changed_wall_ms, before ? before->changed_wall_ms + 1 : 0);
    return change->value || (before && before->value);
}
