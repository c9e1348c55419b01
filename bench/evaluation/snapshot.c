#include <inttypes.h>
#include <realtime.pb-c.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "gtfs.h"

enum { STOP_SKIPPED = 1, STOP_WITHOUT_DATA = 2, VEHICLE_STOPPED = 1, HALF_A_DAY_S = 43200 };
#define LATEST_S (KBN_MAX_STREAM_TIME / 1000)

typedef struct {
    const kbn_timetable *timetable;
    kbn_facts *facts;
    int64_t time_ms;
} conversion;

/* A trip may call at one stop twice, so its calls are looked for from `*next` on. */
static const kbn_call *find_call(const conversion *c, const char *trip, const uint32_t *sequence,
                                 const char *stop, int64_t *next) {
    const kbn_calls *calls = kbn_table_get_text(&c->timetable->trips, trip);
    const kbn_call *found = NULL;
    if (calls)
        KBN_EACH (call, *calls)
            if (sequence ? call->sequence == *sequence
                         : strcmp(call->stop, stop) == 0 && call->sequence >= *next &&
                               (!found || call->sequence < found->sequence))
                found = call;
    *next = found ? found->sequence + 1 : *next;
    return found;
}

static char *suffix_of(const kbn_call *call, const uint32_t *sequence, const char *stop) {
    return call       ? kbn_format("%" PRId64, call->sequence)
           : sequence ? kbn_format("%" PRIu32, *sequence)
                      : kbn_strdup(stop);
}

/* A service day starts twelve hours before its noon, which is not midnight when the clocks change. */
static int64_t start_of_day(struct tm day) {
    day.tm_hour = 12, day.tm_min = day.tm_sec = 0, day.tm_isdst = -1;
    return mktime(&day) - HALF_A_DAY_S;
}

/* Without a date, the day is the one that makes the delay least. */
static int64_t delay_of(const char *start_date, int32_t scheduled_s, int64_t expected_s) {
    struct tm day = {0};
    const char *end = start_date ? strptime(start_date, "%Y%m%d", &day) : NULL;
    if (!end || *end)
        localtime_r(&(time_t){expected_s - scheduled_s + HALF_A_DAY_S}, &day);
    return expected_s - start_of_day(day) - scheduled_s;
}

static bool has_time(const Realtime__Estimate *estimate) {
    return estimate && estimate->has_time && estimate->time > 0 && estimate->time <= LATEST_S;
}

static bool find_delay(const Realtime__Trip *trip, const Realtime__Estimate *estimate, int32_t scheduled_s,
                       int64_t *delay_s) {
    bool stated = estimate && estimate->has_delay, derived = has_time(estimate) && scheduled_s != KBN_NO_TIME;
    if (stated || derived)
        *delay_s = stated ? estimate->delay : delay_of(trip->start_date, scheduled_s, estimate->time);
    return stated || derived;
}

static void print_update(const conversion *c, const Realtime__TripUpdate *update) {
    int64_t next = 0, delay_s;
    for (size_t i = 0; i < update->n_stops; i++) {
        const Realtime__StopUpdate *stop = update->stops[i];
        const uint32_t *sequence = stop->has_sequence ? &stop->sequence : NULL;
        if ((!sequence && !stop->stop_id) || stop->relationship == STOP_SKIPPED ||
            stop->relationship == STOP_WITHOUT_DATA)
            continue;
        const kbn_call *call = find_call(c, update->trip->id, sequence, stop->stop_id, &next);
        KBN_AUTO_FREE char *suffix = suffix_of(call, sequence, stop->stop_id);
        kbn_transit_thing thing = {.kind = "stoptime", .id = update->trip->id, .suffix = suffix};
        if (has_time(stop->arrival))
            kbn_transit_print_number(c->facts, c->time_ms, thing, "isExpected", stop->arrival->time);
        if (find_delay(update->trip, stop->arrival, call ? call->arrival_s : KBN_NO_TIME, &delay_s) ||
            find_delay(update->trip, stop->departure, call ? call->departure_s : KBN_NO_TIME, &delay_s))
            kbn_transit_print_number(c->facts, c->time_ms, thing, "hasDelay", delay_s);
    }
}

static void print_vehicle(const conversion *c, const Realtime__Vehicle *vehicle) {
    const uint32_t *sequence = vehicle->has_sequence ? &vehicle->sequence : NULL;
    if (vehicle->status != VEHICLE_STOPPED || (!sequence && !vehicle->stop_id))
        return;
    const kbn_call *call = find_call(c, vehicle->trip->id, sequence, vehicle->stop_id, &(int64_t){0});
    KBN_AUTO_FREE char *suffix = suffix_of(call, sequence, vehicle->stop_id);
    bool timed = vehicle->timestamp > 0 && vehicle->timestamp <= LATEST_S;
    kbn_transit_print_number(
        c->facts, c->time_ms,
        (kbn_transit_thing){.kind = "stoptime", .id = vehicle->trip->id, .suffix = suffix}, "hasArrived",
        timed ? (int64_t)vehicle->timestamp : c->time_ms / 1000);
}

/* The C library takes a zone that it does not know for UTC, and says nothing. */
static bool enter_zone(const char *zone, kbn_error *err) {
    KBN_AUTO_FREE char *path = kbn_format("/usr/share/zoneinfo/%s", zone);
    if (!*zone || strchr(zone, '.') || access(path, R_OK) != 0)
        return kbn_fail(err, "the time zone \"%.60s\" is not known; is tzdata installed?", zone);
    setenv("TZ", zone, 1);
    tzset();
    return true;
}

bool kbn_snapshot_convert(const kbn_buffer *bytes, const kbn_timetable *timetable, int64_t time_ms,
                          int64_t *last_ms, kbn_facts *facts, kbn_error *err) {
    if (timetable->zone && !enter_zone(timetable->zone, err))
        return false;
    Realtime__Feed *feed = realtime__feed__unpack(NULL, bytes->size, (const uint8_t *)kbn_buffer_text(bytes));
    if (!feed)
        return kbn_fail(err, "this is not GTFS-realtime, or it is cut short");
    uint64_t stated_s = feed->header->timestamp;
    conversion c = {.timetable = timetable,
                    .facts = facts,
                    .time_ms = stated_s > 0 && stated_s <= LATEST_S ? (int64_t)stated_s * 1000 : time_ms};
    for (size_t i = 0; c.time_ms != *last_ms && i < feed->n_entities; i++) {
        const Realtime__Entity *entity = feed->entities[i];
        const Realtime__TripUpdate *update = entity->is_deleted ? NULL : entity->trip_update;
        const Realtime__Vehicle *vehicle = entity->is_deleted ? NULL : entity->vehicle;
        if (update && update->trip && update->trip->id)
            print_update(&c, update);
        if (vehicle && vehicle->trip && vehicle->trip->id)
            print_vehicle(&c, vehicle);
    }
    *last_ms = c.time_ms;
    realtime__feed__free_unpacked(feed, NULL);
    return true;
}
