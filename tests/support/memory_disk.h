/* memory_disk.h: a disk in memory that fails on request, for unit tests and the simulation.
 * Its blocks have 512 bytes. Only one thread may use it. */
#pragma once

#include "kbn/base/disk.h"

KBN_NONNULL kbn_disk *memory_disk_new(uint64_t seed);
/* Close its spools first. It accepts NULL. */
void memory_disk_free(kbn_disk *disk);
/* As SIGKILL: from now on every open file takes no more writes, so that closing the spools adds nothing. What
 * was written stays. Files that are opened afterwards work. */
void memory_disk_kill(kbn_disk *disk);
/* The same, and then each file loses a seeded part of what was not synced (blocks in any order), and so does
 * each folder. */
void memory_disk_power_cut(kbn_disk *disk);
/* Kills as above, just before the `count`th change or sync from now. A count of 0 calls that off. */
void memory_disk_kill_after(kbn_disk *disk, unsigned count);
void memory_disk_set_capacity(kbn_disk *disk, uint64_t bytes); /* 0 for no bound */
uint64_t memory_disk_used(const kbn_disk *disk);
/* The next sync fails with EIO. As on Linux, its pages then count as clean, but a power cut loses them. */
void memory_disk_fail_next_sync(kbn_disk *disk);
/* Flips one seeded bit of a segment under `folder`. Returns false if there is none. */
bool memory_disk_flip_bit(kbn_disk *disk, const char *folder);
void memory_disk_remove_all(kbn_disk *disk);                  /* As rm -r: open files stay readable. */
KBN_NONNULL kbn_disk *memory_disk_copy(const kbn_disk *disk); /* a backup of all files as they are */

/* Opens or makes a folder without its lock, so that a test can use the disk's functions on its files. */
int memory_disk_open_folder(kbn_disk *disk, const char *path);

typedef struct {
    size_t open_handles;
    uint64_t syncs, read_bytes;
} memory_disk_counts;
memory_disk_counts memory_disk_counts_of(const kbn_disk *disk);
