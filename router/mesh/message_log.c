#include "message_log.h"

#include <assert.h>

#include "kbn/base/hash.h"
#include "salvage.h"

enum {
    RECORD_VERSION = 2,
    FIRST_WITH_RECEIPTS = 2,
    FIRST_WITH_CLASSES = 2,
    /* These flags stand beside a slot's usual class. */
    REDUNDANT = 8,
    OF_NEW_FLOW = 16,
    SEGMENTS = 32,
    MIN_SEGMENT_BYTES = 4 << 10,
    MAX_SEGMENT_BYTES = 4 << 20, /* Compacting a segment holds up the loop, so none is larger. */
    FRAMING_BYTES = 8,           /* The spool adds about this much to each record. */
};

struct kbn_message_log {
    const kbn_sites *sites;
    kbn_spool *spool;
    uint64_t synced_end;
    kbn_buffer encoded, checksums, salvaged;
};

kbn_message_log *kbn_message_log_new(const kbn_sites *sites, kbn_spool *spool) {
    kbn_message_log *log = kbn_alloc(1, sizeof *log);
    *log = (kbn_message_log){.sites = sites, .spool = spool};
    /* The spool must never drop a record by itself, since nobody would know whose messages went. */
    kbn_spool_set_limit(spool, KBN_SPOOL_UNLIMITED);
    kbn_spool_show_damaged(spool);
    return log;
}

void kbn_message_log_free(kbn_message_log *log) {
    kbn_buffer_free(&log->encoded);
    kbn_buffer_free(&log->checksums);
    kbn_buffer_free(&log->salvaged);
    free(log);
}

bool kbn_message_log_check_version(kbn_message_log *log, kbn_error *err) {
    return kbn_spool_check_version(log->spool, RECORD_VERSION, err);
}

void kbn_message_log_configure(kbn_message_log *log, size_t limit_bytes) {
    kbn_spool_set_segment_bytes(
        log->spool, KBN_MIN(KBN_MAX(limit_bytes / SEGMENTS, MIN_SEGMENT_BYTES), MAX_SEGMENT_BYTES));
}

kbn_spool_status kbn_message_log_status(const kbn_message_log *log) {
    return kbn_spool_status_of(log->spool);
}

/* ---- Records ---- */

void kbn_log_record_free(kbn_log_record *record) {
    free(record->slots.items);
}

static uint32_t hash_header(const void *start, size_t size) {
    return (uint32_t)kbn_hash(0, start, size);
}

static void encode(kbn_message_log *log, const kbn_log_record *record, kbn_buffer *out) {
    size_t start = out->size;
    kbn_buffer_truncate(&log->checksums, 0);
    kbn_salvage_prepare(record->batch, &log->checksums);
    kbn_put_uint(out, RECORD_VERSION);
    kbn_put_int(out, record->taken_ms);
    kbn_put_uint(out, record->slots.count);
    KBN_EACH (slot, record->slots) {
        kbn_put_string(out, slot->site ? slot->site->name : "");
        kbn_put_uint(out, (unsigned)slot->traffic % KBN_CLASS_NEW | (slot->redundant ? REDUNDANT : 0U) |
                              (kbn_class_is_new(slot->traffic) ? OF_NEW_FLOW : 0U));
    }
    kbn_put_bytes(out, record->receipts.at, kbn_cursor_left(record->receipts));
    kbn_put_uint(out, hash_header(out->data + start, out->size - start));
    kbn_put_bytes(out, log->checksums.data, log->checksums.size);
    kbn_buffer_add(out, record->batch.at, kbn_cursor_left(record->batch));
}

static kbn_log_slot decode_slot(const kbn_message_log *log, kbn_cursor *in, uint32_t version) {
    const kbn_site *site = kbn_sites_find(log->sites, kbn_get_text(in));
    uint64_t service = version >= FIRST_WITH_CLASSES ? kbn_get_uint(in) : KBN_CLASS_NORMAL;
    return (kbn_log_slot){.site = site && site->config ? site : NULL,
                          .traffic = (kbn_traffic_class)(service % REDUNDANT % KBN_CLASS_NEW +
                                                         (service & OF_NEW_FLOW ? KBN_CLASS_NEW : 0)),
                          .redundant = service & REDUNDANT};
}

