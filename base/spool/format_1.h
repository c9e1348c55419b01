/* format_1.h: reads segments of format 1, in which a record is its size, a checksum and its bytes. */
#pragma once

#include "segments.h"

/* Returns the bytes of the record at `place` until the next view, or NULL if no valid one is there. */
const uint8_t *kbn_format_1_read(kbn_segments *segments, kbn_spool_segment *segment, kbn_place place,
                                 uint32_t *size);
/* Returns the place of the first record after the invalid one at `bad`, or the segment's end. */
kbn_place kbn_format_1_find_record(kbn_segments *segments, kbn_spool_segment *segment, kbn_place bad);
/* Returns whether the file ends inside the record at `bad`. */
bool kbn_format_1_is_cut_short(kbn_segments *segments, kbn_spool_segment *segment, kbn_place bad);
