/* seal.h: moves reports from the journal into compressed chunks and rollups, one broker at a time. */
#pragma once

#include "store/series.h"
#include "store/state.h"

/* Starts a round of sealing if a commit has asked for one. Returns false if none has. */
bool kbn_seal_begin(kbn_store *store);
/* Seals one broker, or deletes a few sealed rows of the journal. Returns false if there was nothing to do. */
bool kbn_seal_step(kbn_store *store);
/* Sorts the series, and stores it as chunks of samples or of summaries for the link with that number. */
void kbn_chunks_write(kbn_db *db, int64_t link, kbn_series *series);