static bool decode(kbn_message_log *log, const kbn_spool_record *stored, kbn_log_record *record) {
    kbn_cursor in = kbn_cursor_over(stored->bytes, stored->size);
    uint32_t version = kbn_get_below(&in, RECORD_VERSION + 1);
    record->position = stored->position;
    record->end = stored->next;
    record->stored_bytes = FRAMING_BYTES + stored->size;
    record->taken_ms = kbn_get_int(&in);
    record->slots.count = 0;
    for (size_t left = kbn_get_below(&in, KBN_MAX_SLOTS + 1); left; left--)
        KBN_APPEND(record->slots, decode_slot(log, &in, version));
    record->receipts = kbn_cursor_over(NULL, 0);
    record->batch = in;
    if (version < FIRST_WITH_RECEIPTS)
        return !in.failed && !stored->is_damaged;
    record->receipts = kbn_get_bytes(&in);
    uint32_t header_hash = hash_header(stored->bytes, stored->size - kbn_cursor_left(in));
    in.failed |= kbn_get_uint(&in) != header_hash;
    kbn_cursor checksums = kbn_get_bytes(&in);
    record->batch = in;
    if (in.failed || !stored->is_damaged)
        return !in.failed;
    kbn_buffer_truncate(&log->salvaged, 0);
    kbn_salvage(in, checksums, &log->salvaged);
    record->batch = kbn_cursor_of(&log->salvaged);
    return log->salvaged.size > 0;
}

void kbn_message_log_append(kbn_message_log *log, kbn_log_record *record) {
    kbn_buffer_truncate(&log->encoded, 0);
    encode(log, record, &log->encoded);
    record->position = kbn_message_log_end(log);
    /* A spool without a limit keeps what the disk does not take, and no record comes near its greatest size.
     */
    bool appended = kbn_spool_append(log->spool, log->encoded.data, log->encoded.size, NULL);
    assert(appended);
    record->end = kbn_message_log_end(log);
}

bool kbn_message_log_read(kbn_message_log *log, uint64_t position, kbn_log_record *record) {
    for (kbn_spool_record stored; kbn_spool_read(log->spool, position, &stored); position = stored.next) {
        assert(position <= stored.position && stored.position < stored.next);
        if (decode(log, &stored, record))
            return true;
    }
    return false;
}

void kbn_message_log_release(kbn_message_log *log, uint64_t position) {
    assert(position <= kbn_message_log_end(log));
    kbn_spool_release(log->spool, position);
}

/* ---- Segments ---- */

uint64_t kbn_message_log_segment_start(const kbn_message_log *log, uint64_t position) {
    return kbn_spool_segment_start(log->spool, position);
}

typedef struct {
    kbn_message_log *log;
    kbn_log_filter *filter;
    void *context;
    kbn_log_record record;
    size_t kept_bytes;
} compaction;

static void prune_record(void *context, const kbn_spool_record *stored, kbn_buffer *kept) {
    compaction *job = context;
    KBN_AUTO_BUFFER needed = {0}, pruned = {0};
    if (!decode(job->log, stored, &job->record))
        return;
    if (!job->filter(job->context, &job->record, &needed)) {
        if (!needed.size)
            return;
        job->record.receipts = kbn_cursor_over(NULL, 0);
    }
    size_t before = kept->size;
    kbn_batch_prune(job->record.batch, kbn_cursor_of(&needed), &pruned);
    job->record.batch = kbn_cursor_of(&pruned);
    encode(job->log, &job->record, kept);
    /* A record of version 1 would grow by its new header, so it stays as it is unless it shrinks. */
    if (kept->size - before > stored->size && !stored->is_damaged) {
        kbn_buffer_truncate(kept, before);
        kbn_buffer_add(kept, stored->bytes, stored->size);
    }
    job->kept_bytes += FRAMING_BYTES + kept->size - before;
}

bool kbn_message_log_compact(kbn_message_log *log, uint64_t start, kbn_log_filter *filter, void *context,
                             size_t *kept_bytes) {
    if (start == kbn_spool_segment_start(log->spool, kbn_message_log_end(log) - 1))
        kbn_spool_seal(log->spool);
    compaction job = {.log = log, .filter = filter, .context = context};
    bool compacted = kbn_spool_compact(log->spool, start, prune_record, &job, NULL);
    kbn_log_record_free(&job.record);
    *kept_bytes = job.kept_bytes;
    return compacted;
}

/* ---- Positions ---- */

uint64_t kbn_message_log_end(const kbn_message_log *log) {
    return kbn_spool_status_of(log->spool).end;
}

uint64_t kbn_message_log_synced_end(const kbn_message_log *log) {
    return log->synced_end;
}

void kbn_message_log_set_synced_end(kbn_message_log *log, uint64_t end) {
    assert(log->synced_end <= end && end <= kbn_message_log_end(log));
    log->synced_end = end;
}
