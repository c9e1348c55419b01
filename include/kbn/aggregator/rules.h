/* rules.h: alert rules, checked and compiled.
 * A rule of the usual shape runs natively, on the links that a report touches. Any other runs in libxml2
 * on a snapshot of the whole network. A pattern is a rule that runs on the stream of changes. */
#pragma once

#include "kbn/aggregator/network.h"

typedef enum { KBN_RULE_STOCK, KBN_RULE_FROM_FILE, KBN_RULE_SAVED } kbn_rule_origin;
typedef struct kbn_rule_program kbn_rule_program;

typedef struct {
    kbn_rule_spec spec; /* Its strings live in `arena`. */
    kbn_rule_origin origin;
    bool native;
    const char *why_not_native;
    bool looks_beyond; /* The summary may mention brokers other than its subject's. */
    kbn_reads reads;   /* This includes the metrics that it reads through @cost. */
    char *failure;     /* This says why the rule does not run as it should, or is NULL. */
    kbn_rule_program *program;
    kbn_arena arena;
} kbn_rule;

/* A zeroed list is empty. */
typedef KBN_ARRAY(kbn_rule *) kbn_rules;

/* Checks one rule against the labels of `mesh`. Returns NULL after adding all that is wrong. */
kbn_rule *kbn_rule_compile(const kbn_rule_spec *spec, const kbn_mesh *mesh, kbn_problems *problems);
void kbn_rule_free(kbn_rule *rule); /* Accepts NULL. */

/* Checks an expression over the network document as a rule's "when" is checked, but takes any type. */
bool kbn_query_check(const char *xpath, const kbn_mesh *mesh, kbn_error *err);

/* Returns the mesh file's rules, and the stock rules that it neither turns off nor replaces by name. */
kbn_rules kbn_rules_compile(const kbn_mesh *mesh, kbn_problems *problems);
void kbn_rules_free(kbn_rules *rules);
/* Returns the rule of that name, or NULL. */
kbn_rule *kbn_rules_find(const kbn_rules *rules, const char *name);

/* Returns whether a native rule's "when" selects the link, or the broker if `link` is NULL. It is not
 * filtered by role. */
bool kbn_rule_selects(const kbn_rule *rule, const kbn_network *network, const kbn_broker *broker,
                      const kbn_link *link);
