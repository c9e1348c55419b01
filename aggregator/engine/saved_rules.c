#include "kbn/aggregator/saved_rules.h"

#include <string.h>

#include "engine/work.h"
#include "kbn/base/text.h"

static kbn_rule *compile(const kbn_mesh *mesh, const kbn_setting *setting) {
    kbn_rule_spec spec = {.name = setting->key, .when = "", .file = "saved rule"};
    const char *severity = "", *action = "";
    json_int_t for_ms = 0, penalty_ms = 0;
    json_auto_t *json = json_loads(setting->value, 0, NULL);
    if (json_unpack(json, "{s:s, s?s, s?s, s:I, s:s, s:s, s:I}", "when", &spec.when, "clear", &spec.clear,
                    "summary", &spec.summary, "for_ms", &for_ms, "severity", &severity, "action", &action,
                    "penalty_ms", &penalty_ms) != 0)
        return kbn_rule_broken(&spec, "its stored form is damaged; save it again");
    spec.for_ms = for_ms;
    spec.severity = kbn_word_find(kbn_severity_names, KBN_SEVERITY_COUNT, severity) % KBN_SEVERITY_COUNT;
    spec.action = (kbn_action){kbn_word_find(kbn_action_names, KBN_ACTION_COUNT, action) % KBN_ACTION_COUNT,
                               penalty_ms};
    /* The mesh file may have lost a label that the rule reads. */
    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    kbn_rule *rule = kbn_rule_compile(&spec, mesh, &problems);
    return rule ? rule : kbn_rule_broken(&spec, problems.lines.items[0]);
}

void kbn_saved_rules_compile(const kbn_engine *engine, kbn_rules *rules) {
    KBN_TABLE_EACH (kbn_setting, setting, engine->settings.all) {
        if (!setting->value || strcmp(setting->kind, KBN_RULE_SETTING) != 0 ||
            kbn_rules_find(rules, setting->key))
            continue;
        kbn_rule *rule = compile(engine->mesh, setting);
        rule->origin = KBN_RULE_SAVED;
        KBN_APPEND(*rules, rule);
    }
}

static bool check_name(const kbn_engine *engine, const char *name, kbn_error *err) {
    if (!kbn_name_check(name, err))
        return kbn_fail_within(err, "the rule's name");
    const kbn_rule *known = kbn_rules_find(&engine->rules, name);
    if (known && known->origin != KBN_RULE_SAVED)
        return kbn_fail(err, "\"%s\" is %s; choose another name", name,
                        known->origin == KBN_RULE_STOCK ? "a stock rule" : "a rule of the mesh file");
    if (!known && engine->rules.count - engine->work->configured_rules >= KBN_MAX_RULES)
        return kbn_fail(err, "there are %d saved rules already", KBN_MAX_RULES);
    return true;
}

static void record(kbn_engine *engine, const char *who, const char *verb, const char *name, kbn_instant now) {
    KBN_AUTO_FREE char *what = kbn_format("%s the rule %s", verb, name);
    kbn_engine_record(engine, &(kbn_operator_action){.who = who, .what = what}, now);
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
        !kbn_engine_set_json(
            engine, KBN_RULE_SETTING, spec->name,
            json_pack("{s:s, s:s*, s:s*, s:I, s:s, s:s, s:I}", "when", spec->when, "clear", spec->clear,
                      "summary", spec->summary, "for_ms", (json_int_t)spec->for_ms, "severity",
                      kbn_severity_names[spec->severity], "action", kbn_action_names[spec->action.kind],
                      "penalty_ms", (json_int_t)spec->action.penalty_ms),
            now, &err)) {
        kbn_problems_add(problems, spec->file ? spec->file : "editor", 0, "%s", err.text);
        return false;
    }
    record(engine, who, "saved", spec->name, now);
    return true;
}

bool kbn_engine_delete_rule(kbn_engine *engine, const char *who, const char *name, kbn_instant now,
                            kbn_error *err) {
    if (!kbn_settings_get(&engine->settings, KBN_RULE_SETTING, name))
        return kbn_fail_as(err, KBN_FAULT_MISSING, "there is no saved rule \"%s\"", name);
    record(engine, who, "deleted", name, now);
    return kbn_engine_set(engine, KBN_RULE_SETTING, name, NULL, now, err);
}
