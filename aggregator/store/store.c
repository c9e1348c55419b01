/* Opening the store, and reading back what the engine needs. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kbn/base/file.h"
#include "kbn/base/random.h"
#include "store/tables.h"

enum { APPLICATION_ID = 0x4b424e41 }; /* "KBNA" */
/* A larger file would hold up the start. Its damage shows when it is read. */
enum { MAX_CHECKED_BYTES = 256 << 20 };
enum { MAX_REPLAYED_EVENTS = 100000 };

static const char schema[] =
    "CREATE TABLE facts (name TEXT PRIMARY KEY, value) WITHOUT ROWID;"
    "CREATE TABLE journal (row INTEGER PRIMARY KEY, kind INTEGER, previous INTEGER, data BLOB);"
    "CREATE TABLE checkpoint (part INTEGER PRIMARY KEY, data BLOB);"
    "CREATE TABLE events (number INTEGER PRIMARY KEY, wall_ms INTEGER, data BLOB);"
    "CREATE TABLE settings (kind TEXT, key TEXT, removed INTEGER, data BLOB, PRIMARY KEY (kind, key));"
    "CREATE TABLE links (link INTEGER PRIMARY KEY, source TEXT, target TEXT, name TEXT, kind INTEGER,"
    "                    UNIQUE (source, target, name, kind));"
    "CREATE TABLE chunks (chunk INTEGER PRIMARY KEY, link INTEGER, summarised INTEGER, first_ms INTEGER,"
    "                     last_ms INTEGER, data BLOB);"
    "CREATE INDEX chunks_by_link ON chunks (link, summarised, last_ms, first_ms);"
    "CREATE INDEX chunks_by_age ON chunks (summarised, last_ms);";

static void check_integrity(kbn_db *db) {
    struct stat file;
    if (stat(db->path, &file) != 0 || file.st_size > MAX_CHECKED_BYTES)
        return;
    sqlite3_stmt *finding = kbn_db_query(db, "PRAGMA quick_check(1)", "");
    if (kbn_db_row(db, finding) && strcmp(kbn_db_text(finding, 0), "ok") != 0)
        kbn_db_damaged(db, "it fails SQLite's check");
    sqlite3_reset(finding);
}

bool kbn_store_check_format(kbn_db *db) {
    int64_t application = kbn_db_number(db, 0, "PRAGMA application_id", "");
    int64_t format = kbn_db_number(db, 0, "PRAGMA user_version", "");
    if (kbn_db_number(db, 0, "SELECT count(*) FROM sqlite_schema", "") == 0)
        return false;
    if (application != APPLICATION_ID)
        kbn_db_damaged(db, "it is some other program's database");
    if (!db->failed && format > KBN_STORE_FORMAT) {
        kbn_error_set(&db->err, KBN_FAULT_SYSTEM,
                      "the store %s has format %" PRId64 ", and this version reads up to %d; run a newer one",
                      db->path, format, KBN_STORE_FORMAT);
        db->failed = true;
    }
    check_integrity(db);
    return !db->failed;
}

void kbn_store_choose_id(kbn_db *db) {
    kbn_random random = kbn_random_from_system();
    kbn_db_set_fact(db, "id", (int64_t)(kbn_random_next(&random) >> 16));
}

void kbn_store_read_id(kbn_store *store) {
    snprintf(store->id, sizeof store->id, "%012" PRIx64, (uint64_t)kbn_db_fact(&store->db, "id"));
}

static void create(kbn_db *db) {
    kbn_db_script(db, "PRAGMA page_size = %d; PRAGMA auto_vacuum = INCREMENTAL; BEGIN; %s",
                  KBN_STORE_PAGE_BYTES, schema);
    kbn_db_script(db, "PRAGMA application_id = %d; PRAGMA user_version = %d", APPLICATION_ID,
                  KBN_STORE_FORMAT);
    kbn_store_choose_id(db);
    kbn_db_run(db, "COMMIT", "");
}

