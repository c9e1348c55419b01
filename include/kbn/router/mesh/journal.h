/* journal.h: what a router must remember beside its messages, as records in a spool.
 *
 * A later record replaces an earlier one on the same subject. When the journal has doubled, every module
 * writes its whole state anew as a snapshot, and what came before is released. */
#pragma once

#include "kbn/base/binary.h"
#include "kbn/base/spool.h"

/* Kinds are stored by number. A kind that is not known is skipped. */
typedef enum {
    KBN_JOURNAL_IDENTITY,
    KBN_JOURNAL_SEND_WINDOW,
    KBN_JOURNAL_RECEIVE_WINDOW,
    KBN_JOURNAL_INTEREST,
    KBN_JOURNAL_RETAINED,
    KBN_JOURNAL_SUBSCRIPTION,
    KBN_JOURNAL_TABLE,
    KBN_JOURNAL_CLOCK,
    KBN_JOURNAL_LOG_END,
    KBN_JOURNAL_RELEASED,
    KBN_JOURNAL_TRANSACTION,
    KBN_JOURNAL_MARKER,
    KBN_JOURNAL_ANNOUNCED,
    KBN_JOURNAL_SITE_STATE,
    KBN_JOURNAL_AGREED_TOPICS,
} kbn_journal_kind;

typedef struct kbn_router_journal kbn_router_journal;

/* Starts a record, and returns the buffer to which the caller adds its fields. */
KBN_NONNULL kbn_buffer *kbn_router_journal_begin(kbn_router_journal *journal, kbn_journal_kind kind);
/* Appends that record. If this fails, the next commit writes a snapshot or reports the failure. */
void kbn_router_journal_end(kbn_router_journal *journal);

/* Records are synced about once a second. This has the next commit sync them, and returns a ticket. */
uint64_t kbn_router_journal_request_sync(kbn_router_journal *journal);
/* Whether all that was appended before the ticket is on disk. That is always so for a ticket of 0. */
bool kbn_router_journal_is_synced(const kbn_router_journal *journal, uint64_t ticket);
