/* Reads history, rollups and events. Each read has a connection of its own, and sees one consistent state. */
#include <string.h>

#include "availability/rollup_builder.h"
#include "kbn/base/text.h"
#include "store/chunk.h"
#include "store/journal.h"
#include "store/rollups.h"
#include "store/series.h"

#define LATEST_WALL_MS (INT64_C(1) << 50)

typedef struct {
    kbn_db *db;
    const kbn_history_query *query;
    kbn_histories *past;
    size_t rows;
    bool too_large;
    bool continues_scan; /* An earlier part of the scan has read any summary that began before this one. */
    int64_t first_wall_ms, last_wall_ms;
} reading;

static void open_for_reading(kbn_db *db, const kbn_store *store) {
    kbn_db_open(db, store->path, SQLITE_OPEN_READONLY);
    kbn_db_run(db, "BEGIN", "");
}

static bool finish_reading(kbn_db *db, kbn_error *err) {
    bool good = kbn_db_finish(db, err);
    kbn_db_close(db);
    return good;
}

static bool is_wanted(const kbn_history_query *query, const kbn_link_key *key) {
    if (!query->with_broker && kbn_is_broker_series(key))
        return false;
    if (query->parallel_too)
        return strcmp(query->link.to, key->to) == 0;
    return !query->link.to || kbn_link_key_compare(&query->link, key) == 0;
}

/* Counts the rows that a series has gained. With a step, merging them may make room. */
static void count_rows(reading *r, kbn_series *series, size_t rows_before, bool finished) {
    if (series->rows > rows_before) {
        r->first_wall_ms = KBN_MIN(r->rows ? r->first_wall_ms : KBN_NEVER, series->wall_ms[rows_before]);
        r->last_wall_ms = KBN_MAX(r->last_wall_ms, series->wall_ms[series->rows - 1]);
    }
    if (r->query->step_ms && (finished || r->rows + series->rows - rows_before > KBN_MAX_HISTORY_ROWS))
        kbn_series_summarise(series, r->query->step_ms);
    r->rows = r->rows - rows_before + series->rows;
    r->too_large |= r->rows > KBN_MAX_HISTORY_ROWS || series->columns.count > KBN_MAX_HISTORY_COLUMNS;
}

static void read_chunk(reading *r, kbn_cursor bytes, kbn_series *series) {
    const kbn_history_query *query = r->query;
    KBN_AUTO(kbn_series_free) kbn_series chunk = {0};
    if (!kbn_chunk_decode(bytes, &chunk)) {
        kbn_db_damaged(r->db, "a chunk of history cannot be read");
        return;
    }
    KBN_AUTO(kbn_series_free) kbn_series part = {0};
    kbn_series_append(&part, &chunk,
                      query->start_wall_ms -
                          (chunk.summarised && !r->continues_scan ? KBN_SUMMARY_STEP_MS - 1 : 0),
                      query->end_wall_ms);
    if (query->step_ms)
        kbn_series_summarise(&part, query->step_ms);
    size_t before = series->rows;
    kbn_series_append(series, &part, 0, KBN_NEVER);
    count_rows(r, series, before, false);
}

static void read_chunks(reading *r, int64_t link, kbn_series *series) {
    sqlite3_stmt *row =
        kbn_db_query(r->db,
                     "SELECT data FROM chunks WHERE link = ? AND summarised IN (0, 1) AND last_ms >= ?"
                     " AND first_ms <= ? ORDER BY chunk",
                     "iii", link, r->query->start_wall_ms, r->query->end_wall_ms);
    while (!r->too_large && kbn_db_row(r->db, row))
        read_chunk(r, kbn_db_bytes(row, 0), series);
}

static void read_sealed(reading *r) {
    const kbn_link_key *wanted = &r->query->link;
    sqlite3_stmt *row = kbn_db_query(r->db,
                                     "SELECT link, target, nullif(name, ''), kind FROM links WHERE source = "
                                     "? AND target = coalesce(?, target)",
                                     "tt", wanted->from, wanted->to);
    while (!r->too_large && kbn_db_row(r->db, row)) {
        kbn_link_key key = {.from = wanted->from,
                            .to = kbn_db_text(row, 1),
                            .name = kbn_db_text(row, 2),
                            .kind = sqlite3_column_int(row, 3) ? KBN_KIND_CLIENT : KBN_KIND_BROKER};
        if (is_wanted(r->query, &key))
            read_chunks(r, sqlite3_column_int64(row, 0), &kbn_histories_ensure_link(r->past, &key)->series);
    }
}

