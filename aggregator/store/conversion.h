/* conversion.h: makes rough rollups of the chunks that a store of format 1 holds.
 *
 * Chunks do not say when a report was due or whether it was partial, and a summary does not say when its link
 * was down. The work goes in short steps, from the newest chunk to the oldest, and outlives a restart. No
 * chunk may be deleted until it is done. */
#pragma once

#include "store/state.h"

/* Converts a few chunks. Returns false if none was left. */
bool kbn_conversion_step(kbn_db *db);
