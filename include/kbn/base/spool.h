/* spool.h: a log of records on disk, appended at one end and released at the other.
 *
 * It is a folder of segment files, each record with a checksum. What a crash tore off the end is dropped on
 * opening. Damage costs only the damaged records: it is counted, and its bytes are kept in "damaged/". When a
 * spool is at its limit, the oldest segment goes.
 * A record's position never changes, and rises with each record, across restarts too. Positions may have
 * holes between them, after a crash, damage or compaction. Only one thread at a time may use a spool. */
#pragma once

#include "kbn/base/buffer.h"
#include "kbn/base/disk.h"
#include "kbn/base/error.h"

enum {
    KBN_LEAST_SPOOL_BYTES = 64 << 10,
    /* While its disk fails, a spool with a limit refuses records once so much is pending. */
    KBN_MOST_PENDING_BYTES = 16 << 20,
};

/* A spool with this limit never drops a record. */
#define KBN_SPOOL_UNLIMITED UINT64_MAX

typedef struct kbn_spool kbn_spool;

typedef struct {
    uint64_t first;         /* No record before this position is left. */
    uint64_t end;           /* The next record will get this position. */
    uint64_t overflowed;    /* So many unreleased records were dropped for room since opening. */
    uint64_t stored_bytes;  /* what its files hold, including records that are released but not yet removed */
    uint64_t pending_bytes; /* appended, and not yet known to be on disk; they are held in memory */
    /* These count from the opening, and each piece of damage counts once. A torn end after a crash is no
     * damage, and neither is damage to released records. Damage is found by reading, and that in the last
     * segment also by opening. */
    uint64_t damaged_bytes;
    uint64_t rebuilds; /* how often it has found its folder or files gone, and has written them anew */
    /* If the latest read failed although records may be left, as for lack of descriptors, this is its errno.
     */
    int read_error;
} kbn_spool_status;

/* Makes and locks `folder`, and recovers the records in it. If `folder` is NULL, the records are kept in
 * memory and are lost with the process. It returns NULL on failure, which a full disk is not. */
kbn_spool *kbn_spool_open(const char *folder, uint64_t limit_bytes, kbn_error *err);
/* Like kbn_spool_open(), on another disk than the system's. The disk must outlive the spool and its jobs. */
kbn_spool *kbn_spool_open_on(kbn_disk *disk, const char *folder, uint64_t limit_bytes, kbn_error *err);
/* Like kbn_spool_open() with the least limit, but it fails, and changes nothing, where
 * kbn_spool_check_version() would. */
kbn_spool *kbn_spool_open_known(const char *folder, uint64_t version, kbn_error *err);
/* Flushes and frees the spool. It accepts NULL. */
void kbn_spool_close(kbn_spool *spool);
/* Closes the spool, and deletes its folder. */
void kbn_spool_remove(kbn_spool *spool);
/* Sets the limit, which takes effect at the next append. It is at least KBN_LEAST_SPOOL_BYTES. */
void kbn_spool_set_limit(kbn_spool *spool, uint64_t limit_bytes);
/* Sets the size of an unlimited spool's segments, which is 8 MiB at first. A larger record gets its own. */
void kbn_spool_set_segment_bytes(kbn_spool *spool, uint64_t bytes);
/* Keeps this much of the disk set aside, and gives it up to this spool's own records when the disk is full.
 * It is set aside again once there is room. */
void kbn_spool_set_reserve(kbn_spool *spool, uint64_t bytes);
kbn_spool_status kbn_spool_status_of(const kbn_spool *spool);

/* Adds a record of at most half the limit, at the status's `end`. It stays pending until a sync succeeds, so
 * this never waits for one. An unlimited spool takes it whatever ails the disk, and its user must bound
 * `pending_bytes`. */
