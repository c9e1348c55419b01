#include "pending_events.h"

#include <string.h>

#include "kbn/base/text.h"
#include "kbn/model/json.h"

kbn_pending_events kbn_pending_events_make(const char *command, json_t *open) {
    return (kbn_pending_events){.command = kbn_strdup(command),
                                .waiting = json_array(),
                                .open = json_is_object(open) ? json_copy(open) : json_object(),
                                .notified = json_object(),
                                .needs_resync = true};
}

void kbn_pending_events_free(kbn_pending_events *pending) {
    free(pending->command);
    json_decref(pending->waiting);
    json_decref(pending->open);
    json_decref(pending->notified);
}

const char *kbn_alert_text(const json_t *alert, const char *key) {
    const char *text = kbn_json_text(alert, key);
    return text ? text : "";
}

bool kbn_alert_fires(const json_t *alert) {
    return strcmp(kbn_alert_text(alert, "state"), "firing") == 0;
}

static bool names_command(const kbn_rule_spec *rule, const char *command) {
    for (size_t i = 0; rule && i < rule->remedies.count; i++)
        if (kbn_text_equal(rule->remedies.items[i].command, command))
            return true;
    return false;
}

static bool triggers_command(const kbn_pending_events *pending, const kbn_mesh *mesh, const json_t *alert) {
    return names_command(kbn_mesh_find_rule(mesh, kbn_alert_text(alert, "rule")), pending->command);
}

bool kbn_pending_events_add(kbn_pending_events *pending, const kbn_mesh *mesh, json_t *event) {
    if (!triggers_command(pending, mesh, event))
        return true;
    if (json_array_size(pending->waiting) < KBN_MAX_WAITING_EVENTS)
        return json_array_append(pending->waiting, event) == 0;
    pending->needs_resync = true;
    return false;
}

static bool is_unseen(const kbn_pending_events *pending, const json_t *event) {
    const char *id = kbn_alert_text(event, "id");
    if (!kbn_alert_fires(event))
        return json_object_get(pending->open, id);
    return !kbn_text_equal(kbn_json_text(pending->notified, id), kbn_alert_text(event, "since"));
}

/* Firing alerts come first, so that a remedy is not undone just before it is needed again. */
static json_t *find_difference(kbn_pending_events *pending, const kbn_mesh *mesh, json_t *firing) {
    const char *id;
    json_t *alert;
    json_object_foreach(firing, id, alert) {
        if (is_unseen(pending, alert) && triggers_command(pending, mesh, alert))
            return json_incref(alert);
    }
    json_object_foreach(pending->open, id, alert) {
        if (!json_object_get(firing, id) || !triggers_command(pending, mesh, alert)) {
            json_t *end = json_is_object(alert) ? json_copy(alert) : json_object();
            json_object_set_new(end, "id", json_string(id));
            json_object_set_new(end, "state", json_string("resolved"));
            json_object_del(end, "time");
            return end;
        }
    }
    pending->needs_resync = false;
    return NULL;
}

json_t *kbn_pending_events_next(kbn_pending_events *pending, const kbn_mesh *mesh, json_t *firing) {
    json_t *event = NULL;
    while (!event && json_array_size(pending->waiting)) {
        json_t *first = json_array_get(pending->waiting, 0);
        event = is_unseen(pending, first) ? json_incref(first) : NULL;
        json_array_remove(pending->waiting, 0);
    }
    if (!event && pending->needs_resync && firing)
        event = find_difference(pending, mesh, firing);
    if (kbn_alert_fires(event)) {
        const char *id = kbn_alert_text(event, "id");
        json_object_set(pending->open, id, event);
        json_object_set_new(pending->notified, id, json_string(kbn_alert_text(event, "since")));
    }
    return event;
}

void kbn_pending_events_done(kbn_pending_events *pending, const json_t *event) {
    if (kbn_alert_fires(event))
        return;
    json_object_del(pending->open, kbn_alert_text(event, "id"));
    json_object_del(pending->notified, kbn_alert_text(event, "id"));
}
