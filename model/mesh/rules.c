/* [rule NAME] and [pattern NAME]. The XPath or query is only recorded here, with its lines. */
#include <string.h>
#include <strings.h>

#include "kbn/base/text.h"
#include "schema.h"

bool kbn_action_parse(const char *text, kbn_action *action, kbn_error *err) {
    text += strspn(text, " \t");
    size_t length = strcspn(text, " \t\xc2");
    KBN_AUTO_FREE char *word = kbn_strndup(text, length);
    const char *rest = text + length + strspn(text + length, " \t");
    kbn_action read = {.kind = (kbn_action_kind)kbn_word_find(kbn_action_names, KBN_ACTION_COUNT, word)};
    if (read.kind == KBN_ACTION_COUNT || (read.kind == KBN_PENALIZE) != (*rest != '\0'))
        return kbn_fail(err, "\"%.60s\" is not an action; write none, penalize 100ms, avoid or disable",
                        text);
    if (*rest && !kbn_parse_duration(rest, &read.penalty_ms, err))
        return false;
    if (*rest && (read.penalty_ms < 1 || read.penalty_ms > KBN_DAY_MS))
        return kbn_fail(err, "a penalty of %.60s is out of range; write one from 1ms to 1d", rest);
    *action = read;
    return true;
}

static bool read_action(const kbn_mesh_value *value, void *slot, kbn_error *err) {
    return kbn_action_parse(value->text, slot, err);
}

static bool read_remedy(const kbn_mesh_value *value, void *slot, kbn_error *err) {
    size_t length = strcspn(value->text, " \t");
    KBN_AUTO_FREE char *word = kbn_strndup(value->text, length);
    const char *rest = value->text + length + strspn(value->text + length, " \t");
    kbn_remedy_kind kind = (kbn_remedy_kind)kbn_word_find(kbn_remedy_names, KBN_REMEDY_COUNT, word);
    if (kind == KBN_REMEDY_COUNT || (kind == KBN_REMEDY_RUN) != (*rest != '\0'))
        return kbn_fail(err, "\"%.60s\" is not a remedy; write standby, next-url or run NAME", value->text);
    if (strpbrk(rest, " \t/"))
        return kbn_fail(err, "\"%.60s\" is not a name; the command itself goes in the host's --local file",
                        rest);
    *(kbn_remedy *)slot = (kbn_remedy){.kind = kind, .command = *rest ? rest : NULL};
    return true;
}

static bool read_severity(const kbn_mesh_value *value, void *slot, kbn_error *err) {
    size_t severity = kbn_word_find(kbn_severity_names, KBN_SEVERITY_COUNT, value->text);
    if (severity == KBN_SEVERITY_COUNT)
        return kbn_fail(err, "\"%.60s\" is not a severity; write info, warning or critical", value->text);
    *(kbn_severity *)slot = (kbn_severity)severity;
    return true;
}

static bool read_expression(const kbn_mesh_value *value, void *slot, kbn_error *err) {
    if (strlen(value->text) > KBN_MAX_XPATH)
        return kbn_fail(err, "the text is longer than the limit of %d bytes", KBN_MAX_XPATH);
    return kbn_as_text.read(value, slot, err);
}

bool kbn_runbook_check(const char *url, kbn_error *err) {
    bool is_web = strncasecmp(url, "https://", strlen("https://")) == 0 ||
                  strncasecmp(url, "http://", strlen("http://")) == 0;
    if (!is_web || strchr(url, ' ') || !kbn_text_is_plain(url, strlen(url)))
        return kbn_fail(err, "write one URL that starts with https:// or http://, with %%20 for a blank");
    return strlen(url) <= KBN_MAX_RUNBOOK ||
           kbn_fail(err, "the URL is longer than the limit of %d bytes", KBN_MAX_RUNBOOK);
}

static bool read_runbook(const kbn_mesh_value *value, void *slot, kbn_error *err) {
    return kbn_runbook_check(value->text, err) && kbn_as_text.read(value, slot, err);
}

static const kbn_value_kind as_runbook = {
    .read = read_runbook, .size = sizeof(char *), .allows_comment = false};
static const kbn_value_kind as_action = {
    .read = read_action, .size = sizeof(kbn_action), .allows_comment = true};
static const kbn_value_kind as_remedy = {
    .read = read_remedy, .size = sizeof(kbn_remedy), .allows_comment = true};
static const kbn_value_kind as_severity = {
    .read = read_severity, .size = sizeof(kbn_severity), .allows_comment = true};
static const kbn_value_kind as_expression = {
    .read = read_expression, .size = sizeof(char *), .allows_comment = false};

