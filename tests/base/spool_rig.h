/* spool_rig.h: what the tests of the spool share. Their records are numbered, and say so in their first
 * bytes. */
#pragma once

#include "testing.h"

#include "kbn/base/spool.h"
#include "memory_disk.h"

#define FOLDER "data/log"

/* A record of RECORD_BYTES takes SPAN positions, and STORED_BYTES in a segment after its HEADER_BYTES. */
enum { RECORD_BYTES = 100, SPAN = RECORD_BYTES + 8, STORED_BYTES = RECORD_BYTES + 32, HEADER_BYTES = 24 };

/* An unlimited spool on a memory disk. */
typedef struct {
    kbn_disk *disk;
    kbn_spool *spool; /* It is NULL while the spool is closed. */
    uint64_t segment_bytes;
} rig;

#define RIG KBN_AUTO(rig_free) rig

rig rig_new(uint64_t seed, uint64_t segment_bytes);
void rig_free(rig *r);
void rig_close(rig *r);
/* Closes the spool if it is open, and opens it. */
void rig_reopen(rig *r);
void rig_power_cut(rig *r);
kbn_spool_status rig_status(const rig *r);

/* Returns the names in one of the disk's folders, in order and with a blank after each. The caller frees
 * them. */
char *rig_list(const rig *r, const char *folder);
/* These work on the file of the segment that starts at `start`, behind the spool's back. */
void rig_read(const rig *r, uint64_t start, kbn_buffer *out);
void rig_write(const rig *r, uint64_t start, const kbn_buffer *content);
void rig_flip(const rig *r, uint64_t start, uint64_t bit);
void rig_delete(const rig *r, uint64_t start);

/* Appends the records from the number `from` up to `to`, of `size` bytes each. */
void append_sized(kbn_spool *spool, int from, int to, size_t size);
void append(kbn_spool *spool, int from, int to);
void must_sync(kbn_spool *spool);
/* Checks the runs of numbers that the spool holds, such as "0-9 12-20". */
void assert_holds(kbn_spool *spool, const char *expected);
/* Returns the runs of the numbers below `count` without those from `from` up to `to`. The caller frees them.
 */
char *all_but(int count, int from, int to);
