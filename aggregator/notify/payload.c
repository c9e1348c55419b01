#include "notify/payload.h"

#include <ctype.h>
#include <string.h>

#include "kbn/aggregator/attributes.h"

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

/* Nothing here tells one aggregator from another, so Alertmanager merges the alerts of a pair. */
static json_t *labels_of(const kbn_engine *engine, const kbn_alert_facts *alert) {
    const kbn_link_key *subject = &alert->subject;
    json_t *labels = json_pack("{s:s, s:s, s:s}", "alertname", alert->rule, "severity",
                               kbn_severity_names[alert->severity], "job", "kbn");
    set_text(labels, subject->to ? "from" : "broker", subject->from);
    set_text(labels, "to", subject->to);
    set_text(labels, "name", subject->name);
    set_text(labels, "kind", subject->to ? kbn_link_kind_names[subject->kind] : NULL);
    set_text(labels, "about", alert->about);
    const kbn_broker *broker =
        subject->from ? kbn_network_find_broker(&engine->network, subject->from) : NULL;
    if (broker && subject->to)
        add_labels(labels, kbn_labels_of(broker, subject));
    if (broker)
        add_labels(labels, kbn_labels_of(broker, NULL));
    return labels;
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

json_t *kbn_alertmanager_alert(const kbn_engine *engine, const kbn_alert_facts *alert, int64_t ends_wall_ms) {
    /* Alertmanager refuses an end before the start, which a step of our clock could give. */
    kbn_time_text end = kbn_time_format(KBN_MAX(ends_wall_ms, alert->since_wall_ms));
    return json_pack("{s:o, s:{s:s, s:s}, s:s, s:s, s:o}", "labels", labels_of(engine, alert), "annotations",
                     "summary", alert->summary, "id", kbn_uuid_format(alert->id).text, "startsAt",
                     kbn_time_format(alert->since_wall_ms).text, "endsAt",
                     ends_wall_ms ? end.text : "0001-01-01T00:00:00Z", "generatorURL",
                     page_of(engine, &alert->subject));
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
