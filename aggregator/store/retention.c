#include "store/retention.h"

#include "store/chunk.h"
#include "store/conversion.h"
#include "store/format.h"
#include "store/journal.h"
#include "store/rollups.h"
#include "store/seal.h"

enum { MAX_JOURNAL_BYTES = 256 << 20, MAX_EVENT_BYTES = 256 << 20, MAX_LOG_PAGES = 1000 };
enum { CHUNKS_PER_SUMMARY = 256, EVENTS_PER_DELETE = 64, PAGES_PER_VACUUM = 64 };
/* Samples expire in batches of up to this long, so that a summary's chunk has many rows. */
enum { MAX_BATCH_MS = 6 * 3600 * 1000 };

int64_t kbn_store_max_journal_bytes(const kbn_store_retention *retention) {
    return KBN_MIN(retention->max_bytes / 12, MAX_JOURNAL_BYTES);
}

static int64_t file_bytes(kbn_db *db) {
    return kbn_db_number(db, 0, "PRAGMA page_count", "") * KBN_STORE_PAGE_BYTES;
}

static int64_t free_bytes(kbn_db *db) {
    return kbn_db_number(db, 0, "PRAGMA freelist_count", "") * KBN_STORE_PAGE_BYTES;
}

static int64_t oldest_end(kbn_db *db, bool summarised) {
    return kbn_db_number(db, KBN_NEVER, "SELECT min(last_ms) FROM chunks WHERE summarised = ?", "i",
                         (int64_t)summarised);
}

static int64_t oldest_start(kbn_db *db, bool summarised) {
    return kbn_db_number(db, KBN_NEVER,
                         "SELECT first_ms FROM chunks WHERE summarised = ? ORDER BY last_ms LIMIT 1", "i",
                         (int64_t)summarised);
}

void kbn_store_update_reach(kbn_store *store) {
    kbn_db *db = &store->db;
    int64_t samples = oldest_start(db, false), summaries = oldest_start(db, true);
    samples = KBN_MIN(samples, store->journal_since_wall_ms);
    store->status.reach = (kbn_history_reach){.since_wall_ms = KBN_MIN(samples, summaries),
                                              .samples_since_wall_ms = samples,
                                              .bytes = file_bytes(db)};
}

static void summarise_oldest(kbn_db *db, int64_t before_ms) {
    int64_t link =
        kbn_db_number(db, 0, "SELECT link FROM chunks WHERE summarised = 0 ORDER BY last_ms LIMIT 1", "");
    KBN_AUTO(kbn_series_free) kbn_series summary = {0};
    KBN_ARRAY(int64_t) used = {0};
    sqlite3_stmt *row = kbn_db_query(
        db,
        "SELECT chunk, data FROM chunks WHERE link = ? AND summarised = 0 AND last_ms < ? ORDER BY last_ms",
        "ii", link, before_ms);
    while (used.count < CHUNKS_PER_SUMMARY && summary.columns.count <= KBN_MAX_HISTORY_COLUMNS / 2 &&
           kbn_db_row(db, row)) {
        KBN_AUTO(kbn_series_free) kbn_series chunk = {0};
        KBN_APPEND(used, sqlite3_column_int64(row, 0));
        /* A chunk that cannot be read has expired too, so it is deleted without a summary. */
        if (kbn_chunk_decode(kbn_db_bytes(row, 1), &chunk)) {
            kbn_series_summarise(&chunk, KBN_SUMMARY_STEP_MS);
            kbn_series_append(&summary, &chunk, 0, KBN_NEVER);
        }
    }
    sqlite3_reset(row);
    KBN_EACH (chunk, used)
        kbn_db_run(db, "DELETE FROM chunks WHERE chunk = ?", "i", *chunk);
    free(used.items);
    kbn_series_summarise(&summary, KBN_SUMMARY_STEP_MS);
    kbn_chunks_write(db, link, &summary);
}

static bool drop_oldest_summary(kbn_db *db) {
    sqlite3_stmt *row = kbn_db_query(
        db, "SELECT chunk, link, length(data) FROM chunks WHERE summarised = 1 ORDER BY last_ms LIMIT 1", "");
    if (!kbn_db_row(db, row))
        return false;
    int64_t chunk = sqlite3_column_int64(row, 0), link = sqlite3_column_int64(row, 1);
    int64_t bytes = sqlite3_column_int64(row, 2);
    sqlite3_reset(row);
    kbn_db_run(db, "DELETE FROM chunks WHERE chunk = ?", "i", chunk);
    kbn_db_run(db, "DELETE FROM links WHERE link = ?1 AND NOT EXISTS (SELECT 1 FROM chunks WHERE link = ?1)",
               "i", link);
    kbn_db_set_fact(db, KBN_FACT_SUMMARY_BYTES, kbn_db_fact(db, KBN_FACT_SUMMARY_BYTES) - bytes);
    return true;
}

/* Rollups stay for as long as the summaries of their time do. */
static bool drop_oldest_rollup(kbn_db *db, int64_t before_ms) {
    int64_t summaries_ms = oldest_start(db, true);
    return kbn_rollups_drop_oldest(db, KBN_MIN(before_ms, summaries_ms));
}

