#include "kbn/aggregator/saved_rules.h"

#include "engine/rule_set.h"
#include "engine/setting_effects.h"
#include "engine/settings.h"
#include "kbn/base/text.h"
#include "rules/stored_rule.h"

static bool check_name(const kbn_engine *engine, const char *name, kbn_error *err) {
    if (!kbn_name_check(name, err))
        return kbn_fail_within(err, "the rule's name");
    const kbn_rule *known = kbn_rules_find(&engine->rules, name);
    if (known && known->origin != KBN_RULE_SAVED)
        return kbn_fail(err, "\"%s\" is %s; choose another name", name,
                        known->origin == KBN_RULE_STOCK ? "a stock rule" : "a rule of the mesh file");
    if (!known && kbn_rule_set_count_saved(engine) >= KBN_MAX_RULES)
        return kbn_fail(err, "there are %d saved rules already", KBN_MAX_RULES);
    return true;
}

static void audit(kbn_engine *engine, const char *who, const char *verb, const char *name, kbn_instant now) {
    KBN_AUTO_FREE char *what = kbn_format("%s the rule %s", verb, name);
    kbn_engine_audit(engine, &(kbn_operator_action){.who = who, .what = what}, now);
}

bool kbn_engine_save_rule(kbn_engine *engine, const char *who, const kbn_rule_spec *spec, kbn_instant now,
                          kbn_problems *problems) {
    kbn_error err;
    bool named = check_name(engine, spec->name, &err);
    kbn_rule *rule = kbn_rule_compile(spec, engine->mesh, problems);
    bool compiles = rule != NULL;
    kbn_rule_free(rule);
    if (named && !compiles)
        return false;
    if (!named ||
        !kbn_engine_set_json(engine, KBN_RULE_SETTING, spec->name, kbn_stored_rule_encode(spec), now, &err)) {
        kbn_problems_add(problems, spec->file ? spec->file : "editor", 0, "%s", err.text);
        return false;
    }
    audit(engine, who, "saved", spec->name, now);
    return true;
}

bool kbn_engine_delete_rule(kbn_engine *engine, const char *who, const char *name, kbn_instant now,
                            kbn_error *err) {
    if (!kbn_settings_get(&engine->settings, KBN_RULE_SETTING, name))
        return kbn_fail_as(err, KBN_FAULT_MISSING, "there is no saved rule \"%s\"", name);
    audit(engine, who, "deleted", name, now);
    return kbn_engine_set(engine, KBN_RULE_SETTING, name, NULL, now, err);
}
