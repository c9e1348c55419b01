#include "engine/settings.h"

#include <string.h>

#include "engine/setting_table.h"

const kbn_shared_kind kbn_shared_kinds[KBN_SHARED_KIND_COUNT] = {
    {.name = KBN_OVERRIDE_SETTING},        {.name = KBN_RULE_SETTING, .audited = true},
    {.name = "user", .audited = true},     {.name = "token", .audited = true},
    {.name = "portlet", .audited = true},  {.name = "home"},
    {.name = KBN_ACKNOWLEDGEMENT_SETTING}, {.name = KBN_CALL_SETTING},
};

size_t kbn_shared_kind_find(const char *kind) {
    size_t index = 0;
    while (index < KBN_SHARED_KIND_COUNT && strcmp(kbn_shared_kinds[index].name, kind) != 0)
        index++;
    return index;
}

bool kbn_setting_is_shared(const kbn_setting *setting) {
    return kbn_shared_kind_find(setting->kind) < KBN_SHARED_KIND_COUNT &&
           !(strcmp(setting->kind, "token") == 0 && strcmp(setting->key, KBN_FIRST_TOKEN) == 0);
}

const char *kbn_settings_get(const kbn_settings *settings, const char *kind, const char *key) {
    const kbn_setting *setting = kbn_setting_table_find(&settings->all, kind, key);
    return setting ? setting->value : NULL;
}

static void count_change(kbn_settings *settings, kbn_setting *setting) {
    setting->revision = ++settings->revision;
    if (kbn_setting_is_shared(setting))
        settings->shared_revision = settings->revision;
}

bool kbn_settings_store(kbn_engine *engine, const kbn_setting *given, kbn_error *err) {
    kbn_setting *setting = kbn_setting_table_store(engine, &engine->settings.all, given, err);
    if (setting)
        count_change(&engine->settings, setting);
    return setting != NULL;
}

void kbn_settings_restore(kbn_settings *settings, const kbn_setting *stored) {
    count_change(settings, kbn_setting_table_put(&settings->all, stored));
}
