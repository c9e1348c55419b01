/* journal.h: finds a broker's reports in the journal.
 * Each report's row names the row of its broker's previous report, so a broker's reports form a chain. Only
 * memory knows the newest row of each chain, because an index would make a commit write a page for each
 * broker. */
#pragma once

#include "store/state.h"

typedef struct {
    int64_t stored;  /* This is the newest row that is committed. */
    int64_t written; /* This is the newest row, which the open transaction may have written. */
    char broker[];
} kbn_chain;

/* Makes `row` the newest of the broker's chain, sets `*chain`, and returns the previous row, or 0. */
int64_t kbn_chain_extend(kbn_store *store, const char *broker, int64_t row, kbn_chain **chain);
/* Returns the newest committed row of the broker's chain, or 0. Any thread may call it. */
int64_t kbn_chain_newest(kbn_store *store, const char *broker);
/* Adds a report of the journal to the store's status. */
void kbn_store_count_report(kbn_store *store, const kbn_report_record *record, size_t bytes, bool unsealed);
/* Returns the row after which the broker's reports are not in chunks yet. */
int64_t kbn_journal_sealed_row(kbn_db *db, const char *broker);

typedef void kbn_sample_visitor(void *context, const kbn_link_key *key, int64_t wall_ms,
                                const kbn_link_report *link);
/* Visits each sample of a report. */
void kbn_report_record_visit(const kbn_report_record *record, kbn_sample_visitor *visit, void *context);

typedef void kbn_report_visitor(void *context, const kbn_report_record *record);
/* Visits the unsealed reports of the chain that ends at `newest`, up to the row `last`, in the order of their
 * times. */
void kbn_journal_walk(kbn_db *db, const char *broker, int64_t newest, int64_t last, kbn_report_visitor *visit,
                      void *context);
