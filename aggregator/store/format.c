#include "store/format.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "kbn/base/random.h"

enum { APPLICATION_ID = 0x4b424e41 }; /* "KBNA" */

/* Checking a larger file would hold up the start. Its damage shows when it is read. */
enum { MAX_CHECKED_BYTES = 256 << 20 };

static const char first_schema[] =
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
static const char added_in_format_2[] = "CREATE TABLE catalog (data BLOB);"
                                        "CREATE TABLE incidents (id BLOB UNIQUE, data BLOB);"
                                        "CREATE TABLE rollups (rollup INTEGER PRIMARY KEY, site TEXT, "
                                        "start_ms INTEGER, has_full INTEGER, data BLOB);"
                                        "CREATE INDEX rollups_by_site ON rollups (site, start_ms);"
                                        "CREATE INDEX rollups_by_age ON rollups (start_ms);";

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

void kbn_store_create(kbn_db *db) {
    kbn_db_script(db, "PRAGMA page_size = %d; PRAGMA auto_vacuum = INCREMENTAL; BEGIN; %s %s",
                  KBN_STORE_PAGE_BYTES, first_schema, added_in_format_2);
    kbn_db_script(db, "PRAGMA application_id = %d; PRAGMA user_version = %d", APPLICATION_ID,
                  KBN_STORE_FORMAT);
    kbn_store_choose_id(db);
    kbn_db_run(db, "COMMIT", "");
}

bool kbn_store_has_first_format(kbn_db *db) {
    return kbn_db_number(db, 0, "PRAGMA user_version", "") < 2;
}

void kbn_store_upgrade(kbn_db *db) {
    if (!kbn_store_has_first_format(db))
        return;
    kbn_db_script(db, "%s PRAGMA user_version = %d", added_in_format_2, KBN_STORE_FORMAT);
    kbn_db_set_fact(db, KBN_FACT_UNCONVERTED, kbn_db_number(db, 0, "SELECT max(chunk) FROM chunks", ""));
}

void kbn_store_read_catalog(kbn_store *store) {
    kbn_db *db = &store->db;
    if (kbn_store_has_first_format(db))
        return;
    for (sqlite3_stmt *row = kbn_db_query(db, "SELECT data FROM catalog", ""); kbn_db_row(db, row);) {
        kbn_cursor data = kbn_db_bytes(row, 0);
        kbn_buffer_add(&store->catalog, data.at, kbn_cursor_left(data));
    }
}
