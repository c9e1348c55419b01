/* rollups.h: the table of rollups, which has a row for each site and hour. */
#pragma once

#include "availability/rollup.h"
#include "store/state.h"

/* Merges a rollup into what the table has for its hour. */
void kbn_rollups_write(kbn_db *db, const char *site, const kbn_rollup *rollup);
/* Visits the stored rollups that kbn_store_read_rollups() must. */
void kbn_rollups_read(kbn_db *db, const char *site, kbn_time_range range, kbn_rollup_visitor *visit,
                      void *context);
/* Deletes the oldest rollup if its hour is over by `before_ms`, and returns whether it did. */
bool kbn_rollups_drop_oldest(kbn_db *db, int64_t before_ms);