bool kbn_spool_append(kbn_spool *spool, const void *bytes, size_t size, kbn_error *err);
/* Writes the appended records to their file, so that they survive a crash of the process. A failure, such
 * as a full disk, loses no record, and the call can be repeated. To free memory, it syncs if earlier flushes
 * have left 256 KiB pending (32 MiB if the spool is unlimited) and no job is open. */
bool kbn_spool_flush(kbn_spool *spool, kbn_error *err);
/* Flushes the records and waits for the disk, so that they survive a power cut. A job may be open. */
bool kbn_spool_sync(kbn_spool *spool, kbn_error *err);

/* Syncing in three steps, for a loop that must not wait. The first writes what is pending, and returns NULL
 * if that fails. Any thread may then call the second, while the spool goes on being used, and the spool's own
 * thread calls the third, which frees the job. One job is open at a time. After a failure of either kind
 * nothing is lost: the next job writes all that is pending anew. */
typedef struct kbn_spool_sync_job kbn_spool_sync_job;
kbn_spool_sync_job *kbn_spool_begin_sync(kbn_spool *spool, kbn_error *err);
void kbn_spool_run_sync(kbn_spool_sync_job *job);
/* Accepts a closed spool as NULL. */
bool kbn_spool_end_sync(kbn_spool *spool, kbn_spool_sync_job *job, kbn_error *err);

/* After compaction `size` may be smaller than it was, but `position` and `next` never change. */
typedef struct {
    uint64_t position;
    uint64_t next;        /* Read at this position to get the following record. */
    const uint8_t *bytes; /* The bytes are valid until the next call on the spool. */
    size_t size;
    bool is_damaged; /* Some of its bytes are wrong. See kbn_spool_show_damaged(). */
} kbn_spool_record;

/* From now on, reading and compacting also show a damaged record whose place and size are certain, so that
 * its owner can save what it is able to check by itself. The damage is counted all the same. */
void kbn_spool_show_damaged(kbn_spool *spool);

/* Reads the first record that starts at or after `position`, which may lie anywhere. It returns false if
 * there is none. It finds pending records too, skips only the damaged ones, and passes silently over what
 * compaction has removed. Reading in order takes few system calls. */
bool kbn_spool_read(kbn_spool *spool, uint64_t position, kbn_spool_record *record);
/* Checks a spool whose records start with their format's version, as a varint. It fails if a later release
 * of KBN has appended records of a version above `version`. */
bool kbn_spool_check_version(kbn_spool *spool, uint64_t version, kbn_error *err);

/* Appends the unreleased records of `from` to `spool`, and syncs `spool`. */
bool kbn_spool_copy(kbn_spool *spool, kbn_spool *from, kbn_error *err);
/* Drops the records before `position`. After a power cut some of them may be back.
 * Their disk space comes back once a segment, or an eighth of one, is released. That takes one small sync: an
 * unlimited spool leaves it to the next job if records are pending, and otherwise this waits for it. */
void kbn_spool_release(kbn_spool *spool, uint64_t position);

/* Returns the position at which the segment that holds `position` starts. It never changes for a record. */
uint64_t kbn_spool_segment_start(const kbn_spool *spool, uint64_t position);
/* Makes the next record start a new segment, so that the present one can be compacted or removed. Opening a
 * spool does so too. */
void kbn_spool_seal(kbn_spool *spool);

/* Appends to `kept` what is to stay of the record: all of it, something shorter, or nothing to remove it.
 * It must not use the spool. */
typedef void kbn_spool_filter(void *context, const kbn_spool_record *record, kbn_buffer *kept);
/* Rewrites the segment that starts at `start`, which must be sealed and on disk (it fails with
 * KBN_FAULT_UNAVAILABLE otherwise), or removes it if nothing stays. It waits for the disk. A crash leaves the
 * old segment or the new one. After a failure the old one stands, and the filter may have been called.
 * Removing needs no free space. Each run of removed segments leaves one empty segment of 56 bytes. */
bool kbn_spool_compact(kbn_spool *spool, uint64_t start, kbn_spool_filter *filter, void *context,
                       kbn_error *err);
