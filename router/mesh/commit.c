/* Makes the core's state durable, and brings it back after a restart. */
#include "modules.h"

enum { CHECKPOINT_GAP_MS = 1000 };

static bool load_record(kbn_core *core, kbn_cursor record, kbn_error *err) {
    uint64_t kind = kbn_get_uint(&record);
    switch (kind) {
    case KBN_JOURNAL_IDENTITY:
        return kbn_message_log_load_identity(core->log, record, err);
    case KBN_JOURNAL_SEND_WINDOW:
        kbn_send_windows_load(core->send_windows, record);
        break;
    case KBN_JOURNAL_RECEIVE_WINDOW:
        kbn_receive_windows_load(core->receive_windows, record);
        break;
    case KBN_JOURNAL_INTEREST:
        kbn_interest_load(core->interest, record);
        break;
    case KBN_JOURNAL_RETAINED:
        kbn_retained_store_load(core->retained, record);
        break;
    default:
        if (core->extension.load)
            core->extension.load(core->extension.context, kind, record);
    }
    return true;
}

bool kbn_core_load_journal(kbn_core *core, kbn_error *err) {
    for (kbn_spool_record record = {0}; kbn_router_journal_next(core->journal, &record);)
        if (!load_record(core, kbn_cursor_over(record.bytes, record.size), err))
            return false;
    return true;
}

static void write_snapshot(kbn_core *core) {
    kbn_router_journal_begin_snapshot(core->journal);
    kbn_message_log_save_identity(core->log);
    kbn_interest_save(core->interest);
    KBN_EACH (site, core->sites.all) {
        if ((*site)->config) {
            kbn_send_windows_save(core->send_windows, *site, true);
            kbn_receive_windows_save(core->receive_windows, *site, true);
        }
    }
    kbn_retained_store_save_all(core->retained);
    if (core->extension.save_all)
        core->extension.save_all(core->extension.context);
    kbn_router_journal_end_snapshot(core->journal);
}

void kbn_core_checkpoint(kbn_core *core) {
    KBN_EACH (site, core->sites.all) {
        kbn_send_windows_save(core->send_windows, *site, false);
        kbn_receive_windows_save(core->receive_windows, *site, false);
    }
    kbn_router_journal_request_sync_if_dirty(core->journal);
    core->next_checkpoint_ms = core->context->now.steady_ms + CHECKPOINT_GAP_MS;
}

bool kbn_core_prepare_commit(kbn_core *core, kbn_core_commit *commit, kbn_error *err) {
    if (!kbn_ingest_flush(core->ingest, err))
        return false;
    if (core->context->now.steady_ms >= core->next_checkpoint_ms)
        kbn_core_checkpoint(core);
    if (kbn_router_journal_needs_snapshot(core->journal)) {
        /* On a disk that is still full, a snapshot would only pile up in memory. */
        if (!kbn_router_journal_flush(core->journal, err))
            return false;
        write_snapshot(core);
    }
    uint64_t log_end = kbn_message_log_end(core->log);
    *commit = (kbn_core_commit){.sync_log = log_end > kbn_message_log_synced_end(core->log),
                                .log_end = log_end,
                                .broker_token = core->broker_token};
    kbn_router_journal_commit(core->journal, commit);
    return true;
}

void kbn_core_commit_synced(kbn_core *core, const kbn_core_commit *commit) {
    kbn_message_log_set_synced_end(core->log, commit->log_end);
    kbn_router_journal_synced(core->journal, commit);
    core->broker.ops->ack_through(core->broker.self, commit->broker_token);
}
