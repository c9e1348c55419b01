#include "views.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "kbn/base/options.h"

const kbn_broker *kbn_find_visible_broker(const kbn_request *request, const char *name, kbn_error *err) {
    const kbn_broker *broker = kbn_network_find_broker(&request->engine->network, name);
    if (broker && kbn_sees_broker(request->grant, name))
        return broker;
    kbn_error_set(err, KBN_FAULT_MISSING, "there is no broker \"%.130s\"", name);
    return NULL;
}

bool kbn_read_link_key(const kbn_fields *fields, kbn_link_key *key, kbn_error *err) {
    size_t kind = KBN_KIND_BROKER;
    *key = (kbn_link_key){.name = kbn_fields_get(fields, "name")};
    if (!(key->from = kbn_fields_require(fields, "from", err)) ||
        !(key->to = kbn_fields_require(fields, "to", err)) ||
        !kbn_fields_get_word(fields, "kind", kbn_link_kind_names, KBN_LINK_KIND_COUNT, &kind, err))
        return false;
    key->kind = (kbn_link_kind)kind;
    return kbn_name_check(key->from, err) && kbn_name_check(key->to, err) &&
           (!key->name || kbn_name_check(key->name, err));
}

bool kbn_fail_no_link(const kbn_link_key *key, kbn_error *err) {
    return kbn_fail_as(err, KBN_FAULT_MISSING, "there is no link %s", kbn_link_describe(key).text);
}

xmlNode *kbn_query_for(const kbn_request *request, const char *xpath, kbn_error *err) {
    if (strlen(xpath) > KBN_MAX_XPATH) {
        kbn_error_set(err, KBN_FAULT_INVALID, "the expression is longer than the limit of %d bytes",
                      KBN_MAX_XPATH);
        return NULL;
    }
    kbn_lens lens = kbn_lens_make(&request->engine->network, request->grant);
    return kbn_view_query(&lens, xpath, kbn_wall_ms(), err);
}

bool kbn_sees_everything(const kbn_grant *grant) {
    return kbn_sees_all_brokers(grant) && kbn_sees_derived(grant, (kbn_reads){KBN_ALL_METRICS, "*"});
}

bool kbn_check_sees_routes(const kbn_request *request, kbn_error *err) {
    return kbn_sees_derived(request->grant, request->engine->network.cost_reads) ||
           kbn_fail_as(err, KBN_FAULT_DENIED, "routes derive from metrics that this account may not see");
}

const kbn_router *kbn_visible_router(const kbn_grant *grant, const kbn_broker *broker) {
    return !grant->metrics.count && kbn_sees_broker(grant, broker->name) ? broker->router : NULL;
}

bool kbn_sees_override(const kbn_request *request, const kbn_override *override) {
    const kbn_grant *grant = request->grant;
    if (override->from ? !kbn_sees_broker(grant, override->from) : !kbn_sees_all_brokers(grant))
        return false;
    if (override->kind == KBN_PIN)
        return kbn_check_sees_routes(request, NULL);
    const kbn_rule *rule = override->rule ? kbn_rules_find(&request->engine->rules, override->rule) : NULL;
    return !override->rule || kbn_sees_derived(grant, rule ? rule->reads : (kbn_reads){KBN_ALL_METRICS, "*"});
}

kbn_version_text kbn_version_of(const kbn_portal *portal, uint64_t number) {
    kbn_version_text version;
    snprintf(version.text, sizeof version.text, "%s-%" PRIu64, kbn_aggregator_id(portal->aggregator), number);
    return version;
}

static void count_network(const kbn_request *request, xmlNode *element) {
    int64_t brokers = 0, silent = 0, links[KBN_LINK_STATE_COUNT] = {0};
    KBN_EACH (each, request->engine->network.brokers) {
        const kbn_broker *broker = *each;
        if (!broker->listed || !kbn_sees_broker(request->grant, broker->name))
            continue;
        brokers++;
        silent += broker->state == KBN_BROKER_SILENT;
        KBN_EACH (link, broker->links)
            links[kbn_link_state_now(*link)] += (*link)->key.kind == KBN_KIND_BROKER;
    }
    kbn_set_integer(element, "brokers", brokers);
    kbn_set_integer(element, "brokers_silent", silent);
    kbn_set_integer(element, "links", links[KBN_LINK_UP] + links[KBN_LINK_DOWN] + links[KBN_LINK_UNKNOWN]);
    kbn_set_integer(element, "links_down", links[KBN_LINK_DOWN]);
    kbn_set_integer(element, "links_unknown", links[KBN_LINK_UNKNOWN]);
}

void kbn_describe_history_reach(const kbn_request *request, xmlNode *element) {
    int64_t since_wall_ms = kbn_aggregator_history_reach(request->portal->aggregator).since_wall_ms;
    if (since_wall_ms != KBN_NEVER && kbn_sees_all_brokers(request->grant))
        kbn_set_time(element, "history_since", since_wall_ms);
}

