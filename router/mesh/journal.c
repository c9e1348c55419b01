#include "journal.h"

#include <assert.h>

enum { SLACK_BYTES = 1 << 20 };

struct kbn_router_journal {
    kbn_spool *spool;
    kbn_buffer record;
    bool dirty;      /* A record was appended that no commit syncs yet. */
    bool incomplete; /* A record is missing, so only a snapshot helps. */
    /* The latest tickets that were given out, taken into a commit, and synced. */
    uint64_t requested, committed, synced;
    uint64_t snapshot_start, next_snapshot_start;
    size_t snapshot_bytes;
};

kbn_router_journal *kbn_router_journal_new(kbn_spool *spool) {
    kbn_router_journal *journal = kbn_alloc(1, sizeof *journal);
    journal->spool = spool;
    return journal;
}

void kbn_router_journal_free(kbn_router_journal *journal) {
    kbn_buffer_free(&journal->record);
    free(journal);
}

void kbn_router_journal_set_limit(kbn_router_journal *journal, uint64_t limit_bytes) {
    if (journal->spool)
        kbn_spool_set_limit(journal->spool, limit_bytes);
}

bool kbn_router_journal_next(kbn_router_journal *journal, kbn_spool_record *record) {
    return journal->spool && kbn_spool_read(journal->spool, record->next, record);
}

kbn_buffer *kbn_router_journal_begin(kbn_router_journal *journal, kbn_journal_kind kind) {
    kbn_buffer_truncate(&journal->record, 0);
    kbn_put_uint(&journal->record, kind);
    return &journal->record;
}

void kbn_router_journal_end(kbn_router_journal *journal) {
    if (!journal->spool)
        return;
    if (!kbn_spool_append(journal->spool, journal->record.data, journal->record.size, NULL))
        journal->incomplete = true;
    journal->dirty = true;
    if (journal->record.size > SLACK_BYTES)
        kbn_buffer_free(&journal->record);
}

bool kbn_router_journal_flush(kbn_router_journal *journal, kbn_error *err) {
    return !journal->spool || kbn_spool_flush(journal->spool, err);
}

uint64_t kbn_router_journal_request_sync(kbn_router_journal *journal) {
    return ++journal->requested;
}

void kbn_router_journal_request_sync_if_dirty(kbn_router_journal *journal) {
    if (journal->dirty)
        kbn_router_journal_request_sync(journal);
}

bool kbn_router_journal_is_synced(const kbn_router_journal *journal, uint64_t ticket) {
    return ticket <= journal->synced;
}

bool kbn_router_journal_needs_snapshot(const kbn_router_journal *journal) {
    if (!journal->spool)
        return false;
    kbn_spool_status status = kbn_spool_status_of(journal->spool);
    uint64_t bytes = status.end - KBN_MAX(status.first, journal->snapshot_start);
    return journal->incomplete || bytes > 2 * journal->snapshot_bytes + SLACK_BYTES;
}

void kbn_router_journal_begin_snapshot(kbn_router_journal *journal) {
    journal->next_snapshot_start = kbn_spool_status_of(journal->spool).end;
    journal->incomplete = false;
}

void kbn_router_journal_end_snapshot(kbn_router_journal *journal) {
    kbn_router_journal_request_sync(journal);
    journal->snapshot_bytes = kbn_spool_status_of(journal->spool).end - journal->next_snapshot_start;
    /* The records before a snapshot are still needed unless that is whole. */
    if (!journal->incomplete)
        journal->snapshot_start = journal->next_snapshot_start;
}

void kbn_router_journal_commit(kbn_router_journal *journal, kbn_core_commit *commit) {
    commit->sync_journal = journal->requested > journal->committed;
    commit->journal_ticket = journal->committed = journal->requested;
    commit->snapshot_start = journal->snapshot_start;
    if (commit->sync_journal)
        journal->dirty = false;
}

void kbn_router_journal_synced(kbn_router_journal *journal, const kbn_core_commit *commit) {
    assert(journal->synced <= commit->journal_ticket && commit->journal_ticket <= journal->committed);
    journal->synced = commit->journal_ticket;
    if (journal->spool)
        kbn_spool_release(journal->spool, commit->snapshot_start);
}
