/* folder.h: a spool's folder, with its lock, its reserve of disk space and its subfolder of damaged bytes.
 * A function that fails sets errno. */
#pragma once

#include "kbn/base/disk.h"

#define KBN_MARK_FILE "released"
#define KBN_RESERVE_FILE "reserve"
#define KBN_DRAFT_FILE "draft"

enum { KBN_BLOCK_BYTES = 4096, KBN_MOST_DAMAGED_BYTES = 32 << 20, KBN_MOST_DAMAGED_FILES = 100 };

typedef struct {
    kbn_disk *disk;
    char *path; /* It is NULL for a spool in memory. */
    int handle; /* It holds the lock. It is -1 while a full disk has no room for the folder. */
    /* A sync is owed while more changes of names were made than are known to be on disk. */
    uint64_t changes, synced_changes;
    uint64_t failed_syncs;              /* A job that was open during one cannot trust its own success. */
    uint64_t reserve_bytes, held_bytes; /* So much is to be set aside, and so much is. */
} kbn_spool_folder;

bool kbn_errno_is_disk_full(void);
/* Closes a handle unless it is -1, and makes it -1. It keeps errno. */
void kbn_spool_folder_close_file(const kbn_spool_folder *folder, int *handle);

/* Makes and locks the folder at `path`, in place of the one that it held. */
bool kbn_spool_folder_lock(kbn_spool_folder *folder, kbn_error *err);
/* Deletes all files and the folder. */
void kbn_spool_folder_delete(kbn_spool_folder *folder);
/* Syncs the list of names, if that is owed. */
bool kbn_spool_folder_sync(kbn_spool_folder *folder);
bool kbn_spool_folder_sync_file(kbn_spool_folder *folder, int file);

/* These two draw on the reserve if the disk is full. The first makes an empty file, in place of any other. */
int kbn_spool_folder_create(kbn_spool_folder *folder, const char *name);
bool kbn_spool_folder_write(kbn_spool_folder *folder, int file, uint64_t offset, const void *bytes,
                            size_t size);
/* Brings the reserve as near to its size as the free space allows. */
void kbn_spool_folder_fill_reserve(kbn_spool_folder *folder);

/* Syncs the draft, which is open as `file`, and gives it `name`. The folder then owes a sync. */
bool kbn_spool_folder_adopt_draft(kbn_spool_folder *folder, int file, const char *name);
void kbn_spool_folder_drop_draft(kbn_spool_folder *folder, int *file);

/* These keep bytes, or a whole file, among the damaged ones. The oldest there make room. Nothing depends on
 * what is kept, so they do not wait for the disk, and ignore failures. */
void kbn_spool_folder_keep_bytes(kbn_spool_folder *folder, uint64_t position, const void *bytes, size_t size);
void kbn_spool_folder_keep_file(kbn_spool_folder *folder, const char *name);
