#include "folder.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#define DAMAGED_FOLDER "damaged"

bool kbn_errno_is_disk_full(void) {
    return errno == ENOSPC || errno == EDQUOT;
}

void kbn_spool_folder_close_file(const kbn_spool_folder *folder, int *handle) {
    int before = errno;
    if (*handle >= 0)
        folder->disk->close(folder->disk, *handle);
    *handle = -1;
    errno = before;
}

static uint64_t size_of(const kbn_spool_folder *folder, int parent, const char *name) {
    int file = folder->disk->open(folder->disk, parent, name, KBN_DISK_FILE);
    int64_t size = file < 0 ? 0 : folder->disk->size(folder->disk, file);
    kbn_spool_folder_close_file(folder, &file);
    return (uint64_t)KBN_MAX(size, 0);
}

bool kbn_spool_folder_lock(kbn_spool_folder *folder, kbn_error *err) {
    int handle = folder->disk->lock_folder(folder->disk, folder->path, err);
    if (handle < 0)
        return false;
    kbn_spool_folder_close_file(folder, &folder->handle);
    folder->handle = handle;
    folder->held_bytes = size_of(folder, handle, KBN_RESERVE_FILE);
    folder->changes++; /* Whoever had the folder before may not have synced it. */
    return true;
}

static void remove_files(kbn_disk *disk, int folder) {
    KBN_AUTO(kbn_strings_free) kbn_strings names = {0};
    disk->list(disk, folder, &names);
    KBN_EACH (name, names)
        disk->remove(disk, folder, *name);
}

void kbn_spool_folder_delete(kbn_spool_folder *folder) {
    kbn_disk *disk = folder->disk;
    if (folder->handle < 0)
        return;
    int damaged = disk->open(disk, folder->handle, DAMAGED_FOLDER, KBN_DISK_FOLDER);
    if (damaged >= 0) {
        remove_files(disk, damaged);
        disk->close(disk, damaged);
        KBN_AUTO_FREE char *path = kbn_format("%s/" DAMAGED_FOLDER, folder->path);
        disk->remove_folder(disk, path);
    }
    remove_files(disk, folder->handle);
    disk->remove_folder(disk, folder->path);
}

bool kbn_spool_folder_sync_file(kbn_spool_folder *folder, int file) {
    bool synced = folder->disk->sync(folder->disk, file);
    folder->failed_syncs += !synced;
    return synced;
}

bool kbn_spool_folder_sync(kbn_spool_folder *folder) {
    if (folder->synced_changes < folder->changes && !kbn_spool_folder_sync_file(folder, folder->handle))
        return false;
    folder->synced_changes = folder->changes;
    return true;
}

/* ---- The reserve ---- */

static bool resize_reserve(kbn_spool_folder *folder, uint64_t bytes) {
    kbn_disk *disk = folder->disk;
    int file = disk->open(disk, folder->handle, KBN_RESERVE_FILE, KBN_DISK_MAKE_FILE);
    if (file < 0)
        return false;
    bool resized =
        bytes > folder->held_bytes ? disk->allocate(disk, file, bytes) : disk->truncate(disk, file, bytes);
    if (resized)
        folder->held_bytes = bytes;
    else
        disk->truncate(disk, file, folder->held_bytes);
    disk->close(disk, file);
    return resized;
}

/* After a failure for lack of room, it gives up no more than is needed, since any other writer could take it.
 */
static bool draw_on_reserve(kbn_spool_folder *folder, uint64_t needed_bytes) {
    int failure = errno;
    uint64_t given = KBN_MIN(needed_bytes + KBN_BLOCK_BYTES, folder->held_bytes);
    bool drawn = kbn_errno_is_disk_full() && given && resize_reserve(folder, folder->held_bytes - given);
    errno = failure;
    return drawn;
}

void kbn_spool_folder_fill_reserve(kbn_spool_folder *folder) {
    if (folder->handle < 0 || folder->held_bytes == folder->reserve_bytes)
        return;
    uint64_t room =
        folder->disk->free_bytes(folder->disk, folder->handle) / KBN_BLOCK_BYTES * KBN_BLOCK_BYTES;
    uint64_t bytes = KBN_MIN(folder->reserve_bytes, folder->held_bytes + room);
    if (bytes != folder->held_bytes)
        resize_reserve(folder, bytes);
}

