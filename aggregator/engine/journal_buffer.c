#include "engine/journal_buffer.h"

kbn_buffer *kbn_journal_buffer_begin(kbn_journal_buffer *journal) {
    kbn_buffer_truncate(&journal->draft, 0);
    return &journal->draft;
}

void kbn_journal_buffer_append(kbn_journal_buffer *journal, kbn_record_kind kind) {
    if (journal->enabled)
        kbn_record_append(&journal->records, kind, &journal->draft);
}

void kbn_journal_buffer_free(kbn_journal_buffer *journal) {
    kbn_buffer_free(&journal->records);
    kbn_buffer_free(&journal->draft);
    free(journal);
}
