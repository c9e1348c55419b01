#include "incidents/record.h"

#include <assert.h>
#include <string.h>

#include "reads.h"
#include "records.h"

static void put_level(kbn_buffer *out, kbn_incident_level level) {
    kbn_put_uint(out, level.kind);
    kbn_put_uint(out, level.severity);
    kbn_put_uint(out, level.is_outage);
}

static kbn_incident_level get_level(kbn_cursor *in) {
    kbn_incident_level level = {.kind = kbn_get_below(in, KBN_CAUSE_KIND_COUNT)};
    level.severity = kbn_get_below(in, KBN_SEVERITY_COUNT);
    level.is_outage = kbn_get_below(in, 2);
    return level;
}

static void put_response(kbn_buffer *out, const kbn_incident_response *response) {
    kbn_put_uint(out, response->detoured);
    kbn_put_uint(out, response->in_use);
    kbn_put_uint(out, response->cut_off);
    kbn_put_uint(out, response->counts_neighbours);
    kbn_put_string(out, response->example);
    kbn_put_uint(out, response->has_routers);
    kbn_put_reads(out, response->reads);
}

static void get_response(kbn_cursor *in, kbn_incident_response *response) {
    response->detoured = kbn_get_uint(in);
    response->in_use = kbn_get_uint(in);
    response->cut_off = kbn_get_uint(in);
    response->counts_neighbours = kbn_get_below(in, 2);
    response->example = kbn_get_string(in);
    response->has_routers = kbn_get_below(in, 2);
    response->reads = kbn_get_reads(in);
}

static void put_notice(kbn_buffer *out, const kbn_notice *notice) {
    kbn_put_uuid(out, notice->receiver);
    kbn_put_int(out, notice->told_wall_ms);
    put_level(out, notice->level);
    kbn_put_uint(out, notice->is_over);
    kbn_put_uuid(out, notice->group);
    kbn_put_uuid(out, notice->alert);
}

static void get_notice(kbn_cursor *in, kbn_notice *notice) {
    notice->receiver = kbn_get_uuid(in);
    notice->told_wall_ms = kbn_get_int(in);
    notice->level = get_level(in);
    notice->is_over = kbn_get_below(in, 2);
    notice->group = kbn_get_uuid(in);
    notice->alert = kbn_get_uuid(in);
}

static void encode(const kbn_incident *incident, kbn_buffer *out) {
    kbn_put_uuid(out, incident->id);
    kbn_put_link_key(out, &incident->cause.subject);
    kbn_put_string(out, incident->cause.about);
    put_level(out, incident->level);
    kbn_put_int(out, incident->since_wall_ms);
    kbn_put_int(out, incident->until_wall_ms);
    kbn_put_int(out, incident->opened_wall_ms);
    kbn_put_uint(out, incident->is_closed);
    kbn_put_uint(out, incident->is_merged);
    if (incident->is_merged)
        kbn_put_uuid(out, incident->merged_into);
    kbn_put_uint(out, incident->unlisted);
    put_response(out, &incident->response);
    kbn_put_string(out, incident->acknowledgement.who);
    kbn_put_string(out, incident->acknowledgement.comment);
    kbn_put_int(out, incident->acknowledgement.wall_ms);
    kbn_put_uint(out, incident->alerts.count);
    KBN_EACH (alert, incident->alerts) {
        kbn_put_alert_facts(out, &alert->facts);
        kbn_put_uint(out, alert->symptom);
        kbn_put_int(out, alert->until_wall_ms);
    }
    kbn_put_uint(out, incident->notices.count);
    KBN_EACH (notice, incident->notices)
        put_notice(out, notice);
    KBN_EACH (alert, incident->alerts)
        kbn_put_uint(out, alert->ending);
}

static bool names_its_cause(const kbn_cause *cause) {
    if (cause->kind == KBN_CAUSE_SITE || cause->kind == KBN_CAUSE_BROKER)
        return cause->subject.from;
    if (cause->kind == KBN_CAUSE_LINK)
        return cause->subject.from && cause->subject.to;
    return cause->kind == KBN_CAUSE_AGGREGATOR || cause->about;
}

