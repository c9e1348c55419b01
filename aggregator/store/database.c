#include "store/database.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { BUSY_TIMEOUT_MS = 5000 };

void kbn_db_damaged(kbn_db *db, const char *what) {
    if (!db->failed)
        kbn_error_set(&db->err, KBN_FAULT_SYSTEM,
                      "the store %s is damaged (%s); restore a backup, or move it away to start afresh",
                      db->path, what);
    db->failed = true;
}

static void check(kbn_db *db, int result) {
    if (db->failed || result == SQLITE_OK || result == SQLITE_ROW || result == SQLITE_DONE)
        return;
    int cause = result == SQLITE_IOERR || result == SQLITE_CANTOPEN ? sqlite3_system_errno(db->handle) : 0;
    if (result == SQLITE_CORRUPT || result == SQLITE_NOTADB)
        kbn_db_damaged(db, sqlite3_errmsg(db->handle));
    else
        kbn_error_set(&db->err, KBN_FAULT_UNAVAILABLE, "the store %s cannot be used: %s", db->path,
                      cause ? strerror(cause) : sqlite3_errmsg(db->handle));
    db->failed = true;
}

void kbn_db_open(kbn_db *db, const char *path, int flags) {
    *db = (kbn_db){.path = path};
    check(db, sqlite3_open_v2(path, &db->handle, flags | SQLITE_OPEN_NOMUTEX, NULL));
    if (!db->failed)
        sqlite3_busy_timeout(db->handle, BUSY_TIMEOUT_MS);
}

static void finalize(void *statement) {
    sqlite3_finalize(statement);
}

void kbn_db_close(kbn_db *db) {
    kbn_table_clear(&db->statements, finalize);
    sqlite3_close(db->handle);
    db->handle = NULL;
}

static int bind(sqlite3_stmt *statement, int index, char type, va_list *values) {
    if (type == 'i')
        return sqlite3_bind_int64(statement, index, va_arg(*values, int64_t));
    if (type == 't')
        return sqlite3_bind_text(statement, index, va_arg(*values, const char *), -1, SQLITE_STATIC);
    kbn_cursor bytes = va_arg(*values, kbn_cursor);
    return sqlite3_bind_blob64(statement, index, bytes.at, (size_t)(bytes.end - bytes.at), SQLITE_STATIC);
}

static sqlite3_stmt *prepare(kbn_db *db, const char *sql, const char *types, va_list *values) {
    sqlite3_stmt *statement = kbn_table_get(&db->statements, &sql, sizeof sql);
    if (!statement && !db->failed) {
        check(db, sqlite3_prepare_v3(db->handle, sql, -1, SQLITE_PREPARE_PERSISTENT, &statement, NULL));
        if (statement)
            kbn_table_put(&db->statements, &sql, sizeof sql, statement);
    }
    sqlite3_reset(statement);
    for (int i = 0; !db->failed && types[i]; i++)
        check(db, bind(statement, i + 1, types[i], values));
    return statement;
}

sqlite3_stmt *kbn_db_query(kbn_db *db, const char *sql, const char *types, ...) {
    va_list values;
    va_start(values, types);
    sqlite3_stmt *statement = prepare(db, sql, types, &values);
    va_end(values);
    return statement;
}

bool kbn_db_row(kbn_db *db, sqlite3_stmt *query) {
    int result = db->failed ? SQLITE_DONE : sqlite3_step(query);
    check(db, result);
    return result == SQLITE_ROW;
}

void kbn_db_run(kbn_db *db, const char *sql, const char *types, ...) {
    va_list values;
    va_start(values, types);
    sqlite3_stmt *statement = prepare(db, sql, types, &values);
    va_end(values);
    while (kbn_db_row(db, statement))
        continue;
}

int64_t kbn_db_number(kbn_db *db, int64_t otherwise, const char *sql, const char *types, ...) {
    va_list values;
    va_start(values, types);
    sqlite3_stmt *statement = prepare(db, sql, types, &values);
    va_end(values);
    bool found = kbn_db_row(db, statement) && sqlite3_column_type(statement, 0) != SQLITE_NULL;
    int64_t number = found ? sqlite3_column_int64(statement, 0) : otherwise;
    sqlite3_reset(statement);
    return number;
}

void kbn_db_script(kbn_db *db, const char *format, ...) {
    va_list values;
    va_start(values, format);
    char *sql = sqlite3_vmprintf(format, values);
    va_end(values);
    if (!db->failed)
        check(db, sql ? sqlite3_exec(db->handle, sql, NULL, NULL, NULL) : SQLITE_NOMEM);
    sqlite3_free(sql);
}

kbn_cursor kbn_db_bytes(sqlite3_stmt *row, int column) {
    const void *bytes = sqlite3_column_blob(row, column);
    return kbn_cursor_over(bytes ? bytes : "", (size_t)sqlite3_column_bytes(row, column));
}

const char *kbn_db_text(sqlite3_stmt *row, int column) {
    return (const char *)sqlite3_column_text(row, column);
}

bool kbn_db_finish(kbn_db *db, kbn_error *err) {
    KBN_TABLE_EACH (sqlite3_stmt, statement, db->statements)
        sqlite3_reset(statement);
    if (!db->failed && !sqlite3_get_autocommit(db->handle))
        kbn_db_run(db, "COMMIT", "");
    if (!db->failed)
        return true;
    if (err)
        *err = db->err;
    db->failed = false;
    if (db->handle && !sqlite3_get_autocommit(db->handle))
        kbn_db_run(db, "ROLLBACK", "");
    return false;
}

int64_t kbn_db_fact(kbn_db *db, const char *name) {
    return kbn_db_number(db, 0, "SELECT value FROM facts WHERE name = ?", "t", name);
}

void kbn_db_set_fact(kbn_db *db, const char *name, int64_t value) {
    kbn_db_run(db, "REPLACE INTO facts VALUES (?, ?)", "ti", name, value);
}
