/* Rules, and saving those that are written in the portal. */
#include "kbn/aggregator/saved_rules.h"

#include "api.h"
#include "rule_views.h"

bool kbn_get_rules(kbn_request *request, kbn_error *err) {
    (void)err;
    KBN_AUTO_DOCUMENT *rules = kbn_document_new("rules");
    kbn_element_lists(rules, "rule");
    KBN_EACH (rule, request->engine->rules)
        if (kbn_sees_rule(request, *rule))
            kbn_describe_rule(request, *rule, kbn_element_add(rules, "rule"));
    return kbn_answer_document(request, rules);
}

bool kbn_post_rule(kbn_request *request, kbn_error *err) {
    kbn_rule_spec spec;
    if (!kbn_fields_require(&request->fields, "name", err) || !kbn_read_rule(&request->fields, &spec, err))
        return false;
    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    if (!kbn_engine_save_rule(request->engine, request->account->name, &spec, kbn_now(), &problems))
        return kbn_fail_with_problems(&problems, err);
    return kbn_answer_when_stored(request);
}

bool kbn_delete_rule(kbn_request *request, kbn_error *err) {
    const char *name = kbn_fields_require(&request->fields, "name", err);
    return name && kbn_engine_delete_rule(request->engine, request->account->name, name, kbn_now(), err) &&
           kbn_answer_when_stored(request);
}

static void on_backtest(void *context, xmlNode *result, const kbn_error *err) {
    kbn_request *request = context;
    if ((request->document = result))
        kbn_answer_document(request, result);
    else
        kbn_answer_error(request, err);
}

bool kbn_get_backtest(kbn_request *request, kbn_error *err) {
    const char *name = kbn_fields_get(&request->fields, "rule");
    if (name && !kbn_fill_in_rule(request, name, err))
        return false;
    if (name && kbn_find_visible_rule(request, name, NULL)->spec.is_pattern)
        return kbn_fail(err, "\"%s\" is a pattern; try it with kbnctl triples and kbnctl stream", name);
    if (name && !kbn_fields_get(&request->fields, "when"))
        return kbn_fail_as(err, KBN_FAULT_DENIED, "only an account that sees all brokers may try that rule");
    return kbn_start_backtest(request, &request->fields, on_backtest, request, err);
}
