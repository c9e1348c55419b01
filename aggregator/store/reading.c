/* History and events, each read on a connection of its own, from one consistent state. */
#include <string.h>

#include "kbn/base/text.h"
#include "store/chunk.h"
#include "store/tables.h"

typedef struct {
    kbn_db db;
    const kbn_history_query *query;
    kbn_past *past;
    size_t rows;
    bool too_large;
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
    return !query->link.to || kbn_link_key_compare(&query->link, key) == 0;
}

/* Counts the rows that a series has gained. With a step, merging them may make room. */
static void account(reading *r, kbn_series *series, size_t rows_before, bool finished) {
    if (r->query->step_ms && (finished || r->rows + series->rows - rows_before > KBN_MAX_HISTORY_ROWS))
        kbn_series_summarise(series, r->query->step_ms);
    r->rows = r->rows - rows_before + series->rows;
    r->too_large |= r->rows > KBN_MAX_HISTORY_ROWS || series->columns.count > KBN_MAX_HISTORY_COLUMNS;
}

static void read_chunk(reading *r, kbn_cursor bytes, kbn_series *series) {
    const kbn_history_query *query = r->query;
    KBN_AUTO(kbn_series_free) kbn_series chunk = {0};
    if (!kbn_chunk_decode(bytes, &chunk)) {
        kbn_db_damaged(&r->db, "a chunk of history cannot be read");
        return;
    }
    KBN_AUTO(kbn_series_free) kbn_series part = {0};
    kbn_series_append(&part, &chunk, query->start_wall_ms - (chunk.summarised ? KBN_SUMMARY_STEP_MS - 1 : 0),
                      query->end_wall_ms);
    if (query->step_ms)
        kbn_series_summarise(&part, query->step_ms);
    size_t before = series->rows;
    kbn_series_append(series, &part, 0, KBN_NEVER);
    account(r, series, before, false);
}

static void read_chunks(reading *r, int64_t link, kbn_series *series) {
    sqlite3_stmt *row =
        kbn_db_query(&r->db,
                     "SELECT data FROM chunks WHERE link = ? AND summarised IN (0, 1) AND last_ms >= ?"
                     " AND first_ms <= ? ORDER BY chunk",
                     "iii", link, r->query->start_wall_ms, r->query->end_wall_ms);
    while (!r->too_large && kbn_db_row(&r->db, row))
        read_chunk(r, kbn_db_bytes(row, 0), series);
}

static void read_sealed(reading *r) {
    const kbn_link_key *wanted = &r->query->link;
    sqlite3_stmt *row = kbn_db_query(&r->db,
                                     "SELECT link, target, nullif(name, ''), kind FROM links WHERE source = "
                                     "? AND target = coalesce(?, target)",
                                     "tt", wanted->from, wanted->to);
    while (!r->too_large && kbn_db_row(&r->db, row)) {
        kbn_link_key key = {wanted->from, kbn_db_text(row, 1), kbn_db_text(row, 2),
                            sqlite3_column_int(row, 3) ? KBN_KIND_CLIENT : KBN_KIND_BROKER};
        if (is_wanted(r->query, &key))
            read_chunks(r, sqlite3_column_int64(row, 0), &kbn_past_need_link(r->past, &key)->series);
    }
}

static void read_sample(void *context, const kbn_link_key *key, int64_t wall_ms,
                        const kbn_link_report *link) {
    reading *r = context;
    if (r->too_large || !is_wanted(r->query, key))
        return;
    kbn_series *series = &kbn_past_need_link(r->past, key)->series;
    if (wall_ms >= r->query->start_wall_ms && wall_ms <= r->query->end_wall_ms) {
        kbn_series_add_sample(series, wall_ms, link);
        account(r, series, series->rows - 1, false);
    }
}

bool kbn_store_read_history(kbn_store *store, const kbn_history_query *query, kbn_past *past,
                            kbn_error *err) {
    reading r = {.query = query, .past = past};
    /* Taken first: whatever is sealed meanwhile is then found in the chunks. */
    int64_t newest = kbn_chain_newest(store, query->link.from);
    open_for_reading(&r.db, store);
    read_sealed(&r);
    kbn_journal_walk(&r.db, query->link.from, newest, newest, read_sample, &r);
    if (!finish_reading(&r.db, err))
        return false;
    if (r.too_large)
        return kbn_fail(
            err, "that is more than %d samples or %d metrics; ask for a shorter time, or give a longer step",
            KBN_MAX_HISTORY_ROWS, KBN_MAX_HISTORY_COLUMNS);
    KBN_TABLE_EACH (kbn_link_past, link, past->links) {
        if (strcmp(link->key.from, query->link.from) == 0) {
            kbn_series_sort(&link->series);
            account(&r, &link->series, link->series.rows, true);
        }
    }
    return true;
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
