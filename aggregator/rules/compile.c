/* Checks a rule's expressions and summary, and compiles them into a kbn_rule. */
#include <string.h>

#include "kbn/base/text.h"
#include "reads.h"
#include "rules/analysis.h"
#include "rules/program.h"

typedef struct {
    kbn_rule *rule;
    kbn_problems *problems;
    kbn_analysis analysis;
    const kbn_xpath *when, *clear;
    unsigned subjects;
} compilation;

static void report_error(compilation *c, int line, const char *setting, const char *cause) {
    const kbn_rule_spec *spec = &c->rule->spec;
    kbn_problems_add(c->problems, spec->file, line, "%s \"%s\", %s: %s",
                     spec->is_pattern ? "pattern" : "rule", spec->name, setting, cause);
}

static const kbn_xpath *check(compilation *c, const char *text, unsigned *selects, kbn_error *err) {
    const kbn_xpath *tree = kbn_xpath_parse(text, &c->rule->arena, err);
    return tree && kbn_analyse(&c->analysis, tree, c->subjects, selects, err) ? tree : NULL;
}

static void check_when(compilation *c) {
    const kbn_rule_spec *spec = &c->rule->spec;
    kbn_error err;
    unsigned selects = 0;
    c->subjects = KBN_AT_DOCUMENT;
    c->when = check(c, spec->when, &selects, &err);
    if (!c->when)
        report_error(c, spec->when_line, "when", err.text);
    else if (c->when->type != KBN_XPATH_TYPE_NODES && c->when->type != KBN_XPATH_TYPE_BOOLEAN)
        report_error(c, spec->when_line, "when",
                     "this is a value; compare it with something, or select elements");
    /* After an error the other settings are still checked, as well as can be. */
    if (!c->when)
        c->subjects = KBN_AT_NETWORK | KBN_AT_BROKER | KBN_AT_LINK;
    else if (selects)
        c->subjects = selects;
}

static void check_clear(compilation *c) {
    const kbn_rule_spec *spec = &c->rule->spec;
    kbn_error err;
    unsigned selects;
    c->clear = spec->clear ? check(c, spec->clear, &selects, &err) : NULL;
    if (spec->clear && !c->clear)
        report_error(c, spec->clear_line, "clear", err.text);
}

/* Returns the brace that ends an expression, or NULL. A brace in quotes does not count. */
static const char *closing_brace(const char *at) {
    for (; at && *at && *at != '}'; at = at ? at + 1 : NULL)
        if (*at == '\'' || *at == '"')
            at = strchr(at + 1, *at);
    return at && *at ? at : NULL;
}

static bool check_part(compilation *c, kbn_summary_part *part, kbn_error *err) {
    unsigned selects;
    if (c->rule->spec.is_pattern)
        return kbn_pattern_find_column(c->rule->program->pattern, part->expression, &part->column, err);
    return (part->tree = check(c, part->expression, &selects, err));
}

static bool split_summary(compilation *c, const char *at, kbn_error *err) {
    kbn_arena *arena = &c->rule->arena;
    KBN_AUTO_BUFFER text = {0};
    kbn_summary_part part = {0};
    while (*at) {
        bool doubled = (*at == '{' || *at == '}') && at[1] == *at;
        if (doubled || *at != '{') {
            kbn_buffer_add_char(&text, *at);
            at += 1 + doubled;
            continue;
        }
        const char *end = closing_brace(at);
        if (!end)
            return kbn_fail(err, "a { is never closed; write {{ for the brace itself");
        part.text = kbn_arena_strdup(arena, kbn_buffer_text(&text));
        part.expression = kbn_arena_strndup(arena, at + 1, (size_t)(end - at - 1));
        if (!check_part(c, &part, err))
            return kbn_fail_within(err, "{%.60s}", part.expression);
        KBN_APPEND(c->rule->program->summary, part);
        kbn_buffer_truncate(&text, 0);
        at = end + 1;
    }
    KBN_APPEND(c->rule->program->summary,
               (kbn_summary_part){.text = kbn_arena_strdup(arena, kbn_buffer_text(&text))});
    return true;
}

