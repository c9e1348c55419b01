#include "engine/acknowledgements.h"

#include <string.h>

#include "engine/incident_list.h"
#include "engine/setting_effects.h"
#include "kbn/base/text.h"
#include "kbn/model/json.h"

void kbn_level_to_json(kbn_incident_level level, json_t *object) {
    json_object_set_new(object, "cause", json_string(kbn_cause_kind_names[level.kind]));
    json_object_set_new(object, "severity", json_string(kbn_severity_names[level.severity]));
    json_object_set_new(object, "outage", json_boolean(level.is_outage));
}

kbn_incident_level kbn_level_from_json(const json_t *object) {
    const char *cause = kbn_json_text(object, "cause"), *severity = kbn_json_text(object, "severity");
    size_t kind = kbn_word_find(kbn_cause_kind_names, KBN_CAUSE_KIND_COUNT, cause ? cause : "");
    return (kbn_incident_level){
        .kind = kind < KBN_CAUSE_KIND_COUNT ? (kbn_cause_kind)kind : KBN_CAUSE_OTHER,
        .severity = kbn_word_find(kbn_severity_names, KBN_SEVERITY_COUNT, severity ? severity : "") %
                    KBN_SEVERITY_COUNT,
        .is_outage = json_is_true(json_object_get(object, "outage"))};
}

static int64_t time_of(const json_t *setting) {
    return json_integer_value(json_object_get(setting, "at_ms"));
}

/* Returns the newest setting that was made for one of the incident's alerts since that began, or NULL. */
static json_t *newest_setting(const kbn_engine *engine, const kbn_incident *incident) {
    json_t *newest = NULL;
    KBN_EACH (alert, incident->alerts) {
        const char *text = kbn_settings_get(&engine->settings, KBN_ACKNOWLEDGEMENT_SETTING,
                                            kbn_uuid_format(alert->facts.id).text);
        json_auto_t *setting = text ? json_loads(text, 0, NULL) : NULL;
        if (setting && time_of(setting) >= alert->facts.since_wall_ms && time_of(setting) > time_of(newest)) {
            json_decref(newest);
            newest = json_incref(setting);
        }
    }
    return newest;
}

static void audit(kbn_engine *engine, const kbn_incident *incident, const char *actor, kbn_instant now) {
    const kbn_acknowledgement *given = &incident->acknowledgement;
    KBN_AUTO_FREE char *title = kbn_incident_title(incident);
    KBN_AUTO_FREE char *what =
        given->who ? kbn_format("acknowledged the incident \"%s\"%s%s", title, given->comment ? ": " : "",
                                given->comment ? given->comment : "")
                   : kbn_format("took back the acknowledgement of the incident \"%s\"", title);
    kbn_text_make_plain(what);
    kbn_engine_audit(engine, &(kbn_operator_action){.who = actor, .what = what}, now);
}

static void apply(kbn_engine *engine, kbn_incident *incident, kbn_instant now) {
    json_auto_t *setting = newest_setting(engine, incident);
    if (!setting)
        return;
    bool has_lapsed = !kbn_level_covers(kbn_level_from_json(setting), incident->level);
    kbn_acknowledgement given = {0};
    if (!has_lapsed && kbn_json_text(setting, "who"))
        given = (kbn_acknowledgement){.who = kbn_json_text(setting, "who"),
                                      .comment = kbn_json_text(setting, "comment"),
                                      .wall_ms = time_of(setting)};
    if (given.wall_ms == incident->acknowledgement.wall_ms)
        return;
    incident->acknowledgement = given;
    kbn_incident_list_save(engine, incident);
    const char *actor = kbn_json_text(setting, "actor");
    if (!has_lapsed)
        audit(engine, incident, actor ? actor : KBN_PEER_NAME, now);
}

void kbn_acknowledgements_apply(kbn_engine *engine, const kbn_open_incidents *open, kbn_instant now) {
    kbn_incidents *incidents = &engine->incidents;
    bool has_new_settings = incidents->reviewed_settings != engine->settings.shared_revision;
    incidents->reviewed_settings = engine->settings.shared_revision;
    KBN_EACH (incident, *open)
        if (!(*incident)->is_closed &&
            (has_new_settings || (*incident)->acknowledgement.who || kbn_incident_is_young(*incident, now)))
            apply(engine, *incident, now);
}

static bool check_comment(const char *comment, kbn_error *err) {
    return !comment || (strlen(comment) <= KBN_MAX_NOTE && kbn_text_is_plain(comment, strlen(comment))) ||
           kbn_fail(err, "comment: write one line of at most %d bytes", KBN_MAX_NOTE);
}

bool kbn_engine_acknowledge(kbn_engine *engine, const kbn_grant *grant, const char *actor,
                            kbn_uuid incident_id, kbn_acknowledgement acknowledgement, kbn_instant now,
                            kbn_error *err) {
    kbn_incident *incident = kbn_incidents_find(&engine->incidents, incident_id), seen;
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    kbn_incident_sight sight =
        incident ? kbn_incident_cut(incident, grant, now.wall_ms, &arena, &seen) : KBN_SEES_NOTHING;
    if (sight == KBN_SEES_NOTHING)
        return kbn_fail_as(err, KBN_FAULT_MISSING, "there is no such incident");
    /* It ends the reminders for everybody. */
    if (sight != KBN_SEES_WHOLE || !kbn_may_steer(grant, NULL))
        return kbn_fail_as(
            err, KBN_FAULT_DENIED,
            "only an operator who sees all brokers, and all of the incident, may acknowledge it");
    if (incident->is_closed)
        return kbn_fail(err, "the incident has closed meanwhile");
    if (!check_comment(acknowledgement.comment, err))
        return false;
    json_auto_t *before = newest_setting(engine, incident);
    const kbn_alert_facts *lead = &kbn_incident_lead(incident)->facts;
    int64_t at_ms = KBN_MAX(KBN_MAX(now.wall_ms, lead->since_wall_ms), time_of(before) + 1);
    json_t *setting = json_pack("{s:s, s:s*, s:s*, s:I}", "actor", actor, "who", acknowledgement.who,
                                "comment", acknowledgement.comment, "at_ms", (json_int_t)at_ms);
    kbn_level_to_json(incident->level, setting);
    kbn_uuid_text key = kbn_uuid_format(lead->id);
    if (!kbn_engine_set_json(engine, KBN_ACKNOWLEDGEMENT_SETTING, key.text, setting, now, err))
        return false;
    apply(engine, incident, now);
    return true;
}
