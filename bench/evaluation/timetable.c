#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <zip.h>

#include "gtfs.h"
#include "kbn/base/csv.h"
#include "kbn/base/file.h"
#include "kbn/base/text.h"

typedef struct {
    kbn_timetable *timetable;
    kbn_facts *facts;
    kbn_csv *csv;
    kbn_arena row;
    kbn_error *err;
} reading;

/* Some feeds have blanks even inside their quotes. */
static const char *cell(reading *r, const char *column) {
    const char *text = kbn_csv_text(r->csv, kbn_csv_find(r->csv, column));
    return kbn_text_trim(kbn_arena_strndup(&r->row, text, strlen(text)));
}

static bool locate_error(const reading *r, const char *column) {
    return kbn_csv_locate_error(r->csv, kbn_csv_find(r->csv, column), r->err);
}

static bool print_number(reading *r, kbn_transit_thing subject, const char *property, const char *column) {
    int64_t number;
    if (!*cell(r, column))
        return true;
    if (!kbn_parse_integer(cell(r, column), 0, INT32_MAX, &number, r->err))
        return locate_error(r, column);
    kbn_transit_print_number(r->facts, KBN_TIMELESS, subject, property, number);
    return true;
}

static void print_name(const reading *r, kbn_transit_thing subject, const char *name) {
    if (*name)
        kbn_transit_print(r->facts, KBN_TIMELESS, subject, "hasName", kbn_stream_literal(name, NULL));
}

static bool read_agency(reading *r) {
    r->timetable->zone = kbn_arena_strdup(&r->timetable->arena, cell(r, "agency_timezone"));
    return true;
}

static bool read_stop(reading *r) {
    print_name(r, (kbn_transit_thing){.kind = "stop", .id = cell(r, "stop_id")}, cell(r, "stop_name"));
    return true;
}

static bool read_route(reading *r) {
    kbn_transit_thing route = {.kind = "route", .id = cell(r, "route_id")};
    print_name(r, route, cell(r, *cell(r, "route_short_name") ? "route_short_name" : "route_long_name"));
    return print_number(r, route, "hasType", "route_type");
}

static bool read_trip(reading *r) {
    kbn_transit_thing trip = {.kind = "trip", .id = cell(r, "trip_id")};
    kbn_transit_print_link(r->facts, trip, "isonRoute",
                           (kbn_transit_thing){.kind = "route", .id = cell(r, "route_id")});
    return print_number(r, trip, "hasDirection", "direction_id") &&
           print_number(r, trip, "isAccessible", "wheelchair_accessible");
}

/* H:MM:SS, where the hours go on past midnight. A spreadsheet may have dropped the seconds. */
static bool read_time(reading *r, const char *column, int32_t *seconds) {
    const char *at = cell(r, column);
    *seconds = *at ? 0 : KBN_NO_TIME;
    for (int32_t unit = 3600; *at; unit /= 60) {
        size_t digits = strspn(at, "0123456789");
        long part = strtol(at, NULL, 10);
        bool ends = at[digits] == '\0', goes_on = at[digits] == ':' && at[digits + 1] && unit > 1;
        if (unit == 3600 ? digits < 1 || digits > 3 || !goes_on
                         : digits != 2 || part > 59 || !(ends || goes_on))
            return kbn_fail(r->err, "\"%.20s\" is not a time such as 25:30:00", cell(r, column)) ||
                   locate_error(r, column);
        *seconds += (int32_t)part * unit;
        at += digits + goes_on;
    }
    return true;
}

static void print_call(const reading *r, const char *trip, const kbn_call *call) {
    KBN_AUTO_FREE char *number = kbn_format("%" PRId64, call->sequence);
    kbn_transit_thing thing = {.kind = "stoptime", .id = trip, .suffix = number};
    kbn_transit_print_link(r->facts, (kbn_transit_thing){.kind = "trip", .id = trip}, "hasStt", thing);
    if (*call->stop)
        kbn_transit_print_link(r->facts, thing, "atStop",
                               (kbn_transit_thing){.kind = "stop", .id = call->stop});
    kbn_transit_print_number(r->facts, KBN_TIMELESS, thing, "isSeq", call->sequence);
    if (call->arrival_s != KBN_NO_TIME)
        kbn_transit_print_number(r->facts, KBN_TIMELESS, thing, "hasArrtime", call->arrival_s);
    if (call->departure_s != KBN_NO_TIME)
        kbn_transit_print_number(r->facts, KBN_TIMELESS, thing, "hasDeptime", call->departure_s);
}

