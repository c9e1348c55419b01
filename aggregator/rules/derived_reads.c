#include "rules/derived_reads.h"

#include "reads.h"
#include "rules/program.h"

/* A pattern that reads alerts can reveal every metric that any rule reads. */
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
        kbn_reads own = {.metrics = kbn_pattern_metrics(program->pattern), .custom = NULL};
        (*rule)->reads = program->own_reads = reads_alerts ? kbn_reads_join(own, of_alerts, arena) : own;
        program->reads_cost =
            (*rule)->spec.action.kind == KBN_ACTION_NONE &&
            ((reads_alerts && alerts_read_cost) || program->pattern->kinds & KBN_CHANGE_BIT(KBN_REROUTED));
    }
}

void kbn_rules_derive_reads(const kbn_rules *rules, kbn_network *network) {
    kbn_arena arena = {0};
    derive_pattern_reads(rules, &arena);
    kbn_reads cost = {.metrics =
                          KBN_METRIC_BIT(KBN_RTT) | KBN_METRIC_BIT(KBN_JITTER) | KBN_METRIC_BIT(KBN_LOSS),
                      .custom = NULL};
    cost.metrics |= network->cost_uses_broker_rtt ? KBN_METRIC_BIT(KBN_BROKER_RTT) : 0;
    cost.metrics |= network->cost_uses_capacity ? KBN_LOAD_METRICS : 0;
    KBN_EACH (rule, *rules)
        if ((*rule)->program && (*rule)->spec.action.kind != KBN_ACTION_NONE)
            cost = kbn_reads_join(cost, (*rule)->program->own_reads, &arena);
    network->cost_reads = cost;
    KBN_EACH (rule, *rules)
        if ((*rule)->program && (*rule)->program->reads_cost)
            (*rule)->reads = kbn_reads_join((*rule)->program->own_reads, cost, &arena);
    kbn_arena_free(&network->reads_arena);
    network->reads_arena = arena;
}
