/* What a router must remember beside its messages. A later record replaces an earlier one on the same
 * subject. When the journal has doubled, all is written anew and the rest released. */
#include <string.h>

#include "core/parts.h"

enum { JOURNAL_VERSION = 1, SAVE_GAP_MS = 1000, SLACK_BYTES = 1 << 20 };

kbn_buffer *kbn_journal_begin(kbn_core *core, kbn_journal_kind kind) {
    kbn_buffer *record = &core->journal.record;
    kbn_buffer_truncate(record, 0);
    kbn_put_uint(record, kind);
    return record;
}

void kbn_journal_end(kbn_core *core) {
    kbn_journal *journal = &core->journal;
    if (!journal->spool)
        return;
    journal->failed |= !kbn_spool_append(journal->spool, journal->record.data, journal->record.size, NULL);
    journal->unsynced = true;
    if (journal->record.size > SLACK_BYTES)
        kbn_buffer_free(&journal->record);
}

static void save_identity(kbn_core *core) {
    kbn_buffer *out = kbn_journal_begin(core, KBN_SAVED_IDENTITY);
    kbn_put_uint(out, JOURNAL_VERSION);
    kbn_put_string(out, core->self->name);
    kbn_put_uint(out, core->epoch);
    kbn_journal_end(core);
}

static void save_outflow(kbn_core *core, kbn_site *site) {
    kbn_buffer *out = kbn_journal_begin(core, KBN_SAVED_OUTFLOW);
    kbn_put_string(out, site->name);
    kbn_put_uint(out, site->out.floor);
    kbn_put_uint(out, site->out.repaired);
    kbn_journal_end(core);
    site->out.unsaved = false;
}

static void save_inflow(kbn_core *core, kbn_site *site) {
    kbn_buffer *out = kbn_journal_begin(core, KBN_SAVED_INFLOW);
    kbn_put_string(out, site->name);
    kbn_put_uint(out, site->in.epoch);
    kbn_put_uint(out, site->in.delivered);
    kbn_journal_end(core);
    site->in.unsaved = false;
}

void kbn_journal_save_inflow(kbn_core *core, kbn_site *site) {
    if (site->in.unsaved)
        save_inflow(core, site);
    /* A failure shows at the next commit. */
    if (core->journal.spool)
        kbn_spool_flush(core->journal.spool, NULL);
}

static void save_filters(kbn_core *core) {
    kbn_buffer *out = kbn_journal_begin(core, KBN_SAVED_FILTERS);
    KBN_EACH (filter, core->intake.subscribed)
        kbn_put_string(out, *filter);
    kbn_journal_end(core);
}

const kbn_strings *kbn_core_subscribed(const kbn_core *core) {
    return &core->intake.subscribed;
}

void kbn_core_set_subscribed(kbn_core *core, const kbn_strings *filters) {
    kbn_strings_free(&core->intake.subscribed);
    KBN_EACH (filter, *filters)
        kbn_strings_add(&core->intake.subscribed, *filter);
    kbn_intake_subscribed(&core->intake);
    kbn_retained_subscribed(core);
    save_filters(core);
}

void kbn_journal_new_epoch(kbn_core *core) {
    core->epoch = 1 + kbn_random_below(&core->random, UINT64_C(1) << 48);
    core->advert_due = core->journal.urgent = core->journal.epoch_unsynced = true;
    save_identity(core);
    KBN_EACH (site, core->sites) {
        (*site)->out.delivered = 0;
        kbn_outflow_start_over(core, *site);
    }
}

static bool load_identity(kbn_core *core, kbn_cursor *in, kbn_error *err) {
    if (kbn_get_uint(in) != JOURNAL_VERSION)
        return kbn_fail(err, "it was written by a newer release; run that, or use an empty folder");
    const char *name = kbn_get_text(in);
    core->epoch = kbn_get_uint(in);
    return strcmp(name, core->self->name) == 0 ||
           kbn_fail(err, "it belongs to the router of \"%s\"; give each router its own folder", name);
}

static void load_flow(kbn_core *core, uint64_t kind, kbn_cursor *in) {
    kbn_site *site = kbn_site_add(core, kbn_get_text(in));
    uint64_t first = kbn_get_uint(in), second = kbn_get_uint(in);
    if (site && kind == KBN_SAVED_INFLOW) {
        site->in = (kbn_inflow){first, .received = second, .delivered = second};
    } else if (site) {
        site->out.floor = first;
        site->out.repaired = second;
    }
}

