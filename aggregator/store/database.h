/* database.h: one SQLite connection, for one thread at a time.
 * After a failure every call does nothing and yields nothing, so check once, at the end of a transaction. */
#pragma once

#include <sqlite3.h>

#include "kbn/base/binary.h"
#include "kbn/base/error.h"
#include "kbn/base/table.h"

typedef struct {
    sqlite3 *handle;
    const char *path; /* The path is borrowed. */
    kbn_table statements;
    bool failed;
    kbn_error err;
} kbn_db;

void kbn_db_open(kbn_db *db, const char *path, int flags);
void kbn_db_close(kbn_db *db);

/* `sql` is a literal, and is prepared once. `types` has a letter for each parameter: 'i' for an int64_t,
 * 't' for a text or NULL, 'b' for a kbn_cursor. The values must outlive the rows. */
sqlite3_stmt *kbn_db_query(kbn_db *db, const char *sql, const char *types, ...);
/* Steps to the query's next row. Returns false after the last. */
bool kbn_db_row(kbn_db *db, sqlite3_stmt *query);
/* Runs a statement to its end. */
void kbn_db_run(kbn_db *db, const char *sql, const char *types, ...);
/* Returns the first column of the first row, or `otherwise` if that is missing or NULL. */
int64_t kbn_db_number(kbn_db *db, int64_t otherwise, const char *sql, const char *types, ...);
/* Formats and runs statements that have no parameters. */
void kbn_db_script(kbn_db *db, const char *format, ...) KBN_PRINTF(2, 3);

kbn_cursor kbn_db_bytes(sqlite3_stmt *row, int column);
const char *kbn_db_text(sqlite3_stmt *row, int column); /* Returns NULL for NULL. */

/* Fails the connection, because stored data makes no sense. */
void kbn_db_damaged(kbn_db *db, const char *what);
/* Commits the open transaction, or after a failure rolls it back and reports that. The connection is then
 * good again. */
bool kbn_db_finish(kbn_db *db, kbn_error *err);

/* The table "facts" holds named numbers, which are 0 until set. */
int64_t kbn_db_fact(kbn_db *db, const char *name);
void kbn_db_set_fact(kbn_db *db, const char *name, int64_t value);
