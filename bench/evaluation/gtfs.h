/* gtfs.h: public transport as triples: a timetable (GTFS) and snapshots of what happens (GTFS-realtime). */
#pragma once

#include "facts.h"
#include "kbn/base/table.h"

enum { KBN_MAX_SNAPSHOT_BYTES = 64 << 20, KBN_MAX_TIMETABLE_LINES = 20000000 };
#define KBN_NO_TIME (-1)

/* A call is one stop of a vehicle on its trip. */
typedef struct {
    int64_t sequence;
    const char *stop;
    int32_t arrival_s, departure_s; /* They count from the start of the service day, or are KBN_NO_TIME. */
} kbn_call;
typedef KBN_ARRAY(kbn_call) kbn_calls;

/* A zeroed timetable is empty. */
typedef struct {
    kbn_table trips; /* It maps a trip's id to its kbn_calls. */
    const char *zone;
    kbn_arena arena;
} kbn_timetable;

/* `path` is a zip file or a folder. `facts`, unless NULL, gets its triples. */
bool kbn_timetable_read(kbn_timetable *timetable, const char *path, kbn_facts *facts, kbn_error *err);
void kbn_timetable_free(kbn_timetable *timetable);

/* Prints a snapshot's triples at the time that it states, or else at `time_ms`. It prints nothing if that
 * time equals `*last_ms`, the time of the previous snapshot. */
bool kbn_snapshot_convert(const kbn_buffer *bytes, const kbn_timetable *timetable, int64_t time_ms,
                          int64_t *last_ms, kbn_facts *facts, kbn_error *err);

/* ---- The vocabulary ---- */

typedef struct {
    const char *kind; /* "stop", "route", "trip" or "stoptime" */
    const char *id;
    const char *suffix; /* a stop time is its trip's id and then its number */
} kbn_transit_thing;

void kbn_transit_print(kbn_facts *facts, int64_t time_ms, kbn_transit_thing subject, const char *property,
                       kbn_stream_term object);
void kbn_transit_print_number(kbn_facts *facts, int64_t time_ms, kbn_transit_thing subject,
                              const char *property, int64_t number);
void kbn_transit_print_link(kbn_facts *facts, kbn_transit_thing subject, const char *property,
                            kbn_transit_thing object);
