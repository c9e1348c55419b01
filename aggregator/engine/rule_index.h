/* rule_index.h: the rules in force, grouped by how they run. It borrows the rules. */
#pragma once

#include "rules/program.h"

typedef struct {
    kbn_guard guard;
    kbn_rule *rule;
} kbn_guarded_rule;

/* These rules bound the same metrics. A link that fails the family's guard fails the guard of each. */
typedef struct {
    kbn_guard guard;
    KBN_ARRAY(kbn_guarded_rule) rules;
} kbn_rule_family;

typedef struct kbn_rule_index {
    KBN_ARRAY(kbn_rule_family) link_rules; /* These are the native rules that select links. */
    kbn_rules broker_rules;                /* These are the native rules that select brokers. */
    kbn_rules snapshot_rules;              /* These run in libxml2, on the whole document. */
    kbn_rules root_rules; /* These read only the attributes of <network>, so they need no snapshot. */
} kbn_rule_index;

/* Returns an index that the caller frees. Patterns and rules that did not compile are left out. */
KBN_NONNULL kbn_rule_index *kbn_rule_index_new(const kbn_rules *rules);
void kbn_rule_index_free(kbn_rule_index *index);
