#include "message_log.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

enum { RECORD_VERSION = 1, JOURNAL_VERSION = 1 };

struct kbn_message_log {
    kbn_router_context *context;
    const kbn_sites *sites;
    kbn_router_journal *journal;
    kbn_spool *spool;
    uint64_t epoch, epoch_ticket;
    uint64_t synced_end;
    uint64_t damage_end; /* Damage before this position has been reported. */
};

kbn_message_log *kbn_message_log_new(kbn_router_context *context, const kbn_sites *sites,
                                     kbn_router_journal *journal, kbn_spool *spool) {
    kbn_message_log *log = kbn_alloc(1, sizeof *log);
    *log = (kbn_message_log){.context = context, .sites = sites, .journal = journal, .spool = spool};
    return log;
}

void kbn_message_log_free(kbn_message_log *log) {
    free(log);
}

bool kbn_message_log_check_version(kbn_message_log *log, kbn_error *err) {
    return kbn_spool_check_version(log->spool, RECORD_VERSION, err);
}

void kbn_message_log_configure(kbn_message_log *log) {
    /* The spool must never drop a record by itself, since nobody would know whose messages went. */
    kbn_spool_set_limit(log->spool, 2 * (uint64_t)log->context->mesh->router.log_bytes);
}

/* ---- Records ---- */

void kbn_log_record_encode(int64_t wall_ms, const kbn_site_list *slots, kbn_cursor batch, kbn_buffer *out) {
    kbn_put_uint(out, RECORD_VERSION);
    kbn_put_int(out, wall_ms);
    kbn_put_uint(out, slots->count);
    KBN_EACH (site, *slots)
        kbn_put_string(out, (*site)->name);
    kbn_buffer_add(out, batch.at, kbn_cursor_left(batch));
}

void kbn_log_record_free(kbn_log_record *record) {
    free(record->slots.items);
}

static bool decode(const kbn_sites *sites, const kbn_spool_record *stored, kbn_log_record *record) {
    kbn_cursor in = kbn_cursor_over(stored->bytes, stored->size);
    in.failed = kbn_get_uint(&in) != RECORD_VERSION;
    record->position = stored->position;
    record->end = stored->next;
    record->wall_ms = kbn_get_int(&in);
    record->slots.count = 0;
    for (size_t left = kbn_get_below(&in, KBN_MAX_SITES + 1); left; left--) {
        kbn_site *site = kbn_sites_find(sites, kbn_get_text(&in));
        KBN_APPEND(record->slots, site && site->config ? site : NULL);
    }
    record->batch = in;
    return !in.failed;
}

bool kbn_message_log_append(kbn_message_log *log, const kbn_buffer *record, kbn_error *err) {
    return kbn_spool_append(log->spool, record->data, record->size, err);
}

bool kbn_message_log_read(kbn_message_log *log, uint64_t position, kbn_log_record *record) {
    for (kbn_spool_record stored; kbn_spool_read(log->spool, position, &stored); position = stored.next) {
        assert(position <= stored.position && stored.position < stored.next);
        bool skipped = stored.position > KBN_MAX(position, kbn_spool_status_of(log->spool).first);
        if (skipped && stored.position > log->damage_end) {
            log->damage_end = stored.position;
            kbn_router_report(log->context, KBN_ROUTER_OVERFLOWED, 1,
                              "the log is damaged; %" PRIu64 " bytes of messages are lost",
                              stored.position - position);
        }
        if (decode(log->sites, &stored, record))
            return true;
    }
    return false;
}

void kbn_message_log_release(kbn_message_log *log, uint64_t position) {
    assert(position <= kbn_message_log_end(log));
    kbn_spool_release(log->spool, position);
}

/* ---- Positions ---- */

uint64_t kbn_message_log_end(const kbn_message_log *log) {
    return kbn_spool_status_of(log->spool).end;
}

size_t kbn_message_log_used_bytes(const kbn_message_log *log) {
    kbn_spool_status status = kbn_spool_status_of(log->spool);
    return status.end - status.first;
}

uint64_t kbn_message_log_synced_end(const kbn_message_log *log) {
    return log->synced_end;
}

void kbn_message_log_set_synced_end(kbn_message_log *log, uint64_t end) {
    assert(log->synced_end <= end && end <= kbn_message_log_end(log));
    log->synced_end = end;
}

/* ---- The epoch ---- */

uint64_t kbn_message_log_epoch(const kbn_message_log *log) {
    return log->epoch;
}

bool kbn_message_log_is_epoch_synced(const kbn_message_log *log) {
    return kbn_router_journal_is_synced(log->journal, log->epoch_ticket);
}

void kbn_message_log_renew_epoch(kbn_message_log *log) {
    log->epoch = 1 + kbn_random_below(&log->context->random, UINT64_C(1) << 48);
    kbn_message_log_save_identity(log);
    log->epoch_ticket = kbn_router_journal_request_sync(log->journal);
}

void kbn_message_log_save_identity(kbn_message_log *log) {
    kbn_buffer *out = kbn_router_journal_begin(log->journal, KBN_JOURNAL_IDENTITY);
    kbn_put_uint(out, JOURNAL_VERSION);
    kbn_put_string(out, log->sites->self->name);
    kbn_put_uint(out, log->epoch);
    kbn_router_journal_end(log->journal);
}

bool kbn_message_log_load_identity(kbn_message_log *log, kbn_cursor in, kbn_error *err) {
    if (kbn_get_uint(&in) != JOURNAL_VERSION)
        return kbn_fail(err, "it was written by a newer release; run that, or use an empty folder");
    const char *name = kbn_get_text(&in);
    log->epoch = kbn_get_uint(&in);
    if (strcmp(name, log->sites->self->name) != 0)
        return kbn_fail(err, "it belongs to the router of \"%s\"; give each router its own folder", name);
    return true;
}
