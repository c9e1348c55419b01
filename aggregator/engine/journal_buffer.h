/* journal_buffer.h: the records that the engine has written and the store has not taken yet.
 * The engine appends, and the committer empties `records` and clears `wants_checkpoint` with each commit. */
#pragma once

#include "records.h"

typedef struct kbn_journal_buffer {
    bool enabled; /* An engine without a store, or one that is still recovering, drops its records. */
    kbn_buffer records;
    bool wants_checkpoint; /* Something has changed that no record describes. */
    kbn_buffer draft;
} kbn_journal_buffer;

/* Returns an empty buffer for the content of the next record. It is valid until the next call. */
KBN_NONNULL kbn_buffer *kbn_journal_buffer_begin(kbn_journal_buffer *journal);
/* Appends a record with the content that was written since kbn_journal_buffer_begin(). */
void kbn_journal_buffer_append(kbn_journal_buffer *journal, kbn_record_kind kind);
void kbn_journal_buffer_free(kbn_journal_buffer *journal);
