#include "incident_view.h"

#include <inttypes.h>

#include "describe.h"
#include "reader/rules.h"

static bool read_id(const kbn_fields *fields, const char *name, kbn_uuid *id, kbn_error *err) {
    const char *text = kbn_fields_require(fields, name, err);
    return text && (kbn_uuid_parse(text, id) || kbn_fail(err, "%s: \"%.60s\" is not an id", name, text));
}

bool kbn_read_incident(const kbn_reader *reader, const kbn_fields *fields, kbn_arena *arena,
                       kbn_visible_incident *incident, kbn_error *err) {
    kbn_uuid id;
    if (!kbn_fields_get(fields, "alert"))
        return read_id(fields, "id", &id, err) && kbn_reader_find_incident(reader, id, arena, incident, err);
    int64_t wall_ms = kbn_wall_ms();
    return read_id(fields, "alert", &id, err) && kbn_fields_get_time(fields, "at", &wall_ms, err) &&
           kbn_reader_find_incident_of_alert(reader, id, wall_ms, arena, incident, err);
}

kbn_uuid_text kbn_incident_version(const kbn_incident *incident) {
    const kbn_incident_level *level = &incident->level;
    KBN_AUTO_FREE char *state =
        kbn_format("%s %s %d %" PRId64, kbn_cause_kind_names[level->kind],
                   kbn_severity_names[level->severity], level->is_outage, incident->acknowledgement.wall_ms);
    const char *parts[] = {state};
    return kbn_uuid_format(kbn_uuid_of(parts, KBN_COUNT(parts)));
}

static void describe_acknowledgement(const kbn_acknowledgement *acknowledgement, xmlNode *element) {
    if (!acknowledgement->who)
        return;
    kbn_set_time(element, "acknowledged", acknowledgement->wall_ms);
    kbn_set_text(element, "acknowledged_by", acknowledgement->who);
    kbn_set_text(element, "comment", acknowledgement->comment);
}

void kbn_describe_incident(const kbn_reader *reader, const kbn_visible_incident *incident, xmlNode *element) {
    const kbn_incident *facts = &incident->facts;
    const kbn_incident_alert *lead = kbn_incident_lead(facts);
    KBN_AUTO_FREE char *title = kbn_incident_title(facts), *summary = kbn_incident_summary(facts);
    kbn_set_text(element, "id", kbn_uuid_format(facts->id).text);
    kbn_set_text(element, "state", facts->is_closed ? "closed" : "open");
    kbn_set_text(element, "severity", kbn_severity_names[facts->level.severity]);
    kbn_set_time(element, "since", facts->since_wall_ms);
    if (facts->until_wall_ms)
        kbn_set_time(element, facts->is_closed ? "until" : "quiet_since", facts->until_wall_ms);
    kbn_set_text(element, "cause", kbn_cause_kind_names[facts->cause.kind]);
    kbn_describe_subject(&facts->cause.subject, element);
    kbn_set_text(element, facts->cause.kind == KBN_CAUSE_OTHER ? "rule" : "about", facts->cause.about);
    kbn_set_text(element, "title", title);
    kbn_set_text(element, "summary", summary);
    kbn_set_text(element, "runbook", lead ? kbn_reader_runbook(reader, lead->facts.rule) : NULL);
    describe_acknowledgement(&facts->acknowledgement, element);
    if (incident->is_silenced)
        kbn_set_flag(element, "silenced", true);
    if (facts->unlisted)
        kbn_set_integer(element, "unlisted", (int64_t)facts->unlisted);
    if (incident->may_acknowledge)
        kbn_set_text(element, "version", kbn_incident_version(facts).text);
}

void kbn_describe_incident_alerts(const kbn_reader *reader, const kbn_incident *incident, xmlNode *element) {
    kbn_element_lists(element, "alert");
    KBN_EACH (alert, incident->alerts) {
        kbn_alert_facts facts = alert->facts;
        facts.state = alert->until_wall_ms ? KBN_RESOLVED : KBN_FIRING;
        xmlNode *child = kbn_element_add(element, "alert");
        kbn_describe_alert(reader, &facts, child);
        if (alert->until_wall_ms)
            kbn_set_time(child, "until", alert->until_wall_ms);
    }
}
