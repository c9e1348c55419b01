#include "agenda.h"

#include <string.h>

#include "kbn/base/text.h"

kbn_agenda kbn_agenda_make(const char *command, json_t *open) {
    return (kbn_agenda){kbn_strdup(command), json_array(),
                        json_is_object(open) ? json_copy(open) : json_object(), json_object(), true};
}

void kbn_agenda_free(kbn_agenda *agenda) {
    free(agenda->command);
    json_decref(agenda->waiting);
    json_decref(agenda->open);
    json_decref(agenda->told);
}

const char *kbn_alert_text(const json_t *alert, const char *key) {
    const char *text = json_string_value(json_object_get(alert, key));
    return text ? text : "";
}

bool kbn_alert_fires(const json_t *alert) {
    return strcmp(kbn_alert_text(alert, "state"), "firing") == 0;
}

bool kbn_rule_runs(const kbn_rule_spec *rule, const char *command) {
    for (size_t i = 0; rule && i < rule->remedies.count; i++)
        if (kbn_text_equal(rule->remedies.items[i].command, command))
            return true;
    return false;
}

static bool calls_for(const kbn_agenda *agenda, const kbn_mesh *mesh, const json_t *alert) {
    return kbn_rule_runs(kbn_mesh_find_rule(mesh, kbn_alert_text(alert, "rule")), agenda->command);
}

bool kbn_agenda_add(kbn_agenda *agenda, const kbn_mesh *mesh, json_t *event) {
    if (!calls_for(agenda, mesh, event))
        return true;
    if (json_array_size(agenda->waiting) < KBN_MAX_WAITING_EVENTS)
        return json_array_append(agenda->waiting, event) == 0;
    agenda->in_doubt = true;
    return false;
}

static bool is_news(const kbn_agenda *agenda, const json_t *event) {
    const char *id = kbn_alert_text(event, "id");
    if (!kbn_alert_fires(event))
        return json_object_get(agenda->open, id);
    return !kbn_text_equal(json_string_value(json_object_get(agenda->told, id)),
                           kbn_alert_text(event, "since"));
}

/* What fires comes first, so that a remedy is not undone just before it is needed again. */
static json_t *find_difference(kbn_agenda *agenda, const kbn_mesh *mesh, json_t *firing) {
    const char *id;
    json_t *alert;
    json_object_foreach(firing, id, alert) {
        if (is_news(agenda, alert) && calls_for(agenda, mesh, alert))
            return json_incref(alert);
    }
    json_object_foreach(agenda->open, id, alert) {
        if (!json_object_get(firing, id) || !calls_for(agenda, mesh, alert)) {
            json_t *end = json_is_object(alert) ? json_copy(alert) : json_object();
            json_object_set_new(end, "id", json_string(id));
            json_object_set_new(end, "state", json_string("resolved"));
            json_object_del(end, "time");
            return end;
        }
    }
    agenda->in_doubt = false;
    return NULL;
}

json_t *kbn_agenda_next(kbn_agenda *agenda, const kbn_mesh *mesh, json_t *firing) {
    json_t *event = NULL;
    while (!event && json_array_size(agenda->waiting)) {
        json_t *first = json_array_get(agenda->waiting, 0);
        event = is_news(agenda, first) ? json_incref(first) : NULL;
        json_array_remove(agenda->waiting, 0);
    }
    if (!event && agenda->in_doubt && firing)
        event = find_difference(agenda, mesh, firing);
    if (kbn_alert_fires(event)) {
        const char *id = kbn_alert_text(event, "id");
        json_object_set(agenda->open, id, event);
        json_object_set_new(agenda->told, id, json_string(kbn_alert_text(event, "since")));
    }
    return event;
}

void kbn_agenda_done(kbn_agenda *agenda, const json_t *event) {
    if (kbn_alert_fires(event))
        return;
    json_object_del(agenda->open, kbn_alert_text(event, "id"));
    json_object_del(agenda->told, kbn_alert_text(event, "id"));
}