static void check_summary(compilation *c) {
    const kbn_rule_spec *spec = &c->rule->spec;
    kbn_error err;
    c->analysis.leaves_broker = false;
    if (spec->summary && !split_summary(c, spec->summary, &err))
        report_error(c, spec->summary_line, "summary", err.text);
    c->rule->looks_beyond = c->analysis.leaves_broker;
    KBN_EACH (part, c->rule->program->summary)
        c->rule->program->tells_causes |=
            part->expression &&
            (strstr(part->expression, "@router_cause_") || strstr(part->expression, "@router_problem") ||
             strstr(part->expression, "@service_lost_bridges") || strstr(part->expression, "_days"));
}

/* This runs before the summary is analysed, because a summary may show a cost without harm. */
static void check_action(compilation *c) {
    const kbn_rule_spec *spec = &c->rule->spec;
    if (spec->action.kind == KBN_ACTION_NONE || !c->when)
        return;
    if (!(c->subjects & (KBN_AT_BROKER | KBN_AT_LINK)))
        report_error(
            c, spec->action_line, "action",
            "\"when\" is about the whole network, so there is nothing to act on; select links or brokers");
    else if (c->analysis.reads_cost)
        report_error(
            c, spec->action_line, "action",
            "the rule reads @cost, which its action would change; test @rtt_ms or @loss_pct instead");
}

static void make_native(compilation *c) {
    kbn_rule_program *program = c->rule->program;
    kbn_native_compiler compiler = {.arena = &c->rule->arena};
    program->when = kbn_native_selection(&compiler, c->when, &program->of_links);
    if (c->clear)
        program->clear = kbn_native_expression(&compiler, c->clear, program->of_links);
    KBN_EACH (part, program->summary)
        if (part->tree)
            part->native = kbn_native_expression(&compiler, part->tree, program->of_links);
    c->rule->why_not_native = compiler.why_not;
    c->rule->native = !compiler.why_not;
}

void kbn_rule_set_notes(kbn_rule *rule, const kbn_rule_spec *spec) {
    kbn_labels labels = {.items = kbn_arena_alloc(&rule->arena, spec->labels.count, sizeof(kbn_label))};
    KBN_EACH (label, spec->labels)
        labels.items[labels.count++] = (kbn_label){.name = kbn_arena_strdup(&rule->arena, label->name),
                                                   .value = kbn_arena_strdup(&rule->arena, label->value)};
    rule->spec.labels = labels;
    rule->spec.runbook = kbn_arena_strdup(&rule->arena, spec->runbook);
}

static kbn_rule *rule_of(const kbn_rule_spec *spec) {
    kbn_rule *rule = kbn_alloc(1, sizeof *rule);
    rule->spec = *spec;
    rule->origin = KBN_RULE_FROM_FILE;
    rule->spec.on = (kbn_strings){0}; /* The rule's program holds these columns. */
    rule->spec.file = spec->file ? spec->file : "editor";
    const char **texts[] = {&rule->spec.name, &rule->spec.when, &rule->spec.clear, &rule->spec.summary,
                            &rule->spec.file};
    for (size_t i = 0; i < KBN_COUNT(texts); i++)
        *texts[i] = kbn_arena_strdup(&rule->arena, *texts[i]);
    kbn_rule_set_notes(rule, spec);
    return rule;
}

kbn_rule *kbn_rule_broken(const kbn_rule_spec *spec, const char *failure) {
    kbn_rule *rule = rule_of(spec);
    rule->why_not_native = "it does not compile";
    rule->failure = kbn_strdup(failure);
    return rule;
}

