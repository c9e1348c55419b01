#include <string.h>

#include "engine/sharing.h"
#include "engine/work.h"

static kbn_buffer table_key(const char *kind, const char *key) {
    kbn_buffer both = {0};
    kbn_buffer_add(&both, kind, strlen(kind) + 1);
    kbn_buffer_add_text(&both, key);
    return both;
}

kbn_setting *kbn_settings_find(const kbn_settings *settings, const char *kind, const char *key) {
    KBN_AUTO_BUFFER both = table_key(kind, key);
    return kbn_table_get(&settings->all, both.data, both.size);
}

const char *kbn_settings_get(const kbn_settings *settings, const char *kind, const char *key) {
    const kbn_setting *setting = kbn_settings_find(settings, kind, key);
    return setting ? setting->value : NULL;
}

/* A setting keeps its address, so that a walk over all may change one. */
const kbn_setting *kbn_settings_put(kbn_settings *settings, const kbn_setting *given) {
    kbn_setting *setting = kbn_settings_find(settings, given->kind, given->key);
    if (!setting) {
        KBN_AUTO_BUFFER both = table_key(given->kind, given->key);
        setting = kbn_alloc(1, sizeof *setting);
        *setting = (kbn_setting){.kind = kbn_strdup(given->kind), kbn_strdup(given->key)};
        kbn_table_put(&settings->all, both.data, both.size, setting);
    }
    kbn_string_set(&setting->value, given->value);
    setting->changed_wall_ms = given->changed_wall_ms;
    setting->revision = ++settings->revision;
    if (kbn_setting_is_shared(setting))
        settings->shared_revision = settings->revision;
    return setting;
}

static void free_setting(void *memory) {
    kbn_setting *setting = memory;
    free(setting->kind);
    free(setting->key);
    free(setting->value);
    free(setting);
}

void kbn_settings_free(kbn_settings *settings) {
    kbn_table_clear(&settings->all, free_setting);
}

static bool make_room(kbn_engine *engine) {
    kbn_table *all = &engine->settings.all;
    if (kbn_table_count(all) < KBN_MAX_SETTINGS)
        return true;
    KBN_TABLE_EACH (kbn_setting, setting, *all) {
        KBN_AUTO_BUFFER both = table_key(setting->kind, setting->key);
        if (!setting->value)
            free_setting(kbn_table_remove(all, both.data, both.size));
    }
    kbn_engine_scratch(engine);
    kbn_engine_keep(engine, KBN_RECORD_PURGE);
    return kbn_table_count(all) < KBN_MAX_SETTINGS;
}

bool kbn_engine_put_setting(kbn_engine *engine, const kbn_setting *given, kbn_error *err) {
    if (given->value && strlen(given->value) > KBN_MAX_SETTING_BYTES)
        return kbn_fail_as(err, KBN_FAULT_TOO_LARGE, "this %s is larger than the limit of %d bytes",
                           given->kind, KBN_MAX_SETTING_BYTES);
    if (!kbn_settings_find(&engine->settings, given->kind, given->key) && !make_room(engine))
        return kbn_fail(err, "there are %d settings already; remove some first", KBN_MAX_SETTINGS);
    kbn_setting_encode(kbn_settings_put(&engine->settings, given), kbn_engine_scratch(engine));
    kbn_engine_keep(engine, KBN_RECORD_SETTING);
    return true;
}

void kbn_engine_follow_settings(kbn_engine *engine, const char *kind, kbn_instant now) {
    if (strcmp(kind, KBN_RULE_SETTING) == 0)
        kbn_engine_reload_saved_rules(engine, now);
    if (strcmp(kind, KBN_OVERRIDE_SETTING) == 0) {
        kbn_engine_reload_overrides(engine, now);
        kbn_engine_run_native_rules(engine, now);
    }
}

static bool change(kbn_engine *engine, kbn_setting wanted, kbn_instant now, kbn_error *err) {
    const kbn_setting *before = kbn_settings_find(&engine->settings, wanted.kind, wanted.key);
    if (!wanted.value && !(before && before->value))
        return true;
    wanted.changed_wall_ms = KBN_MAX(wanted.changed_wall_ms, before ? before->changed_wall_ms + 1 : 0);
    if (!kbn_engine_put_setting(engine, &wanted, err))
        return false;
    kbn_engine_follow_settings(engine, wanted.kind, now);
    return true;
}

bool kbn_engine_set(kbn_engine *engine, const char *kind, const char *key, const char *value, kbn_instant now,
                    kbn_error *err) {
    return change(engine,
                  (kbn_setting){(char *)kind, (char *)key, (char *)value, .changed_wall_ms = now.wall_ms},
                  now, err);
}

void kbn_engine_lapse(kbn_engine *engine, const char *kind, const char *key, kbn_instant now) {
    change(engine, (kbn_setting){.kind = (char *)kind, .key = (char *)key}, now, NULL);
}

bool kbn_engine_set_json(kbn_engine *engine, const char *kind, const char *key, json_t *value,
                         kbn_instant now, kbn_error *err) {
    KBN_AUTO_FREE char *text = json_dumps(value, JSON_COMPACT);
    json_decref(value);
    return text ? kbn_engine_set(engine, kind, key, text, now, err) : kbn_fail(err, "some text is not UTF-8");
}

bool kbn_engine_set_quietly(kbn_engine *engine, const char *kind, const char *key, json_t *value,
                            kbn_instant now, kbn_error *err) {
    uint64_t revision = engine->settings.revision;
    bool set = kbn_engine_set_json(engine, kind, key, value, now, err);
    engine->settings.revision = revision;
    return set;
}
