#include "notify/payload.h"

#include <ctype.h>
#include <string.h>

#include "kbn/aggregator/attributes.h"
#include "kbn/model/json.h"

kbn_alert_facts kbn_watchdog_alert(int64_t since_wall_ms) {
    static const char *const name[] = {"watchdog"};
    return (kbn_alert_facts){.id = kbn_uuid_of(name, 1),
                             .rule = "kbn-watchdog",
                             .state = KBN_FIRING,
                             .severity = KBN_INFO,
                             .since_wall_ms = since_wall_ms,
                             .summary =
                                 "This alert always fires. When it stops, kbn-aggregator is not working."};
}

static void set_text(json_t *object, const char *key, const char *text) {
    if (text && *text && !json_object_get(object, key))
        json_object_set_new(object, key, json_string(text));
}

static void add_labels(json_t *object, kbn_labels labels) {
    KBN_EACH (label, labels) {
        KBN_AUTO_FREE char *name = kbn_strdup(label->name);
        for (char *at = name; *at; at++)
            *at = isalnum((unsigned char)*at) ? *at : '_';
        set_text(object, name, label->value);
    }
}

static void set_subject(json_t *labels, const kbn_link_key *subject) {
    set_text(labels, subject->to ? "from" : "broker", subject->from);
    set_text(labels, "to", subject->to);
    set_text(labels, "name", subject->name);
    set_text(labels, "kind", subject->to ? kbn_link_kind_names[subject->kind] : NULL);
}

/* Of labels with one name, the rule's wins over the link's, and that over the broker's. */
static void add_users_labels(json_t *labels, const kbn_engine *engine, const char *rule_name,
                             const kbn_link_key *subject) {
    const kbn_rule *rule = kbn_rules_find(&engine->rules, rule_name);
    if (rule)
        add_labels(labels, rule->spec.labels);
    const kbn_broker *broker =
        subject->from ? kbn_network_find_broker(&engine->network, subject->from) : NULL;
    if (broker && subject->to)
        add_labels(labels, kbn_labels_of(broker, subject));
    if (broker)
        add_labels(labels, kbn_labels_of(broker, NULL));
}

/* Nothing here tells one aggregator from another, so Alertmanager merges the alerts of a pair. */
static json_t *labels_of(const kbn_engine *engine, const kbn_alert_facts *alert) {
    json_t *labels = json_pack("{s:s, s:s, s:s}", "alertname", alert->rule, "severity",
                               kbn_severity_names[alert->severity], "job", "kbn");
    set_subject(labels, &alert->subject);
    set_text(labels, "about", alert->about);
    add_users_labels(labels, engine, alert->rule, &alert->subject);
    return labels;
}

static const char *runbook_of(const kbn_engine *engine, const char *rule_name) {
    const kbn_rule *rule = kbn_rules_find(&engine->rules, rule_name);
    return rule ? rule->spec.runbook : NULL;
}

static void add_parameter(kbn_buffer *url, const char *start, const char *value) {
    if (value) {
        kbn_buffer_add_text(url, start);
        kbn_buffer_add_url(url, value);
    }
}

static json_t *page_of(const kbn_engine *engine, const kbn_link_key *subject) {
    KBN_AUTO_BUFFER url = {0};
    if (engine->mesh->portal.url.text) {
        kbn_buffer_printf(&url, "%s%s", engine->mesh->portal.url.text, subject->from ? "" : "/alerts");
        add_parameter(&url, subject->to ? "/link?from=" : "/broker?name=", subject->from);
        add_parameter(&url, "&to=", subject->to);
        add_parameter(&url, "&name=", subject->name);
        add_parameter(&url,
                      "&kind=", subject->kind == KBN_KIND_CLIENT ? kbn_link_kind_names[subject->kind] : NULL);
    }
    return json_string(kbn_buffer_text(&url));
}

static json_t *end_of(int64_t since_wall_ms, int64_t ends_wall_ms) {
    /* Alertmanager refuses an end before the start, which a step of our clock could give. */
    kbn_time_text end = kbn_time_format(KBN_MAX(ends_wall_ms, since_wall_ms));
    return json_string(ends_wall_ms ? end.text : "0001-01-01T00:00:00Z");
}

json_t *kbn_alertmanager_alert(const kbn_engine *engine, const kbn_alert_facts *alert, int64_t ends_wall_ms) {
    return json_pack(
        "{s:o, s:{s:s, s:s, s:s*}, s:s, s:o, s:o}", "labels", labels_of(engine, alert), "annotations",
        "summary", alert->summary, "id", kbn_uuid_format(alert->id).text, "runbook_url",
        runbook_of(engine, alert->rule), "startsAt", kbn_time_format(alert->since_wall_ms).text, "endsAt",
        end_of(alert->since_wall_ms, ends_wall_ms), "generatorURL", page_of(engine, &alert->subject));
}