static void read_sample(void *context, const kbn_link_key *key, int64_t wall_ms,
                        const kbn_link_report *link) {
    reading *r = context;
    if (r->too_large || !is_wanted(r->query, key))
        return;
    kbn_series *series = &kbn_histories_ensure_link(r->past, key)->series;
    if (wall_ms >= r->query->start_wall_ms && wall_ms <= r->query->end_wall_ms) {
        kbn_series_add_sample(series, wall_ms, link);
        count_rows(r, series, series->rows - 1, false);
    }
}

static void read_report(void *context, const kbn_report_record *record) {
    kbn_report_record_visit(record, read_sample, context);
}

/* This succeeds even if the result is too large, which `too_large` then says. */
static bool read_history(kbn_store *store, reading *r, kbn_error *err) {
    const char *broker = r->query->link.from;
    /* The chain's end is read first, so whatever is sealed meanwhile is found in the chunks. */
    int64_t newest = kbn_chain_newest(store, broker);
    kbn_db own;
    r->db = store->read_only ? &store->db : &own;
    if (!store->read_only)
        open_for_reading(&own, store);
    read_sealed(r);
    if (!r->too_large)
        kbn_journal_walk(r->db, broker, newest, newest, read_report, r);
    r->db = NULL;
    if (store->read_only ? store->db.failed && !kbn_db_finish(&store->db, err) : !finish_reading(&own, err))
        return false;
    KBN_TABLE_EACH (kbn_link_history, link, r->past->links) {
        if (strcmp(link->key.from, broker) == 0) {
            kbn_series_sort(&link->series);
            count_rows(r, &link->series, link->series.rows, true);
        }
    }
    return true;
}

static bool refuse_size(kbn_error *err) {
    return kbn_fail(
        err, "that is more than %d samples or %d metrics; ask for a shorter time, or give a longer step",
        KBN_MAX_HISTORY_ROWS, KBN_MAX_HISTORY_COLUMNS);
}

static bool read_whole(kbn_store *store, const kbn_history_query *query, kbn_histories *past,
                       kbn_error *err) {
    reading r = {.query = query, .past = past};
    return read_history(store, &r, err) && (!r.too_large || refuse_size(err));
}

/* Adds what was stored between these two names to the links that the query names. */
static bool read_renamed(kbn_store *store, const kbn_history_query *query, const char *from, const char *to,
                         kbn_histories *past, kbn_error *err) {
    if (!*from || !to || !*to)
        return true;
    kbn_history_query former = *query;
    former.link.from = from;
    former.link.to = to;
    KBN_AUTO(kbn_histories_free) kbn_histories earlier = {0};
    if (!read_whole(store, &former, &earlier, err))
        return false;
    KBN_TABLE_EACH (kbn_link_history, link, earlier.links) {
        kbn_link_key key = {
            .from = query->link.from, .to = query->link.to, .name = link->key.name, .kind = link->key.kind};
        kbn_series *series = &kbn_histories_ensure_link(past, &key)->series;
        kbn_series_append(series, &link->series, 0, KBN_NEVER);
        if (query->step_ms)
            kbn_series_summarise(series, query->step_ms);
        else
            kbn_series_sort(series);
        if (series->rows > KBN_MAX_HISTORY_ROWS || series->columns.count > KBN_MAX_HISTORY_COLUMNS)
            return refuse_size(err);
    }
    return true;
}

bool kbn_store_read_history(kbn_store *store, const kbn_history_query *query, kbn_histories *past,
                            kbn_error *err) {
    return read_whole(store, query, past, err) &&
           read_renamed(store, query, query->former_from, query->link.to, past, err) &&
           read_renamed(store, query, query->link.from, query->former_to, past, err) &&
           read_renamed(store, query, query->former_from, query->former_to, past, err);
}

