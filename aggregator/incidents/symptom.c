#include "incidents/symptom.h"

#include <string.h>

#include "rules/program.h"

#define BIT(metric) KBN_METRIC_BIT(KBN_##metric)
#define LOSS_METRICS (BIT(LOSS) | BIT(LOSS_OUT) | BIT(LOSS_IN) | BIT(LOST_OUT) | BIT(LOST_IN))
#define DELAY_METRICS                                                                                        \
    (BIT(RTT) | BIT(RTT_MIN) | BIT(RTT_P99) | BIT(DELAY_OUT) | BIT(DELAY_IN) | BIT(JITTER) |                 \
     BIT(JITTER_OUT) | BIT(JITTER_IN))

/* A rule that replaces a stock rule is taken to mean the same. */
static const struct {
    const char *rule;
    kbn_symptom symptom;
} by_name[] = {
    {"link-down", KBN_SYMPTOM_LINK_DOWN},         {"link-mtu", KBN_SYMPTOM_LINK_MTU},
    {"broker-down", KBN_SYMPTOM_BROKER_DOWN},     {"broker-silent", KBN_SYMPTOM_SILENCE},
    {"broker-dropping", KBN_SYMPTOM_DROPPING},    {"bridge-down", KBN_SYMPTOM_BRIDGE_DOWN},
    {"router-absent", KBN_SYMPTOM_ROUTER_ABSENT}, {"router-cut-off", KBN_SYMPTOM_CUT_OFF},
    {"flow-single-path", KBN_SYMPTOM_CUT_OFF},
};

/* Somebody's own rule on a link tells by what it reads. */
static kbn_symptom symptom_on_link(const kbn_alert_facts *alert, const kbn_rule *rule, const kbn_link *link) {
    bool began_with_outage = link && link->reported_state == KBN_LINK_DOWN &&
                             alert->since_wall_ms >= link->since_wall_ms && rule &&
                             rule->origin != KBN_RULE_STOCK;
    if (began_with_outage)
        return KBN_SYMPTOM_LINK_DOWN;
    if (alert->reads.metrics & LOSS_METRICS && !(rule && rule->program && rule->program->reads_cost))
        return KBN_SYMPTOM_LINK_LOSS;
    return alert->reads.metrics & DELAY_METRICS ? KBN_SYMPTOM_LINK_DELAY : KBN_SYMPTOM_OTHER;
}

bool kbn_rule_is_echo(const kbn_rule *rule) {
    return rule->spec.is_pattern && rule->origin == KBN_RULE_STOCK &&
           (strcmp(rule->spec.name, KBN_FAILING_SITE) == 0 || strcmp(rule->spec.name, KBN_SHARED_CAUSE) == 0);
}

kbn_symptom kbn_symptom_of(const kbn_alert_facts *alert, const kbn_rule *rule, const kbn_link *link) {
    if (rule && kbn_rule_is_echo(rule))
        return KBN_SYMPTOM_ECHO;
    bool is_on_link = alert->subject.to && alert->subject.kind == KBN_KIND_BROKER;
    bool is_on_broker = alert->subject.from && !alert->subject.to;
    for (size_t i = 0; i < KBN_COUNT(by_name); i++)
        if (strcmp(by_name[i].rule, alert->rule) == 0 &&
            (kbn_symptom_is_on_link(by_name[i].symptom) ? is_on_link : is_on_broker))
            return by_name[i].symptom;
    /* What is merely of interest is no evidence of a fault. */
    return is_on_link && alert->severity > KBN_INFO ? symptom_on_link(alert, rule, link) : KBN_SYMPTOM_OTHER;
}
