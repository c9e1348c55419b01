/* Looks things up in incidents, and cuts an incident to what one account may know. */
#include "kbn/aggregator/incidents.h"

#include <string.h>

#include "kbn/aggregator/paths.h"
#include "kbn/base/text.h"

const char *const kbn_cause_kind_names[KBN_CAUSE_KIND_COUNT] = {"site", "broker",     "link", "provider",
                                                                "hop",  "aggregator", "other"};

kbn_incident *kbn_incidents_find(const kbn_incidents *incidents, kbn_uuid id) {
    /* The newest are asked for most. */
    for (size_t i = incidents->all.count; i--;)
        if (kbn_uuid_equal(incidents->all.items[i]->id, id))
            return incidents->all.items[i];
    return NULL;
}

kbn_incident *kbn_incidents_find_heir(const kbn_incidents *incidents, kbn_uuid id) {
    kbn_incident *incident = kbn_incidents_find(incidents, id);
    /* The count of steps ends a circle in a damaged store. */
    for (size_t step = 0; incident && incident->is_merged; step++)
        incident = step < incidents->all.count ? kbn_incidents_find(incidents, incident->merged_into) : NULL;
    return incident;
}

kbn_incident_alert *kbn_incident_find_alert(const kbn_incident *incident, kbn_uuid id) {
    KBN_EACH (alert, incident->alerts)
        if (kbn_uuid_equal(alert->facts.id, id))
            return alert;
    return NULL;
}

bool kbn_incident_is_past(const kbn_incident *incident, const kbn_incident_alert *alert) {
    return incident->cause.kind == KBN_CAUSE_OTHER && alert->until_wall_ms && incident->firing &&
           !incident->unlisted;
}

int64_t kbn_incident_latest_end(const kbn_incident *incident) {
    int64_t latest_wall_ms = 0;
    KBN_EACH (alert, incident->alerts)
        if (alert->symptom != KBN_SYMPTOM_ECHO)
            latest_wall_ms = KBN_MAX(latest_wall_ms, alert->until_wall_ms);
    return latest_wall_ms;
}

/* The order does not depend on when alerts came, so both aggregators of a pair choose alike. */
static bool says_more(const kbn_incident *incident, const kbn_incident_alert *a,
                      const kbn_incident_alert *b) {
    if (kbn_incident_is_past(incident, a) != kbn_incident_is_past(incident, b))
        return kbn_incident_is_past(incident, b);
    if (a->symptom != b->symptom)
        return a->symptom < b->symptom;
    if (a->facts.severity != b->facts.severity)
        return a->facts.severity > b->facts.severity;
    return memcmp(&a->facts.id, &b->facts.id, sizeof a->facts.id) < 0;
}

const kbn_incident_alert *kbn_incident_lead(const kbn_incident *incident) {
    const kbn_incident_alert *lead = NULL;
    KBN_EACH (alert, incident->alerts)
        if (!lead || says_more(incident, alert, lead))
            lead = alert;
    return lead;
}

/* Whoever works on a line takes both of its directions away. A silence of a whole site names no line. */
static bool is_silenced(const kbn_incident_alert *alert, const kbn_overrides *overrides) {
    if (kbn_overrides_silencing(overrides, &alert->facts))
        return true;
    if (!kbn_symptom_is_on_link(alert->symptom))
        return false;
    kbn_alert_facts way_back = alert->facts;
    way_back.subject.from = alert->facts.subject.to;
    way_back.subject.to = alert->facts.subject.from;
    KBN_EACH (each, overrides->active)
        if (each->kind == KBN_SILENCE && each->from && each->to && kbn_silence_covers(each, &way_back))
            return true;
    return false;
}

bool kbn_incident_is_silenced(const kbn_incident *incident, const kbn_overrides *overrides) {
    const kbn_cause *cause = &incident->cause;
    /* The alerts on links into a site belong to its neighbours, so its own silence does not cover them. */
    kbn_alert_facts on_site = {.rule = "", .subject = cause->subject};
    if ((cause->kind == KBN_CAUSE_SITE || cause->kind == KBN_CAUSE_BROKER) &&
        kbn_overrides_silencing(overrides, &on_site))
        return true;
    if (incident->unlisted)
        return kbn_overrides_silencing(overrides,
                                       &(kbn_alert_facts){.rule = cause->about ? cause->about : ""});
    KBN_EACH (alert, incident->alerts)
        if (alert->symptom != KBN_SYMPTOM_ECHO && !is_silenced(alert, overrides))
            return false;
    return true;
}

