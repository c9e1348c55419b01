#include "mark.h"

#include <errno.h>

bool kbn_mark_write(kbn_mark_file *mark, kbn_spool_folder *folder) {
    if (folder->handle < 0) {
        errno = ENOSPC;
        return false;
    }
    if (mark->file < 0 && (mark->file = kbn_spool_folder_create(folder, KBN_MARK_FILE)) < 0)
        return false;
    uint8_t bytes[KBN_MARK_BYTES];
    kbn_spool_mark_encode(mark->now, bytes);
    return kbn_spool_folder_write(folder, mark->file, 0, bytes, sizeof bytes);
}

bool kbn_mark_sync(kbn_mark_file *mark, kbn_spool_folder *folder) {
    bool is_name_on_disk = mark->on_disk.key;
    if (!kbn_mark_write(mark, folder) || !kbn_spool_folder_sync_file(folder, mark->file) ||
        !(is_name_on_disk || kbn_spool_folder_sync(folder)))
        return false;
    mark->on_disk = mark->now;
    return true;
}
