/* journal.h: the side of the journal that only the core's commits use. */
#pragma once

#include "kbn/router/mesh/core.h"
#include "kbn/router/mesh/journal.h"

/* Borrows `spool`. With NULL, records are dropped. */
KBN_NONNULL kbn_router_journal *kbn_router_journal_new(kbn_spool *spool);
void kbn_router_journal_free(kbn_router_journal *journal);
void kbn_router_journal_set_limit(kbn_router_journal *journal, uint64_t limit_bytes);

/* Reads the record after `record`, which starts zeroed. False at the end. */
bool kbn_router_journal_next(kbn_router_journal *journal, kbn_spool_record *record);
/* Hands the records to the kernel, so that they outlast the process, though not a power cut. */
bool kbn_router_journal_flush(kbn_router_journal *journal, kbn_error *err);
/* Has the next commit sync the journal, if anything was appended since the last that did. */
void kbn_router_journal_request_sync_if_dirty(kbn_router_journal *journal);

/* Whether the journal has doubled, or lacks a record that could not be appended. */
bool kbn_router_journal_needs_snapshot(const kbn_router_journal *journal);
/* Between these two, the caller appends all of the state. */
void kbn_router_journal_begin_snapshot(kbn_router_journal *journal);
void kbn_router_journal_end_snapshot(kbn_router_journal *journal);

/* Fills in the journal's part of a commit, and takes the news that this commit is on disk. */
void kbn_router_journal_commit(kbn_router_journal *journal, kbn_core_commit *commit);
void kbn_router_journal_synced(kbn_router_journal *journal, const kbn_core_commit *commit);