/* Reads `incident->record` into the stored fields. Most incidents are closed, so the arrays have no slack. */
static bool decode(kbn_incident *incident) {
    kbn_cursor in = kbn_cursor_of(&incident->record);
    incident->id = kbn_get_uuid(&in);
    incident->cause.subject = kbn_get_link_key(&in);
    incident->cause.about = kbn_get_string(&in);
    incident->level = get_level(&in);
    incident->cause.kind = incident->level.kind;
    incident->since_wall_ms = kbn_get_int(&in);
    incident->until_wall_ms = kbn_get_int(&in);
    incident->opened_wall_ms = kbn_get_int(&in);
    incident->is_closed = kbn_get_below(&in, 2);
    incident->is_merged = kbn_get_below(&in, 2);
    if (incident->is_merged)
        incident->merged_into = kbn_get_uuid(&in);
    incident->unlisted = kbn_get_uint(&in);
    get_response(&in, &incident->response);
    incident->acknowledgement.who = kbn_get_string(&in);
    incident->acknowledgement.comment = kbn_get_string(&in);
    incident->acknowledgement.wall_ms = kbn_get_int(&in);

    free(incident->alerts.items);
    incident->alerts.count = incident->alerts.capacity = kbn_get_below(&in, KBN_MAX_INCIDENT_ALERTS + 1);
    incident->alerts.items = kbn_alloc(incident->alerts.count, sizeof(kbn_incident_alert));
    KBN_EACH (alert, incident->alerts) {
        kbn_get_alert_facts(&in, &alert->facts);
        alert->symptom = kbn_get_below(&in, KBN_SYMPTOM_COUNT);
        alert->until_wall_ms = kbn_get_int(&in);
    }
    free(incident->notices.items);
    incident->notices.count = incident->notices.capacity = kbn_get_count(&in);
    incident->notices.items = kbn_alloc(incident->notices.count, sizeof(kbn_notice));
    KBN_EACH (notice, incident->notices)
        get_notice(&in, notice);
    /* A record may end before these. */
    KBN_EACH (alert, incident->alerts)
        if (kbn_cursor_more(&in))
            alert->ending = kbn_get_below(&in, KBN_ALERT_ENDING_COUNT);
    return !in.failed && names_its_cause(&incident->cause) && incident->alerts.count > 0;
}

static kbn_buffer exact_copy(kbn_cursor bytes) {
    size_t size = kbn_cursor_left(bytes);
    return (kbn_buffer){
        .data = memcpy(kbn_alloc(size + 1, 1), bytes.at, size), .size = size, .capacity = size + 1};
}

void kbn_incident_seal(kbn_incident *incident) {
    assert(incident->level.kind == incident->cause.kind);
    KBN_AUTO_BUFFER fresh = {0};
    encode(incident, &fresh);
    kbn_buffer_free(&incident->record);
    incident->record = exact_copy(kbn_cursor_of(&fresh));
    bool is_intact = decode(incident);
    assert(is_intact);
}

kbn_incident *kbn_incident_decode(kbn_cursor record) {
    kbn_incident *incident = kbn_alloc(1, sizeof *incident);
    incident->record = exact_copy(record);
    if (decode(incident))
        return incident;
    kbn_incident_free(incident);
    return NULL;
}

void kbn_incident_free(kbn_incident *incident) {
    if (!incident)
        return;
    free(incident->alerts.items);
    free(incident->notices.items);
    kbn_buffer_free(&incident->record);
    free(incident);
}

void kbn_incident_removal_encode(kbn_uuid id, kbn_buffer *out) {
    kbn_put_uuid(out, id);
}

bool kbn_incident_record_id(kbn_cursor record, kbn_uuid *id) {
    *id = kbn_get_uuid(&record);
    return kbn_cursor_more(&record);
}
