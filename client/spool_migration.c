#include "kbn/client/spool_migration.h"

#include <dirent.h>
#include <string.h>

#include "kbn/base/log.h"
#include "kbn/model/link.h"

static kbn_uuid_text name_for(const char *url) {
    return kbn_uuid_format(kbn_uuid_of(&url, 1));
}

kbn_spool *kbn_spool_open_for(const char *folder, const char *url, uint64_t version, kbn_error *err) {
    KBN_AUTO_FREE char *path = folder ? kbn_format("%s/%s", folder, name_for(url).text) : NULL;
    return kbn_spool_open_known(path, version, err);
}

kbn_spool_migration kbn_spool_migration_begin(const char *folder, uint64_t version) {
    kbn_spool_migration migration = {.folder = folder, .version = version};
    DIR *listing = folder ? opendir(folder) : NULL;
    kbn_uuid id;
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (kbn_uuid_parse(entry->d_name, &id))
            kbn_strings_add(&migration.unclaimed, entry->d_name);
    if (listing)
        closedir(listing);
    return migration;
}

void kbn_spool_migration_add_current(kbn_spool_migration *migration, const char *url, kbn_spool *spool,
                                     bool just_opened) {
    bool is_new = just_opened;
    for (size_t i = migration->unclaimed.count; i--;) {
        if (strcmp(migration->unclaimed.items[i], name_for(url).text) == 0) {
            free(migration->unclaimed.items[i]);
            KBN_REMOVE(migration->unclaimed, i);
            is_new = false;
        }
    }
    kbn_spools *targets = is_new ? &migration->added : &migration->remaining;
    KBN_APPEND(*targets, spool);
}

void kbn_spool_migration_add_retired(kbn_spool_migration *migration, kbn_spool *spool) {
    if (migration->folder)
        kbn_spool_close(spool); /* The spool is among the unclaimed ones, and is opened again from there. */
    else
        KBN_APPEND(migration->retired, spool);
}

static void move_records(kbn_spool *source, const kbn_spools *targets) {
    kbn_spool_status status = kbn_spool_status_of(source);
    kbn_error err;
    KBN_EACH (target, *targets) {
        if (!kbn_spool_copy(*target, source, &err)) {
            kbn_log_warning("reports that waited for an earlier URL cannot be moved: %s", err.text);
            kbn_spool_close(source);
            return;
        }
    }
    if (status.first < status.end)
        kbn_log_info("reports that waited for an earlier URL now wait for the present ones");
    kbn_spool_remove(source);
}

void kbn_spool_migration_run(kbn_spool_migration *migration) {
    const kbn_spools *targets = migration->added.count ? &migration->added : &migration->remaining;
    if (!targets->count)
        return;
    while (migration->retired.count)
        move_records(migration->retired.items[--migration->retired.count], targets);
    KBN_EACH (name, migration->unclaimed) {
        KBN_AUTO_FREE char *path = kbn_format("%s/%s", migration->folder, *name);
        kbn_error err;
        kbn_spool *source = kbn_spool_open_known(path, migration->version, &err);
        if (source)
            move_records(source, targets);
        else
            kbn_log_warning("reports that waited for an earlier URL cannot be read: %s", err.text);
    }
}

void kbn_spool_migration_free(kbn_spool_migration *migration) {
    KBN_EACH (source, migration->retired)
        kbn_spool_close(*source);
    kbn_strings_free(&migration->unclaimed);
    free(migration->added.items);
    free(migration->remaining.items);
    free(migration->retired.items);
}