static void describe_contacts(const kbn_request *request, xmlNode *parent) {
    KBN_EACH (entry, *kbn_aggregator_contacts(request->portal->aggregator)) {
        const kbn_contact *contact = *entry;
        xmlNode *element = kbn_element_add(parent, "contact");
        kbn_set_text(element, "kind", kbn_contact_kind_names[contact->kind]);
        kbn_set_text(element, "state", kbn_contact_state_names[contact->state]);
        kbn_set_time(element, "since", contact->since_wall_ms);
        if (!kbn_sees_everything(request->grant)) /* the rest may tell of hidden brokers */
            continue;
        kbn_set_text(element, "name", contact->name);
        kbn_set_text(element, "problem", contact->problem);
        kbn_set_integer(element, "backlog", (int64_t)contact->backlog);
        kbn_set_integer(element, "lost", (int64_t)contact->lost);
    }
}

void kbn_describe_status(const kbn_request *request, xmlNode *element) {
    kbn_set_text(element, "version", kbn_version());
    kbn_set_time(element, "time", kbn_wall_ms());
    kbn_describe_history_reach(request, element);
    count_network(request, element);
    int64_t alerts[KBN_ALERT_STATE_COUNT] = {0};
    KBN_TABLE_EACH (kbn_alert, alert, request->engine->alerts)
        alerts[alert->facts.state] += kbn_sees_alert(request->grant, &alert->facts);
    kbn_set_integer(element, "alerts_firing", alerts[KBN_FIRING]);
    kbn_set_integer(element, "alerts_pending", alerts[KBN_PENDING]);
    describe_contacts(request, element);
}

void kbn_describe_subject(const kbn_link_key *subject, xmlNode *element) {
    kbn_set_text(element, subject->to ? "from" : "broker", subject->from);
    kbn_set_text(element, "to", subject->to);
    kbn_set_text(element, "name", subject->name);
    if (subject->kind != KBN_KIND_BROKER)
        kbn_set_text(element, "kind", kbn_link_kind_names[subject->kind]);
}

void kbn_describe_alert(const kbn_request *request, const kbn_alert_facts *alert, xmlNode *element) {
    kbn_set_text(element, "id", kbn_uuid_format(alert->id).text);
    kbn_set_text(element, "rule", alert->rule);
    kbn_set_text(element, "state", kbn_alert_state_names[alert->state]);
    kbn_describe_subject(&alert->subject, element);
    if (alert->subject.to)
        kbn_set_text(element, "link", kbn_uuid_format(kbn_link_id(&alert->subject)).text);
    kbn_set_text(element, "about", alert->about);
    kbn_set_text(element, "severity", kbn_severity_names[alert->severity]);
    kbn_set_time(element, "since", alert->since_wall_ms);
    kbn_set_text(element, "summary", kbn_alert_summary_for(request->grant, alert));
    if (alert->action.kind != KBN_ACTION_NONE)
        kbn_set_text(element, "action", kbn_action_names[alert->action.kind]);
    const kbn_override *silence = kbn_overrides_silencing(&request->engine->overrides, alert);
    if (silence)
        kbn_set_time(element, "silenced_until", silence->until_wall_ms);
}

void kbn_describe_override(const kbn_override *override, xmlNode *element) {
    kbn_set_text(element, "id", kbn_uuid_format(kbn_override_id(override)).text);
    kbn_set_text(element, "kind", kbn_override_kind_names[override->kind]);
    kbn_set_text(element, "from", override->from);
    kbn_set_text(element, "to", override->to);
    kbn_set_text(element, "name", override->name);
    kbn_set_text(element, "rule", override->rule);
    kbn_set_text(element, "next", override->next);
    kbn_set_text(element, "about", override->about);
    kbn_set_time(element, "since", override->since_wall_ms);
    kbn_set_time(element, "until", override->until_wall_ms);
    kbn_set_text(element, "who", override->who);
    kbn_set_text(element, "comment", override->comment);
}

void kbn_describe_router(const kbn_broker *broker, xmlNode *element) {
    const kbn_router *router = broker->router;
    kbn_set_text(element, "state", kbn_router_state_names[router->state]);
    if (router->reported_wall_ms)
        kbn_set_time(element, "reported", router->reported_wall_ms);
    if (router->status.broker)
        kbn_router_status_describe(&router->status, element);
    else
        kbn_set_text(element, "broker", broker->name);
}

/* As a list stands in the mesh file. An empty one adds nothing. */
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

void kbn_describe_route(const kbn_routes *routes, uint32_t from, uint32_t to, xmlNode *element) {
    const kbn_node *nodes = kbn_routes_graph(routes)->nodes.items;
    const kbn_edge *edge = kbn_routes_next(routes, from, to);
    kbn_set_text(element, "to", nodes[to].name);
    kbn_set_text(element, "next", nodes[edge->to].name);
    kbn_set_milli(element, "cost", kbn_routes_weight(routes, from, to).cost);
    kbn_set_text(element, "link", kbn_uuid_format(edge->id).text);
    kbn_set_text(element, "link_name", edge->name);
    kbn_element_lists(element, "via");
    for (; edge && edge->to != to; edge = kbn_routes_next(routes, edge->to, to))
        kbn_set_text(kbn_element_add(element, "via"), "broker", nodes[edge->to].name);
}
