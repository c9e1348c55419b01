#include "backlog.h"

enum { MAX_EXTRA_ROOM_BYTES = 1 << 20 };

static void evict(const kbn_backlog *backlog, const kbn_log_record *record) {
    KBN_AUTO_BUFFER losers = {0};
    const kbn_site *named = NULL;
    for (uint32_t slot = 0; slot < record->slots.count; slot++) {
        const kbn_site *site = record->slots.items[slot];
        if (!site)
            continue;
        kbn_send_progress progress = kbn_send_windows_progress(backlog->windows, site);
        if (!progress.queued || progress.acked > record->position)
            continue;
        kbn_send_windows_drop(backlog->windows, site, record->end, kbn_batch_count(record->batch, slot));
        kbn_mask_set(&losers, slot);
        named = site;
    }
    if (!named)
        return;
    /* A message counts once, however many sites lose it. */
    KBN_AUTO_BUFFER lost = {0};
    size_t messages = kbn_batch_prune(record->batch, kbn_cursor_of(&losers), &lost);
    kbn_router_report(backlog->context, KBN_ROUTER_OVERFLOWED, (int64_t)messages,
                      "the log is full, so the oldest messages for %s are dropped; see log_size",
                      named->name);
}

static void make_room(const kbn_backlog *backlog, size_t size) {
    size_t limit = (size_t)backlog->context->mesh->router.log_bytes;
    if (kbn_message_log_used_bytes(backlog->log) + size <= limit)
        return;
    /* It frees somewhat more, so that a full log is not read at both ends for each batch. */
    size += KBN_MIN(limit / 32, MAX_EXTRA_ROOM_BYTES);
    uint64_t end = kbn_message_log_end(backlog->log), keep_from = end;
    KBN_AUTO(kbn_log_record_free) kbn_log_record record = {0};
    while (kbn_message_log_read(backlog->log, record.end, &record)) {
        if (end - record.position + size <= limit) {
            keep_from = record.position;
            break;
        }
        evict(backlog, &record);
    }
    kbn_message_log_release(backlog->log, keep_from);
}

bool kbn_backlog_append(const kbn_backlog *backlog, const kbn_site_list *slots, kbn_cursor batch,
                        kbn_error *err) {
    KBN_AUTO_BUFFER record = {0};
    kbn_log_record_encode(backlog->context->now.wall_ms, slots, batch, &record);
    make_room(backlog, record.size);
    uint64_t position = kbn_message_log_end(backlog->log);
    if (!kbn_message_log_append(backlog->log, &record, err))
        return false;
    for (uint32_t slot = 0; slot < slots->count; slot++)
        if (slots->items[slot]->config)
            kbn_send_windows_enqueue(backlog->windows, slots->items[slot], position,
                                     kbn_batch_count(batch, slot));
    return true;
}

void kbn_backlog_recover(const kbn_backlog *backlog) {
    KBN_AUTO(kbn_log_record_free) kbn_log_record record = {0};
    while (kbn_message_log_read(backlog->log, record.end, &record)) {
        for (uint32_t slot = 0; slot < record.slots.count; slot++) {
            const kbn_site *site = record.slots.items[slot];
            if (site && kbn_send_windows_progress(backlog->windows, site).acked <= record.position)
                kbn_send_windows_enqueue(backlog->windows, site, record.position,
                                         kbn_batch_count(record.batch, slot));
        }
    }
    /* An empty record lets the next start tell a log that was never needed from one that was removed. */
    if (!kbn_message_log_end(backlog->log))
        kbn_backlog_append(backlog, &(kbn_site_list){0}, kbn_cursor_over(NULL, 0), NULL);
}

void kbn_backlog_drop_removed_sites(const kbn_backlog *backlog) {
    KBN_EACH (site, backlog->sites->all) {
        int64_t queued = kbn_send_windows_progress(backlog->windows, *site).queued;
        if (!(*site)->config && queued)
            kbn_send_windows_drop(backlog->windows, *site, kbn_message_log_end(backlog->log), (size_t)queued);
    }
}

void kbn_backlog_release(const kbn_backlog *backlog) {
    uint64_t needed = kbn_message_log_synced_end(backlog->log);
    KBN_EACH (site, backlog->sites->all) {
        kbn_send_progress progress = kbn_send_windows_progress(backlog->windows, *site);
        if (progress.queued)
            needed = KBN_MIN(needed, progress.acked);
    }
    kbn_message_log_release(backlog->log, needed);
}
