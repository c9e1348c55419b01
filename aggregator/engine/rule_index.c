#include "engine/rule_index.h"

static void add_link_rule(kbn_rule_index *index, kbn_rule *rule) {
    kbn_guard guard = kbn_native_guard(rule->program->when);
    size_t at = 0;
    while (at < index->link_rules.count && !kbn_guard_widen(&index->link_rules.items[at].guard, &guard))
        at++;
    if (at == index->link_rules.count)
        KBN_APPEND(index->link_rules, (kbn_rule_family){.guard = guard});
    KBN_APPEND(index->link_rules.items[at].rules, (kbn_guarded_rule){.guard = guard, .rule = rule});
}

kbn_rule_index *kbn_rule_index_new(const kbn_rules *rules) {
    kbn_rule_index *index = kbn_alloc(1, sizeof *index);
    KBN_EACH (entry, *rules) {
        kbn_rule *rule = *entry;
        if (rule->native && rule->program->of_links)
            add_link_rule(index, rule);
        else if (rule->native)
            KBN_APPEND(index->broker_rules, rule);
        else if (rule->program && rule->program->of_root_alone)
            KBN_APPEND(index->root_rules, rule);
        else if (rule->program && !rule->spec.is_pattern)
            KBN_APPEND(index->snapshot_rules, rule);
    }
    return index;
}

void kbn_rule_index_free(kbn_rule_index *index) {
    KBN_EACH (family, index->link_rules)
        free(family->rules.items);
    free(index->link_rules.items);
    free(index->broker_rules.items);
    free(index->snapshot_rules.items);
    free(index->root_rules.items);
    free(index);
}
