/* tables.h: what the store's parts share. */
#pragma once

#include <pthread.h>

#include "store/database.h"
#include "store/series.h"
#include "store/store.h"

#define KBN_STORE_FILE "store.db"
enum { KBN_STORE_FORMAT = 1, KBN_STORE_PAGE_BYTES = 8192 };

/* Facts, each a row of the journal. Up to "sealed" all reports are in chunks. Up to "sealing", those of the
 * brokers up to "sealing_broker" are, in the order of strcmp(). */
#define KBN_FACT_CHECKPOINT "checkpoint"
#define KBN_FACT_TO_SEAL "to_seal"
#define KBN_FACT_SEALING "sealing"
#define KBN_FACT_SEALED "sealed"
/* Other facts. */
#define KBN_FACT_CHECKPOINT_EVENT "checkpoint_event"
#define KBN_FACT_SUMMARY_BYTES "summary_bytes"

/* Each report's row names the broker's previous one, and the newest is known only here. An index would
 * make a commit write a page for every broker in it. */
typedef struct {
    int64_t stored, written; /* the second may not be committed yet */
    char broker[];
} kbn_chain;

struct kbn_store {
    char *path;
    char id[17];
    int folder_lock;
    kbn_db db;
    bool synchronous;
    bool frozen; /* only for reading, all in one transaction of `db` */
    pthread_mutex_t
        chains_lock; /* held to change `chains` or a `stored`, and by other threads to read them */
    kbn_table chains;
    int64_t last_row;
    int64_t event_bytes;
    int64_t journal_since_wall_ms;
    int64_t last_sealed_bytes;
    int64_t crowded_before_wall_ms; /* samples before then have to make room */
    int64_t log_pages;
    kbn_strings to_seal; /* brokers, the next one last */
    kbn_store_status status;
};

/* store.c */
/* Fails unless this is a store that we can read. Returns false for an empty database too, without failing. */
bool kbn_store_check_format(kbn_db *db);
void kbn_store_choose_id(kbn_db *db);
void kbn_store_read_id(kbn_store *store);
/* Finds the chains. `read`, unless NULL, gets what follows the checkpoint. */
void kbn_store_read_journal(kbn_store *store, kbn_record_reader *read, void *context);
void kbn_store_release(kbn_store *store);
void kbn_store_begin(kbn_store *store, bool synchronous);

/* journal.c */
/* Adds a row to its broker's chain, and returns the previous one. */
int64_t kbn_chain_extend(kbn_store *store, const char *broker, int64_t row, kbn_chain **chain);
int64_t kbn_chain_newest(kbn_store *store, const char *broker);
void kbn_store_count_report(kbn_store *store, const kbn_report_record *record, size_t bytes, bool unsealed);
/* The broker's reports after this row are not in chunks yet. */
int64_t kbn_journal_sealed_row(kbn_db *db, const char *broker);
typedef void kbn_sample_visitor(void *context, const kbn_link_key *key, int64_t wall_ms,
                                const kbn_link_report *link);
/* Visits the unsealed samples of the chain that ends at `newest`, up to the row `last`, oldest first. */
void kbn_journal_walk(kbn_db *db, const char *broker, int64_t newest, int64_t last, kbn_sample_visitor *visit,
                      void *context);

/* seal.c. Each of these two does one small step, and returns false if there was none to do. */
bool kbn_seal_step(kbn_store *store);
bool kbn_seal_begin(kbn_store *store);
/* Sorts the series, and stores it as samples or as summaries. */
void kbn_chunks_write(kbn_db *db, int64_t link, kbn_series *series);

/* retention.c */
void kbn_store_measure(kbn_store *store);
