/* spool.h: a bounded log of records on disk, appended at one end and released at the other.
 *
 * It is a folder of segment files, each record with a checksum. What a crash tore off the end is dropped on
 * opening, and damage elsewhere costs the rest of that segment. When it is full, the oldest segment goes.
 * A record's position never changes, and rises with each record, across restarts too.
 * Only one thread at a time may use a spool. */
#pragma once

#include "kbn/base/buffer.h"
#include "kbn/base/error.h"

enum { KBN_LEAST_SPOOL_BYTES = 64 << 10 };

typedef struct kbn_spool kbn_spool;

typedef struct {
    uint64_t first;         /* This is the position of the oldest record that is not released. */
    uint64_t end;           /* The next record will get this position. */
    uint64_t overflowed;    /* So many unreleased records were dropped for room since opening. */
    uint64_t damaged_bytes; /* So many bytes were skipped because they held no valid record. */
} kbn_spool_status;

/* Makes and locks `folder`, and recovers the records in it. If `folder` is NULL, the records are kept in
 * memory and are lost with the process. It returns NULL on failure. */
kbn_spool *kbn_spool_open(const char *folder, uint64_t limit_bytes, kbn_error *err);
/* Flushes and frees the spool. It accepts NULL. */
void kbn_spool_close(kbn_spool *spool);
/* Closes the spool, and deletes its folder. */
void kbn_spool_remove(kbn_spool *spool);
/* Sets the limit, which takes effect at the next append. It is at least KBN_LEAST_SPOOL_BYTES. */
void kbn_spool_set_limit(kbn_spool *spool, uint64_t limit_bytes);
kbn_spool_status kbn_spool_status_of(const kbn_spool *spool);

/* Adds a record of at most half the limit, at the status's `end`. It may stay in memory until a flush. */
bool kbn_spool_append(kbn_spool *spool, const void *bytes, size_t size, kbn_error *err);
/* Writes the appended records to their file, so that they survive a crash of the process. A failure, such
 * as a full disk, loses no record, and the call can be repeated. */
bool kbn_spool_flush(kbn_spool *spool, kbn_error *err);
/* Flushes the records and waits for the disk, so that they survive a power cut. */
bool kbn_spool_sync(kbn_spool *spool, kbn_error *err);
/* Starts a sync for an event loop, which must not wait. It flushes, and returns a descriptor, or -1 on
 * failure. Any thread then calls fdatasync() on the descriptor, and closes it. */
int kbn_spool_begin_sync(kbn_spool *spool, kbn_error *err);

typedef struct {
    uint64_t position;
    uint64_t next;        /* Read at this position to get the following record. */
    const uint8_t *bytes; /* The bytes are valid until the next call on the spool. */
    size_t size;
} kbn_spool_record;

/* Reads the first record that is left at or after `position`, which is 0, a record's position or its
 * `next`. It returns false if there is none. Reading in order takes few system calls. */
bool kbn_spool_read(kbn_spool *spool, uint64_t position, kbn_spool_record *record);
/* Checks a spool whose records start with their format's version, as a varint. It fails if a later release
 * of KBN has appended records of a version above `version`. */
bool kbn_spool_check_version(kbn_spool *spool, uint64_t version, kbn_error *err);

/* Appends the unreleased records of `from` to `spool`, and syncs `spool`. */
bool kbn_spool_copy(kbn_spool *spool, kbn_spool *from, kbn_error *err);
/* Drops the records before `position`. After a power cut some of them may be back. */
void kbn_spool_release(kbn_spool *spool, uint64_t position);
