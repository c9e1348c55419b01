/* release.h: drops records at the old end, and gives their disk space back.
 *
 * Space goes back only once the mark on disk says that its records are released. After a power cut they would
 * otherwise look lost. */
#pragma once

#include "state.h"

/* Moves the start to `position`, and retires the segments before it. It does not touch the disk. */
void kbn_spool_advance(kbn_spool *spool, uint64_t position);
/* Returns whether enough space waits for the mark to be worth a sync. */
bool kbn_spool_can_reclaim(const kbn_spool *spool);
/* Gives back the space that the mark on disk allows. */
void kbn_spool_reclaim(kbn_spool *spool);
/* Syncs the mark and gives back all space, unless that can be left to a job that is sure to come. */
void kbn_spool_reclaim_if_due(kbn_spool *spool);
/* Works out the status's `stored_bytes` and `pending_bytes` anew. */
void kbn_spool_recount(kbn_spool *spool);
