#include "journal.h"

#include <assert.h>

enum {
    SLACK_BYTES = 1 << 20,
    SEGMENT_BYTES = 1 << 20,
    /* Deliveries need the journal, so it keeps some of the disk that the log could otherwise fill. */
    RESERVE_BYTES = 3 << 20,
    /* On a failing disk, records beyond this are dropped, and a snapshot makes up for them afterwards. */
    MAX_PENDING_BYTES = 32 << 20,
};

struct kbn_router_journal {
    kbn_spool *spool;
    kbn_buffer record;
    bool dirty;      /* A record was appended that no commit syncs yet. */
    bool incomplete; /* A record is missing, so only a snapshot helps. */
    bool failing;
    uint64_t requested, synced; /* the latest tickets that were given out, and that are on disk */
    uint64_t snapshot_start, next_snapshot_start;
    size_t snapshot_bytes;
};

kbn_router_journal *kbn_router_journal_new(kbn_spool *spool) {
    kbn_router_journal *journal = kbn_alloc(1, sizeof *journal);
    journal->spool = spool;
    if (spool) {
        kbn_spool_set_limit(spool, KBN_SPOOL_UNLIMITED);
        kbn_spool_set_segment_bytes(spool, SEGMENT_BYTES);
        kbn_spool_set_reserve(spool, RESERVE_BYTES);
    }
    return journal;
}

void kbn_router_journal_free(kbn_router_journal *journal) {
    kbn_buffer_free(&journal->record);
    free(journal);
}

kbn_spool_status kbn_router_journal_status(const kbn_router_journal *journal) {
    return journal->spool ? kbn_spool_status_of(journal->spool) : (kbn_spool_status){0};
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
    bool is_full = journal->failing && kbn_spool_status_of(journal->spool).pending_bytes > MAX_PENDING_BYTES;
    if (is_full || !kbn_spool_append(journal->spool, journal->record.data, journal->record.size, NULL))
        journal->incomplete = true;
    journal->dirty = true;
    if (journal->record.size > SLACK_BYTES)
        kbn_buffer_free(&journal->record);
}

void kbn_router_journal_flush(kbn_router_journal *journal) {
    if (journal->spool && !journal->failing)
        kbn_spool_flush(journal->spool, NULL);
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

bool kbn_router_journal_wants_sync(const kbn_router_journal *journal) {
    return journal->requested > journal->synced;
}

bool kbn_router_journal_is_failing(const kbn_router_journal *journal) {
    return journal->failing;
}

bool kbn_router_journal_needs_snapshot(const kbn_router_journal *journal) {
    if (!journal->spool || journal->failing)
        return false;
    kbn_spool_status status = kbn_spool_status_of(journal->spool);
    uint64_t bytes = status.end - KBN_MAX(status.first, journal->snapshot_start);
    return journal->incomplete || bytes > 2 * journal->snapshot_bytes + SLACK_BYTES;
}

void kbn_router_journal_mark_incomplete(kbn_router_journal *journal) {
    journal->incomplete = true;
}

void kbn_router_journal_begin_snapshot(kbn_router_journal *journal) {
    /* In a segment of its own, the snapshot lets all before it be removed at once. */
    kbn_spool_seal(journal->spool);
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

void kbn_router_journal_prepare_commit(kbn_router_journal *journal, kbn_core_commit *commit) {
    commit->journal.needs_sync = kbn_router_journal_wants_sync(journal);
    commit->journal_ticket = journal->incomplete ? journal->synced : journal->requested;
    commit->snapshot_start = journal->snapshot_start;
    if (commit->journal.needs_sync)
        journal->dirty = false;
}

void kbn_router_journal_finish_commit(kbn_router_journal *journal, const kbn_core_commit *commit) {
    assert(journal->synced <= commit->journal_ticket && commit->journal_ticket <= journal->requested);
    journal->failing = commit->journal.failed;
    if (commit->journal.failed)
        return;
    journal->synced = commit->journal_ticket;
    /* The records before a snapshot tell which retained values the log may lack, so they wait for the log
     * too. */
    if (journal->spool && !commit->log.failed)
        kbn_spool_release(journal->spool, commit->snapshot_start);
}
