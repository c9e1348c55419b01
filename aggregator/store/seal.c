#include "store/seal.h"

#include <string.h>

#include "availability/rollup_builder.h"
#include "store/chunk.h"
#include "store/journal.h"
#include "store/rollups.h"

enum { ROWS_PER_DELETE = 256 };

void kbn_chunks_write(kbn_db *db, int64_t link, kbn_series *series) {
    kbn_series_sort(series);
    KBN_AUTO_BUFFER chunk = {0};
    for (size_t first = 0; first < series->rows; first += KBN_MAX_CHUNK_ROWS) {
        size_t rows = KBN_MIN(series->rows - first, KBN_MAX_CHUNK_ROWS);
        kbn_buffer_truncate(&chunk, 0);
        kbn_chunk_encode(series, first, rows, &chunk);
        int64_t last_ms =
            series->wall_ms[first + rows - 1] + (series->summarised ? KBN_SUMMARY_STEP_MS - 1 : 0);
        kbn_db_run(db, "INSERT INTO chunks VALUES (NULL, ?, ?, ?, ?, ?)", "iiiib", link,
                   (int64_t)series->summarised, series->wall_ms[first], last_ms, kbn_cursor_of(&chunk));
        if (series->summarised)
            kbn_db_set_fact(db, KBN_FACT_SUMMARY_BYTES,
                            kbn_db_fact(db, KBN_FACT_SUMMARY_BYTES) + (int64_t)chunk.size);
    }
}

static int64_t link_number(kbn_db *db, const kbn_link_key *key) {
    const char *name = key->name ? key->name : "";
    int64_t link = kbn_db_number(
        db, 0, "SELECT link FROM links WHERE source = ? AND target = ? AND name = ? AND kind = ?", "ttti",
        key->from, key->to, name, (int64_t)key->kind);
    if (link)
        return link;
    kbn_db_run(db, "INSERT INTO links VALUES (NULL, ?, ?, ?, ?)", "ttti", key->from, key->to, name,
               (int64_t)key->kind);
    return sqlite3_last_insert_rowid(db->handle);
}

typedef struct {
    kbn_db *db;
    const char *broker;
    kbn_histories past;
    kbn_rollup_builder rollups;
} sealing;

static void flush(kbn_db *db, kbn_link_history *link) {
    kbn_chunks_write(db, link_number(db, &link->key), &link->series);
    kbn_series_free(&link->series);
}

static void add_sample(void *context, const kbn_link_key *key, int64_t wall_ms,
                       const kbn_link_report *sample) {
    sealing *s = context;
    kbn_link_history *link = kbn_histories_ensure_link(&s->past, key);
    if (link->series.rows == KBN_MAX_CHUNK_ROWS || link->series.columns.count > KBN_MAX_HISTORY_COLUMNS / 2)
        flush(s->db, link);
    kbn_series_add_sample(&link->series, wall_ms, sample);
}

static void add_report(void *context, const kbn_report_record *record) {
    sealing *s = context;
    kbn_report_record_visit(record, add_sample, s);
    kbn_rollup_builder_add(&s->rollups, record->sample_wall_ms, &record->report);
}

static void write_rollup(void *context, const kbn_rollup *rollup) {
    const sealing *s = context;
    kbn_rollups_write(s->db, s->broker, rollup);
}

static void seal_broker(kbn_store *store, const char *broker, int64_t last) {
    sealing s = {.db = &store->db, .broker = broker, .rollups = {.visit = write_rollup, .context = &s}};
    kbn_journal_walk(s.db, broker, kbn_chain_newest(store, broker), last, add_report, &s);
    kbn_rollup_builder_finish(&s.rollups);
    KBN_TABLE_EACH (kbn_link_history, link, s.past.links)
        flush(s.db, link);
    kbn_histories_free(&s.past);
    kbn_db_run(s.db, "REPLACE INTO facts VALUES ('sealing_broker', ?)", "t", broker);
}

static int by_name_reversed(const void *left, const void *right) {
    return strcmp(*(char *const *)right, *(char *const *)left);
}

static void list_unsealed(kbn_store *store, int64_t last) {
    KBN_TABLE_EACH (kbn_chain, chain, store->chains)
        if (kbn_journal_sealed_row(&store->db, chain->broker) < last)
            kbn_strings_add(&store->to_seal, chain->broker);
    KBN_SORT(store->to_seal, by_name_reversed);
}

static void continue_sealing(kbn_store *store, int64_t last) {
    if (store->to_seal.count == 0)
        list_unsealed(store, last);
    if (store->to_seal.count) {
        KBN_AUTO_FREE char *broker = store->to_seal.items[--store->to_seal.count];
        seal_broker(store, broker, last);
    }
    if (store->to_seal.count == 0) {
        kbn_db_set_fact(&store->db, KBN_FACT_SEALED, last);
        kbn_db_run(&store->db, "DELETE FROM facts WHERE name = 'sealing_broker'", "");
        store->journal_since_wall_ms = KBN_NEVER;
    }
}

bool kbn_seal_step(kbn_store *store) {
    kbn_db *db = &store->db;
    int64_t sealed = kbn_db_fact(db, KBN_FACT_SEALED), sealing_row = kbn_db_fact(db, KBN_FACT_SEALING);
    if (sealing_row > sealed) {
        continue_sealing(store, sealing_row);
        return true;
    }
    int64_t oldest = kbn_db_number(db, INT64_MAX, "SELECT min(row) FROM journal", "");
    if (oldest <= sealed)
        kbn_db_run(db, "DELETE FROM journal WHERE row <= ?", "i", KBN_MIN(oldest + ROWS_PER_DELETE, sealed));
    return oldest <= sealed;
}

bool kbn_seal_begin(kbn_store *store) {
    int64_t wanted = kbn_db_fact(&store->db, KBN_FACT_TO_SEAL);
    if (wanted <= kbn_db_fact(&store->db, KBN_FACT_SEALED))
        return false;
    kbn_db_set_fact(&store->db, KBN_FACT_SEALING, wanted);
    return true;
}