static bool read_call(reading *r) {
    kbn_timetable *timetable = r->timetable;
    const char *trip = cell(r, "trip_id");
    kbn_call call = {.stop = kbn_arena_strdup(&timetable->arena, cell(r, "stop_id"))};
    if (!kbn_parse_integer(cell(r, "stop_sequence"), 0, UINT32_MAX, &call.sequence, r->err))
        return locate_error(r, "stop_sequence");
    if (!read_time(r, "arrival_time", &call.arrival_s) || !read_time(r, "departure_time", &call.departure_s))
        return false;
    kbn_calls *calls = kbn_table_get_text(&timetable->trips, trip);
    if (!calls)
        kbn_table_put_text(&timetable->trips, trip, calls = kbn_alloc(1, sizeof *calls));
    KBN_APPEND(*calls, call);
    if (r->facts)
        print_call(r, trip, &call);
    return true;
}

static const struct part {
    const char *name, *columns[2];
    bool (*read)(reading *r);
} parts[] = {
    {"agency.txt", {"agency_timezone"}, read_agency},
    {"stops.txt", {"stop_id"}, read_stop},
    {"routes.txt", {"route_id"}, read_route},
    {"trips.txt", {"trip_id", "route_id"}, read_trip},
    {"stop_times.txt", {"trip_id", "stop_sequence"}, read_call},
};

static ssize_t read_member(void *member, char *bytes, size_t size) {
    return zip_fread(member, bytes, size);
}

static int close_member(void *member) {
    return zip_fclose(member);
}

static FILE *open_file(zip_t *zip, const char *path, const struct part *part) {
    if (!zip)
        return fopen(path, "re");
    /* Whoever zips the folder, and not its files, has them one level down. */
    zip_file_t *member = zip_fopen(zip, part->name, ZIP_FL_NODIR | ZIP_FL_NOCASE);
    return member ? fopencookie(member, "r", (cookie_io_functions_t){read_member, .close = close_member})
                  : NULL;
}

static bool refuse_length(const struct part *part, kbn_error *err) {
    return kbn_fail(err, "%s has more lines than the limit of %d", part->name, KBN_MAX_TIMETABLE_LINES);
}

static kbn_csv *open_part(zip_t *zip, const char *path, const struct part *part, kbn_error *err) {
    KBN_AUTO_FREE char *name = kbn_format("%s/%s", path, part->name);
    if (kbn_file_has_more_lines(open_file(zip, name, part), KBN_MAX_TIMETABLE_LINES)) {
        refuse_length(part, err);
        return NULL;
    }
    FILE *file = open_file(zip, name, part);
    if (!file)
        kbn_error_set(err, KBN_FAULT_INVALID, "cannot read %s: %s", name,
                      zip ? zip_strerror(zip) : strerror(errno));
    return file ? kbn_csv_adopt(file, name, part->columns, part->columns[1] ? 2 : 1, err) : NULL;
}

static bool read_part(reading *r, const struct part *part) {
    kbn_csv_step step = KBN_CSV_FAILED;
    for (bool good = r->csv; good && (step = kbn_csv_next(r->csv, r->err)) == KBN_CSV_ROW;
         kbn_arena_free(&r->row))
        good = kbn_csv_line(r->csv) <= KBN_MAX_TIMETABLE_LINES ? part->read(r) : refuse_length(part, r->err);
    kbn_csv_close(&r->csv);
    return step == KBN_CSV_END;
}

bool kbn_timetable_read(kbn_timetable *timetable, const char *path, kbn_facts *facts, kbn_error *err) {
    struct stat status;
    if (stat(path, &status) != 0)
        return kbn_fail_errno(err, "cannot read %s", path);
    zip_t *zip = S_ISDIR(status.st_mode) ? NULL : zip_open(path, ZIP_RDONLY, NULL);
    if (!zip && !S_ISDIR(status.st_mode))
        return kbn_fail(err, "%s is neither a zip file that can be read nor a folder", path);
    reading r = {.timetable = timetable, .facts = facts, .err = err};
    bool read = true;
    for (size_t i = 0; read && i < KBN_COUNT(parts); i++) {
        r.csv = open_part(zip, path, &parts[i], err);
        read = read_part(&r, &parts[i]);
    }
    if (zip)
        zip_discard(zip);
    return read;
}

static void free_calls(void *calls) {
    free(((kbn_calls *)calls)->items);
    free(calls);
}

void kbn_timetable_free(kbn_timetable *timetable) {
    kbn_table_clear(&timetable->trips, free_calls);
    kbn_arena_free(&timetable->arena);
    *timetable = (kbn_timetable){0};
}
