/* mark.h: the file that says how far a spool is released and synced.
 *
 * It is rewritten in place at each change, but synced only before something depends on it, so that a commit
 * takes one wait for the disk and not two. After a power cut it may therefore be behind. */
#pragma once

#include "folder.h"
#include "format.h"

typedef struct {
    kbn_spool_mark now;
    kbn_spool_mark on_disk; /* It is all zeros until a sync has succeeded. */
    int file;
} kbn_mark_file;

/* Each sets errno on failure. The first makes the file if it is not open, and the second writes it first. */
bool kbn_mark_write(kbn_mark_file *mark, kbn_spool_folder *folder);
bool kbn_mark_sync(kbn_mark_file *mark, kbn_spool_folder *folder);
