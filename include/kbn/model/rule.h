/* rule.h: an alert rule as its author wrote it. aggregator/rules/ checks and compiles it. */
#pragma once

#include "kbn/model/label.h"

enum { KBN_MAX_RULES = 1000, KBN_MAX_PATTERN_RULES = 100, KBN_MAX_XPATH = 4096 };
enum { KBN_MAX_RULE_LABELS = 32, KBN_MAX_RUNBOOK = 1024 };

/* Both enums are stored by number. */
typedef enum { KBN_INFO, KBN_WARNING, KBN_CRITICAL, KBN_SEVERITY_COUNT } kbn_severity;
extern const char *const kbn_severity_names[KBN_SEVERITY_COUNT];

/* An action changes routes while an alert fires. A later one is stronger than an earlier one. */
typedef enum { KBN_ACTION_NONE, KBN_PENALIZE, KBN_AVOID, KBN_DISABLE, KBN_ACTION_COUNT } kbn_action_kind;
extern const char *const kbn_action_names[KBN_ACTION_COUNT];

typedef struct {
    kbn_action_kind kind;
    int64_t penalty_ms;
} kbn_action;

/* A remedy is what a site does while an alert fires. The site finds it in its own mesh file, by rule name. */
typedef enum { KBN_REMEDY_STANDBY, KBN_REMEDY_NEXT_URL, KBN_REMEDY_RUN, KBN_REMEDY_COUNT } kbn_remedy_kind;
extern const char *const kbn_remedy_names[KBN_REMEDY_COUNT];

typedef struct {
    kbn_remedy_kind kind;
    const char *command; /* For "run", this names a [command] in the host's local file. */
} kbn_remedy;

/* A [rule] or a [pattern]. It borrows its strings. */
typedef struct {
    const char *name;
    const char *when; /* This is NULL where a section only gives a stock rule labels or a runbook. */
    const char *clear, *summary; /* Either may be NULL. */
    int64_t for_ms;
    kbn_severity severity; /* The default is KBN_WARNING. */
    bool is_pattern;
    kbn_action action;
    KBN_ARRAY(kbn_remedy) remedies;
    kbn_labels labels;
    const char *runbook; /* This is a URL, or NULL. */
    const char *file;    /* Errors name this file and the lines below. */
    int when_line, clear_line, summary_line, action_line;
    /* For a [pattern], `when` is its query, with the line breaks that it has in the file. */
    kbn_strings on; /* Each value of these columns gets an alert of its own. */
    int on_line;
    int when_indent; /* The query's first line has this much before the query. */
} kbn_rule_spec;
