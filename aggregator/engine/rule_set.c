/* Puts a new set of rules in force. */
#include <string.h>

#include "engine/alerting.h"
#include "engine/patterns.h"
#include "reads.h"

/* A pattern that is fed alerts can tell of all that any rule reads. */
static void derive_pattern_reads(const kbn_rules *rules, kbn_arena *arena) {
    kbn_reads of_alerts = {0};
    bool alerts_read_cost = false;
    KBN_EACH (rule, *rules) {
        if ((*rule)->program && !(*rule)->spec.is_pattern) {
            of_alerts = kbn_reads_join(of_alerts, (*rule)->program->own_reads, arena);
            alerts_read_cost |= (*rule)->program->reads_cost;
        }
    }
    KBN_EACH (rule, *rules) {
        kbn_rule_program *program = (*rule)->program;
        if (!program || !program->pattern)
            continue;
        bool reads_alerts = kbn_pattern_reads_alerts(program->pattern);
        kbn_reads own = {kbn_pattern_metrics(program->pattern), NULL};
        (*rule)->reads = program->own_reads = reads_alerts ? kbn_reads_join(own, of_alerts, arena) : own;
        program->reads_cost =
            (*rule)->spec.action.kind == KBN_ACTION_NONE &&
            ((reads_alerts && alerts_read_cost) || program->pattern->kinds & KBN_HAPPENING_BIT(KBN_REROUTED));
    }
}

void kbn_engine_derive_reads(kbn_engine *engine) {
    kbn_arena arena = {0};
    derive_pattern_reads(&engine->rules, &arena);
    kbn_reads cost = {KBN_METRIC_BIT(KBN_RTT) | KBN_METRIC_BIT(KBN_JITTER) | KBN_METRIC_BIT(KBN_LOSS), NULL};
    cost.metrics |= engine->work->cost_uses_broker_rtt ? KBN_METRIC_BIT(KBN_BROKER_RTT) : 0;
    KBN_EACH (rule, engine->rules)
        if ((*rule)->program && (*rule)->spec.action.kind != KBN_ACTION_NONE)
            cost = kbn_reads_join(cost, (*rule)->program->own_reads, &arena);
    engine->network.cost_reads = cost;
    KBN_EACH (rule, engine->rules)
        if ((*rule)->program && (*rule)->program->reads_cost)
            (*rule)->reads = kbn_reads_join((*rule)->program->own_reads, cost, &arena);
    kbn_arena_free(&engine->work->reads_arena);
    engine->work->reads_arena = arena;
}

void kbn_engine_free_link_rules(kbn_engine_work *work) {
    KBN_EACH (family, work->link_rules)
        free(family->rules.items);
    free(work->link_rules.items);
    memset(&work->link_rules, 0, sizeof work->link_rules);
}

static void add_link_rule(kbn_engine_work *work, kbn_rule *rule) {
    kbn_guard guard = kbn_native_guard(rule->program->when);
    size_t at = 0;
    while (at < work->link_rules.count && !kbn_guard_widen(&work->link_rules.items[at].guard, &guard))
        at++;
    if (at == work->link_rules.count)
        KBN_APPEND(work->link_rules, (kbn_rule_family){.guard = guard});
    KBN_APPEND(work->link_rules.items[at].rules, (kbn_guarded_rule){guard, rule});
}

static void sort_by_way(kbn_engine_work *work, const kbn_rules *rules) {
    kbn_engine_free_link_rules(work);
    work->broker_rules.count = work->snapshot_rules.count = 0;
    KBN_EACH (entry, *rules) {
        kbn_rule *rule = *entry;
        if (rule->native && rule->program->of_links)
            add_link_rule(work, rule);
        else if (rule->native)
            KBN_APPEND(work->broker_rules, rule);
        else if (rule->program && !rule->spec.is_pattern)
            KBN_APPEND(work->snapshot_rules, rule);
    }
}

static void install(kbn_engine *engine, kbn_rules configured, kbn_rules replaced, kbn_instant now) {
    engine->work->configured_rules = configured.count;
    engine->rules = configured;
    kbn_saved_rules_compile(engine, &engine->rules);
    kbn_engine_derive_reads(engine);
    sort_by_way(engine->work, &engine->rules);
    engine->work->rules_revision++;
    engine->work->changes++;
    KBN_TABLE_EACH (kbn_alert, alert, engine->alerts) {
        kbn_rule *rule = kbn_rules_find(&engine->rules, alert->facts.rule);
        if (kbn_rule_can_hold(engine, rule, &alert->facts))
            kbn_alert_bind(engine, alert, rule);
        else
            kbn_alert_end(engine, alert, now);
    }
    kbn_rules_free(&replaced);
}

void kbn_engine_install_rules(kbn_engine *engine, kbn_rules configured, kbn_instant now) {
    kbn_patterns_drop(engine->work);
    install(engine, configured, engine->rules, now);
    kbn_patterns_install(engine, now);
}

void kbn_engine_run_native_rules(kbn_engine *engine, kbn_instant now) {
    KBN_EACH (broker, engine->network.brokers)
        kbn_alerts_run_on_all_of(engine, *broker, now);
}

void kbn_engine_reload_saved_rules(kbn_engine *engine, kbn_instant now) {
    kbn_rules configured = engine->rules, saved = {0};
    while (configured.count > engine->work->configured_rules)
        KBN_APPEND(saved, configured.items[--configured.count]);
    install(engine, configured, saved, now);
    kbn_engine_run_native_rules(engine, now);
}
