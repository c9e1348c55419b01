#include "rules/stored_rule.h"

#include "kbn/base/text.h"
#include "kbn/model/json.h"
#include "rules/program.h"

json_t *kbn_stored_rule_encode(const kbn_rule_spec *spec) {
    KBN_AUTO_BUFFER labels = {0};
    kbn_labels_write(&spec->labels, &labels);
    return json_pack("{s:s*, s:s*, s:s, s:s*, s:s*, s:I, s:s, s:s, s:I}", "labels", labels.data, "runbook",
                     spec->runbook, "when", spec->when, "clear", spec->clear, "summary", spec->summary,
                     "for_ms", (json_int_t)spec->for_ms, "severity", kbn_severity_names[spec->severity],
                     "action", kbn_action_names[spec->action.kind], "penalty_ms",
                     (json_int_t)spec->action.penalty_ms);
}

kbn_rule *kbn_stored_rule_compile(const kbn_mesh *mesh, const char *name, const char *text) {
    kbn_rule_spec spec = {.name = name, .when = "", .file = "saved rule"};
    const char *severity = "", *action = "";
    json_int_t for_ms = 0, penalty_ms = 0;
    json_auto_t *json = json_loads(text, 0, NULL);
    if (json_unpack(json, "{s:s, s?s, s?s, s:I, s:s, s:s, s:I}", "when", &spec.when, "clear", &spec.clear,
                    "summary", &spec.summary, "for_ms", &for_ms, "severity", &severity, "action", &action,
                    "penalty_ms", &penalty_ms) != 0)
        return kbn_rule_broken(&spec, "its stored form is damaged; save it again");
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    const char *labels = kbn_json_text(json, "labels");
    spec.runbook = kbn_json_text(json, "runbook");
    if ((labels && !kbn_rule_labels_parse(labels, &arena, &spec.labels, NULL)) ||
        (spec.runbook && !kbn_runbook_check(spec.runbook, NULL)))
        return kbn_rule_broken(&(kbn_rule_spec){.name = name, .when = spec.when},
                               "its labels or its runbook cannot be read; save it again");
    spec.for_ms = for_ms;
    spec.severity = kbn_word_find(kbn_severity_names, KBN_SEVERITY_COUNT, severity) % KBN_SEVERITY_COUNT;
    spec.action =
        (kbn_action){.kind = kbn_word_find(kbn_action_names, KBN_ACTION_COUNT, action) % KBN_ACTION_COUNT,
                     .penalty_ms = penalty_ms};
    /* The mesh file may have lost a label that the rule reads. */
    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    kbn_rule *rule = kbn_rule_compile(&spec, mesh, &problems);
    return rule ? rule : kbn_rule_broken(&spec, problems.lines.items[0]);
}
