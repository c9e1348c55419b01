#include "kbn/client/succession.h"

#include <dirent.h>
#include <string.h>

#include "kbn/base/log.h"
#include "kbn/model/link.h"

static kbn_uuid_text name_for(const char *url) {
    return kbn_uuid_format(kbn_uuid_of(&url, 1));
}

static kbn_spool *open_known(const char *path, uint64_t version, kbn_error *err) {
    kbn_spool *spool = kbn_spool_open(path, 0, err);
    if (!spool || kbn_spool_check_version(spool, version, err))
        return spool;
    kbn_spool_close(spool);
    return NULL;
}

kbn_spool *kbn_spool_open_for(const char *folder, const char *url, uint64_t version, kbn_error *err) {
    KBN_AUTO_FREE char *path = folder ? kbn_format("%s/%s", folder, name_for(url).text) : NULL;
    return open_known(path, version, err);
}

kbn_succession kbn_succession_begin(const char *folder, uint64_t version) {
    kbn_succession succession = {.folder = folder, .version = version};
    DIR *listing = folder ? opendir(folder) : NULL;
    kbn_uuid id;
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (kbn_uuid_parse(entry->d_name, &id))
            kbn_strings_add(&succession.unclaimed, entry->d_name);
    if (listing)
        closedir(listing);
    return succession;
}

void kbn_succession_add_heir(kbn_succession *succession, const char *url, kbn_spool *spool,
                             bool just_opened) {
    bool is_new = just_opened;
    for (size_t i = succession->unclaimed.count; i--;) {
        if (strcmp(succession->unclaimed.items[i], name_for(url).text) == 0) {
            free(succession->unclaimed.items[i]);
            KBN_REMOVE(succession->unclaimed, i);
            is_new = false;
        }
    }
    kbn_spools *heirs = is_new ? &succession->newcomers : &succession->stayers;
    KBN_APPEND(*heirs, spool);
}

void kbn_succession_add_orphan(kbn_succession *succession, kbn_spool *spool) {
    if (succession->folder)
        kbn_spool_close(spool); /* it is among the unclaimed */
    else
        KBN_APPEND(succession->orphans, spool);
}

static void hand_on(kbn_spool *orphan, const kbn_spools *heirs) {
    kbn_spool_status status = kbn_spool_status_of(orphan);
    kbn_error err;
    KBN_EACH (heir, *heirs) {
        if (!kbn_spool_copy(*heir, orphan, &err)) {
            kbn_log_warning("reports that waited for an earlier URL cannot be moved: %s", err.text);
            kbn_spool_close(orphan);
            return;
        }
    }
    if (status.first < status.end)
        kbn_log_info("reports that waited for an earlier URL now wait for the present ones");
    kbn_spool_remove(orphan);
}

void kbn_succession_settle(kbn_succession *succession) {
    const kbn_spools *heirs = succession->newcomers.count ? &succession->newcomers : &succession->stayers;
    if (!heirs->count)
        return;
    while (succession->orphans.count)
        hand_on(succession->orphans.items[--succession->orphans.count], heirs);
    KBN_EACH (name, succession->unclaimed) {
        KBN_AUTO_FREE char *path = kbn_format("%s/%s", succession->folder, *name);
        kbn_error err;
        kbn_spool *orphan = open_known(path, succession->version, &err);
        if (orphan)
            hand_on(orphan, heirs);
        else
            kbn_log_warning("reports that waited for an earlier URL cannot be read: %s", err.text);
    }
}

void kbn_succession_free(kbn_succession *succession) {
    KBN_EACH (orphan, succession->orphans)
        kbn_spool_close(*orphan);
    kbn_strings_free(&succession->unclaimed);
    free(succession->newcomers.items);
    free(succession->stayers.items);
    free(succession->orphans.items);
}
