#include "describe.h"

#include <string.h>

#include "reader/rules.h"

void kbn_describe_alert(const kbn_reader *reader, const kbn_alert_facts *alert, xmlNode *element) {
    kbn_set_text(element, "id", kbn_uuid_format(alert->id).text);
    kbn_set_text(element, "rule", alert->rule);
    kbn_set_text(element, "state", kbn_alert_state_names[alert->state]);
    kbn_describe_subject(&alert->subject, element);
    if (alert->subject.to)
        kbn_set_text(element, "link", kbn_uuid_format(kbn_link_id(&alert->subject)).text);
    kbn_set_text(element, "about", alert->about);
    kbn_set_text(element, "severity", kbn_severity_names[alert->severity]);
    kbn_set_time(element, "since", alert->since_wall_ms);
    kbn_set_text(element, "summary", alert->summary);
    kbn_set_text(element, "runbook", kbn_reader_runbook(reader, alert->rule));
    if (alert->action.kind != KBN_ACTION_NONE)
        kbn_set_text(element, "action", kbn_action_names[alert->action.kind]);
    int64_t until_wall_ms;
    if (kbn_reader_silenced_until(reader, alert, &until_wall_ms))
        kbn_set_time(element, "silenced_until", until_wall_ms);
}

void kbn_describe_path_change(const kbn_path_change *change, xmlNode *element) {
    kbn_changed_hops hops;
    kbn_path_change_read(change, &hops);
    kbn_describe_subject(&change->link, element);
    kbn_set_text(element, "link", kbn_uuid_format(kbn_link_id(&change->link)).text);
    kbn_set_integer(element, "changed_hop", (int64_t)kbn_traceroute_first_change(&hops.before, &hops.now));
    kbn_set_text(element, "summary", kbn_traceroute_describe_change(&hops.before, &hops.now).text);
    kbn_set_text(kbn_traceroute_describe(&hops.now, NULL, element), "when", "now");
    kbn_set_text(kbn_traceroute_describe(&hops.before, NULL, element), "when", "before");
}

void kbn_describe_override(const kbn_override *override, xmlNode *element) {
    kbn_override_describe(override, element);
    kbn_set_text(element, "who", override->who);
    kbn_set_text(element, "comment", override->comment);
}

void kbn_mark_if_gone(const kbn_reader *reader, xmlNode *element) {
    const char *from = kbn_element_get(element, "from");
    if (from && !kbn_reader_find_broker(reader, from, NULL))
        kbn_set_flag(element, "gone", true);
}

void kbn_describe_router(const kbn_reader *reader, const kbn_router_record *router, const char *broker,
                         xmlNode *element) {
    kbn_set_text(element, "state", kbn_router_state_names[router->state]);
    if (router->reported_wall_ms)
        kbn_set_time(element, "reported", router->reported_wall_ms);
    kbn_set_text(element, "problem", kbn_reader_router_problem(reader, router));
    if (!router->status.broker) {
        kbn_set_text(element, "broker", broker);
        return;
    }
    kbn_router_status status = kbn_reader_router_status(reader, router);
    kbn_router_status_describe(&status, element);
    free(status.flows.items);
}

/* Writes a list as it stands in the mesh file. An empty list adds nothing. */
static void set_list(xmlNode *element, const char *name, const kbn_strings *items) {
    KBN_AUTO_BUFFER list = {0};
    KBN_EACH (item, *items)
        kbn_buffer_printf(&list, strchr(*item, ',') ? "%s\"%s\"" : "%s%s", list.size ? "," : "", *item);
    kbn_set_text(element, name, list.data);
}

void kbn_describe_account(const kbn_account *account, xmlNode *element) {
    kbn_set_text(element, "name", account->name);
    kbn_set_text(element, "role", kbn_role_names[account->grant.role]);
    if (account->created_wall_ms)
        kbn_set_time(element, "created", account->created_wall_ms);
    set_list(element, "brokers", &account->grant.brokers);
    set_list(element, "metrics", &account->grant.metrics);
}
