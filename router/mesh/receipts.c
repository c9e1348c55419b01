#include "receipts.h"

#include <assert.h>

enum { FORGOTTEN_MS = 60000 };

typedef struct receipt {
    struct receipt *next;
    uint64_t serial, position;
    uint32_t handle;
    /* A broker that has gone back to a save can use an open handle for another message. */
    uint32_t fingerprint;
} receipt;

struct kbn_receipts {
    kbn_router_context *context;
    kbn_router_journal *journal;
    receipt *first, *last; /* the open ones, by serial */
    kbn_table by_handle;   /* the latest of each */
    uint64_t latest_serial, closed_serial, saved_serial;
    int64_t progress_ms;
};

kbn_receipts *kbn_receipts_new(kbn_router_context *context, kbn_router_journal *journal) {
    kbn_receipts *receipts = kbn_alloc(1, sizeof *receipts);
    *receipts = (kbn_receipts){.context = context, .journal = journal};
    return receipts;
}

static void close_through(kbn_receipts *receipts, uint64_t serial) {
    while (receipts->first && receipts->first->serial <= serial) {
        receipt *closed = receipts->first;
        receipts->first = closed->next;
        receipts->closed_serial = closed->serial;
        if (kbn_table_get(&receipts->by_handle, &closed->handle, sizeof closed->handle) == closed)
            kbn_table_remove(&receipts->by_handle, &closed->handle, sizeof closed->handle);
        free(closed);
    }
    receipts->progress_ms = receipts->context->now.steady_ms;
}

void kbn_receipts_free(kbn_receipts *receipts) {
    close_through(receipts, UINT64_MAX);
    free(receipts);
}

static void add(kbn_receipts *receipts, receipt opened) {
    assert(opened.serial > receipts->latest_serial);
    receipt *added = kbn_memdup(&opened, sizeof opened);
    if (receipts->first)
        receipts->last->next = added;
    else
        receipts->first = added;
    receipts->last = added;
    receipts->latest_serial = added->serial;
    kbn_table_put(&receipts->by_handle, &added->handle, sizeof added->handle, added);
}

bool kbn_receipts_has(const kbn_receipts *receipts, uint32_t handle, const kbn_message *message) {
    const receipt *open = kbn_table_get(&receipts->by_handle, &handle, sizeof handle);
    return open && open->fingerprint == (uint32_t)kbn_message_fingerprint(message);
}

void kbn_receipts_open(kbn_receipts *receipts, uint32_t handle, const kbn_message *message, uint64_t position,
                       kbn_buffer *out) {
    receipt opened = {.serial = receipts->latest_serial + 1,
                      .position = position,
                      .handle = handle,
                      .fingerprint = (uint32_t)kbn_message_fingerprint(message)};
    add(receipts, opened);
    kbn_put_uint(out, opened.serial);
    kbn_put_uint(out, opened.handle);
    kbn_put_uint(out, opened.fingerprint);
}

void kbn_receipts_release(kbn_receipts *receipts, uint32_t handle) {
    const receipt *released = kbn_table_get(&receipts->by_handle, &handle, sizeof handle);
    if (released)
        close_through(receipts, released->serial);
}

void kbn_receipts_release_all(kbn_receipts *receipts) {
    close_through(receipts, UINT64_MAX);
}

void kbn_receipts_expire(kbn_receipts *receipts, bool broker_is_current) {
    int64_t now_ms = receipts->context->now.steady_ms;
    if (!broker_is_current || !receipts->first)
        receipts->progress_ms = now_ms;
    else if (now_ms - receipts->progress_ms > FORGOTTEN_MS)
        close_through(receipts, UINT64_MAX);
}

uint64_t kbn_receipts_first_position(const kbn_receipts *receipts) {
    return receipts->first ? receipts->first->position : UINT64_MAX;
}

void kbn_receipts_save(kbn_receipts *receipts, bool always) {
    if (!always && receipts->saved_serial == receipts->closed_serial)
        return;
    kbn_put_uint(kbn_router_journal_begin(receipts->journal, KBN_JOURNAL_RELEASED), receipts->closed_serial);
    kbn_router_journal_end(receipts->journal);
    receipts->saved_serial = receipts->closed_serial;
    kbn_router_journal_request_sync(receipts->journal);
}

void kbn_receipts_load(kbn_receipts *receipts, kbn_cursor record) {
    receipts->latest_serial = receipts->closed_serial = receipts->saved_serial = kbn_get_uint(&record);
}

void kbn_receipts_recover(kbn_receipts *receipts, const kbn_log_record *record) {
    for (kbn_cursor in = record->receipts; kbn_cursor_more(&in);) {
        receipt found = {.serial = kbn_get_uint(&in), .position = record->position};
        found.handle = (uint32_t)kbn_get_uint(&in);
        found.fingerprint = (uint32_t)kbn_get_uint(&in);
        if (!in.failed && found.serial > receipts->latest_serial)
            add(receipts, found);
    }
}
