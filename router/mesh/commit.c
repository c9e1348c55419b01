/* Makes the core's state durable, and brings it back after a restart. */
#include <string.h>

#include "modules.h"

enum { CHECKPOINT_GAP_MS = 1000, CLOCK_GAP_MS = 60000 };

/* ---- After a loss ---- */

static void repair_all_sites(kbn_core *core) {
    KBN_EACH (site, core->sites.all)
        kbn_send_windows_note_loss(core->send_windows, *site);
}

void kbn_core_check_spools(kbn_core *core) {
    kbn_spool_status log = kbn_message_log_status(core->log),
                     journal = kbn_router_journal_status(core->journal);
    if (log.rebuilds > core->log_seen.rebuilds || journal.rebuilds > core->journal_seen.rebuilds)
        kbn_router_report(
            core->context, KBN_ROUTER_DAMAGED, 1,
            "the router's folder was deleted while it ran, and has been written anew; find what deletes it");
    if (journal.damaged_bytes > core->journal_seen.damaged_bytes) {
        kbn_router_report(core->context, KBN_ROUTER_DAMAGED, 1,
                          "%zu bytes of the journal are damaged, so some messages may come twice; they are "
                          "kept in journal/damaged; check the disk",
                          (size_t)(journal.damaged_bytes - core->journal_seen.damaged_bytes));
        kbn_log_identity_renew_state(&core->identity);
    }
    /* The journal is only read at the start, so anything of it that is gone must be written anew. */
    if (journal.damaged_bytes > core->journal_seen.damaged_bytes ||
        journal.rebuilds > core->journal_seen.rebuilds)
        kbn_router_journal_mark_incomplete(core->journal);
    if (log.damaged_bytes > core->log_seen.damaged_bytes) {
        kbn_router_report(core->context, KBN_ROUTER_DAMAGED, 1,
                          "%zu bytes of the log have damage, and the messages that it has hit are lost; the "
                          "bytes are kept in log/damaged; check the disk",
                          (size_t)(log.damaged_bytes - core->log_seen.damaged_bytes));
        repair_all_sites(core);
    }
    if (log.read_error && !core->log_seen.read_error)
        kbn_router_report(core->context, KBN_ROUTER_FAILURES, 1,
                          "the log cannot be read (%s), so its messages wait", strerror(log.read_error));
    core->log_seen = log;
    core->journal_seen = journal;
}

/* ---- Recovery ---- */

/* The journal and the log are synced side by side, so after a power cut either may have come further. Returns
 * whether the log has all that the journal counted on at this record. */
static bool load_log_end(kbn_core *core, kbn_cursor record) {
    if (kbn_get_uint(&record) > kbn_message_log_end(core->log))
        return false;
    kbn_retained_store_load_log_end(&core->retained);
    return true;
}

static bool load_record(kbn_core *core, kbn_cursor record, bool *log_is_whole, kbn_error *err) {
    uint64_t kind = kbn_get_uint(&record);
    switch (kind) {
    case KBN_JOURNAL_IDENTITY:
        return kbn_log_identity_load(&core->identity, record, err);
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
        kbn_retained_store_load(&core->retained, record);
        break;
    case KBN_JOURNAL_ANNOUNCED:
        kbn_announcements_load(&core->retained.announced, record);
        break;
    case KBN_JOURNAL_MARKER:
        kbn_retained_scan_load(core->retained_scan, record);
        break;
    case KBN_JOURNAL_CLOCK:
        core->saved_clock = kbn_age_clock_load(record);
        break;
    case KBN_JOURNAL_LOG_END:
        *log_is_whole = load_log_end(core, record);
        break;
    case KBN_JOURNAL_RELEASED:
        kbn_receipts_load(core->receipts, record);
        break;
    case KBN_JOURNAL_TRANSACTION:
        kbn_transactions_load(core->transactions, record);
        break;
    case KBN_JOURNAL_SITE_STATE:
        kbn_site_states_load(&core->site_states, record);
        break;
    case KBN_JOURNAL_AGREED_TOPICS:
        kbn_new_flows_load(&core->new_flows, record, kbn_message_log_end(core->log));
        break;
    default:
        if (core->extension.load)
            core->extension.load(core->extension.context, kind, record);
    }
    return true;
}