#define RULE(field) offsetof(kbn_rule_spec, field)
/* clang-format off */
#define ALERT_ROWS \
    {"for", &kbn_as_duration, RULE(for_ms), .most = 366 * KBN_DAY_MS}, \
    {"severity", &as_severity, RULE(severity), .fallback = "warning"}, \
    {"action", &as_action, .offset = RULE(action)}, \
    {"remedy", &as_remedy, RULE(remedies), .list = true}, \
    {"label.", &kbn_as_rule_label, .offset = RULE(labels)}, \
    {"runbook", &as_runbook, .offset = RULE(runbook)}, \
    {"summary", &as_expression, .offset = RULE(summary)}
/* clang-format on */

static const kbn_setting_row rows[] = {
    {"when", &as_expression, .offset = RULE(when)},
    {"clear", &as_expression, .offset = RULE(clear)},
    ALERT_ROWS,
};

static const kbn_setting_row pattern_rows[] = {
    {"query", &kbn_as_text, RULE(when), .required = true},
    {"on", &kbn_as_text, RULE(on), .list = true},
    ALERT_ROWS,
};

static const char *open_rule(kbn_mesh_reader *reader, const char *names, void *target, kbn_error *err) {
    return ((kbn_rule_spec *)target)->name = kbn_read_name(reader, names, err);
}

/* A rule names one file, so a setting that stands in the other has no line. */
static int line_of(const kbn_section *section, const char *key, const char *file) {
    const kbn_ini_line *setting = kbn_section_find(section, key);
    return setting && setting->location.file == file ? setting->location.line : 0;
}

/* Such a section names a stock rule, which only the aggregator knows. */
static bool only_adds_notes(const kbn_section *section) {
    KBN_EACH (setting, section->settings)
        if (strcasecmp((*setting)->key, "runbook") != 0 &&
            strncasecmp((*setting)->key, "label.", strlen("label.")) != 0)
            return false;
    return section->settings.count > 0;
}

static void close_rule(kbn_mesh_reader *reader, const kbn_section *section) {
    kbn_rule_spec *rule = section->target;
    const kbn_ini_line *when = kbn_section_find(section, rule->is_pattern ? "query" : "when");
    if (rule->labels.count > KBN_MAX_RULE_LABELS)
        kbn_problem_at(reader, section->header->location, "a rule has at most %d labels",
                       KBN_MAX_RULE_LABELS);
    if (!when && !rule->is_pattern && only_adds_notes(section)) {
        rule->file = section->header->location.file;
        rule->when_line = section->header->location.line;
        KBN_APPEND(reader->mesh->rules, *rule);
    } else if (!when && !rule->is_pattern) {
        kbn_problem_at(reader, section->header->location,
                       "[rule %s] has no \"when\"; add a line \"when = ...\"", section->header->value);
    }
    if (!when || !rule->when)
        return;
    rule->file = when->location.file;
    rule->when_line = when->location.line;
    rule->clear_line = line_of(section, "clear", rule->file);
    rule->summary_line = line_of(section, "summary", rule->file);
    rule->action_line = line_of(section, "action", rule->file);
    rule->on_line = line_of(section, "on", rule->file);
    KBN_APPEND(reader->mesh->rules, *rule);
}

/* With its line breaks, an error can name the very location, and a comment ends with its line. */
static void keep_layout(kbn_mesh_reader *reader, const kbn_ini_line *query, kbn_rule_spec *rule) {
    if (strcmp(query->value, rule->when) != 0) /* The query is in quotes. */
        return;
    const char *text = strchr(query->written, '=') + 1;
    text += strspn(text, " \t");
    rule->when = kbn_arena_strdup(&reader->mesh->arena, text);
    rule->when_indent = (int)(text - query->written);
}

static void close_pattern(kbn_mesh_reader *reader, const kbn_section *section) {
    kbn_rule_spec *rule = section->target;
    const kbn_ini_line *query = kbn_section_find(section, "query");
    rule->is_pattern = true;
    if (query && rule->when)
        keep_layout(reader, query, rule);
    if (kbn_mesh_find_rule(reader->mesh, rule->name))
        kbn_problem_at(reader, section->header->location, "there is a [rule %s] too; rename one", rule->name);
    else
        close_rule(reader, section);
}

const kbn_section_kind kbn_rule_section = {
    .name = "rule",
    .form = "[rule NAME]",
    .size = sizeof(kbn_rule_spec),
    .limit = KBN_MAX_RULES,
    KBN_ROWS(rows),
    .open = open_rule,
    .close = close_rule,
};

const kbn_section_kind kbn_pattern_section = {
    .name = "pattern",
    .form = "[pattern NAME]",
    .size = sizeof(kbn_rule_spec),
    .limit = KBN_MAX_PATTERN_RULES,
    KBN_ROWS(pattern_rows),
    .open = open_rule,
    .close = close_pattern,
};

const kbn_rule_spec *kbn_mesh_find_rule(const kbn_mesh *mesh, const char *name) {
    KBN_EACH (rule, mesh->rules)
        if (kbn_text_equal(rule->name, name))
            return rule;
    return NULL;
}
