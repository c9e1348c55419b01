#include "engine/incident_review.h"

#include "engine/acknowledgements.h"
#include "engine/incident_grouping.h"
#include "engine/incident_list.h"
#include "engine/schedule.h"
#include "engine/setting_effects.h"
#include "engine/target.h"
#include "incidents/response.h"
#include "incidents/symptom.h"
#include "kbn/base/text.h"

/* Evidence changes without an event too, so young incidents are diagnosed again and again. */
enum { YOUNG_REVIEW_MS = 1000 };
/* An incident that gets worse gathers its new alerts for this long, before receivers hear of it again. */
enum { WORSENING_GATHER_MS = 3000 };
enum { PURGE_EVERY_MS = 3600000, KEEP_SHARED_NOTES_MS = 7 * 86400000 };

static void start_recovery(kbn_incident *incident, kbn_instant now) {
    incident->is_recovering = true;
    incident->recheck_ms = now.steady_ms + KBN_INCIDENT_RECOVERY_MS;
}

static void note_resolved_alerts(const kbn_engine *engine, kbn_incident *incident, kbn_instant now) {
    KBN_EACH (listed, incident->alerts) {
        if (listed->until_wall_ms)
            continue;
        const kbn_alert *alert = kbn_table_get(&engine->alerts, &listed->facts.id, sizeof listed->facts.id);
        if (alert && alert->incident == incident)
            continue;
        listed->until_wall_ms = now.wall_ms;
        const kbn_alert_ending *ending =
            kbn_table_get(&engine->unrecovered, &listed->facts.id, sizeof listed->facts.id);
        listed->ending = ending ? *ending : KBN_ENDED_BY_RECOVERY;
        incident->needs_saving = true;
        if (listed->symptom != KBN_SYMPTOM_ECHO)
            start_recovery(incident, now);
    }
}

static void follow_alerts(const kbn_engine *engine, const kbn_open_incidents *open, kbn_instant now) {
    KBN_EACH (incident, *open) {
        (*incident)->firing = 0;
        note_resolved_alerts(engine, *incident, now);
    }
    KBN_TABLE_EACH (kbn_alert, alert, engine->alerts)
        if (alert->incident && !kbn_rule_is_echo(alert->rule))
            alert->incident->firing++;
}

static kbn_alert_finding finding_of(const kbn_alert_facts *facts, const kbn_rule *rule, kbn_target target) {
    return (kbn_alert_finding){.facts = *facts,
                               .symptom = kbn_symptom_of(facts, rule, target.link),
                               .broker = target.broker,
                               .link = target.link,
                               .is_of_stock_rule = rule && rule->origin == KBN_RULE_STOCK};
}

static void find_live_alerts(const kbn_engine *engine, kbn_alert_findings *findings, kbn_instant now) {
    KBN_TABLE_EACH (kbn_alert, alert, engine->alerts) {
        const kbn_incident *incident = alert->incident;
        alert->is_being_diagnosed =
            alert->facts.state == KBN_FIRING &&
            (!incident || kbn_incident_is_young(incident, now) || kbn_incident_needs_recheck(incident, now));
        if (!alert->is_being_diagnosed)
            continue;
        KBN_APPEND(*findings, finding_of(&alert->facts, alert->rule, kbn_target_of(alert)));
        findings->items[findings->count - 1].alert = alert;
    }
}

/* An alert that came and went since the last review has left nothing but its events. */
static void find_brief_alerts(kbn_engine *engine, kbn_alert_findings *findings) {
    for (kbn_event event; engine->incidents.reviewed_event < engine->events.newest;) {
        if (!kbn_event_log_get(&engine->events, ++engine->incidents.reviewed_event, &event) ||
            event.kind != KBN_EVENT_ALERT || event.alert.state != KBN_FIRING)
            continue;
        const kbn_alert *alert = kbn_table_get(&engine->alerts, &event.alert.id, sizeof event.alert.id);
        if (alert && alert->facts.state == KBN_FIRING)
            continue;
        kbn_target target;
        if (!kbn_target_find(&engine->network, &event.alert.subject, &target))
            target = (kbn_target){0};
        KBN_APPEND(*findings,
                   finding_of(&event.alert, kbn_rules_find(&engine->rules, event.alert.rule), target));
    }
}

static void diagnose(kbn_engine *engine, kbn_open_incidents *open, kbn_arena *names, kbn_instant now) {
    kbn_alert_findings findings = {0};
    find_live_alerts(engine, &findings, now);
    find_brief_alerts(engine, &findings);
    if (!findings.count)
        return;
    kbn_diagnosis_input input = {.mesh = engine->mesh,
                                 .network = &engine->network,
                                 .alerts = &engine->alerts,
                                 .now_wall_ms = now.wall_ms,
                                 .names = names};
    KBN_EACH (incident, *open)
        if (!kbn_incident_is_young(*incident, now) && !kbn_incident_needs_recheck(*incident, now))
            KBN_APPEND(input.settled, *incident);
    kbn_diagnose(&input, &findings);
    kbn_incidents_group(engine, &findings, open, now);
    free(input.settled.items);
    free(findings.items);
}

/* Where the links of a site are in trouble, failing-site follows. Receivers need not wait for it. */
static kbn_severity least_severity(const kbn_engine *engine, const kbn_incident *incident) {
    const kbn_incident_alert *lead = kbn_incident_lead(incident);
    if (incident->cause.kind != KBN_CAUSE_SITE || !lead || !kbn_symptom_is_on_link(lead->symptom) ||
        !kbn_text_starts_with(lead->facts.rule, "link-"))
        return KBN_INFO;
    const kbn_rule *failing_site = kbn_rules_find(&engine->rules, KBN_FAILING_SITE);
    return failing_site && kbn_rule_is_echo(failing_site) ? failing_site->spec.severity : KBN_INFO;
}

