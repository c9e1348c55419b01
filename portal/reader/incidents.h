/* incidents.h: the incidents that a reader sees. It sees one if it sees any of its alerts, and of a part it
 * learns nothing that those alerts do not say. */
#pragma once

#include "kbn/aggregator/incidents.h"
#include "reader.h"

/* It borrows from the engine, and from the arena that it was made in. */
typedef struct {
    kbn_incident facts;
    bool is_silenced, may_acknowledge;
} kbn_visible_incident;

typedef struct {
    kbn_visible_incident *items;
    size_t count;
} kbn_visible_incidents;

/* Returns the open incidents: the worst first, and among equals the newest. */
kbn_visible_incidents kbn_reader_open_incidents(const kbn_reader *reader, kbn_arena *arena);
/* Returns the incidents that lasted into a range, the newest first. */
kbn_visible_incidents kbn_reader_incidents_between(const kbn_reader *reader, int64_t start_wall_ms,
                                                   int64_t end_wall_ms, kbn_arena *arena);

/* Finds an incident by its id. For one that was merged, it finds the incident that has its alerts. */
bool kbn_reader_find_incident(const kbn_reader *reader, kbn_uuid id, kbn_arena *arena,
                              kbn_visible_incident *found, kbn_error *err);
/* Finds the incident that had an alert nearest to a time. */
bool kbn_reader_find_incident_of_alert(const kbn_reader *reader, kbn_uuid alert, int64_t wall_ms,
                                       kbn_arena *arena, kbn_visible_incident *found, kbn_error *err);

/* Returns how many alerts all kept incidents list, hidden ones too. It must never be shown. */
size_t kbn_reader_count_kept_incident_alerts(const kbn_reader *reader);
