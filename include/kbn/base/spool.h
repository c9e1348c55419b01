/* spool.h: a bounded log of records on disk, appended at one end and released at the other.
 *
 * It is a folder of segment files, each record with a checksum. What a crash tore off the end is dropped on
 * opening, and damage elsewhere costs the rest of that segment. When it is full, the oldest segment goes.
 * A record's position never changes, and rises with each record, across restarts too. For one thread. */
#pragma once

#include "kbn/base/buffer.h"
#include "kbn/base/error.h"

enum { KBN_LEAST_SPOOL_BYTES = 64 << 10 };

typedef struct kbn_spool kbn_spool;

typedef struct {
    uint64_t first, end; /* the positions of the oldest unreleased record, and of the next to come */
    uint64_t overflowed; /* unreleased records that had to make room, since opening */
    uint64_t damaged_bytes;
} kbn_spool_status;

/* Makes and locks `folder`. With NULL the records are in memory, and die with the process. */
kbn_spool *kbn_spool_open(const char *folder, uint64_t limit_bytes, kbn_error *err);
void kbn_spool_close(kbn_spool *spool);  /* Flushes. Accepts NULL. */
void kbn_spool_remove(kbn_spool *spool); /* Closes it, and deletes its folder. */
void kbn_spool_set_limit(kbn_spool *spool, uint64_t limit_bytes);
kbn_spool_status kbn_spool_status_of(const kbn_spool *spool);

/* Adds a record of at most half the limit, at the status's `end`. It may stay in memory until a flush. */
bool kbn_spool_append(kbn_spool *spool, const void *bytes, size_t size, kbn_error *err);
/* Afterwards the records outlast the process. A failure, such as a full disk, loses none, and can be retried.
 */
bool kbn_spool_flush(kbn_spool *spool, kbn_error *err);
/* Afterwards they outlast a power cut. */
bool kbn_spool_sync(kbn_spool *spool, kbn_error *err);
/* The same in two steps, for a loop that must not wait: flushes, and returns a descriptor, or -1. Any thread
 * then calls fdatasync() on that, and closes it. */
int kbn_spool_begin_sync(kbn_spool *spool, kbn_error *err);

typedef struct {
    uint64_t position, next;
    const uint8_t *bytes; /* until the next call on the spool */
    size_t size;
} kbn_spool_record;

/* Reads the first record that is left at or after `position`, which is 0, a record's position or its `next`.
 * False if there is none. Reading in order takes few system calls. */
bool kbn_spool_read(kbn_spool *spool, uint64_t position, kbn_spool_record *record);
/* For a spool whose records start with their version, as a varint. False if a later release has added to it.
 */
bool kbn_spool_check_version(kbn_spool *spool, uint64_t version, kbn_error *err);

/* Appends what is left in `from` to `spool`, and syncs that. */
bool kbn_spool_copy(kbn_spool *spool, kbn_spool *from, kbn_error *err);
/* Gives up the records before `position`. After a power cut some of them may be back. */
void kbn_spool_release(kbn_spool *spool, uint64_t position);
