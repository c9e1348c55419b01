#include "rules.h"

#include <assert.h>

#include "events.h"
#include "kbn/base/text.h"
#include "uncut.h"

static const char *const origin_names[] = {
    [KBN_RULE_STOCK] = "stock", [KBN_RULE_FROM_FILE] = "file", [KBN_RULE_SAVED] = "portal"};

static const kbn_rule *rule_of(const kbn_visible_rule *rule) {
    return (const kbn_rule *)rule;
}

static bool sees_expressions(const kbn_reader *reader, const kbn_rule *rule) {
    return rule->origin == KBN_RULE_STOCK || kbn_sees_all_brokers(reader->grant);
}

static bool sees_rule(const kbn_reader *reader, const kbn_rule *rule) {
    if (!kbn_sees_derived(reader->grant, rule->reads))
        return false;
    if (sees_expressions(reader, rule))
        return true;
    KBN_TABLE_EACH (kbn_alert, alert, engine_of(reader)->alerts)
        if (alert->rule == rule && kbn_sees_alert(reader->grant, &alert->facts))
            return true;
    return false;
}

const kbn_visible_rule *kbn_reader_next_rule(const kbn_reader *reader, kbn_reader_position *position) {
    const kbn_rules *rules = &engine_of(reader)->rules;
    while (position->index < rules->count) {
        const kbn_rule *rule = rules->items[position->index++];
        if (sees_rule(reader, rule))
            return (const kbn_visible_rule *)rule;
    }
    return NULL;
}

/* `context` points to the name of a rule, which becomes NULL at an alert of that rule. */
static bool seek_alert(void *context, const kbn_event *event) {
    const char **sought = context;
    if (event->kind == KBN_EVENT_ALERT && kbn_text_equal(event->alert.rule, *sought))
        *sought = NULL;
    return *sought != NULL;
}

static bool saw_recent_alert(const kbn_reader *reader, const kbn_rule *rule) {
    if (!kbn_sees_derived(reader->grant, rule->reads))
        return false;
    KBN_EACH (broker, reader->grant->brokers)
        if (kbn_past_alerts_have(&engine_of(reader)->past_alerts, rule->spec.name, *broker))
            return true;
    const char *sought = rule->spec.name;
    kbn_reader_search_recent_events(&(kbn_event_search){
        .reader = reader, .end_wall_ms = KBN_NEVER, .visit = seek_alert, .context = (void *)&sought});
    return !sought;
}

const kbn_visible_rule *kbn_reader_find_rule(const kbn_reader *reader, const char *name, kbn_error *err) {
    const kbn_rule *rule = kbn_rules_find(&engine_of(reader)->rules, name);
    if (rule && (sees_rule(reader, rule) || saw_recent_alert(reader, rule)))
        return (const kbn_visible_rule *)rule;
    kbn_error_set(err, KBN_FAULT_MISSING, "there is no rule \"%.130s\"", name);
    return NULL;
}

kbn_rule_facts kbn_reader_rule_facts(const kbn_reader *reader, const kbn_visible_rule *visible) {
    const kbn_rule *rule = rule_of(visible);
    return (kbn_rule_facts){.name = rule->spec.name,
                            .origin = origin_names[rule->origin],
                            .when = sees_expressions(reader, rule) ? rule->spec.when : NULL,
                            .is_pattern = rule->spec.is_pattern};
}

void kbn_reader_describe_rule(const kbn_reader *reader, const kbn_visible_rule *visible, xmlNode *element) {
    const kbn_rule *rule = rule_of(visible);
    const kbn_rule_spec *spec = &rule->spec;
    kbn_set_text(element, "name", spec->name);
    kbn_set_text(element, "origin", origin_names[rule->origin]);
    kbn_set_text(element, "severity", kbn_severity_names[spec->severity]);
    kbn_set_text(element, "for", kbn_duration_format(spec->for_ms).text);
    KBN_AUTO_FREE char *action =
        kbn_format(spec->action.kind == KBN_PENALIZE ? "%s %s" : "%s", kbn_action_names[spec->action.kind],
                   kbn_duration_format(spec->action.penalty_ms).text);
    kbn_set_text(element, "action", action);
    KBN_AUTO_BUFFER labels = {0};
    kbn_labels_write(&spec->labels, &labels);
    /* Whoever wrote them may have named any site. */
    if (kbn_sees_all_brokers(reader->grant)) {
        kbn_set_text(element, "labels", labels.data);
        kbn_set_text(element, "runbook", spec->runbook);
    }
    if (!sees_expressions(reader, rule))
        return;
    kbn_set_text(element, spec->is_pattern ? "query" : "when", spec->when);
    kbn_set_text(element, "clear", spec->clear);
    kbn_set_text(element, "summary", spec->summary);
    kbn_set_flag(element, "native", rule->native);
    kbn_set_text(element, "failure", rule->failure);
}

const char *kbn_reader_runbook(const kbn_reader *reader, const char *rule_name) {
    const kbn_rule *rule = kbn_rules_find(&engine_of(reader)->rules, rule_name);
    return rule && kbn_sees_all_brokers(reader->grant) ? rule->spec.runbook : NULL;
}

kbn_rule *kbn_reader_compile_rule(const kbn_reader *reader, const kbn_rule_spec *spec,
                                  kbn_problems *problems) {
    assert(kbn_reader_is_unlimited(reader));
    return kbn_rule_compile(spec, engine_of(reader)->mesh, problems);
}

void kbn_reader_backtest(const kbn_reader *reader, const kbn_rule_spec *spec, int64_t start_wall_ms,
                         int64_t end_wall_ms, kbn_backtest_done *done, void *context) {
    kbn_aggregator_backtest(reader->portal->aggregator, reader->grant, spec, start_wall_ms, end_wall_ms, done,
                            context);
}
