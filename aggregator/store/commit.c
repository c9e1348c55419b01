/* Writes a batch of records, and perhaps a checkpoint, in one transaction. */
#include <assert.h>

#include "incidents/record.h"
#include "store/journal.h"

/* SQLite copies a row while it writes it, so a checkpoint is split into rows of this size. */
enum { CHECKPOINT_PART_BYTES = 256 << 10 };

typedef KBN_ARRAY(kbn_chain *) chain_list;

static void write_journal_row(kbn_store *store, kbn_record_kind kind, kbn_cursor content,
                              chain_list *extended) {
    int64_t row = ++store->last_row, previous = 0;
    size_t size = (size_t)(content.end - content.at);
    kbn_report_record record;
    if (kind == KBN_RECORD_REPORT && kbn_report_record_decode(content, NULL, &record)) {
        kbn_chain *chain;
        previous = kbn_chain_extend(store, record.report.broker, row, &chain);
        assert(previous < row); /* A walk along a chain ends because its rows fall. */
        KBN_APPEND(*extended, chain);
        kbn_store_count_report(store, &record, size, true);
    } else {
        store->status.unsealed_bytes += (int64_t)size;
    }
    kbn_db_run(&store->db, "INSERT INTO journal VALUES (?, ?, ?, ?)", "iiib", row, (int64_t)kind, previous,
               content);
}

/* The rows stay in the order in which the incidents opened. */
static void write_incident(kbn_db *db, kbn_cursor record) {
    kbn_uuid id;
    bool is_kept = kbn_incident_record_id(record, &id);
    kbn_cursor key = kbn_cursor_over(&id, sizeof id);
    if (is_kept)
        kbn_db_run(db, "INSERT INTO incidents VALUES (?1, ?2) ON CONFLICT DO UPDATE SET data = ?2", "bb", key,
                   record);
    else
        kbn_db_run(db, "DELETE FROM incidents WHERE id = ?", "b", key);
}

static void write_record(kbn_store *store, kbn_record_kind kind, kbn_cursor content, chain_list *extended) {
    kbn_db *db = &store->db;
    kbn_event event;
    kbn_setting setting;
    if (kind == KBN_RECORD_EVENT && kbn_event_decode(content, &event)) {
        kbn_db_run(db, "INSERT INTO events VALUES (?, ?, ?)", "iib", (int64_t)event.number, event.wall_ms,
                   content);
        store->event_bytes += content.end - content.at;
        /* Events after the checkpoint cannot be dropped, so they too count toward the next checkpoint. */
        store->status.unsealed_bytes += content.end - content.at;
    } else if (kind == KBN_RECORD_SETTING && kbn_setting_decode(content, &setting)) {
        kbn_db_run(
            db,
            "INSERT INTO settings VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET removed = ?3, data = ?4",
            "ttib", setting.kind, setting.key, (int64_t)!setting.value, content);
    } else if (kind == KBN_RECORD_INCIDENT) {
        write_incident(db, content);
    } else if (kind == KBN_RECORD_PURGE) {
        kbn_db_run(db, "DELETE FROM settings WHERE removed", "");
    } else {
        write_journal_row(store, kind, content, extended);
    }
}

static void write_checkpoint(kbn_store *store, const kbn_store_batch *batch) {
    kbn_db *db = &store->db;
    const kbn_buffer *whole = &batch->checkpoint;
    kbn_db_run(db, "DELETE FROM checkpoint", "");
    for (size_t at = 0; at < whole->size; at += CHECKPOINT_PART_BYTES)
        kbn_db_run(db, "INSERT INTO checkpoint (data) VALUES (?)", "b",
                   kbn_cursor_over(whole->data + at, KBN_MIN(whole->size - at, CHECKPOINT_PART_BYTES)));
    kbn_db_set_fact(db, KBN_FACT_CHECKPOINT, store->last_row);
    kbn_db_set_fact(db, KBN_FACT_CHECKPOINT_EVENT,
                    kbn_db_number(db, 0, "SELECT max(number) FROM events", ""));
    if (batch->seal) {
        kbn_db_set_fact(db, KBN_FACT_TO_SEAL, store->last_row);
        store->last_sealed_bytes = store->status.unsealed_bytes;
        store->status.unsealed_bytes = store->status.unsealed_samples = 0;
    }
}

bool kbn_store_commit(kbn_store *store, const kbn_store_batch *batch, kbn_error *err) {
    assert(batch->checkpoint.size || !batch->seal); /* Sealed reports can no longer be replayed. */
    int64_t last_row = store->last_row, event_bytes = store->event_bytes;
    kbn_store_status status = store->status;
    chain_list extended = {0};
    kbn_store_begin(store, true);
    kbn_cursor records = kbn_cursor_of(&batch->records), content;
    for (kbn_record_kind kind; kbn_record_next(&records, &kind, &content);)
        write_record(store, kind, content, &extended);
    if (batch->checkpoint.size)
        write_checkpoint(store, batch);
    if (batch->has_catalog)
        kbn_db_run(&store->db, "REPLACE INTO catalog (rowid, data) VALUES (1, ?)", "b",
                   kbn_cursor_of(&batch->catalog));
    bool stored = kbn_db_finish(&store->db, err);
    pthread_mutex_lock(&store->chains_lock);
    KBN_EACH (chain, extended) {
        assert((*chain)->stored <= (*chain)->written);
        if (stored)
            (*chain)->stored = (*chain)->written;
        else
            (*chain)->written = (*chain)->stored;
    }
    pthread_mutex_unlock(&store->chains_lock);
    free(extended.items);
    if (!stored) {
        store->last_row = last_row;
        store->event_bytes = event_bytes;
        store->status = status;
        /* If the disk is full, emptying the write-ahead log may make room. */
        sqlite3_wal_checkpoint_v2(store->db.handle, NULL, SQLITE_CHECKPOINT_PASSIVE, NULL, NULL);
    }
    return stored;
}
