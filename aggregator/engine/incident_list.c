#include "engine/incident_list.h"

#include "engine/journal_buffer.h"
#include "engine/schedule.h"
#include "incidents/record.h"

enum { SHARE_OF_DISK = 32 };

void kbn_incident_list_save(kbn_engine *engine, kbn_incident *incident) {
    kbn_incident_seal(incident);
    kbn_buffer_add(kbn_journal_buffer_begin(engine->journal), incident->record.data, incident->record.size);
    kbn_journal_buffer_append(engine->journal, KBN_RECORD_INCIDENT);
    incident->needs_saving = false;
    engine->incidents.revision++;
}

static bool is_known_to_a_receiver(const kbn_incident *incident) {
    KBN_EACH (notice, incident->notices)
        if (notice->told_wall_ms)
            return true;
    return false;
}

/* A call may be under way at the moment of a merge, so a merged incident stays for longer than a call takes.
 */
static bool is_of_no_use(const kbn_incident *incident, int64_t now_wall_ms) {
    enum { MERGED_GRACE_MS = 60000 };
    return incident->is_merged && !is_known_to_a_receiver(incident) &&
           now_wall_ms - incident->until_wall_ms >= MERGED_GRACE_MS;
}

void kbn_incident_list_trim(kbn_engine *engine, kbn_instant now) {
    const kbn_aggregator_settings *settings = &engine->mesh->aggregator;
    kbn_incidents *incidents = &engine->incidents;
    int64_t excess_bytes = -KBN_MIN(settings->max_disk_bytes / SHARE_OF_DISK, KBN_MAX_CLOSED_INCIDENT_BYTES);
    KBN_EACH (incident, incidents->all)
        excess_bytes += (*incident)->is_closed ? (int64_t)(*incident)->record.size : 0;
    size_t kept = 0;
    KBN_EACH (entry, incidents->all) {
        kbn_incident *incident = *entry;
        bool is_old = incident->until_wall_ms < now.wall_ms - settings->keep_summaries_ms;
        if (!incident->is_closed || !(excess_bytes > 0 || is_old || is_of_no_use(incident, now.wall_ms))) {
            incidents->all.items[kept++] = incident;
            continue;
        }
        excess_bytes -= (int64_t)incident->record.size;
        kbn_incident_removal_encode(incident->id, kbn_journal_buffer_begin(engine->journal));
        kbn_journal_buffer_append(engine->journal, KBN_RECORD_INCIDENT);
        kbn_incident_free(incident);
        incidents->revision++;
    }
    incidents->all.count = kept;
}

bool kbn_incident_list_restore(kbn_incidents *incidents, kbn_cursor record) {
    kbn_incident *incident = kbn_incident_decode(record);
    if (incident)
        KBN_APPEND(incidents->all, incident);
    return incident != NULL;
}

static void resume(kbn_engine *engine, kbn_incident *incident, kbn_instant now) {
    int64_t age_ms = KBN_MAX(0, now.wall_ms - incident->opened_wall_ms);
    incident->news_ms = now.steady_ms + KBN_MAX(0, KBN_INCIDENT_GATHER_MS - age_ms);
    incident->settles_ms = incident->news_ms;
    incident->recheck_ms = incident->until_wall_ms ? now.steady_ms + KBN_INCIDENT_LINGER_MS : KBN_NEVER;
    KBN_EACH (listed, incident->alerts) {
        kbn_alert *alert = kbn_table_get(&engine->alerts, &listed->facts.id, sizeof listed->facts.id);
        if (listed->until_wall_ms && listed->symptom != KBN_SYMPTOM_ECHO)
            incident->is_recovering = true;
        else if (!listed->until_wall_ms && alert && alert->facts.state == KBN_FIRING)
            alert->incident = incident;
    }
    if (incident->is_recovering && !incident->until_wall_ms)
        incident->recheck_ms = now.steady_ms + KBN_INCIDENT_RECOVERY_MS;
}

void kbn_incident_list_resume(kbn_engine *engine, kbn_instant now) {
    KBN_EACH (incident, engine->incidents.all)
        if (!(*incident)->is_closed)
            resume(engine, *incident, now);
    engine->incidents.reviewed_event = engine->events.newest;
    kbn_schedule_incidents(engine->schedule, now.steady_ms);
}

void kbn_incident_list_free(kbn_incidents *incidents) {
    KBN_EACH (incident, incidents->all)
        kbn_incident_free(*incident);
    free(incidents->all.items);
}
