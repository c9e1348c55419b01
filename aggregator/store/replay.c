#include "store/replay.h"

#include "store/conversion.h"
#include "store/format.h"
#include "store/journal.h"
#include "store/retention.h"

enum { MAX_REPLAYED_EVENTS = 100000 };
/* A small store is converted before it is used, and maintenance does the rest of a large one. */
enum { FIRST_CONVERSION_STEPS = 32 };

typedef struct {
    kbn_store *store;
    kbn_record_reader *read;
    void *context;
} replay;

static void replay_record(replay *r, kbn_record_kind kind, kbn_cursor content, const char *what) {
    if (!r->store->db.failed && (kind >= KBN_RECORD_KIND_COUNT || !r->read(r->context, kind, content)))
        kbn_db_damaged(&r->store->db, what);
}

static void replay_checkpoint(replay *r) {
    kbn_db *db = &r->store->db;
    KBN_AUTO_BUFFER whole = {0};
    for (sqlite3_stmt *row = kbn_db_query(db, "SELECT data FROM checkpoint ORDER BY part", "");
         kbn_db_row(db, row);) {
        kbn_cursor part = kbn_db_bytes(row, 0);
        kbn_buffer_add(&whole, part.at, (size_t)(part.end - part.at));
    }
    if (whole.size)
        replay_record(r, KBN_RECORD_CHECKPOINT, kbn_cursor_of(&whole), "its checkpoint cannot be read");
}

static void replay_incidents(replay *r) {
    kbn_db *db = &r->store->db;
    for (sqlite3_stmt *row = kbn_db_query(db, "SELECT data FROM incidents ORDER BY rowid", "");
         kbn_db_row(db, row);)
        replay_record(r, KBN_RECORD_INCIDENT, kbn_db_bytes(row, 0), "an incident cannot be read");
}

void kbn_store_read_journal(kbn_store *store, kbn_record_reader *read, void *context) {
    kbn_db *db = &store->db;
    int64_t checkpoint = kbn_db_fact(db, KBN_FACT_CHECKPOINT);
    store->last_row = checkpoint;
    int64_t to_seal = kbn_db_fact(db, KBN_FACT_TO_SEAL);
    sqlite3_stmt *entry = kbn_db_query(db, "SELECT row, kind, data FROM journal WHERE row > ? ORDER BY row",
                                       "i", kbn_db_fact(db, KBN_FACT_SEALED));
    while (kbn_db_row(db, entry)) {
        int64_t row = sqlite3_column_int64(entry, 0);
        store->last_row = row;
        kbn_record_kind kind = (kbn_record_kind)sqlite3_column_int(entry, 1);
        kbn_cursor content = kbn_db_bytes(entry, 2);
        kbn_report_record record;
        if (kind == KBN_RECORD_REPORT && kbn_report_record_decode(content, NULL, &record)) {
            kbn_chain *chain;
            kbn_chain_extend(store, record.report.broker, row, &chain);
            chain->stored = row;
            kbn_store_count_report(store, &record, (size_t)(content.end - content.at), row > to_seal);
        }
        if (read && row > checkpoint)
            replay_record(&(replay){.store = store, .read = read, .context = context}, kind, content,
                          "its journal cannot be read");
    }
    store->last_row = KBN_MAX(store->last_row, checkpoint);
}

bool kbn_store_replay(kbn_store *store, kbn_record_reader *read, void *context, kbn_error *err) {
    kbn_db *db = &store->db;
    replay r = {.store = store, .read = read, .context = context};
    replay_checkpoint(&r);
    for (sqlite3_stmt *row = kbn_db_query(db, "SELECT data FROM settings ORDER BY rowid", "");
         kbn_db_row(db, row);)
        replay_record(&r, KBN_RECORD_SETTING, kbn_db_bytes(row, 0), "a setting cannot be read");
    if (!kbn_store_has_first_format(db))
        replay_incidents(&r);
    kbn_store_read_journal(store, read, context);
    int64_t newest = kbn_db_number(db, 0, "SELECT max(number) FROM events", "");
    sqlite3_stmt *event =
        kbn_db_query(db, "SELECT data FROM events WHERE number > ? ORDER BY number", "i",
                     KBN_MIN(newest - MAX_REPLAYED_EVENTS, kbn_db_fact(db, KBN_FACT_CHECKPOINT_EVENT)));
    while (kbn_db_row(db, event))
        replay_record(&r, KBN_RECORD_EVENT, kbn_db_bytes(event, 0), "an event cannot be read");
    store->event_bytes = kbn_db_number(db, 0, "SELECT sum(length(data)) FROM events", "");
    kbn_store_read_catalog(store);
    /* The format changes only now, when the store has proved sound. */
    kbn_store_begin(store, true);
    kbn_store_upgrade(db);
    for (int step = 0; step < FIRST_CONVERSION_STEPS && kbn_conversion_step(db); step++)
        continue;
    kbn_store_update_reach(store);
    if (!kbn_db_finish(db, err))
        return false;
    sqlite3_db_config(db->handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);
    return true;
}