/* The oldest samples go first, and leave their summaries until those fill half of the room. */
static bool make_room(kbn_store *store, int64_t room_bytes) {
    kbn_db *db = &store->db;
    if (file_bytes(db) - free_bytes(db) <= room_bytes)
        return false;
    int64_t oldest = oldest_end(db, false);
    if (oldest == KBN_NEVER || kbn_db_fact(db, KBN_FACT_SUMMARY_BYTES) > room_bytes / 2)
        return drop_oldest_rollup(db, KBN_NEVER) || drop_oldest_summary(db);
    int64_t newest = kbn_db_number(db, oldest, "SELECT max(last_ms) FROM chunks WHERE summarised = 0", "");
    store->evict_before_wall_ms = oldest + KBN_MIN((newest - oldest) / 8, MAX_BATCH_MS) + 1;
    return true;
}

static bool drop_events(kbn_store *store, const kbn_store_retention *retention, int64_t wall_ms) {
    kbn_db *db = &store->db;
    bool over_limit = store->event_bytes > KBN_MIN(retention->max_bytes / 8, MAX_EVENT_BYTES);
    /* The checkpoint's last event stays, so that the numbers go on from it. */
    sqlite3_stmt *row =
        kbn_db_query(db,
                     "DELETE FROM events WHERE number < min(?, (SELECT min(number) FROM events) + ?) AND "
                     "wall_ms < ? RETURNING length(data)",
                     "iii", kbn_db_fact(db, KBN_FACT_CHECKPOINT_EVENT), (int64_t)EVENTS_PER_DELETE,
                     over_limit ? KBN_NEVER : wall_ms - retention->keep_summaries_ms);
    int64_t before = store->event_bytes;
    while (kbn_db_row(db, row))
        store->event_bytes -= sqlite3_column_int64(row, 0);
    return store->event_bytes != before;
}

static bool shrink(kbn_store *store, const kbn_store_retention *retention, bool thorough) {
    kbn_db *db = &store->db;
    bool large = file_bytes(db) > retention->max_bytes / 8 * 7;
    if (free_bytes(db) <= (thorough || large ? 0 : 2 * store->last_sealed_bytes))
        return false;
    kbn_db_script(db, "PRAGMA incremental_vacuum(%d)", PAGES_PER_VACUUM);
    return true;
}

static bool retention_step(kbn_store *store, const kbn_store_retention *retention, int64_t wall_ms) {
    kbn_db *db = &store->db;
    int64_t batch_ms = KBN_MIN(retention->keep_samples_ms / 8, MAX_BATCH_MS);
    int64_t before_ms = (wall_ms - retention->keep_samples_ms) / batch_ms * batch_ms;
    before_ms = KBN_MAX(before_ms, store->evict_before_wall_ms);
    if (oldest_end(db, false) < before_ms) {
        summarise_oldest(db, before_ms);
        return true;
    }
    store->evict_before_wall_ms = 0;
    if (oldest_end(db, true) < wall_ms - retention->keep_summaries_ms)
        return drop_oldest_summary(db);
    if (drop_oldest_rollup(db, wall_ms - KBN_MAX(retention->keep_summaries_ms, retention->keep_samples_ms)))
        return true;
    /* The rest of the limit is for the journal and SQLite's log. */
    int64_t room_bytes = retention->max_bytes - 4 * kbn_store_max_journal_bytes(retention);
    return drop_events(store, retention, wall_ms) || make_room(store, room_bytes);
}

static void limit_log(kbn_store *store, const kbn_store_retention *retention) {
    int64_t pages = KBN_MIN(retention->max_bytes / 32 / KBN_STORE_PAGE_BYTES, MAX_LOG_PAGES);
    if (pages != store->log_pages)
        kbn_db_script(&store->db, "PRAGMA wal_autocheckpoint = %d; PRAGMA journal_size_limit = %d",
                      (int)pages, (int)pages * 2 * KBN_STORE_PAGE_BYTES);
    store->log_pages = pages;
}

static void forget_sealed_chains(kbn_store *store, int64_t sealed) {
    pthread_mutex_lock(&store->chains_lock);
    KBN_TABLE_EACH (kbn_chain, chain, store->chains)
        if (chain->stored <= sealed)
            free(kbn_table_remove_text(&store->chains, chain->broker));
    pthread_mutex_unlock(&store->chains_lock);
}

bool kbn_store_maintain(kbn_store *store, const kbn_store_retention *retention, int64_t wall_ms,
                        int64_t budget_ms, bool thorough, bool *more, kbn_error *err) {
    kbn_db *db = &store->db;
    int64_t end_ms = kbn_steady_ms() + budget_ms, event_bytes = store->event_bytes;
    limit_log(store, retention);
    /* Should a crash undo this, it is simply done again. */
    kbn_store_begin(store, false);
    int64_t sealed_before = kbn_db_fact(db, KBN_FACT_SEALED);
    do {
        /* Retention has its turn between sealings, so that a flood of reports cannot starve it. It waits for
         * the conversion, which sealing does not. */
        if (kbn_db_fact(db, KBN_FACT_UNCONVERTED))
            *more = kbn_seal_step(store) || kbn_seal_begin(store) || kbn_conversion_step(db);
        else
            *more = kbn_seal_step(store) || retention_step(store, retention, wall_ms) ||
                    kbn_seal_begin(store) || shrink(store, retention, thorough);
    } while (*more && !db->failed && kbn_steady_ms() < end_ms);
    int64_t sealed = kbn_db_fact(db, KBN_FACT_SEALED);
    kbn_store_update_reach(store);
    if (!kbn_db_finish(db, err)) {
        kbn_strings_free(&store->to_seal);
        store->event_bytes = event_bytes;
        return false;
    }
    if (sealed != sealed_before)
        forget_sealed_chains(store, sealed);
    return true;
}
