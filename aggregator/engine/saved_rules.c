#include "kbn/aggregator/saved_rules.h"

#include "engine/rule_set.h"
#include "engine/setting_effects.h"
#include "engine/settings.h"
#include "kbn/base/text.h"
#include "rules/stored_rule.h"

static bool check_name(const kbn_engine *engine, const char *name, kbn_error *err) {
    if (!kbn_name_check(name, err))
        return kbn_fail_within(err, "name");
    const kbn_rule *known = kbn_rules_find(&engine->rules, name);
    if (known && known->origin != KBN_RULE_SAVED)
        return kbn_fail(err, "name: \"%s\" is %s; choose another name", name,
                        known->origin == KBN_RULE_STOCK ? "a stock rule" : "a rule of the mesh file");
    if (!known && kbn_rule_set_count_saved(engine) >= KBN_MAX_RULES)
        return kbn_fail(err, "there are %d saved rules already", KBN_MAX_RULES);
    return true;
}

/* Returns the rule's settings on one line, from which it can be written again. */
static char *text_of(const kbn_rule_spec *spec) {
    kbn_buffer text = {0};
    kbn_buffer_printf(&text, "when = %s", spec->when);
    if (spec->clear)
        kbn_buffer_printf(&text, "; clear = %s", spec->clear);
    kbn_buffer_printf(&text, "; for = %s; severity = %s; action = %s", kbn_duration_format(spec->for_ms).text,
                      kbn_severity_names[spec->severity], kbn_action_names[spec->action.kind]);
    if (spec->action.kind == KBN_PENALIZE)
        kbn_buffer_printf(&text, " %s", kbn_duration_format(spec->action.penalty_ms).text);
    if (spec->summary)
        kbn_buffer_printf(&text, "; summary = %s", spec->summary);
    KBN_EACH (label, spec->labels)
        kbn_buffer_printf(&text, "; label.%s = %s", label->name, label->value);
    if (spec->runbook)
        kbn_buffer_printf(&text, "; runbook = %s", spec->runbook);
    return kbn_buffer_take(&text);
}

/* Returns NULL if there is no saved rule of that name. */
static char *saved_text(const kbn_engine *engine, const char *name) {
    const char *stored = kbn_settings_get(&engine->settings, KBN_RULE_SETTING, name);
    if (!stored)
        return NULL;
    kbn_rule *rule = kbn_stored_rule_compile(engine->mesh, name, stored);
    char *text = text_of(&rule->spec);
    kbn_rule_free(rule);
    return text;
}

static void audit(kbn_engine *engine, const char *who, char *what, kbn_instant now) {
    kbn_text_make_plain(what);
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
    KBN_AUTO_FREE char *before = named ? saved_text(engine, spec->name) : NULL;
    if (!named ||
        !kbn_engine_set_json(engine, KBN_RULE_SETTING, spec->name, kbn_stored_rule_encode(spec), now, &err)) {
        kbn_problems_add(problems, spec->file ? spec->file : "editor", 0, "%s", err.text);
        return false;
    }
    KBN_AUTO_FREE char *after = text_of(spec);
    KBN_AUTO_FREE char *what = kbn_format("saved the rule %s as: %s%s%s", spec->name, after,
                                          before ? ". It was: " : "", before ? before : "");
    audit(engine, who, what, now);
    return true;
}

bool kbn_engine_delete_rule(kbn_engine *engine, const char *who, const char *name, kbn_instant now,
                            kbn_error *err) {
    if (!kbn_settings_get(&engine->settings, KBN_RULE_SETTING, name))
        return kbn_fail_as(err, KBN_FAULT_MISSING, "there is no saved rule \"%s\"", name);
    KBN_AUTO_FREE char *before = saved_text(engine, name);
    KBN_AUTO_FREE char *what = kbn_format("deleted the rule %s. It was: %s", name, before);
    audit(engine, who, what, now);
    return kbn_engine_set(engine, KBN_RULE_SETTING, name, NULL, now, err);
}
