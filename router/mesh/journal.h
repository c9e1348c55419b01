/* journal.h: the side of the journal that only the core itself uses. */
#pragma once

#include "kbn/router/mesh/core.h"
#include "kbn/router/mesh/journal.h"

/* Borrows `spool`. With NULL, records are dropped. */
KBN_NONNULL kbn_router_journal *kbn_router_journal_new(kbn_spool *spool);
void kbn_router_journal_free(kbn_router_journal *journal);
/* Returns zeros if there is no spool. */
kbn_spool_status kbn_router_journal_status(const kbn_router_journal *journal);

/* Reads the record after `record`, which starts zeroed. False at the end. */
bool kbn_router_journal_next(kbn_router_journal *journal, kbn_spool_record *record);
/* Hands the records to the kernel, so that they outlast the process, though not a power cut. If that fails,
 * they wait for the next sync. */
void kbn_router_journal_flush(kbn_router_journal *journal);
/* Has the next commit sync the journal, if anything was appended since the last that did. */
void kbn_router_journal_request_sync_if_dirty(kbn_router_journal *journal);
/* Whether the next commit will sync the journal. */
bool kbn_router_journal_wants_sync(const kbn_router_journal *journal);
/* Whether the latest attempt to sync it has failed. */
bool kbn_router_journal_is_failing(const kbn_router_journal *journal);

/* Whether the journal has doubled, or lacks a record. On a failing disk it never needs one, since that would
 * only pile up in memory. */
bool kbn_router_journal_needs_snapshot(const kbn_router_journal *journal);
/* A record was lost, so that only a snapshot makes the journal whole again. */
void kbn_router_journal_mark_incomplete(kbn_router_journal *journal);
/* Between these two, the caller appends all of the state. */
void kbn_router_journal_begin_snapshot(kbn_router_journal *journal);
void kbn_router_journal_end_snapshot(kbn_router_journal *journal);

/* Fills in the journal's part of a commit, and takes the news of how that commit has ended. */
void kbn_router_journal_prepare_commit(kbn_router_journal *journal, kbn_core_commit *commit);
void kbn_router_journal_finish_commit(kbn_router_journal *journal, const kbn_core_commit *commit);
