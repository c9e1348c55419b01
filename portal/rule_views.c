#include "rule_views.h"

#include <string.h>

#include "kbn/base/text.h"
#include "range.h"

enum { BACKTEST_RANGE_MS = 86400000 };

const char *const kbn_rule_fields[] = {"name", "when", "clear", "for", "severity", "action", "summary", NULL};
const char *const kbn_rule_origin_names[] = {
    [KBN_RULE_STOCK] = "stock", [KBN_RULE_FROM_FILE] = "file", [KBN_RULE_SAVED] = "portal"};

static bool read_line(kbn_fields *fields, const char *name, const char **line, kbn_error *err) {
    KBN_AUTO_FREE char *text = kbn_strdup(kbn_fields_get(fields, name));
    if (text && strlen(text) > KBN_MAX_XPATH)
        return kbn_fail(err, "%s is longer than the limit of %d bytes", name, KBN_MAX_XPATH);
    for (char *at = text; at && (at = strpbrk(at, "\t\r\n"));)
        *at = ' ';
    kbn_fields_set(fields, name, text ? kbn_text_trim(text) : NULL);
    *line = kbn_fields_get(fields, name);
    return true;
}

bool kbn_read_rule(kbn_fields *fields, kbn_rule_spec *spec, kbn_error *err) {
    *spec = (kbn_rule_spec){0};
    size_t severity = KBN_WARNING;
    const char *action = kbn_fields_get(fields, "action");
    if (!read_line(fields, "name", &spec->name, err) || !read_line(fields, "when", &spec->when, err) ||
        !read_line(fields, "clear", &spec->clear, err) ||
        !read_line(fields, "summary", &spec->summary, err) || !kbn_fields_require(fields, "when", err) ||
        !kbn_fields_get_duration(fields, "for", &spec->for_ms, err) ||
        !kbn_fields_get_word(fields, "severity", kbn_severity_names, KBN_SEVERITY_COUNT, &severity, err) ||
        (action && !kbn_action_parse(action, &spec->action, err)))
        return false;
    spec->severity = (kbn_severity)severity;
    spec->name = spec->name ? spec->name : "new-rule";
    spec->file = "";
    if (spec->for_ms > KBN_MAX_INTERVAL_MS)
        return kbn_fail(err, "for: write a duration of at most %s",
                        kbn_duration_format(KBN_MAX_INTERVAL_MS).text);
    return kbn_name_check(spec->name, err);
}

bool kbn_fail_with_problems(const kbn_problems *problems, kbn_error *err) {
    KBN_AUTO_BUFFER all = {0};
    KBN_EACH (line, problems->lines)
        kbn_buffer_printf(&all, "%s%s", all.size ? ". " : "", *line + strspn(*line, ": "));
    return kbn_fail(err, "%s", kbn_buffer_text(&all));
}

const kbn_rule *kbn_find_visible_rule(const kbn_request *request, const char *name, kbn_error *err) {
    const kbn_rule *rule = kbn_rules_find(&request->engine->rules, name);
    if (rule && kbn_sees_rule(request, rule))
        return rule;
    kbn_error_set(err, KBN_FAULT_MISSING, "there is no rule \"%.130s\"", name);
    return NULL;
}

bool kbn_fill_in_rule(kbn_request *request, const char *name, kbn_error *err) {
    const kbn_rule *rule = kbn_find_visible_rule(request, name, err);
    if (!rule)
        return false;
    KBN_AUTO_DOCUMENT *saved = kbn_document_new("rule");
    kbn_describe_rule(request, rule, saved);
    for (const char *const *field = kbn_rule_fields; *field; field++)
        kbn_fields_set(&request->fields, *field, kbn_element_get(saved, *field));
    return true;
}

bool kbn_start_backtest(const kbn_request *request, kbn_fields *fields, kbn_backtest_done *done,
                        void *context, kbn_error *err) {
    kbn_rule_spec spec;
    kbn_range range;
    if (!kbn_read_rule(fields, &spec, err) ||
        !kbn_range_read(fields, BACKTEST_RANGE_MS, kbn_wall_ms(), &range, err))
        return false;
    kbn_aggregator_backtest(request->portal->aggregator, request->grant, &spec, range.start_wall_ms,
                            range.end_wall_ms, done, context);
    return true;
}

bool kbn_sees_rule_text(const kbn_grant *grant, const kbn_rule *rule) {
    return rule->origin == KBN_RULE_STOCK || kbn_sees_all_brokers(grant);
}

bool kbn_sees_rule(const kbn_request *request, const kbn_rule *rule) {
    if (!kbn_sees_derived(request->grant, rule->reads))
        return false;
    if (kbn_sees_rule_text(request->grant, rule))
        return true;
    KBN_TABLE_EACH (kbn_alert, alert, request->engine->alerts)
        if (alert->rule == rule && kbn_sees_alert(request->grant, &alert->facts))
            return true;
    return false;
}

void kbn_describe_rule(const kbn_request *request, const kbn_rule *rule, xmlNode *element) {
    const kbn_rule_spec *spec = &rule->spec;
    kbn_set_text(element, "name", spec->name);
    kbn_set_text(element, "origin", kbn_rule_origin_names[rule->origin]);
    kbn_set_text(element, "severity", kbn_severity_names[spec->severity]);
    kbn_set_text(element, "for", kbn_duration_format(spec->for_ms).text);
    KBN_AUTO_FREE char *action =
        kbn_format(spec->action.kind == KBN_PENALIZE ? "%s %s" : "%s", kbn_action_names[spec->action.kind],
                   kbn_duration_format(spec->action.penalty_ms).text);
    kbn_set_text(element, "action", action);
    if (!kbn_sees_rule_text(request->grant, rule))
        return;
    kbn_set_text(element, spec->is_pattern ? "query" : "when", spec->when);
    kbn_set_text(element, "clear", spec->clear);
    kbn_set_text(element, "summary", spec->summary);
    kbn_set_flag(element, "native", rule->native);
    kbn_set_text(element, "failure", rule->failure);
}
