#include "engine/native_rules.h"

#include "attribute_table.h"
#include "engine/alerts.h"
#include "engine/rule_index.h"

static void recheck_alert(kbn_engine *engine, kbn_alert *alert, kbn_instant now) {
    const kbn_rule_program *program = alert->rule->program;
    kbn_subject subject = kbn_target_subject(&engine->network, kbn_target_of(alert));
    kbn_rule_result result = {.selected = kbn_native_test(program->when, &subject)};
    result.holds = !result.selected && program->clear && !kbn_native_test(program->clear, &subject);
    kbn_alerts_update(engine, alert->rule, kbn_target_of(alert), result, now);
}

/* A rule that has an alert on the target has been run by recheck_alert() already. */
static void try_rule(kbn_engine *engine, kbn_rule *rule, kbn_target target, kbn_instant now) {
    kbn_subject subject = kbn_target_subject(&engine->network, target);
    if (!kbn_target_find_alert(&engine->network, target, rule) &&
        kbn_native_test(rule->program->when, &subject))
        kbn_alerts_update(engine, rule, target, (kbn_rule_result){.selected = true}, now);
}

static void try_family(kbn_engine *engine, const kbn_rule_family *family, kbn_target target,
                       unsigned rarities, kbn_instant now) {
    KBN_EACH (entry, family->rules)
        if (kbn_guard_passes(&entry->guard, &target.link->values, rarities))
            try_rule(engine, entry->rule, target, now);
}

void kbn_native_rules_run(kbn_engine *engine, kbn_target target, kbn_instant now) {
    for (kbn_alert *alert = *kbn_target_alerts(&engine->network, target), *next; alert; alert = next) {
        next = alert->next;
        if (alert->rule->native)
            recheck_alert(engine, alert, now);
    }
    if (target.link) {
        unsigned rarities = kbn_link_rarities(target.link);
        KBN_EACH (family, engine->rule_index->link_rules)
            if (kbn_guard_passes(&family->guard, &target.link->values, rarities))
                try_family(engine, family, target, rarities, now);
    } else {
        KBN_EACH (rule, engine->rule_index->broker_rules)
            try_rule(engine, *rule, target, now);
    }
}

void kbn_native_rules_run_on_broker(kbn_engine *engine, kbn_broker *broker, kbn_instant now) {
    KBN_EACH (link, broker->links)
        kbn_native_rules_run(engine, (kbn_target){.broker = broker, .link = *link}, now);
    if (broker->listed)
        kbn_native_rules_run(engine, (kbn_target){.broker = broker, .link = NULL}, now);
}

void kbn_native_rules_run_on_all(kbn_engine *engine, kbn_instant now) {
    KBN_EACH (broker, engine->network.brokers)
        kbn_native_rules_run_on_broker(engine, *broker, now);
}