static bool load_record(kbn_core *core, kbn_cursor in, kbn_error *err) {
    uint64_t kind = kbn_get_uint(&in);
    if (kind == KBN_SAVED_IDENTITY)
        return load_identity(core, &in, err);
    if (kind == KBN_SAVED_OUTFLOW || kind == KBN_SAVED_INFLOW)
        load_flow(core, kind, &in);
    if (kind == KBN_SAVED_RETAINED)
        kbn_retained_load(core, &in);
    if (kind == KBN_SAVED_SUBSCRIPTION)
        kbn_subscriptions_load(core, &in);
    if (kind == KBN_SAVED_TABLE)
        kbn_tables_load(core, &in);
    if (kind == KBN_SAVED_FILTERS) {
        kbn_strings_free(&core->intake.subscribed);
        while (kbn_cursor_more(&in))
            kbn_strings_add(&core->intake.subscribed, kbn_get_text(&in));
    }
    return true;
}

bool kbn_journal_load(kbn_core *core, kbn_error *err) {
    kbn_spool *spool = core->journal.spool;
    for (kbn_spool_record record = {0}; spool && kbn_spool_read(spool, record.next, &record);)
        if (!load_record(core, kbn_cursor_over(record.bytes, record.size), err))
            return false;
    /* A log that ends before what was acknowledged is not the one that the journal speaks of. */
    uint64_t end = kbn_spool_status_of(core->log).end;
    bool replaced = end == 0;
    KBN_EACH (site, core->sites) {
        if ((*site)->out.floor > end) {
            (*site)->out = (kbn_outflow){.unsaved = true};
            replaced = true;
        }
    }
    if (!core->epoch || replaced)
        kbn_journal_new_epoch(core);
    return true;
}

static void write_snapshot(kbn_core *core) {
    kbn_journal *journal = &core->journal;
    uint64_t start = kbn_spool_status_of(journal->spool).end;
    journal->failed = false;
    save_identity(core);
    save_filters(core);
    KBN_EACH (site, core->sites) {
        if ((*site)->broker) {
            save_outflow(core, *site);
            save_inflow(core, *site);
        }
    }
    kbn_retained_save_all(core);
    kbn_subscriptions_save_all(core);
    kbn_tables_save_all(core);
    journal->urgent = true;
    if (!journal->failed)
        journal->snapshot_start = start;
    journal->snapshot_bytes = kbn_spool_status_of(journal->spool).end - start;
}

void kbn_core_save(kbn_core *core) {
    KBN_EACH (site, core->sites) {
        if ((*site)->out.unsaved)
            save_outflow(core, *site);
        if ((*site)->in.unsaved)
            save_inflow(core, *site);
    }
    core->journal.urgent |= core->journal.unsynced;
    core->journal.save_ms = core->now.steady_ms + SAVE_GAP_MS;
}

static bool has_doubled(const kbn_journal *journal) {
    kbn_spool_status status = kbn_spool_status_of(journal->spool);
    return status.end - KBN_MAX(status.first, journal->snapshot_start) >
           2 * journal->snapshot_bytes + SLACK_BYTES;
}

bool kbn_core_commit(kbn_core *core, kbn_instant now, kbn_commit *commit, kbn_error *err) {
    kbn_journal *journal = &core->journal;
    core->now = now;
    if (!kbn_intake_seal(core, err))
        return false;
    if (now.steady_ms >= journal->save_ms)
        kbn_core_save(core);
    if (journal->spool && (journal->failed || has_doubled(journal))) {
        if (!kbn_spool_flush(journal->spool, err))
            return false;
        write_snapshot(core);
    }
    uint64_t end = kbn_spool_status_of(core->log).end;
    *commit = (kbn_commit){end > core->durable_end, journal->urgent,     end, core->epoch,
                           journal->snapshot_start, core->tables.changes};
    journal->unsynced &= !journal->urgent;
    journal->urgent = false;
    return true;
}

void kbn_core_synced(kbn_core *core, const kbn_commit *commit) {
    core->durable_end = commit->log_end;
    core->tables.durable_changes = commit->table_changes;
    core->journal.epoch_unsynced &= commit->epoch != core->epoch;
    if (core->journal.spool)
        kbn_spool_release(core->journal.spool, commit->snapshot_start);
}