/* ---- Files ---- */

int kbn_spool_folder_create(kbn_spool_folder *folder, const char *name) {
    kbn_disk *disk = folder->disk;
    if (!disk->remove(disk, folder->handle, name) && errno != ENOENT)
        return -1;
    folder->changes++;
    int file = disk->open(disk, folder->handle, name, KBN_DISK_MAKE_FILE);
    if (file < 0 && draw_on_reserve(folder, 0))
        file = disk->open(disk, folder->handle, name, KBN_DISK_MAKE_FILE);
    return file;
}

bool kbn_spool_folder_write(kbn_spool_folder *folder, int file, uint64_t offset, const void *bytes,
                            size_t size) {
    while (!folder->disk->write(folder->disk, file, offset, bytes, size))
        if (!draw_on_reserve(folder, size))
            return false;
    return true;
}

bool kbn_spool_folder_adopt_draft(kbn_spool_folder *folder, int file, const char *name) {
    kbn_disk *disk = folder->disk;
    folder->changes++;
    return disk->sync(disk, file) && disk->rename(disk, folder->handle, KBN_DRAFT_FILE, folder->handle, name);
}

void kbn_spool_folder_drop_draft(kbn_spool_folder *folder, int *file) {
    int before = errno;
    kbn_spool_folder_close_file(folder, file);
    folder->disk->remove(folder->disk, folder->handle, KBN_DRAFT_FILE);
    errno = before;
}

/* ---- Damaged bytes ---- */

static int by_name_descending(const void *a, const void *b) {
    return strcmp(*(char *const *)b, *(char *const *)a);
}

/* Returns the subfolder, with room for a file of `size` bytes, or -1. Names sort by position. */
static int make_room_for_damage(kbn_spool_folder *folder, const char *name, uint64_t size) {
    kbn_disk *disk = folder->disk;
    int damaged = disk->open(disk, folder->handle, DAMAGED_FOLDER, KBN_DISK_MAKE_FOLDER);
    KBN_AUTO(kbn_strings_free) kbn_strings names = {0};
    if (damaged < 0 || !disk->list(disk, damaged, &names)) {
        kbn_spool_folder_close_file(folder, &damaged);
        return -1;
    }
    kbn_strings_remove(&names, name);
    KBN_SORT(names, by_name_descending);
    for (size_t i = 0; i < names.count; i++) {
        size += size_of(folder, damaged, names.items[i]);
        if (size > KBN_MOST_DAMAGED_BYTES || i + 1 >= KBN_MOST_DAMAGED_FILES)
            disk->remove(disk, damaged, names.items[i]);
    }
    return damaged;
}

void kbn_spool_folder_keep_bytes(kbn_spool_folder *folder, uint64_t position, const void *bytes,
                                 size_t size) {
    kbn_disk *disk = folder->disk;
    /* On a disk that is nearly full, the records need the space more. */
    if (folder->handle < 0 || disk->free_bytes(disk, folder->handle) / 4 < size)
        return;
    KBN_AUTO_FREE char *name = kbn_format("%016" PRIx64 ".bin", position);
    int damaged = make_room_for_damage(folder, name, size);
    int file = damaged < 0 ? -1 : disk->open(disk, damaged, name, KBN_DISK_MAKE_FILE);
    if (file >= 0 && disk->truncate(disk, file, 0))
        disk->write(disk, file, 0, bytes, size);
    kbn_spool_folder_close_file(folder, &file);
    kbn_spool_folder_close_file(folder, &damaged);
}

void kbn_spool_folder_keep_file(kbn_spool_folder *folder, const char *name) {
    kbn_disk *disk = folder->disk;
    KBN_AUTO_FREE char *new_name = kbn_format("%s.bin", name);
    uint64_t size = size_of(folder, folder->handle, name);
    int damaged = size <= KBN_MOST_DAMAGED_BYTES ? make_room_for_damage(folder, new_name, size) : -1;
    if (damaged < 0 || !disk->rename(disk, folder->handle, name, damaged, new_name))
        disk->remove(disk, folder->handle, name);
    folder->changes++;
    kbn_spool_folder_close_file(folder, &damaged);
}