json_t *kbn_webhook_alert(const kbn_engine *engine, const kbn_alert_facts *alert, int64_t ends_wall_ms) {
    json_t *json = kbn_alertmanager_alert(engine, alert, ends_wall_ms);
    set_text(json, "status", kbn_alert_state_names[alert->state]);
    json_object_set_new(
        json, "fingerprint",
        json_sprintf("%.8s%.8s", kbn_uuid_format(alert->id).text, kbn_uuid_format(alert->id).text + 28));
    return json;
}

/* Returns the pairs under `key` that every alert has. */
static json_t *in_common(const json_t *alerts, const char *key) {
    json_t *common = json_copy(json_object_get(json_array_get(alerts, 0), key));
    for (size_t i = 1; i < json_array_size(alerts); i++) {
        const json_t *own = json_object_get(json_array_get(alerts, i), key);
        for (void *pair = json_object_iter(common), *next; pair; pair = next) {
            next = json_object_iter_next(common, pair);
            if (!json_equal(json_object_iter_value(pair), json_object_get(own, json_object_iter_key(pair))))
                json_object_del(common, json_object_iter_key(pair));
        }
    }
    return common;
}

json_t *kbn_webhook_message(const kbn_engine *engine, json_t *alerts) {
    kbn_alert_state state = KBN_RESOLVED;
    for (size_t i = 0; i < json_array_size(alerts); i++)
        if (strcmp(json_string_value(json_object_get(json_array_get(alerts, i), "status")), "firing") == 0)
            state = KBN_FIRING;
    const char *portal = engine->mesh->portal.url.text;
    return json_pack("{s:s, s:s, s:i, s:s, s:s, s:{}, s:o, s:o, s:s, s:o}", "version", "4", "groupKey",
                     "{}:{}", "truncatedAlerts", 0, "status", kbn_alert_state_names[state], "receiver", "kbn",
                     "groupLabels", "commonLabels", in_common(alerts, "labels"), "commonAnnotations",
                     in_common(alerts, "annotations"), "externalURL", portal ? portal : "", "alerts", alerts);
}

/* ---- Incidents ---- */

static json_t *labels_of_cause(const kbn_cause *cause) {
    json_t *labels = json_pack("{s:s}", "cause", kbn_cause_kind_names[cause->kind]);
    set_subject(labels, &cause->subject);
    set_text(labels, cause->kind == KBN_CAUSE_OTHER ? "rule" : "about", cause->about);
    return labels;
}

/* What a merged incident began goes on in its heir, so that has the true words and the true end. */
static const kbn_incident *sequel_of(const kbn_engine *engine, const kbn_incident *incident) {
    const kbn_incident *heir =
        incident->is_merged ? kbn_incidents_find_heir(&engine->incidents, incident->id) : NULL;
    return heir ? heir : incident;
}

/* Each aggregator of a pair has its own id for the incident, but either finds it by an alert and a time. */
static json_t *annotations_of(const kbn_engine *engine, const kbn_incident *told) {
    const kbn_incident *incident = sequel_of(engine, told);
    const kbn_incident_alert *lead = kbn_incident_lead(incident);
    const char *portal = engine->mesh->portal.url.text;
    KBN_AUTO_FREE char *summary = kbn_incident_summary(incident), *title = kbn_incident_title(incident);
    KBN_AUTO_FREE char *page =
        portal ? kbn_format("%s/incident?alert=%s&at=%s", portal, kbn_uuid_format(lead->facts.id).text,
                            kbn_time_format(lead->facts.since_wall_ms).text)
               : NULL;
    return json_pack("{s:s, s:s, s:s*, s:s*}", "summary", summary, "title", title, "incident_url", page,
                     "runbook_url", runbook_of(engine, lead->facts.rule));
}

json_t *kbn_alertmanager_incident(const kbn_engine *engine, const kbn_incident *incident,
                                  int64_t ends_wall_ms) {
    json_t *labels = labels_of_cause(&incident->cause), *annotations = annotations_of(engine, incident);
    set_text(labels, "alertname", KBN_INCIDENT_ALERT);
    set_text(labels, "severity", kbn_severity_names[incident->level.severity]);
    set_text(labels, "job", "kbn");
    add_users_labels(labels, engine, kbn_incident_lead(incident)->facts.rule, &incident->cause.subject);
    const char *page = json_string_value(json_object_get(annotations, "incident_url"));
    return json_pack("{s:s, s:o, s:o, s:s, s:o}", "generatorURL", page ? page : "", "labels", labels,
                     "annotations", annotations, "startsAt", kbn_time_format(incident->since_wall_ms).text,
                     "endsAt", end_of(incident->since_wall_ms, ends_wall_ms));
}

