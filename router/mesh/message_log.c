#include "message_log.h"

#include <assert.h>

#include "kbn/router/mesh/batch.h"

enum {
    RECORD_VERSION = 2,
    FIRST_WITH_RECEIPTS = 2,
    SEGMENTS = 32,
    MIN_SEGMENT_BYTES = 4 << 10,
    MAX_SEGMENT_BYTES = 4 << 20, /* Compacting a segment holds up the loop, so none is larger. */
    FRAMING_BYTES = 8,           /* The spool adds about this much to each record. */
};

struct kbn_message_log {
    const kbn_sites *sites;
    kbn_spool *spool;
    uint64_t synced_end;
    kbn_buffer encoded;
};

kbn_message_log *kbn_message_log_new(const kbn_sites *sites, kbn_spool *spool) {
    kbn_message_log *log = kbn_alloc(1, sizeof *log);
    *log = (kbn_message_log){.sites = sites, .spool = spool};
    /* The spool must never drop a record by itself, since nobody would know whose messages went. */
    kbn_spool_set_limit(spool, KBN_SPOOL_UNLIMITED);
    return log;
}

void kbn_message_log_free(kbn_message_log *log) {
    kbn_buffer_free(&log->encoded);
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

static void encode_header(const kbn_log_record *record, kbn_buffer *out) {
    kbn_put_uint(out, RECORD_VERSION);
    kbn_put_int(out, record->taken_ms);
    kbn_put_uint(out, record->slots.count);
    KBN_EACH (site, record->slots)
        kbn_put_string(out, *site ? (*site)->name : "");
    kbn_put_bytes(out, record->receipts.at, kbn_cursor_left(record->receipts));
}

static bool decode(const kbn_sites *sites, const kbn_spool_record *stored, kbn_log_record *record) {
    kbn_cursor in = kbn_cursor_over(stored->bytes, stored->size);
    uint32_t version = kbn_get_below(&in, RECORD_VERSION + 1);
    record->position = stored->position;
    record->end = stored->next;
    record->stored_bytes = FRAMING_BYTES + stored->size;
    record->taken_ms = kbn_get_int(&in);
    record->slots.count = 0;
    for (size_t left = kbn_get_below(&in, KBN_MAX_SITES + 1); left; left--) {
        kbn_site *site = kbn_sites_find(sites, kbn_get_text(&in));
        KBN_APPEND(record->slots, site && site->config ? site : NULL);
    }
    record->receipts = version >= FIRST_WITH_RECEIPTS ? kbn_get_bytes(&in) : kbn_cursor_over(NULL, 0);
    record->batch = in;
    return !in.failed;
}

void kbn_message_log_append(kbn_message_log *log, kbn_log_record *record) {
    kbn_buffer_truncate(&log->encoded, 0);
    encode_header(record, &log->encoded);
    kbn_buffer_add(&log->encoded, record->batch.at, kbn_cursor_left(record->batch));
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
        if (decode(log->sites, &stored, record))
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
    const kbn_sites *sites;
    kbn_log_filter *filter;
    void *context;
    kbn_log_record record;
    size_t kept_bytes;
} compaction;

static void prune_record(void *context, const kbn_spool_record *stored, kbn_buffer *kept) {
    compaction *job = context;
    KBN_AUTO_BUFFER needed = {0};
    if (!decode(job->sites, stored, &job->record))
        return;
    if (!job->filter(job->context, &job->record, &needed)) {
        if (!needed.size)
            return;
        job->record.receipts = kbn_cursor_over(NULL, 0);
    }
    size_t before = kept->size;
    encode_header(&job->record, kept);
    kbn_batch_prune(job->record.batch, kbn_cursor_of(&needed), kept);
    /* A record of version 1 would grow by its new header, so it stays as it is unless it shrinks. */
    if (kept->size - before > stored->size) {
        kbn_buffer_truncate(kept, before);
        kbn_buffer_add(kept, stored->bytes, stored->size);
    }
    job->kept_bytes += FRAMING_BYTES + kept->size - before;
}

bool kbn_message_log_compact(kbn_message_log *log, uint64_t start, kbn_log_filter *filter, void *context,
                             size_t *kept_bytes) {
    if (start == kbn_spool_segment_start(log->spool, kbn_message_log_end(log) - 1))
        kbn_spool_seal(log->spool);
    compaction job = {.sites = log->sites, .filter = filter, .context = context};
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
