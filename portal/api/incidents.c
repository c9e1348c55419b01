/* Lists and acknowledges incidents. */
#include "api.h"
#include "incident_view.h"
#include "versions.h"

static bool select_incidents(const kbn_request *request, kbn_arena *arena, kbn_visible_incidents *found,
                             kbn_error *err) {
    const kbn_fields *fields = &request->fields;
    if (kbn_fields_get(fields, "id") || kbn_fields_get(fields, "alert")) {
        *found =
            (kbn_visible_incidents){.items = kbn_arena_alloc(arena, 1, sizeof *found->items), .count = 1};
        return kbn_read_incident(&request->reader, fields, arena, found->items, err);
    }
    if (!kbn_fields_get(fields, "start") && !kbn_fields_get(fields, "end")) {
        *found = kbn_reader_open_incidents(&request->reader, arena);
        return true;
    }
    int64_t start_wall_ms = 0, end_wall_ms = KBN_NEVER;
    if (!kbn_fields_get_time(fields, "start", &start_wall_ms, err) ||
        !kbn_fields_get_time(fields, "end", &end_wall_ms, err))
        return false;
    if (end_wall_ms < start_wall_ms)
        return kbn_fail(err, "end: it is before the start");
    *found = kbn_reader_incidents_between(&request->reader, start_wall_ms, end_wall_ms, arena);
    return true;
}

static bool write_incidents(void *context, kbn_buffer *out, kbn_error *err) {
    const kbn_request *request = context;
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    kbn_visible_incidents found;
    if (!select_incidents(request, &arena, &found, err))
        return false;
    KBN_AUTO_DOCUMENT *incidents = kbn_document_new("incidents");
    kbn_element_lists(incidents, "incident");
    KBN_EACH (incident, found) {
        xmlNode *element = kbn_element_add(incidents, "incident");
        kbn_describe_incident(&request->reader, incident, element);
        kbn_describe_incident_alerts(&request->reader, &incident->facts, element);
    }
    kbn_media_write(request->media, incidents, out);
    return true;
}

bool kbn_get_incidents(kbn_request *request, kbn_error *err) {
    bool few = kbn_reader_count_kept_incident_alerts(&request->reader) <= KBN_SMALL_NETWORK_LINKS;
    return kbn_answer_job(request, write_incidents, few, KBN_WHOLE_VIEW_LIMIT_MS, err);
}

static bool refuse_if_stale(kbn_request *request, const kbn_visible_incident *incident) {
    const kbn_acknowledgement *before = &incident->facts.acknowledgement;
    if (!incident->may_acknowledge)
        return false; /* The engine says why not. */
    kbn_setting_version current = kbn_incident_version(&incident->facts);
    if (before->who)
        return kbn_refuse_if_stale(request, current, "the acknowledgement by %s", before->who);
    return kbn_refuse_if_stale(request, current, "the incident");
}

static bool change_acknowledgement(kbn_request *request, kbn_acknowledgement acknowledgement,
                                   kbn_error *err) {
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    kbn_visible_incident incident;
    if (!kbn_read_incident(&request->reader, &request->fields, &arena, &incident, err))
        return false;
    if (refuse_if_stale(request, &incident))
        return true;
    return kbn_command_acknowledge(request, incident.facts.id, acknowledgement, err) &&
           kbn_answer_when_stored(request);
}

bool kbn_post_acknowledgement(kbn_request *request, kbn_error *err) {
    kbn_acknowledgement acknowledgement = {.who = request->account->name,
                                           .comment = kbn_fields_get(&request->fields, "comment")};
    return change_acknowledgement(request, acknowledgement, err);
}

bool kbn_delete_acknowledgement(kbn_request *request, kbn_error *err) {
    return change_acknowledgement(request, (kbn_acknowledgement){0}, err);
}
