/* replay.h: reads a store back when it is opened. kbn_store_replay() is here too. */
#pragma once

#include "store/state.h"

/* Rebuilds the brokers' chains from the journal. `read`, unless it is NULL, gets each record after the
 * checkpoint. */
void kbn_store_read_journal(kbn_store *store, kbn_record_reader *read, void *context);
