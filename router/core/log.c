/* The log holds each batch once, with the sites that it is for, until all of them have acknowledged it. */
#include <inttypes.h>

#include "core/parts.h"

enum { RECORD_VERSION = 1, MOST_ROOM_BYTES = 1 << 20 };

void kbn_record_free(kbn_record *record) {
    free(record->slots.items);
}

static bool decode(const kbn_core *core, const kbn_spool_record *stored, kbn_record *record) {
    kbn_cursor in = kbn_cursor_over(stored->bytes, stored->size);
    in.failed = kbn_get_uint(&in) != RECORD_VERSION;
    record->position = stored->position;
    record->next = stored->next;
    record->wall_ms = kbn_get_int(&in);
    record->slots.count = 0;
    for (size_t left = kbn_get_below(&in, KBN_MAX_SITES + 1); left; left--) {
        kbn_site *site = kbn_site_find(core, kbn_get_text(&in));
        KBN_APPEND(record->slots, site && site->broker ? site : NULL);
    }
    record->batch = in;
    return !in.failed;
}

bool kbn_log_check(kbn_core *core, kbn_error *err) {
    return kbn_spool_check_version(core->log, RECORD_VERSION, err);
}

bool kbn_log_read(kbn_core *core, uint64_t position, kbn_record *record) {
    for (kbn_spool_record stored; kbn_spool_read(core->log, position, &stored); position = stored.next) {
        if (stored.position > KBN_MAX(position, kbn_spool_status_of(core->log).first) &&
            stored.position > core->damage_end) {
            core->damage_end = stored.position;
            kbn_core_trouble(core, KBN_ROUTER_OVERFLOWED, 1,
                             "the log is damaged; %" PRIu64 " bytes of messages are lost",
                             stored.position - position);
        }
        if (decode(core, &stored, record))
            return true;
    }
    return false;
}

size_t kbn_log_used(const kbn_core *core) {
    kbn_spool_status log = kbn_spool_status_of(core->log);
    return log.end - log.first;
}

static void drop_record(kbn_core *core, const kbn_record *record) {
    KBN_AUTO_BUFFER losers = {0}, lost = {0};
    const kbn_site *named = NULL;
    for (uint32_t slot = 0; slot < record->slots.count; slot++) {
        kbn_site *site = record->slots.items[slot];
        if (!site || !site->out.queued || site->out.floor > record->position)
            continue;
        kbn_outflow_overflow(site, record->next, kbn_batch_count(record->batch, slot));
        kbn_mask_set(&losers, slot);
        named = site;
    }
    if (named)
        kbn_core_trouble(core, KBN_ROUTER_OVERFLOWED,
                         (int64_t)kbn_batch_prune(record->batch, kbn_cursor_of(&losers), &lost),
                         "the log is full, so the oldest messages for %s are dropped; see log_size",
                         named->name);
}

static void make_room(kbn_core *core, size_t size) {
    size_t limit = (size_t)core->mesh->router.log_bytes;
    if (kbn_log_used(core) + size <= limit)
        return;
    /* Somewhat more, so that a full log is not read at both ends for each batch. */
    size += KBN_MIN(limit / 32, MOST_ROOM_BYTES);
    KBN_AUTO(kbn_record_free) kbn_record record = {0};
    uint64_t end = kbn_spool_status_of(core->log).end;
    while (kbn_log_read(core, record.next, &record) && end - record.position + size > limit)
        drop_record(core, &record);
    kbn_spool_release(core->log, end - record.position + size > limit ? end : record.position);
}

bool kbn_log_append(kbn_core *core, const kbn_sites *slots, kbn_cursor batch, kbn_error *err) {
    KBN_AUTO_BUFFER bytes = {0};
    kbn_put_uint(&bytes, RECORD_VERSION);
    kbn_put_int(&bytes, core->now.wall_ms);
    kbn_put_uint(&bytes, slots->count);
    KBN_EACH (site, *slots)
        kbn_put_string(&bytes, (*site)->name);
    kbn_buffer_add(&bytes, batch.at, kbn_cursor_left(batch));
    make_room(core, bytes.size);
    uint64_t position = kbn_spool_status_of(core->log).end;
    if (!kbn_spool_append(core->log, bytes.data, bytes.size, err))
        return false;
    for (uint32_t slot = 0; slot < slots->count; slot++)
        if (slots->items[slot]->broker)
            kbn_outflow_add(core, slots->items[slot], position, kbn_batch_count(batch, slot));
    return true;
}

void kbn_log_recount(kbn_core *core) {
    KBN_AUTO(kbn_record_free) kbn_record record = {0};
    while (kbn_log_read(core, record.next, &record)) {
        for (uint32_t slot = 0; slot < record.slots.count; slot++) {
            kbn_site *site = record.slots.items[slot];
            if (site && site->out.floor <= record.position)
                kbn_outflow_add(core, site, record.position, kbn_batch_count(record.batch, slot));
        }
    }
}

void kbn_log_release(kbn_core *core) {
    uint64_t needed = core->durable_end;
    KBN_EACH (site, core->sites)
        if ((*site)->out.queued)
            needed = KBN_MIN(needed, (*site)->out.floor);
    kbn_spool_release(core->log, needed);
}
