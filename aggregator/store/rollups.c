#include "store/rollups.h"

#include "store/rollup_format.h"

/* A row is rewritten at each sealing, so an hour that has grown this large goes on in another row. */
enum { MAX_MERGED_BYTES = 256 << 10 };

static void count_bytes(kbn_db *db, int64_t bytes) {
    kbn_db_set_fact(db, KBN_FACT_SUMMARY_BYTES, kbn_db_fact(db, KBN_FACT_SUMMARY_BYTES) + bytes);
}

static bool has_full_report(const kbn_rollup *rollup) {
    KBN_EACH (run, rollup->reports)
        if (run->full_ms != KBN_NEVER)
            return true;
    return false;
}

void kbn_rollups_write(kbn_db *db, const char *site, const kbn_rollup *rollup) {
    KBN_AUTO(kbn_rollup_free) kbn_rollup merged = {.start_ms = rollup->start_ms};
    int64_t number = 0, old_bytes = 0;
    sqlite3_stmt *row = kbn_db_query(
        db, "SELECT rollup, data FROM rollups WHERE site = ? AND start_ms = ? ORDER BY rollup DESC LIMIT 1",
        "ti", site, rollup->start_ms);
    if (kbn_db_row(db, row)) {
        kbn_cursor old = kbn_db_bytes(row, 1);
        /* A damaged row is left for its readers to find, and must not stop the sealing. */
        if (kbn_cursor_left(old) <= MAX_MERGED_BYTES && kbn_rollup_decode(old, &merged)) {
            number = sqlite3_column_int64(row, 0);
            old_bytes = (int64_t)kbn_cursor_left(old);
        } else {
            kbn_rollup_free(&merged);
            merged.start_ms = rollup->start_ms;
        }
    }
    sqlite3_reset(row);
    kbn_rollup_merge(&merged, rollup);
    kbn_rollup_join(&merged);
    KBN_AUTO_BUFFER data = {0};
    kbn_rollup_encode(&merged, &data);
    int64_t full = has_full_report(&merged);
    if (number)
        kbn_db_run(db, "UPDATE rollups SET has_full = ?, data = ? WHERE rollup = ?", "ibi", full,
                   kbn_cursor_of(&data), number);
    else
        kbn_db_run(db, "INSERT INTO rollups VALUES (NULL, ?, ?, ?, ?)", "tiib", site, rollup->start_ms, full,
                   kbn_cursor_of(&data));
    count_bytes(db, (int64_t)data.size - old_bytes);
}

void kbn_rollups_read(kbn_db *db, const char *site, kbn_time_range range, kbn_rollup_visitor *visit,
                      void *context) {
    int64_t first_ms = kbn_db_number(
        db, 0, "SELECT start_ms FROM rollups WHERE site = ? AND start_ms <= ? AND has_full ORDER BY 1 DESC",
        "ti", site, range.start_ms - KBN_ROLLUP_MS);
    int64_t last_ms =
        kbn_db_number(db, KBN_NEVER, "SELECT min(start_ms) FROM rollups WHERE site = ? AND start_ms >= ?",
                      "ti", site, range.end_ms);
    sqlite3_stmt *row = kbn_db_query(
        db,
        "SELECT start_ms, data FROM rollups WHERE site = ? AND start_ms BETWEEN ? AND ? ORDER BY start_ms",
        "tii", site, first_ms, last_ms);
    while (kbn_db_row(db, row)) {
        KBN_AUTO(kbn_rollup_free) kbn_rollup rollup = {.start_ms = sqlite3_column_int64(row, 0)};
        if (kbn_rollup_decode(kbn_db_bytes(row, 1), &rollup))
            visit(context, &rollup);
        else
            kbn_db_damaged(db, "a rollup of history cannot be read");
    }
}

bool kbn_rollups_drop_oldest(kbn_db *db, int64_t before_ms) {
    sqlite3_stmt *row = kbn_db_query(
        db, "SELECT rollup, length(data) FROM rollups WHERE start_ms <= ? ORDER BY start_ms LIMIT 1", "i",
        before_ms - KBN_ROLLUP_MS);
    if (!kbn_db_row(db, row))
        return false;
    int64_t number = sqlite3_column_int64(row, 0), bytes = sqlite3_column_int64(row, 1);
    sqlite3_reset(row);
    kbn_db_run(db, "DELETE FROM rollups WHERE rollup = ?", "i", number);
    count_bytes(db, -bytes);
    return true;
}
