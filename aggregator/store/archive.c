#include "kbn/aggregator/archive.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kbn/base/file.h"
#include "store/format.h"
#include "store/journal.h"
#include "store/replay.h"

struct kbn_archive {
    kbn_store store;
    kbn_strings brokers;
};

static bool exists(const char *path) {
    return access(path, F_OK) == 0;
}

static char *file_of(const char *store) {
    struct stat info;
    return stat(store, &info) == 0 && S_ISDIR(info.st_mode) ? kbn_format("%s/" KBN_STORE_FILE, store)
                                                            : kbn_strdup(store);
}

static void open_checked(kbn_db *db, const char *path) {
    kbn_db_open(db, path, SQLITE_OPEN_READONLY);
    if (!kbn_store_check_format(db))
        kbn_db_damaged(db, "it is empty");
}

static bool finish(kbn_db *db, kbn_error *err) {
    bool good = kbn_db_finish(db, err);
    kbn_db_close(db);
    return good;
}

/* `target` must not exist. It is private, as it holds the hashes of passwords and tokens. */
static bool copy(const char *source, const char *target, kbn_error *err) {
    int file = open(target, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return kbn_fail_errno(err, "cannot create %s", target);
    kbn_db db;
    open_checked(&db, source);
    kbn_db_run(&db, "VACUUM INTO ?", "t", target);
    bool good = finish(&db, err) && (fsync(file) == 0 || kbn_fail_errno(err, "cannot write %s", target));
    close(file);
    if (!good)
        unlink(target);
    return good;
}

static bool move(const char *from, const char *to, kbn_error *err) {
    KBN_AUTO_FREE char *folder = kbn_path_beside(to, ".");
    return rename(from, to) == 0 ? kbn_folder_sync(folder, err)
                                 : kbn_fail_errno(err, "cannot rename %s to %s", from, to);
}

bool kbn_archive_backup(const char *store, const char *file, kbn_error *err) {
    KBN_AUTO_FREE char *source = file_of(store);
    KBN_AUTO_FREE char *partial = kbn_format("%s.%d.partial", file, (int)getpid());
    if (exists(file))
        return kbn_fail(err, "%s exists already; name a new file", file);
    return copy(source, partial, err) && move(partial, file, err);
}

bool kbn_archive_has_id(const char *path, const char *id, kbn_error *err) {
    kbn_store store = {0};
    KBN_AUTO_FREE char *file = file_of(path);
    open_checked(&store.db, file);
    kbn_store_read_id(&store);
    return finish(&store.db, err) &&
           (strcmp(store.id, id) == 0 || kbn_fail(err, "the store %s is another aggregator's", file));
}

static bool move_aside(const char *path, kbn_error *err) {
    static const char *const endings[] = {"", "-wal", "-shm"};
    int64_t wall_ms = kbn_wall_ms();
    for (size_t i = 0; i < KBN_COUNT(endings); i++) {
        KBN_AUTO_FREE char *from = kbn_format("%s%s", path, endings[i]);
        KBN_AUTO_FREE char *to = kbn_format("%s.replaced-%lld%s", path, (long long)wall_ms, endings[i]);
        if (exists(from) && !move(from, to, err))
            return false;
    }
    return true;
}

/* Event numbers will be used a second time, so readers must not take this for the store that they knew. */
static bool renew_id(const char *path, kbn_error *err) {
    kbn_db db;
    kbn_db_open(&db, path, SQLITE_OPEN_READWRITE);
    kbn_store_choose_id(&db);
    return finish(&db, err);
}

bool kbn_archive_restore(const char *file, const char *folder, bool replace, kbn_error *err) {
    KBN_AUTO_FREE char *path = kbn_format("%s/" KBN_STORE_FILE, folder);
    KBN_AUTO_FREE char *partial = kbn_format("%s.partial", path);
    int lock = kbn_folder_make(folder, err) ? kbn_folder_lock(folder, err) : -1;
    if (lock < 0)
        return false;
    unlink(partial);
    bool good = (replace || !exists(path) || kbn_fail(err, "%s exists; --replace moves it aside", path)) &&
                copy(file, partial, err) && renew_id(partial, err) && move_aside(path, err) &&
                move(partial, path, err);
    close(lock);
    return good;
}

static int by_name(const void *left, const void *right) {
    return strcmp(*(char *const *)left, *(char *const *)right);
}

kbn_archive *kbn_archive_open(const char *path, kbn_error *err) {
    kbn_archive *archive = kbn_alloc(1, sizeof *archive);
    kbn_store *store = &archive->store;
    *store = (kbn_store){.path = file_of(path), .read_only = true};
    pthread_mutex_init(&store->chains_lock, NULL);
    kbn_db *db = &store->db;
    open_checked(db, store->path);
    kbn_db_run(db, "BEGIN", "");
    kbn_store_read_journal(store, NULL, NULL);
    kbn_store_read_catalog(store);
    KBN_TABLE_EACH (kbn_chain, chain, store->chains)
        kbn_strings_add(&archive->brokers, chain->broker);
    for (sqlite3_stmt *row = kbn_db_query(db, "SELECT DISTINCT source FROM links", ""); kbn_db_row(db, row);)
        if (!kbn_chain_newest(store, kbn_db_text(row, 0)))
            kbn_strings_add(&archive->brokers, kbn_db_text(row, 0));
    KBN_SORT(archive->brokers, by_name);
    if (db->failed && !kbn_db_finish(db, err))
        kbn_archive_close(&archive);
    return archive;
}

void kbn_archive_close(kbn_archive **archive) {
    if (!*archive)
        return;
    kbn_store_release(&(*archive)->store);
    kbn_strings_free(&(*archive)->brokers);
    free(*archive);
    *archive = NULL;
}

kbn_cursor kbn_archive_catalog(const kbn_archive *archive) {
    return kbn_store_first_catalog(&archive->store);
}

bool kbn_archive_scan(kbn_archive *archive, const kbn_history_query *query, kbn_histories_visitor *visit,
                      void *context, kbn_error *err) {
    if (query->link.from && !kbn_strings_has(&archive->brokers, query->link.from))
        return kbn_fail_as(err, KBN_FAULT_MISSING, "there is no history of a broker \"%s\"",
                           query->link.from);
    KBN_EACH (broker, archive->brokers) {
        kbn_history_query own = *query;
        own.link.from = *broker;
        if ((!query->link.from || strcmp(query->link.from, *broker) == 0) &&
            !kbn_store_scan_history(&archive->store, &own, visit, context, err))
            return false;
    }
    return true;
}