static void update_level(const kbn_engine *engine, kbn_incident *incident, kbn_instant now) {
    kbn_incident_level level = {.kind = incident->cause.kind, .severity = least_severity(engine, incident)};
    KBN_EACH (alert, incident->alerts)
        kbn_level_add(&level, alert);
    if (incident->unlisted)
        KBN_TABLE_EACH (kbn_alert, alert, engine->alerts)
            if (alert->incident == incident)
                level.severity =
                    KBN_MAX(level.severity, KBN_MAX(alert->facts.severity, incident->level.severity));
    if (!kbn_level_covers(incident->level, level) && now.steady_ms >= incident->news_ms)
        incident->news_ms = now.steady_ms + WORSENING_GATHER_MS;
    incident->level = level;
}

static void close_incident(kbn_incident *incident, kbn_instant now) {
    incident->is_closed = incident->needs_saving = true;
    incident->recheck_ms = now.steady_ms;
    KBN_EACH (alert, incident->alerts)
        if (!alert->until_wall_ms)
            alert->until_wall_ms = incident->until_wall_ms;
}

static void follow_timers(kbn_incident *incident, kbn_instant now) {
    bool is_due = now.steady_ms >= incident->recheck_ms;
    if (incident->firing && incident->until_wall_ms) {
        incident->until_wall_ms = 0;
        start_recovery(incident, now);
    } else if (incident->firing && is_due) {
        incident->recheck_ms = KBN_NEVER;
    } else if (!incident->firing && is_due && !incident->until_wall_ms) {
        /* Its last alerts have left for other incidents, and receivers must hear of this end first. */
        incident->until_wall_ms = incident->unlisted ? now.wall_ms : kbn_incident_latest_end(incident);
        close_incident(incident, now);
    } else if (!incident->firing && (!incident->until_wall_ms || incident->needs_saving)) {
        incident->until_wall_ms = now.wall_ms;
        incident->is_recovering = incident->needs_saving = true;
        incident->recheck_ms = now.steady_ms + KBN_INCIDENT_LINGER_MS;
    } else if (!incident->firing && is_due) {
        close_incident(incident, now);
    }
}

static void update(kbn_engine *engine, kbn_incident *incident, kbn_instant now) {
    const kbn_incidents *incidents = &engine->incidents;
    if (incident->needs_saving)
        update_level(engine, incident, now);
    if (incident->is_merged)
        return;
    follow_timers(incident, now);
    if (!incident->is_recovering &&
        (incident->needs_saving || incidents->reviewed_routes != engine->routes_version))
        incident->needs_saving |= kbn_incident_update_response(incident, &engine->network, engine->routes);
    if (incident->is_closed)
        return;
    kbn_schedule_incidents(engine->schedule, incident->recheck_ms);
    if (kbn_incident_is_young(incident, now))
        kbn_schedule_incidents(engine->schedule, now.steady_ms + YOUNG_REVIEW_MS);
}

/* Each incident has its own copy of these settings by then. */
static void purge_shared_notes(kbn_engine *engine, kbn_instant now) {
    KBN_ARRAY(kbn_setting) old = {0};
    KBN_TABLE_EACH (kbn_setting, setting, engine->settings.all)
        if (setting->value && setting->changed_wall_ms < now.wall_ms - KEEP_SHARED_NOTES_MS &&
            (kbn_text_equal(setting->kind, KBN_ACKNOWLEDGEMENT_SETTING) ||
             kbn_text_equal(setting->kind, KBN_CALL_SETTING)))
            KBN_APPEND(old, *setting);
    KBN_EACH (setting, old)
        kbn_engine_expire_setting(engine, setting->kind, setting->key, now);
    free(old.items);
}

void kbn_incidents_review(kbn_engine *engine, kbn_instant now) {
    kbn_incidents *incidents = &engine->incidents;
    if (now.steady_ms < engine->schedule->incidents_due_ms)
        return;
    engine->schedule->incidents_due_ms = KBN_NEVER;
    kbn_open_incidents open = {0};
    KBN_EACH (incident, incidents->all)
        if (!(*incident)->is_closed)
            KBN_APPEND(open, *incident);
    follow_alerts(engine, &open, now);
    kbn_table_clear(&engine->unrecovered, free);
    KBN_AUTO(kbn_arena_free) kbn_arena names = {0};
    diagnose(engine, &open, &names, now);
    KBN_EACH (incident, open)
        update(engine, *incident, now);
    KBN_EACH (incident, open)
        if ((*incident)->needs_saving)
            kbn_incident_list_save(engine, *incident);
    kbn_acknowledgements_apply(engine, &open, now);
    KBN_TABLE_EACH (kbn_alert, alert, engine->alerts)
        if (alert->incident && alert->incident->is_closed)
            alert->incident = NULL;
    free(open.items);
    incidents->reviewed_routes = engine->routes_version;
    kbn_incident_list_trim(engine, now);
    if (now.steady_ms >= incidents->purge_ms) {
        purge_shared_notes(engine, now);
        incidents->purge_ms = now.steady_ms + PURGE_EVERY_MS;
    }
    kbn_schedule_incidents(engine->schedule, incidents->purge_ms);
}
