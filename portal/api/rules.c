/* Lists, saves, deletes and backtests rules. */
#include "api.h"
#include "rule_form.h"
#include "typed.h"
#include "versions.h"

bool kbn_get_rules(kbn_request *request, kbn_error *err) {
    (void)err;
    KBN_AUTO_DOCUMENT *rules = kbn_document_new("rules");
    kbn_element_lists(rules, "rule");
    KBN_EACH_RULE (rule, &request->reader)
        kbn_reader_describe_rule(&request->reader, rule, kbn_element_add(rules, "rule"));
    return kbn_answer_document(request, rules);
}

static bool refuse_if_stale(kbn_request *request, const char *name) {
    return kbn_refuse_if_stale(request, kbn_version_of_setting(request, KBN_RULE_SETTING, name),
                               "the rule \"%.130s\"", name);
}

bool kbn_post_rule(kbn_request *request, kbn_error *err) {
    kbn_rule_spec spec;
    kbn_take_trimmed(&request->fields, "name");
    if (!kbn_fields_require(&request->fields, "name", err) || !kbn_read_rule(&request->fields, &spec, err))
        return false;
    if (refuse_if_stale(request, spec.name))
        return true;
    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    if (!kbn_command_save_rule(request, &spec, &problems))
        return kbn_fail_with_problems(&problems, err);
    return kbn_answer_when_stored(request);
}

bool kbn_delete_rule(kbn_request *request, kbn_error *err) {
    const char *name = kbn_fields_require(&request->fields, "name", err);
    if (name && refuse_if_stale(request, name))
        return true;
    return name && kbn_command_delete_rule(request, name, err) && kbn_answer_when_stored(request);
}

static void on_backtest(void *context, xmlNode *result, const kbn_error *err) {
    kbn_request *request = context;
    request->document = result; /* The request frees it. */
    if (result)
        kbn_answer_document(request, result);
    else
        kbn_answer_error(request, err);
}

bool kbn_get_backtest(kbn_request *request, kbn_error *err) {
    const char *name = kbn_fields_get(&request->fields, "rule");
    if (name && !kbn_fill_in_rule(request, name, err))
        return false;
    const kbn_visible_rule *rule = name ? kbn_reader_find_rule(&request->reader, name, NULL) : NULL;
    if (rule && kbn_reader_rule_facts(&request->reader, rule).is_pattern)
        return kbn_fail(err, "\"%s\" is a pattern; try it with kbnctl triples and kbnctl stream", name);
    if (name && !kbn_fields_get(&request->fields, "when"))
        return kbn_fail_as(err, KBN_FAULT_DENIED, "only an account that sees all brokers may try that rule");
    return kbn_start_backtest(&request->reader, &request->fields, on_backtest, request, err);
}