json_t *kbn_alertmanager_ended(const json_t *alert, int64_t ends_wall_ms) {
    int64_t since_wall_ms = 0;
    kbn_time_parse(kbn_json_text(alert, "startsAt"), &since_wall_ms, NULL);
    json_t *ended = json_deep_copy(alert);
    json_object_set_new(ended, "endsAt", end_of(since_wall_ms, ends_wall_ms));
    return ended;
}

static int by_symptom(const void *left, const void *right) {
    const kbn_incident_alert *a = left, *b = right;
    return a->symptom != b->symptom ? KBN_ORDER(a->symptom, b->symptom)
                                    : KBN_ORDER(a->facts.since_wall_ms, b->facts.since_wall_ms);
}

/* A stock pattern may name a provider that the incident has cleared, so echoes are left out. */
static bool is_worth_telling(const kbn_engine *engine, const kbn_incident_alert *alert, bool is_over) {
    return alert->symptom != KBN_SYMPTOM_ECHO &&
           (is_over || !kbn_overrides_silencing(&engine->overrides, &alert->facts));
}

/* A receiver that hears late of an incident that is over gets its start first, as it was. */
static json_t *alert_in_incident(const kbn_engine *engine, const kbn_incident *incident,
                                 const kbn_incident_alert *alert, bool is_over) {
    bool has_resolved = is_over || (alert->until_wall_ms && incident->firing);
    kbn_alert_facts facts = alert->facts;
    facts.state = has_resolved ? KBN_RESOLVED : KBN_FIRING;
    KBN_AUTO_FREE char *summary =
        kbn_alert_summary_at_end(facts.summary, has_resolved ? alert->ending : KBN_ENDED_BY_RECOVERY);
    facts.summary = summary;
    int64_t until_wall_ms =
        incident->is_merged ? sequel_of(engine, incident)->until_wall_ms : alert->until_wall_ms;
    return kbn_webhook_alert(engine, &facts, has_resolved ? until_wall_ms : 0);
}

json_t *kbn_webhook_incident(const kbn_engine *engine, const kbn_incident *incident, const kbn_notice *news) {
    json_auto_t *annotations = annotations_of(engine, incident), *group = labels_of_cause(&incident->cause);
    KBN_AUTO_FREE kbn_incident_alert *sorted =
        kbn_memdup(incident->alerts.items, incident->alerts.count * sizeof *sorted);
    kbn_sort(sorted, incident->alerts.count, sizeof *sorted, by_symptom);
    json_t *alerts = json_array();
    size_t left_out = incident->unlisted;
    for (const kbn_incident_alert *alert = sorted; alert < sorted + incident->alerts.count; alert++) {
        if (!is_worth_telling(engine, alert, news->is_over))
            continue;
        if (json_array_size(alerts) == KBN_ALERTS_PER_NOTIFICATION) {
            left_out++;
            continue;
        }
        json_t *json = alert_in_incident(engine, incident, alert, news->is_over);
        json_object_set(json_object_get(json, "annotations"), "incident",
                        json_object_get(annotations, "summary"));
        json_array_append_new(alerts, json);
    }
    /* Only the alerts that are not listed have escaped a silence. */
    if (!json_array_size(alerts))
        json_array_append_new(alerts, alert_in_incident(engine, incident, sorted, news->is_over));
    json_t *message = kbn_webhook_message(engine, alerts), *common = json_object_get(message, "commonLabels");
    kbn_uuid_text id = kbn_uuid_format(news->group);
    set_text(group, "incident", id.text);
    json_object_update(common, group);
    json_object_set_new(common, "severity", json_string(kbn_severity_names[incident->level.severity]));
    json_object_update(json_object_get(message, "commonAnnotations"), annotations);
    json_object_set(message, "groupLabels", group);
    json_object_set_new(message, "groupKey", json_sprintf("{}:{incident=\"%s\"}", id.text));
    json_object_set_new(message, "truncatedAlerts", json_integer((json_int_t)left_out));
    json_object_set_new(message, "status",
                        json_string(kbn_alert_state_names[news->is_over ? KBN_RESOLVED : KBN_FIRING]));
    return message;
}
