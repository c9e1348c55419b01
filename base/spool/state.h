/* state.h: what a spool consists of. Its parts call only those after them in this list: spool.c, recovery.c,
 * compaction.c, sync.c, rebuild.c, release.c, reader.c, mark.c, scan.c, segments.c, folder.c, format.c. */
#pragma once

#include "kbn/base/spool.h"
#include "mark.h"
#include "segments.h"

enum { KBN_SPOOL_CURSORS = 32 };

typedef struct {
    uint64_t start, end;
} kbn_position_range;

/* A segment that is released, but whose file must stay until the mark says so on disk. */
typedef struct {
    uint64_t start, end, stored_bytes;
} kbn_retired_segment;

/* Where a reader has left off. */
typedef struct {
    uint64_t segment_start;
    kbn_place place;
} kbn_spool_cursor;

struct kbn_spool {
    kbn_spool_folder folder;
    kbn_segments segments; /* There is at least one. The last is of format 2, and takes the next record. */
    kbn_mark_file mark;
    kbn_spool_status status;
    uint64_t limit_bytes, segment_bytes;

    kbn_spool_cursor cursors[KBN_SPOOL_CURSORS];
    KBN_ARRAY(kbn_position_range) damage; /* These were counted. They are in order, and do not touch. */

    KBN_ARRAY(kbn_retired_segment) retired;
    uint64_t retired_bytes;
    uint64_t reclaimed; /* The space before this position was given back, as far as the disk allows. */

    bool has_job;
    bool shows_damaged;
    bool is_failing; /* The latest write or sync failed. */

    uint64_t checked_stamp; /* At this stamp of the folder, all files were there. */
    bool is_rebuilding;
};

static inline bool kbn_spool_is_limited(const kbn_spool *spool) {
    return spool->limit_bytes != KBN_SPOOL_UNLIMITED;
}

static inline uint64_t kbn_spool_segment_bytes(const kbn_spool *spool) {
    enum { SEGMENTS = 16, MOST_BYTES = 64 << 20 };
    return kbn_spool_is_limited(spool) ? KBN_MIN(spool->limit_bytes / SEGMENTS, MOST_BYTES)
                                       : spool->segment_bytes;
}
