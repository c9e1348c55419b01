/* scan.h: steps through a segment of either format, and finds the next record after damage. */
#pragma once

#include "segments.h"

typedef enum {
    KBN_SCANNED_RECORD,
    KBN_SCANNED_SKIP,
    KBN_SCANNED_GAP, /* The positions from `header.position` to `to.position` should have records, and do not.
                      */
    KBN_SCANNED_END,
    KBN_SCANNED_ERROR, /* The file cannot be opened for now, and errno says why. */
} kbn_scanned_kind;

typedef struct {
    kbn_scanned_kind kind;
    kbn_place from, to;
    kbn_record_header header; /* In a gap whose header is lost, `next` equals `position`. */
    const uint8_t *bytes;     /* A record's bytes are valid until the next view. */
} kbn_scanned;

/* Returns what is at `place`. The bytes of a record that starts before `wanted` may be left unread. */
kbn_scanned kbn_scan(kbn_segments *segments, kbn_spool_segment *segment, kbn_place place, uint64_t wanted);

/* Returns whether a gap is what a crash leaves of a write, rather than bytes that were written and changed.
 */
bool kbn_scan_looks_torn(kbn_segments *segments, kbn_spool_segment *segment, const kbn_scanned *gap);