bool kbn_core_recover(kbn_core *core, kbn_error *err) {
    bool log_is_whole = true;
    for (kbn_spool_record record = {0}; kbn_router_journal_next(core->journal, &record);)
        if (!load_record(core, kbn_cursor_over(record.bytes, record.size), &log_is_whole, err))
            return false;
    int read_error = kbn_router_journal_status(core->journal).read_error;
    if (read_error)
        return kbn_fail(err, "its journal cannot be read: %s", strerror(read_error));
    kbn_retained_store_finish_loading(&core->retained);
    kbn_age_clock_resume(core->context, core->saved_clock);
    kbn_log_identity_begin_run(&core->identity, kbn_message_log_end(core->log));
    core->saved_clock = kbn_age_clock_save(core->context, core->journal);
    if (!kbn_send_windows_check_log(core->send_windows))
        kbn_router_report(core->context, KBN_ROUTER_DAMAGED, 1,
                          "the log is shorter than the journal says, so it was removed or replaced, and the "
                          "messages that waited in it are lost");
    /* The lost end may have held repairs that the journal counts as made. */
    if (!log_is_whole)
        repair_all_sites(core);
    return true;
}

/* ---- Commits ---- */

static void save_log_end(kbn_core *core) {
    kbn_put_uint(kbn_router_journal_begin(core->journal, KBN_JOURNAL_LOG_END),
                 kbn_message_log_end(core->log));
    kbn_router_journal_end(core->journal);
    core->saved_log_end = kbn_message_log_end(core->log);
}

static void write_snapshot(kbn_core *core) {
    kbn_router_journal_begin_snapshot(core->journal);
    kbn_log_identity_save(&core->identity);
    core->saved_clock = kbn_age_clock_save(core->context, core->journal);
    save_log_end(core);
    kbn_interest_save(core->interest);
    kbn_send_windows_save(core->send_windows, true);
    kbn_receive_windows_save(core->receive_windows, true);
    kbn_site_states_save_all(&core->site_states);
    kbn_new_flows_save_all(&core->new_flows);
    kbn_receipts_save(core->receipts, true);
    kbn_transactions_save_all(core->transactions);
    kbn_retained_scan_save(core->retained_scan);
    kbn_retained_store_save_all(&core->retained, kbn_retained_repair_is_everywhere, &core->retained_repair);
    if (core->extension.save_all)
        core->extension.save_all(core->extension.context);
    kbn_router_journal_end_snapshot(core->journal);
}

void kbn_core_checkpoint(kbn_core *core) {
    kbn_router_context *context = core->context;
    kbn_ingest_flush(core->ingest);
    bool has_logged = core->saved_log_end != kbn_message_log_end(core->log);
    /* It comes before the windows, whose `repaired` counts on the log up to here. */
    if (has_logged)
        save_log_end(core);
    if (kbn_age_clock_has_stepped(context, core->saved_clock) ||
        (has_logged && context->now.steady_ms - core->saved_clock.steady_ms >= CLOCK_GAP_MS))
        core->saved_clock = kbn_age_clock_save(context, core->journal);
    kbn_send_windows_save(core->send_windows, false);
    kbn_receive_windows_save(core->receive_windows, false);
    kbn_router_journal_request_sync_if_dirty(core->journal);
    core->next_checkpoint_ms = context->now.steady_ms + CHECKPOINT_GAP_MS;
}

kbn_core_commit kbn_core_prepare_commit(kbn_core *core) {
    kbn_ingest_flush(core->ingest);
    kbn_receipts_save(core->receipts, false);
    if (core->context->now.steady_ms >= core->next_checkpoint_ms)
        kbn_core_checkpoint(core);
    if (kbn_router_journal_needs_snapshot(core->journal))
        write_snapshot(core);
    uint64_t log_end = kbn_message_log_end(core->log);
    if (kbn_router_journal_wants_sync(core->journal) && core->saved_log_end != log_end)
        save_log_end(core);
    kbn_core_commit commit = {.log.needs_sync = log_end > kbn_message_log_synced_end(core->log),
                              .log_end = log_end,
                              .broker_token = core->received_token};
    kbn_router_journal_prepare_commit(core->journal, &commit);
    return commit;
}

void kbn_core_finish_commit(kbn_core *core, const kbn_core_commit *commit) {
    core->log_failing = commit->log.failed;
    kbn_router_journal_finish_commit(core->journal, commit);
    if (commit->log.failed)
        return;
    kbn_message_log_set_synced_end(core->log, commit->log_end);
    if (commit->journal.failed)
        return;
    core->acked_token = commit->broker_token;
    core->broker.ops->ack_through(core->broker.self, commit->broker_token);
}

bool kbn_core_awaits_journal(const kbn_core *core) {
    return kbn_router_journal_wants_sync(core->journal);
}

bool kbn_core_is_acked(const kbn_core *core) {
    return core->acked_token == core->received_token;
}
