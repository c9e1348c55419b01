/* state.h: the store's state in memory, and the names of its facts. Only this folder includes it.
 *
 * The modules of the folder call only those that come later in this list:
 *
 *   archive                          backups, and reading a store from outside
 *   replay, reading                  a restart; history and events
 *   retention, commit                what the writing thread does
 *   seal, conversion                 from the journal into chunks and rollups; rollups for format 1
 *   rollups, rollup_format           the table that availability is read from
 *   store, journal, chunk            opening the file; the journal's chains; a chunk's format
 *   format, database, series, numbers
 */
#pragma once

#include <pthread.h>

#include "store/database.h"
#include "store/store.h"

/* Each of these facts is a row number of the journal, and sealed <= sealing <= to_seal <= checkpoint.
 * The checkpoint includes all rows up to "checkpoint". Sealing was asked for up to "to_seal". All reports up
 * to "sealed" are in chunks. Up to "sealing", that is true of the brokers up to "sealing_broker", by
 * strcmp(). */
#define KBN_FACT_CHECKPOINT "checkpoint"
#define KBN_FACT_TO_SEAL "to_seal"
#define KBN_FACT_SEALING "sealing"
#define KBN_FACT_SEALED "sealed"
/* These are the newest event at the last checkpoint, and the size of all summaries and rollups. */
#define KBN_FACT_CHECKPOINT_EVENT "checkpoint_event"
#define KBN_FACT_SUMMARY_BYTES "summary_bytes"
/* The chunks up to this number are from format 1, and have no rollups yet. */
#define KBN_FACT_UNCONVERTED "unconverted"

struct kbn_store {
    char *path;
    char id[17];
    int folder_lock;
    kbn_db db;
    bool synchronous; /* The connection now syncs each commit. */
    bool read_only;   /* An archive reads everything within one transaction of `db`. */
    /* The writer holds this to change `chains` or a chain's `stored`, and other threads to read them. */
    pthread_mutex_t chains_lock;
    kbn_table chains; /* This holds a kbn_chain for each broker that has reports in the journal. */
    int64_t last_row;
    int64_t event_bytes;
    int64_t journal_since_wall_ms;
    int64_t last_sealed_bytes;
    int64_t evict_before_wall_ms; /* The store is full, so samples before this time are summarised early. */
    int64_t log_pages;
    kbn_strings to_seal; /* These brokers are still to be sealed, and the next one is last. */
    kbn_store_status status;
    kbn_buffer catalog; /* This is as it was when the store was opened. */
};

/* Begins a transaction that writes. Unless it is `synchronous`, a power cut may undo it. */
void kbn_store_begin(kbn_store *store, bool synchronous);
/* Frees what the store holds, but not the struct or the folder's lock. */
void kbn_store_release(kbn_store *store);
