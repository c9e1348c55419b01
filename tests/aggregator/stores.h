/* stores.h: what the tests that work on a real store share. Each function fails the test if the store does.
 */
#pragma once

#include "store/store.h"

#define DAY_MS INT64_C(86400000)
#define START_MS (20500 * DAY_MS)
extern const kbn_store_retention usual_retention;

kbn_store *open_store(const char *folder);
void add_to_commit(kbn_store_batch *commit, int64_t wall_ms, const kbn_report *report);
/* Commits the batch, and leaves it empty. */
void write_out(kbn_store *store, kbn_store_batch *commit, bool seal);
/* Takes one step of maintenance, and returns whether there is more. */
bool maintain_once(kbn_store *store, const kbn_store_retention *retention, int64_t wall_ms);
void maintain(kbn_store *store, const kbn_store_retention *retention, int64_t wall_ms);
