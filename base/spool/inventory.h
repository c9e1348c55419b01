/* inventory.h: finds the files in a spool's folder, and works out the format and the key of each. */
#pragma once

#include "state.h"

/* Fills in the mark and the segments, and counts damage to the mark and to the segments' headers. Each
 * segment ends where the next starts, and the last at KBN_UNKNOWN_END. It changes no file that exists. */
bool kbn_spool_take_inventory(kbn_spool *spool, kbn_error *err);

#define KBN_UNKNOWN_END ((uint64_t)INT64_MAX)
