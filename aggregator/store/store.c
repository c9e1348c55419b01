/* Opens and closes the store. */
#include <assert.h>
#include <unistd.h>

#include "kbn/base/file.h"
#include "store/format.h"

kbn_store *kbn_store_open(const char *folder, kbn_error *err) {
    int lock = kbn_folder_make(folder, err) ? kbn_folder_lock(folder, err) : -1;
    if (lock < 0)
        return NULL;
    kbn_store *store = kbn_alloc(1, sizeof *store);
    *store = (kbn_store){.path = kbn_format("%s/" KBN_STORE_FILE, folder),
                         .folder_lock = lock,
                         .synchronous = true,
                         .journal_since_wall_ms = KBN_NEVER};
    pthread_mutex_init(&store->chains_lock, NULL);
    kbn_db *db = &store->db;
    kbn_db_open(db, store->path, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE);
    /* Until all of it has been read, closing must not fold the log into a file that may be damaged. */
    sqlite3_db_config(db->handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    if (!kbn_store_check_format(db))
        kbn_store_create(db);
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
    kbn_buffer_free(&store->catalog);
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

kbn_cursor kbn_store_first_catalog(const kbn_store *store) {
    return kbn_cursor_of(&store->catalog);
}

kbn_store_status kbn_store_get_status(const kbn_store *store) {
    return store->status;
}

void kbn_store_begin(kbn_store *store, bool synchronous) {
    assert(!store->read_only);
    if (synchronous != store->synchronous)
        kbn_db_script(&store->db, "PRAGMA synchronous = %s", synchronous ? "FULL" : "NORMAL");
    if (!store->db.failed)
        store->synchronous = synchronous;
    kbn_db_run(&store->db, "BEGIN IMMEDIATE", "");
}