kbn_store *kbn_store_open(const char *folder, kbn_error *err) {
    int lock = kbn_folder_make(folder, err) ? kbn_folder_lock(folder, err) : -1;
    if (lock < 0)
        return NULL;
    kbn_store *store = kbn_alloc(1, sizeof *store);
    *store = (kbn_store){kbn_format("%s/" KBN_STORE_FILE, folder), .folder_lock = lock, .synchronous = true,
                         .journal_since_wall_ms = KBN_NEVER};
    pthread_mutex_init(&store->chains_lock, NULL);
    kbn_db *db = &store->db;
    kbn_db_open(db, store->path, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE);
    /* Until all of it has been read, closing must not fold the log into a file that may be damaged. */
    sqlite3_db_config(db->handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    if (!kbn_store_check_format(db))
        create(db);
    kbn_db_script(db, "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = OFF;"
                      "PRAGMA temp_store = MEMORY");
    kbn_store_read_id(store);
    if (kbn_db_finish(db, err))
        return store;
    kbn_store_close(store);
    return NULL;
}

void kbn_store_release(kbn_store *store) {
    kbn_db_close(&store->db);
    pthread_mutex_destroy(&store->chains_lock);
    kbn_table_clear(&store->chains, free);
    kbn_strings_free(&store->to_seal);
    free(store->path);
}

void kbn_store_close(kbn_store *store) {
    if (!store)
        return;
    kbn_store_release(store);
    close(store->folder_lock);
    free(store);
}

const char *kbn_store_id(const kbn_store *store) {
    return store->id;
}

const char *kbn_store_path(const kbn_store *store) {
    return store->path;
}

kbn_store_status kbn_store_get_status(const kbn_store *store) {
    return store->status;
}

void kbn_store_begin(kbn_store *store, bool synchronous) {
    if (synchronous != store->synchronous)
        kbn_db_script(&store->db, "PRAGMA synchronous = %s", synchronous ? "FULL" : "NORMAL");
    store->synchronous = store->db.failed ? store->synchronous : synchronous;
    kbn_db_run(&store->db, "BEGIN IMMEDIATE", "");
}

typedef struct {
    kbn_store *store;
    kbn_record_reader *read;
    void *context;
} replay;

static void hand_over(replay *r, kbn_record_kind kind, kbn_cursor content, const char *what) {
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
        hand_over(r, KBN_RECORD_CHECKPOINT, kbn_cursor_of(&whole), "its checkpoint cannot be read");
}

void kbn_store_read_journal(kbn_store *store, kbn_record_reader *read, void *context) {
    kbn_db *db = &store->db;
    int64_t checkpoint = store->last_row = kbn_db_fact(db, KBN_FACT_CHECKPOINT);
    int64_t to_seal = kbn_db_fact(db, KBN_FACT_TO_SEAL);
    sqlite3_stmt *entry = kbn_db_query(db, "SELECT row, kind, data FROM journal WHERE row > ? ORDER BY row",
                                       "i", kbn_db_fact(db, KBN_FACT_SEALED));
    while (kbn_db_row(db, entry)) {
        int64_t row = store->last_row = sqlite3_column_int64(entry, 0);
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
            hand_over(&(replay){store, read, context}, kind, content, "its journal cannot be read");
    }
    store->last_row = KBN_MAX(store->last_row, checkpoint);
}

bool kbn_store_replay(kbn_store *store, kbn_record_reader *read, void *context, kbn_error *err) {
    kbn_db *db = &store->db;
    replay r = {store, read, context};
    replay_checkpoint(&r);
    for (sqlite3_stmt *row = kbn_db_query(db, "SELECT data FROM settings ORDER BY rowid", "");
         kbn_db_row(db, row);)
        hand_over(&r, KBN_RECORD_SETTING, kbn_db_bytes(row, 0), "a setting cannot be read");
    kbn_store_read_journal(store, read, context);
    int64_t newest = kbn_db_number(db, 0, "SELECT max(number) FROM events", "");
    sqlite3_stmt *event =
        kbn_db_query(db, "SELECT data FROM events WHERE number > ? ORDER BY number", "i",
                     KBN_MIN(newest - MAX_REPLAYED_EVENTS, kbn_db_fact(db, KBN_FACT_CHECKPOINT_EVENT)));
    while (kbn_db_row(db, event))
        hand_over(&r, KBN_RECORD_EVENT, kbn_db_bytes(event, 0), "an event cannot be read");
    store->event_bytes = kbn_db_number(db, 0, "SELECT sum(length(data)) FROM events", "");
    kbn_store_measure(store);
    if (!kbn_db_finish(db, err))
        return false;
    sqlite3_db_config(db->handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);
    return true;
}
