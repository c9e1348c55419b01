/* rules.h: the rules that a reader sees. A rule is hidden if it reads a hidden metric. The expressions of a
 * rule could name any broker, so an account that is limited to some brokers sees only the stock rules in
 * full. Of the others it sees those that have an alert in its part, without their expressions. */
#pragma once

#include "kbn/aggregator/backtest.h"
#include "reader.h"

typedef struct kbn_visible_rule kbn_visible_rule;

#define KBN_EACH_RULE(rule, reader) KBN_READER_EACH(kbn_visible_rule, rule, kbn_reader_next_rule, reader)
const kbn_visible_rule *kbn_reader_next_rule(const kbn_reader *reader, kbn_reader_position *position);
/* Returns NULL, with an error, if the reader sees no rule of that name. It also finds a rule that the reader
 * knows only from an alert that has lately resolved. */
const kbn_visible_rule *kbn_reader_find_rule(const kbn_reader *reader, const char *name, kbn_error *err);

typedef struct {
    const char *name;
    const char *origin; /* It is "stock", "file" or "portal". */
    const char *when;   /* It is NULL if the rule's expressions are hidden. */
    bool is_pattern;
} kbn_rule_facts;

kbn_rule_facts kbn_reader_rule_facts(const kbn_reader *reader, const kbn_visible_rule *rule);
void kbn_reader_describe_rule(const kbn_reader *reader, const kbn_visible_rule *rule, xmlNode *element);
/* Returns the runbook of the rule of a visible alert, or NULL. */
const char *kbn_reader_runbook(const kbn_reader *reader, const char *rule_name);

/* Compiles a draft, which the caller frees, or returns NULL after adding all that is wrong. The problems
 * name the labels of every broker, so this is only for a reader without limits. */
kbn_rule *kbn_reader_compile_rule(const kbn_reader *reader, const kbn_rule_spec *spec,
                                  kbn_problems *problems);
/* Runs a draft over the part of the history that the reader sees. It calls back once, later. */
void kbn_reader_backtest(const kbn_reader *reader, const kbn_rule_spec *spec, int64_t start_wall_ms,
                         int64_t end_wall_ms, kbn_backtest_done *done, void *context);
