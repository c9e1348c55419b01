#include "engine/rule_set.h"

#include <string.h>

#include "engine/alerts.h"
#include "engine/pattern_runner.h"
#include "engine/rule_index.h"
#include "engine/schedule.h"
#include "engine/settings.h"
#include "rules/derived_reads.h"
#include "rules/stored_rule.h"

/* A configured rule hides a saved one of the same name. */
static void add_saved_rules(kbn_engine *engine) {
    KBN_TABLE_EACH (kbn_setting, setting, engine->settings.all) {
        if (!setting->value || strcmp(setting->kind, KBN_RULE_SETTING) != 0 ||
            kbn_rules_find(&engine->rules, setting->key))
            continue;
        kbn_rule *rule = kbn_stored_rule_compile(engine->mesh, setting->key, setting->value);
        rule->origin = KBN_RULE_SAVED;
        KBN_APPEND(engine->rules, rule);
    }
}

static void install(kbn_engine *engine, kbn_rules configured, kbn_rules replaced, kbn_instant now) {
    engine->rules = configured;
    add_saved_rules(engine);
    kbn_rules_derive_reads(&engine->rules, &engine->network);
    kbn_rule_index_free(engine->rule_index);
    engine->rule_index = kbn_rule_index_new(&engine->rules);
    engine->rules_revision++;
    kbn_schedule_snapshot_rules(engine->schedule);
    kbn_alerts_rebind(engine, now);
    kbn_rules_free(&replaced);
}

void kbn_rule_set_install(kbn_engine *engine, kbn_rules configured, kbn_instant now) {
    kbn_patterns_uninstall(engine);
    install(engine, configured, engine->rules, now);
    kbn_patterns_install(engine, now);
}

size_t kbn_rule_set_count_saved(const kbn_engine *engine) {
    size_t count = 0;
    KBN_EACH (rule, engine->rules)
        count += (*rule)->origin == KBN_RULE_SAVED;
    return count;
}

/* A saved rule is never a pattern, so the patterns keep running. */
void kbn_rule_set_reload_saved(kbn_engine *engine, kbn_instant now) {
    kbn_rules configured = engine->rules, saved = {0};
    for (size_t left = kbn_rule_set_count_saved(engine); left; left--)
        KBN_APPEND(saved, configured.items[--configured.count]);
    install(engine, configured, saved, now);
}