/* The window narrows until a part fits, and widens again where history is thin. */
bool kbn_store_scan_history(kbn_store *store, const kbn_history_query *query, kbn_histories_visitor *visit,
                            void *context, kbn_error *err) {
    int64_t grain_ms = KBN_MAX(query->step_ms, 1), end_ms = KBN_MIN(query->end_wall_ms, LATEST_WALL_MS);
    kbn_history_query window = *query;
    for (int64_t width_ms = end_ms - window.start_wall_ms + 1; window.start_wall_ms <= end_ms;) {
        KBN_AUTO(kbn_histories_free) kbn_histories past = {0};
        window.end_wall_ms =
            KBN_MIN(((window.start_wall_ms + width_ms - 1) / grain_ms + 1) * grain_ms - 1, end_ms);
        reading r = {
            .query = &window, .past = &past, .continues_scan = window.start_wall_ms > query->start_wall_ms};
        if (!read_history(store, &r, err))
            return false;
        if (r.too_large && width_ms == 1)
            return refuse_size(err);
        if (r.too_large) {
            /* What was read before it gave up shows roughly where the samples lie. */
            int64_t first_ms = KBN_MAX(window.start_wall_ms, r.first_wall_ms),
                    span_ms = r.last_wall_ms - first_ms;
            int64_t gap_ms = first_ms - window.start_wall_ms;
            width_ms =
                KBN_MAX(gap_ms > span_ms && gap_ms < width_ms ? gap_ms : KBN_MIN(span_ms, width_ms) / 2, 1);
            continue;
        }
        if (!visit(context, &past))
            break;
        window.start_wall_ms = window.end_wall_ms + 1;
        width_ms = r.rows < KBN_MAX_HISTORY_ROWS / 3 ? KBN_MIN(2 * width_ms, LATEST_WALL_MS) : width_ms;
    }
    return true;
}

bool kbn_store_list_sites(kbn_store *store, kbn_strings *sites, kbn_error *err) {
    /* The chains are read first, so a site that is sealed meanwhile is found in the rollups. */
    pthread_mutex_lock(&store->chains_lock);
    KBN_TABLE_EACH (kbn_chain, chain, store->chains)
        kbn_strings_add(sites, chain->broker);
    pthread_mutex_unlock(&store->chains_lock);
    kbn_db db;
    open_for_reading(&db, store);
    bool is_converting = kbn_db_fact(&db, KBN_FACT_UNCONVERTED) != 0;
    for (const char *before = "";; before = sites->items[sites->count - 1]) {
        sqlite3_stmt *row =
            kbn_db_query(&db, "SELECT site FROM rollups WHERE site > ? ORDER BY site LIMIT 1", "t", before);
        if (!kbn_db_row(&db, row))
            break;
        kbn_strings_add(sites, kbn_db_text(row, 0));
    }
    return finish_reading(&db, err) &&
           (!is_converting ||
            kbn_fail_as(
                err, KBN_FAULT_UNAVAILABLE,
                "the history of the earlier release is still being converted; try again in a minute"));
}

static void roll_up_report(void *builder, const kbn_report_record *record) {
    kbn_rollup_builder_add(builder, record->sample_wall_ms, &record->report);
}

bool kbn_store_read_rollups(kbn_store *store, const char *site, kbn_time_range range,
                            kbn_rollup_visitor *visit, void *context, kbn_error *err) {
    int64_t newest = kbn_chain_newest(store, site);
    kbn_db db;
    open_for_reading(&db, store);
    kbn_rollups_read(&db, site, range, visit, context);
    kbn_rollup_builder builder = {.visit = visit, .context = context};
    kbn_journal_walk(&db, site, newest, newest, roll_up_report, &builder);
    kbn_rollup_builder_finish(&builder);
    return finish_reading(&db, err);
}

bool kbn_store_read_events(kbn_store *store, uint64_t before, kbn_event_visitor *visit, void *context,
                           kbn_error *err) {
    kbn_db db;
    open_for_reading(&db, store);
    sqlite3_stmt *row = kbn_db_query(&db, "SELECT data FROM events WHERE number < ? ORDER BY number DESC",
                                     "i", (int64_t)KBN_MIN(before, INT64_MAX));
    for (kbn_event event; kbn_db_row(&db, row);) {
        if (!kbn_event_decode(kbn_db_bytes(row, 0), &event))
            kbn_db_damaged(&db, "an event cannot be read");
        else if (!visit(context, &event))
            break;
    }
    return finish_reading(&db, err);
}