static bool sees_whole(const kbn_incident *incident, const kbn_grant *grant) {
    if (!kbn_sees_all_brokers(grant) ||
        (incident->cause.kind == KBN_CAUSE_HOP && !kbn_sees_derived(grant, KBN_PATH_READS)))
        return false;
    KBN_EACH (alert, incident->alerts)
        if (!kbn_sees_alert(grant, &alert->facts))
            return false;
    return !incident->unlisted || kbn_sees_all_metrics(grant);
}

/* A cause elsewhere was worked out from hidden links, so the account gets only what its own alerts say. */
static kbn_cause visible_cause(const kbn_incident *part, const kbn_cause *whole, const kbn_grant *grant) {
    const kbn_incident_alert *lead = kbn_incident_lead(part);
    bool is_at_one_site = whole->kind == KBN_CAUSE_SITE || whole->kind == KBN_CAUSE_BROKER;
    if (is_at_one_site && kbn_sees_broker(grant, whole->subject.from) && kbn_sees_all_metrics(grant))
        return *whole;
    bool is_on_one_link = kbn_symptom_is_on_link(lead->symptom);
    KBN_EACH (alert, part->alerts)
        if (is_on_one_link && kbn_symptom_is_on_link(alert->symptom))
            is_on_one_link = kbn_link_key_compare(&alert->facts.subject, &lead->facts.subject) == 0;
    if (is_on_one_link)
        return (kbn_cause){.kind = KBN_CAUSE_LINK, .subject = lead->facts.subject};
    return (kbn_cause){.kind = KBN_CAUSE_OTHER, .subject = lead->facts.subject, .about = lead->facts.rule};
}

static void sum_up_part(kbn_incident *part, int64_t now_wall_ms) {
    part->since_wall_ms = KBN_NEVER;
    KBN_EACH (alert, part->alerts) {
        part->since_wall_ms = KBN_MIN(part->since_wall_ms, alert->facts.since_wall_ms);
        part->until_wall_ms = KBN_MAX(part->until_wall_ms, alert->until_wall_ms);
        part->firing += !alert->until_wall_ms;
        kbn_level_add(&part->level, alert);
    }
    if (part->firing)
        part->until_wall_ms = 0;
    part->opened_wall_ms = part->since_wall_ms;
    part->is_closed = !part->firing && now_wall_ms - part->until_wall_ms >= KBN_INCIDENT_LINGER_MS;
}

kbn_incident_sight kbn_incident_cut(const kbn_incident *incident, const kbn_grant *grant, int64_t now_wall_ms,
                                    kbn_arena *arena, kbn_incident *cut) {
    if (sees_whole(incident, grant)) {
        *cut = *incident;
        if (!kbn_sees_derived(grant, incident->response.reads))
            cut->response = (kbn_incident_response){0};
        return KBN_SEES_WHOLE;
    }
    *cut = (kbn_incident){
        .id = incident->id, .is_merged = incident->is_merged, .merged_into = incident->merged_into};
    KBN_EACH (alert, incident->alerts) {
        if (alert->symptom == KBN_SYMPTOM_ECHO || !kbn_sees_alert(grant, &alert->facts))
            continue;
        if (!cut->alerts.items)
            cut->alerts.items = kbn_arena_alloc(arena, incident->alerts.count, sizeof *alert);
        kbn_incident_alert *copy = &cut->alerts.items[cut->alerts.count++];
        *copy = *alert;
        copy->facts.summary = kbn_alert_summary_for(grant, &alert->facts);
    }
    if (!cut->alerts.count)
        return KBN_SEES_NOTHING;
    sum_up_part(cut, now_wall_ms);
    cut->cause = visible_cause(cut, &incident->cause, grant);
    cut->level.kind = cut->cause.kind;
    /* The name and the comment may tell of the hidden part. */
    if (incident->acknowledgement.who)
        cut->acknowledgement =
            (kbn_acknowledgement){.who = "an operator", .wall_ms = incident->acknowledgement.wall_ms};
    return KBN_SEES_PART;
}
