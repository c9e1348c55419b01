#include "incidents.h"

#include <string.h>

#include "uncut.h"

static bool cut(const kbn_reader *reader, const kbn_incident *incident, kbn_arena *arena,
                kbn_visible_incident *visible) {
    kbn_incident_sight sight =
        kbn_incident_cut(incident, reader->grant, kbn_wall_ms(), arena, &visible->facts);
    if (sight == KBN_SEES_NOTHING)
        return false;
    bool is_open = !visible->facts.is_closed;
    visible->is_silenced =
        is_open && kbn_incident_is_silenced(&visible->facts, &engine_of(reader)->overrides);
    visible->may_acknowledge = is_open && sight == KBN_SEES_WHOLE && kbn_may_steer(reader->grant, NULL);
    return true;
}

static int newest_first(const void *left, const void *right) {
    const kbn_incident *a = &((const kbn_visible_incident *)left)->facts;
    const kbn_incident *b = &((const kbn_visible_incident *)right)->facts;
    return a->since_wall_ms != b->since_wall_ms ? KBN_ORDER(b->since_wall_ms, a->since_wall_ms)
                                                : memcmp(&a->id, &b->id, sizeof a->id);
}

static int weight_of(const kbn_incident *incident) {
    if (incident->until_wall_ms)
        return 0;
    return 1 + 2 * (int)incident->level.severity + incident->level.is_outage;
}

static int worst_first(const void *left, const void *right) {
    int order = KBN_ORDER(weight_of(&((const kbn_visible_incident *)right)->facts),
                          weight_of(&((const kbn_visible_incident *)left)->facts));
    return order ? order : newest_first(left, right);
}

typedef struct {
    bool only_open;
    int64_t start_wall_ms, end_wall_ms;
} selection;

static bool selects(const selection *wanted, const kbn_incident *incident) {
    if (incident->is_merged || (wanted->only_open && incident->is_closed))
        return false;
    return incident->since_wall_ms <= wanted->end_wall_ms &&
           (!incident->is_closed || incident->until_wall_ms >= wanted->start_wall_ms);
}

/* A part lies within the whole, so the whole is tested first, which is cheaper. */
static kbn_visible_incidents collect(const kbn_reader *reader, selection wanted, kbn_arena *arena) {
    const kbn_incidents *incidents = &engine_of(reader)->incidents;
    size_t most = 0;
    KBN_EACH (incident, incidents->all)
        most += selects(&wanted, *incident);
    kbn_visible_incidents found = {.items = kbn_arena_alloc(arena, most, sizeof *found.items)};
    KBN_EACH (incident, incidents->all)
        if (selects(&wanted, *incident) && cut(reader, *incident, arena, &found.items[found.count]))
            found.count += selects(&wanted, &found.items[found.count].facts);
    return found;
}

kbn_visible_incidents kbn_reader_open_incidents(const kbn_reader *reader, kbn_arena *arena) {
    kbn_visible_incidents found =
        collect(reader, (selection){.only_open = true, .end_wall_ms = KBN_NEVER}, arena);
    KBN_SORT(found, worst_first);
    return found;
}

kbn_visible_incidents kbn_reader_incidents_between(const kbn_reader *reader, int64_t start_wall_ms,
                                                   int64_t end_wall_ms, kbn_arena *arena) {
    kbn_visible_incidents found =
        collect(reader, (selection){.start_wall_ms = start_wall_ms, .end_wall_ms = end_wall_ms}, arena);
    KBN_SORT(found, newest_first);
    return found;
}

static bool fail_missing(kbn_error *err) {
    return kbn_fail_as(err, KBN_FAULT_MISSING, "there is no such incident, or it is no longer kept");
}

bool kbn_reader_find_incident(const kbn_reader *reader, kbn_uuid id, kbn_arena *arena,
                              kbn_visible_incident *found, kbn_error *err) {
    const kbn_incident *incident = kbn_incidents_find_heir(&engine_of(reader)->incidents, id);
    return (incident && cut(reader, incident, arena, found)) || fail_missing(err);
}

static int64_t distance_ms(const kbn_incident_alert *alert, int64_t wall_ms) {
    if (wall_ms < alert->facts.since_wall_ms)
        return alert->facts.since_wall_ms - wall_ms;
    return alert->until_wall_ms ? KBN_MAX(0, wall_ms - alert->until_wall_ms) : 0;
}

bool kbn_reader_find_incident_of_alert(const kbn_reader *reader, kbn_uuid alert, int64_t wall_ms,
                                       kbn_arena *arena, kbn_visible_incident *found, kbn_error *err) {
    const kbn_incident *nearest = NULL;
    int64_t least_ms = KBN_NEVER;
    KBN_EACH (incident, engine_of(reader)->incidents.all) {
        const kbn_incident_alert *listed =
            (*incident)->is_merged ? NULL : kbn_incident_find_alert(*incident, alert);
        if (listed && kbn_sees_alert(reader->grant, &listed->facts) &&
            distance_ms(listed, wall_ms) <= least_ms) {
            nearest = *incident;
            least_ms = distance_ms(listed, wall_ms);
        }
    }
    return (nearest && cut(reader, nearest, arena, found)) || fail_missing(err);
}

size_t kbn_reader_count_kept_incident_alerts(const kbn_reader *reader) {
    size_t count = 0;
    KBN_EACH (incident, engine_of(reader)->incidents.all)
        count += (*incident)->alerts.count;
    return count;
}