kbn_rule *kbn_rule_of_stopped_patterns(void) {
    kbn_rule *rule = rule_of(&(kbn_rule_spec){.name = KBN_PATTERN_STOPPED,
                                              .when = "# A pattern has passed one of its bounds.",
                                              .severity = KBN_WARNING,
                                              .is_pattern = true});
    rule->origin = KBN_RULE_STOCK;
    rule->program = kbn_alloc(1, sizeof *rule->program);
    rule->why_not_native = "it watches the patterns";
    return rule;
}

static kbn_rule *compile_pattern(const kbn_rule_spec *spec, const kbn_mesh *mesh, kbn_problems *problems) {
    size_t problems_before = problems->count;
    kbn_rule *rule = rule_of(spec);
    rule->program = kbn_alloc(1, sizeof *rule->program);
    const kbn_pattern *pattern = rule->program->pattern = kbn_pattern_compile(spec, mesh, problems);
    if (pattern)
        check_summary(&(compilation){.rule = rule, .problems = problems});
    if (!pattern || problems->count > problems_before) {
        kbn_rule_free(rule);
        return NULL;
    }
    rule->looks_beyond = true;
    rule->why_not_native = "it reads the stream of changes";
    rule->reads = rule->program->own_reads =
        (kbn_reads){.metrics = kbn_pattern_metrics(pattern), .custom = NULL};
    return rule;
}

kbn_rule *kbn_rule_compile(const kbn_rule_spec *spec, const kbn_mesh *mesh, kbn_problems *problems) {
    if (spec->is_pattern)
        return compile_pattern(spec, mesh, problems);
    size_t problems_before = problems->count;
    kbn_rule *rule = rule_of(spec);
    rule->program = kbn_alloc(1, sizeof *rule->program);
    compilation c = {.rule = rule, .problems = problems, .analysis = {.mesh = mesh, .arena = &rule->arena}};
    check_when(&c);
    check_clear(&c);
    check_action(&c);
    rule->program->tests_reports = c.analysis.reads_links || c.analysis.reads_service;
    rule->program->tests_values = c.analysis.reads_cost || kbn_reads_any(c.analysis.reads);
    check_summary(&c);
    if (!c.when || problems->count > problems_before) {
        kbn_rule_free(rule);
        return NULL;
    }
    rule->reads = rule->program->own_reads = c.analysis.reads;
    rule->program->reads_cost = c.analysis.reads_cost;
    rule->program->of_document = c.subjects == KBN_AT_DOCUMENT;
    make_native(&c);
    return rule;
}

bool kbn_query_check(const char *xpath, const kbn_mesh *mesh, kbn_error *err) {
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    const kbn_xpath *tree = kbn_xpath_parse(xpath, &arena, err);
    unsigned selects;
    return tree &&
           kbn_analyse(&(kbn_analysis){.mesh = mesh, .arena = &arena}, tree, KBN_AT_DOCUMENT, &selects, err);
}

void kbn_rule_free(kbn_rule *rule) {
    if (!rule)
        return;
    if (rule->program) {
        free(rule->program->summary.items);
        kbn_pattern_free(rule->program->pattern);
    }
    free(rule->program);
    free(rule->failure);
    kbn_arena_free(&rule->arena);
    free(rule);
}

void kbn_rules_free(kbn_rules *rules) {
    KBN_EACH (rule, *rules)
        kbn_rule_free(*rule);
    free(rules->items);
    *rules = (kbn_rules){0};
}

kbn_rule *kbn_rules_find(const kbn_rules *rules, const char *name) {
    KBN_EACH (rule, *rules)
        if (strcmp((*rule)->spec.name, name) == 0)
            return *rule;
    return NULL;
}

bool kbn_rule_selects(const kbn_rule *rule, const kbn_network *network, const kbn_broker *broker,
                      const kbn_link *link) {
    return rule->program->of_links == (link != NULL) &&
           kbn_native_test(rule->program->when,
                           &(kbn_subject){.network = network, .broker = broker, .link = link});
}
