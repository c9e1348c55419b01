/* Commits, and the chains of reports in the journal. */
#include <string.h>

#include "store/tables.h"

/* SQLite copies a row while it writes it. */
enum { CHECKPOINT_PART_BYTES = 256 << 10 };

int64_t kbn_chain_extend(kbn_store *store, const char *broker, int64_t row, kbn_chain **chain) {
    *chain = kbn_table_get_text(&store->chains, broker);
    if (!*chain) {
        size_t size = strlen(broker) + 1;
        *chain = kbn_alloc(1, sizeof **chain + size);
        memcpy((*chain)->broker, broker, size);
        pthread_mutex_lock(&store->chains_lock);
        kbn_table_put_text(&store->chains, broker, *chain);
        pthread_mutex_unlock(&store->chains_lock);
    }
    int64_t previous = (*chain)->written;
    (*chain)->written = row;
    return previous;
}

int64_t kbn_chain_newest(kbn_store *store, const char *broker) {
    pthread_mutex_lock(&store->chains_lock);
    const kbn_chain *chain = kbn_table_get_text(&store->chains, broker);
    int64_t row = chain ? chain->stored : 0;
    pthread_mutex_unlock(&store->chains_lock);
    return row;
}

void kbn_store_count_report(kbn_store *store, const kbn_report_record *record, size_t bytes, bool unsealed) {
    kbn_history_reach *reach = &store->status.reach;
    store->journal_since_wall_ms = KBN_MIN(store->journal_since_wall_ms, record->sample_wall_ms);
    reach->samples_since_wall_ms = KBN_MIN(reach->samples_since_wall_ms, record->sample_wall_ms);
    reach->since_wall_ms = KBN_MIN(reach->since_wall_ms, record->sample_wall_ms);
    store->status.unsealed_bytes += unsealed ? (int64_t)bytes : 0;
    store->status.unsealed_samples += unsealed ? (int64_t)record->report.link_count : 0;
}

typedef KBN_ARRAY(kbn_chain *) chain_list;

static void write_entry(kbn_store *store, kbn_record_kind kind, kbn_cursor content, chain_list *extended) {
    int64_t row = ++store->last_row, previous = 0;
    size_t size = (size_t)(content.end - content.at);
    kbn_report_record record;
    if (kind == KBN_RECORD_REPORT && kbn_report_record_decode(content, NULL, &record)) {
        kbn_chain *chain;
        previous = kbn_chain_extend(store, record.report.broker, row, &chain);
        KBN_APPEND(*extended, chain);
        kbn_store_count_report(store, &record, size, true);
    } else {
        store->status.unsealed_bytes += (int64_t)size;
    }
    kbn_db_run(&store->db, "INSERT INTO journal VALUES (?, ?, ?, ?)", "iiib", row, (int64_t)kind, previous,
               content);
}

static void write_record(kbn_store *store, kbn_record_kind kind, kbn_cursor content, chain_list *extended) {
    kbn_db *db = &store->db;
    kbn_event event;
    kbn_setting setting;
    if (kind == KBN_RECORD_EVENT && kbn_event_decode(content, &event)) {
        kbn_db_run(db, "INSERT INTO events VALUES (?, ?, ?)", "iib", (int64_t)event.number, event.wall_ms,
                   content);
        store->event_bytes += content.end - content.at;
        /* Events after the checkpoint must stay, so they too count toward the next. */
        store->status.unsealed_bytes += content.end - content.at;
    } else if (kind == KBN_RECORD_SETTING && kbn_setting_decode(content, &setting)) {
        kbn_db_run(
            db,
            "INSERT INTO settings VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET removed = ?3, data = ?4",
            "ttib", setting.kind, setting.key, (int64_t)!setting.value, content);
    } else if (kind == KBN_RECORD_PURGE) {
        kbn_db_run(db, "DELETE FROM settings WHERE removed", "");
    } else {
        write_entry(store, kind, content, extended);
    }
}

