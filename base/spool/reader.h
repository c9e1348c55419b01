/* reader.h: finds records by their position, and counts the damage that it meets. */
#pragma once

#include "state.h"

/* Like kbn_spool_read(), within one segment. */
bool kbn_spool_read_in(kbn_spool *spool, kbn_spool_segment *segment, uint64_t position,
                       kbn_spool_record *record);
/* Reads all that is left of a segment, and returns how many records that are. */
uint64_t kbn_spool_count_records(kbn_spool *spool, kbn_spool_segment *segment);
/* Call this after a segment's bytes have moved or gone. */
void kbn_spool_forget_places(kbn_spool *spool, kbn_spool_segment *segment);
