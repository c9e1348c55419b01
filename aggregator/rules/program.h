/* program.h: the compiled form of a rule, which only the aggregator's own modules read. */
#pragma once

#include "kbn/aggregator/rules.h"
#include "patterns/pattern.h"
#include "rules/native.h"

enum { KBN_MAX_SUMMARY = 1536 }; /* Two causes of a router's troubles fit, with their cures. */

/* A part of a summary is some text, and then the value of an expression in braces. */
typedef struct {
    const char *text;
    const char *expression; /* This is NULL in the last part. */
    const kbn_xpath *tree;
    const kbn_native *native;
    size_t column; /* In a pattern, the expression is this column. */
} kbn_summary_part;

struct kbn_rule_program {
    kbn_reads own_reads; /* This leaves out the metrics that @cost derives from. */
    bool reads_cost;
    bool tests_reports; /* Its "when" or "clear" reads links, or what a monitor says of its broker. */
    bool tests_values;  /* Its "when" or "clear" reads something measured. */
    bool tells_causes;  /* Its summary has the causes of a router's troubles, which must not go stale. */
    bool of_document;   /* Its "when" is a boolean. */
    KBN_ARRAY(kbn_summary_part) summary;
    /* These are only for a rule that is not native. */
    bool quarantined; /* A run with this rule in it has failed, so it runs alone. */
    int64_t retry_ms;
    /* These are only for a native rule. */
    bool of_links;
    const kbn_native *when, *clear;
    bool of_root_alone; /* It is a stock rule on the attributes of <network>. */
    /* This is only for a pattern, and not for KBN_PATTERN_STOPPED. */
    kbn_pattern *pattern;
};

/* Gives the rule copies of the labels and the runbook of `spec`. */
void kbn_rule_set_notes(kbn_rule *rule, const kbn_rule_spec *spec);

/* Returns a rule that does not run, and whose `failure` says why. */
KBN_NONNULL kbn_rule *kbn_rule_broken(const kbn_rule_spec *spec, const char *failure);

/* Returns the summary for a subject, whose `broker` is NULL for the whole network. A rule that is not native
 * needs the subject's `element` too. The caller frees the text. */
KBN_NONNULL char *kbn_rule_summary(const kbn_rule *rule, const kbn_subject *subject, xmlNode *element);
/* These do the same for a row of a pattern, and for one of its values. */
KBN_NONNULL char *kbn_pattern_summary(const kbn_rule *rule, const kbn_stream_term *row);
KBN_NONNULL char *kbn_pattern_value(const kbn_stream_term *term);

/* Returns the rule KBN_PATTERN_STOPPED, which has no query of its own. */
KBN_NONNULL kbn_rule *kbn_rule_of_stopped_patterns(void);
