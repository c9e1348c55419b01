/* store.h: the aggregator's one SQLite file.
 *
 * Records are appended to a journal, so a batch writes few pages. Now and then the engine's whole state is
 * saved as a checkpoint, and the journal before it is sealed into compressed chunks, one for each link, and
 * into rollups, one for each site and hour.
 * One thread at a time may write; the functions that read work on any thread meanwhile. */
#pragma once

#include "availability/rollup.h"
#include "kbn/aggregator/aggregator.h"
#include "kbn/aggregator/archive.h"
#include "records.h"

typedef struct kbn_store kbn_store;

/* Opens or creates the store, and locks its folder. It changes nothing in a file that is damaged, foreign or
 * of a newer format. */
kbn_store *kbn_store_open(const char *folder, kbn_error *err);
void kbn_store_close(kbn_store *store); /* Accepts NULL. */
const char *kbn_store_id(const kbn_store *store);
const char *kbn_store_path(const kbn_store *store);

/* Passes `read` the records that kbn_recovery_add() needs. Call kbn_store_replay() once, before any writing.
 */
typedef bool kbn_record_reader(void *context, kbn_record_kind kind, kbn_cursor content);
bool kbn_store_replay(kbn_store *store, kbn_record_reader *read, void *context, kbn_error *err);
/* Returns the catalog that kbn_store_replay() found. */
kbn_cursor kbn_store_first_catalog(const kbn_store *store);

typedef struct {
    int64_t keep_samples_ms, keep_summaries_ms, max_bytes;
} kbn_store_retention;

typedef struct {
    kbn_buffer records;
    kbn_buffer checkpoint; /* This is the engine's state after these records, or is empty. */
    bool seal;             /* This asks for all reports up to that checkpoint to be sealed. */
    bool has_catalog;      /* `catalog` replaces the stored one. */
    kbn_buffer catalog;
} kbn_store_batch;

/* Writes the batch. If it returns true, all of it is on disk, and otherwise none is. */
bool kbn_store_commit(kbn_store *store, const kbn_store_batch *batch, kbn_error *err);

/* Seals, summarises and frees space for about `budget_ms`. Sets `*more` if work is left. With `thorough`
 * it also gives back the space that the journal would soon use again. */
bool kbn_store_maintain(kbn_store *store, const kbn_store_retention *retention, int64_t wall_ms,
                        int64_t budget_ms, bool thorough, bool *more, kbn_error *err);

typedef struct {
    kbn_history_reach reach;
    int64_t unsealed_bytes, unsealed_samples; /* These count since the last commit that asked for sealing. */
} kbn_store_status;

kbn_store_status kbn_store_get_status(const kbn_store *store); /* Do not call it during a write. */
/* Returns the size at which the journal is sealed at the latest. */
int64_t kbn_store_max_journal_bytes(const kbn_store_retention *retention);

/* Adds a link's history to `past`, or that of all the broker's links if `query->link.to` is NULL. */
bool kbn_store_read_history(kbn_store *store, const kbn_history_query *query, kbn_histories *past,
                            kbn_error *err);
/* Does the same in parts of bounded size, however much history there is. */
bool kbn_store_scan_history(kbn_store *store, const kbn_history_query *query, kbn_histories_visitor *visit,
                            void *context, kbn_error *err);
/* Adds the name of each site that has reports in the store, some of them twice. It fails with
 * KBN_FAULT_UNAVAILABLE while the history of an earlier release is being converted. */
bool kbn_store_list_sites(kbn_store *store, kbn_strings *sites, kbn_error *err);
/* Visits the site's rollups of the range, those back to the last full report before it, and the first after
 * it. It makes rollups of all reports that are not sealed yet, and visits those too. */
bool kbn_store_read_rollups(kbn_store *store, const char *site, kbn_time_range range,
                            kbn_rollup_visitor *visit, void *context, kbn_error *err);
/* Visits the stored events that are numbered below `before`, newest first. */
bool kbn_store_read_events(kbn_store *store, uint64_t before, kbn_event_visitor *visit, void *context,
                           kbn_error *err);