static void write_checkpoint(kbn_store *store, const kbn_store_batch *commit) {
    kbn_db *db = &store->db;
    const kbn_buffer *whole = &commit->checkpoint;
    kbn_db_run(db, "DELETE FROM checkpoint", "");
    for (size_t at = 0; at < whole->size; at += CHECKPOINT_PART_BYTES)
        kbn_db_run(db, "INSERT INTO checkpoint (data) VALUES (?)", "b",
                   kbn_cursor_over(whole->data + at, KBN_MIN(whole->size - at, CHECKPOINT_PART_BYTES)));
    kbn_db_set_fact(db, KBN_FACT_CHECKPOINT, store->last_row);
    kbn_db_set_fact(db, KBN_FACT_CHECKPOINT_EVENT,
                    kbn_db_number(db, 0, "SELECT max(number) FROM events", ""));
    if (commit->seal) {
        kbn_db_set_fact(db, KBN_FACT_TO_SEAL, store->last_row);
        store->last_sealed_bytes = store->status.unsealed_bytes;
        store->status.unsealed_bytes = store->status.unsealed_samples = 0;
    }
}

bool kbn_store_commit(kbn_store *store, const kbn_store_batch *commit, kbn_error *err) {
    int64_t last_row = store->last_row, event_bytes = store->event_bytes;
    kbn_store_status status = store->status;
    chain_list extended = {0};
    kbn_store_begin(store, true);
    kbn_cursor records = kbn_cursor_of(&commit->records), content;
    for (kbn_record_kind kind; kbn_record_next(&records, &kind, &content);)
        write_record(store, kind, content, &extended);
    if (commit->checkpoint.size)
        write_checkpoint(store, commit);
    bool stored = kbn_db_finish(&store->db, err);
    pthread_mutex_lock(&store->chains_lock);
    KBN_EACH (chain, extended)
        (*chain)->stored = (*chain)->written = stored ? (*chain)->written : (*chain)->stored;
    pthread_mutex_unlock(&store->chains_lock);
    free(extended.items);
    if (!stored) {
        store->last_row = last_row;
        store->event_bytes = event_bytes;
        store->status = status;
        /* Emptying the log may be just what makes room. */
        sqlite3_wal_checkpoint_v2(store->db.handle, NULL, SQLITE_CHECKPOINT_PASSIVE, NULL, NULL);
    }
    return stored;
}

int64_t kbn_journal_sealed_row(kbn_db *db, const char *broker) {
    bool passed =
        kbn_db_number(db, 0, "SELECT value >= ? FROM facts WHERE name = 'sealing_broker'", "t", broker);
    return kbn_db_fact(db, passed ? KBN_FACT_SEALING : KBN_FACT_SEALED);
}

void kbn_journal_walk(kbn_db *db, const char *broker, int64_t newest, int64_t last, kbn_sample_visitor *visit,
                      void *context) {
    KBN_ARRAY(int64_t) rows = {0};
    for (int64_t row = newest, sealed = kbn_journal_sealed_row(db, broker); row > sealed;
         row =
             kbn_db_number(db, 0, "SELECT previous FROM journal WHERE row = ?1 AND previous < ?1", "i", row))
        if (row <= last)
            KBN_APPEND(rows, row);
    while (rows.count) {
        KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
        kbn_report_record record;
        sqlite3_stmt *entry =
            kbn_db_query(db, "SELECT data FROM journal WHERE row = ?", "i", rows.items[--rows.count]);
        if (!kbn_db_row(db, entry) || !kbn_report_record_decode(kbn_db_bytes(entry, 0), &arena, &record)) {
            kbn_db_damaged(db, "its journal cannot be read");
            break;
        }
        for (size_t i = 0; i < record.report.link_count; i++) {
            kbn_link_key key = kbn_link_report_key(&record.report, &record.report.links[i]);
            visit(context, &key, record.sample_wall_ms, &record.report.links[i]);
        }
    }
    free(rows.items);
}
