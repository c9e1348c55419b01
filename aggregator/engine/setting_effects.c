#include "engine/setting_effects.h"

#include <string.h>

#include "engine/native_rules.h"
#include "engine/overrides.h"
#include "engine/rule_set.h"
#include "engine/schedule.h"
#include "engine/setting_table.h"
#include "engine/settings.h"
#include "engine/steering.h"

void kbn_engine_reload_overrides(kbn_engine *engine, kbn_instant now) {
    kbn_overrides_load(&engine->overrides, &engine->settings);
    kbn_steering_update_all(engine);
    kbn_schedule_routes(engine->schedule, KBN_ROUTES_URGENT);
    kbn_schedule_tick(engine->schedule, now.steady_ms);
}

void kbn_engine_apply_settings(kbn_engine *engine, const char *kind, kbn_instant now) {
    if (strcmp(kind, KBN_ACKNOWLEDGEMENT_SETTING) == 0)
        kbn_schedule_incidents(engine->schedule, now.steady_ms);
    if (strcmp(kind, KBN_RULE_SETTING) == 0)
        kbn_rule_set_reload_saved(engine, now);
    else if (strcmp(kind, KBN_OVERRIDE_SETTING) == 0)
        kbn_engine_reload_overrides(engine, now);
    else
        return;
    kbn_native_rules_run_on_all(engine, now);
}

static bool change_setting(kbn_engine *engine, kbn_setting change, kbn_instant now, kbn_error *err) {
    if (!kbn_setting_table_stamp(&engine->settings.all, &change))
        return true;
    if (!kbn_settings_store(engine, &change, err))
        return false;
    kbn_engine_apply_settings(engine, change.kind, now);
    return true;
}

bool kbn_engine_set(kbn_engine *engine, const char *kind, const char *key, const char *value, kbn_instant now,
                    kbn_error *err) {
    kbn_setting change = {
        .kind = (char *)kind, .key = (char *)key, .value = (char *)value, .changed_wall_ms = now.wall_ms};
    return change_setting(engine, change, now, err);
}

void kbn_engine_expire_setting(kbn_engine *engine, const char *kind, const char *key, kbn_instant now) {
    change_setting(engine, (kbn_setting){.kind = (char *)kind, .key = (char *)key}, now, NULL);
}

bool kbn_engine_set_json(kbn_engine *engine, const char *kind, const char *key, json_t *value,
                         kbn_instant now, kbn_error *err) {
    KBN_AUTO_FREE char *text = json_dumps(value, JSON_COMPACT);
    json_decref(value);
    if (!text)
        return kbn_fail(err, "some text is not UTF-8");
    return kbn_engine_set(engine, kind, key, text, now, err);
}
