#include "rule_form.h"

#include <string.h>

#include "kbn/base/text.h"
#include "range.h"

enum { BACKTEST_RANGE_MS = 86400000 };

const char *const kbn_rule_fields[] = {"name",   "when",    "clear",  "for",     "severity",
                                       "action", "summary", "labels", "runbook", NULL};

static bool read_line(kbn_fields *fields, const char *name, const char **line, kbn_error *err) {
    KBN_AUTO_FREE char *text = kbn_strdup(kbn_fields_get(fields, name));
    if (text && strlen(text) > KBN_MAX_XPATH)
        return kbn_fail(err, "%s: this is longer than the limit of %d bytes", name, KBN_MAX_XPATH);
    for (char *at = text; at && (at = strpbrk(at, "\t\r\n"));)
        *at = ' ';
    kbn_fields_set(fields, name, text ? kbn_text_trim(text) : NULL);
    *line = kbn_fields_get(fields, name);
    return true;
}

static bool read_notes(kbn_fields *fields, kbn_rule_spec *spec, kbn_error *err) {
    const char *labels;
    if (!read_line(fields, "labels", &labels, err) || !read_line(fields, "runbook", &spec->runbook, err))
        return false;
    if (labels && !kbn_rule_labels_parse(labels, &fields->arena, &spec->labels, err))
        return kbn_fail_within(err, "labels");
    return !spec->runbook || kbn_runbook_check(spec->runbook, err) || kbn_fail_within(err, "runbook");
}

bool kbn_read_rule(kbn_fields *fields, kbn_rule_spec *spec, kbn_error *err) {
    *spec = (kbn_rule_spec){0};
    size_t severity = KBN_WARNING;
    const char *action = kbn_fields_get(fields, "action");
    if (!read_line(fields, "name", &spec->name, err) || !read_line(fields, "when", &spec->when, err) ||
        !read_line(fields, "clear", &spec->clear, err) ||
        !read_line(fields, "summary", &spec->summary, err) || !kbn_fields_require(fields, "when", err) ||
        !kbn_fields_get_duration(fields, "for", &spec->for_ms, err) ||
        !kbn_fields_get_word(fields, "severity", kbn_severity_names, KBN_SEVERITY_COUNT, &severity, err))
        return false;
    if (action && !kbn_action_parse(action, &spec->action, err))
        return kbn_fail_within(err, "action");
    if (!read_notes(fields, spec, err))
        return false;
    spec->severity = (kbn_severity)severity;
    if (!spec->name)
        spec->name = "new-rule";
    spec->file = "";
    if (spec->for_ms > KBN_MAX_INTERVAL_MS)
        return kbn_fail(err, "for: write a duration of at most %s",
                        kbn_duration_format(KBN_MAX_INTERVAL_MS).text);
    return kbn_name_check(spec->name, err) || kbn_fail_within(err, "name");
}

/* A problem starts with its file and its rule, of which a form has only one. */
static const char *from_field(const char *problem) {
    const char *start = problem + strspn(problem, ": ");
    const char *after_name = kbn_text_starts_with(start, "rule \"") ? strstr(start, "\", ") : NULL;
    return after_name ? after_name + strlen("\", ") : start;
}

bool kbn_fail_with_problems(const kbn_problems *problems, kbn_error *err) {
    KBN_AUTO_BUFFER all = {0};
    KBN_EACH (line, problems->lines)
        kbn_buffer_printf(&all, "%s%s", all.size ? ". " : "", from_field(*line));
    return kbn_fail(err, "%s", kbn_buffer_text(&all));
}

bool kbn_fill_in_rule(kbn_request *request, const char *name, kbn_error *err) {
    const kbn_visible_rule *rule = kbn_reader_find_rule(&request->reader, name, err);
    if (!rule)
        return false;
    KBN_AUTO_DOCUMENT *saved = kbn_document_new("rule");
    kbn_reader_describe_rule(&request->reader, rule, saved);
    for (const char *const *field = kbn_rule_fields; *field; field++)
        kbn_fields_set(&request->fields, *field, kbn_element_get(saved, *field));
    return true;
}

bool kbn_start_backtest(const kbn_reader *reader, kbn_fields *fields, kbn_backtest_done *done, void *context,
                        kbn_error *err) {
    kbn_rule_spec spec;
    kbn_range range;
    if (!kbn_read_rule(fields, &spec, err) ||
        !kbn_range_read(fields, BACKTEST_RANGE_MS, kbn_wall_ms(), &range, err))
        return false;
    kbn_reader_backtest(reader, &spec, range.start_wall_ms, range.end_wall_ms, done, context);
    return true;
}
