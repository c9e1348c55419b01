#include "send_window.h"

#include <assert.h>
#include <string.h>

enum {
    MIN_WINDOW_BYTES = 64 << 10,
    MAX_WINDOW_BYTES = 4 << 20,
    MAX_UNDELIVERED_BYTES = 2 * KBN_MAX_ITEM_BYTES, /* This bounds the parts that have come, too. */
    KEEP_ROUTE_MS = 2000,
    MAX_RECORDS_SEARCHED = 64,
    /* Each of these times has two round trips of the route added to it. */
    HORIZON_MS = 1000,
    LIVE_SILENCE_MS = 1500,
    MIN_POLL_GAP_MS = 500,
    MAX_POLL_GAP_MS = 4000,
    MAX_METERED_POLL_GAP_MS = 30000,
};

kbn_send_window *kbn_send_window_new(const kbn_site *site, kbn_traffic_class traffic) {
    kbn_send_window *window = kbn_alloc(1, sizeof *window);
    /* In an ack, a round of 0 means that there was no gap. */
    *window = (kbn_send_window){.site = site, .traffic = traffic, .round = 1};
    return window;
}

void kbn_send_window_free(kbn_send_window *window) {
    free(window->in_flight.items);
    free(window);
}

const kbn_site_route *kbn_send_window_route(const kbn_send_window *window) {
    const kbn_site *site = window->site;
    return kbn_class_avoids_metered(window->traffic) ? kbn_site_unmetered_route(site) : &site->route;
}

bool kbn_send_window_has_route(const kbn_send_window *window) {
    return window->site->index == 0 || kbn_send_window_route(window)->next_hop;
}

static int64_t stretched(const kbn_send_window *window, int64_t time_ms) {
    return time_ms + 2 * kbn_send_window_route(window)->rtt_ms;
}

bool kbn_send_window_is_live(const kbn_send_window *window, int64_t silence_ms) {
    return kbn_send_window_has_route(window) && silence_ms < stretched(window, LIVE_SILENCE_MS);
}

/* Returns the end of the last batch that was ever sent. */
static uint64_t sent_end(const kbn_send_window *window) {
    return window->in_flight.count ? window->in_flight.items[window->in_flight.count - 1].end : window->acked;
}

/* ---- Polls ---- */

/* Has the site polled soon, unless it answers. */
static void expect_ack(kbn_send_window *window, int64_t at_ms) {
    window->poll_gap_ms = stretched(window, MIN_POLL_GAP_MS);
    window->poll_ms = at_ms + window->poll_gap_ms;
}

void kbn_send_window_note_poll(kbn_send_window *window, int64_t at_ms) {
    int64_t most_ms = kbn_send_window_route(window)->is_metered ? MAX_METERED_POLL_GAP_MS : MAX_POLL_GAP_MS;
    window->poll_gap_ms =
        KBN_MIN(KBN_MAX(2 * window->poll_gap_ms, MIN_POLL_GAP_MS), stretched(window, most_ms));
    window->poll_ms = at_ms + window->poll_gap_ms;
}

/* ---- Sending ---- */

void kbn_send_window_enqueue(kbn_send_window *window, const kbn_log_record *record, kbn_log_amount amount,
                             int64_t at_ms) {
    if (!window->queued && !window->in_a_message) {
        window->acked = window->previous_end = window->cursor = record->position;
        window->heard_ms = window->progress_ms = at_ms;
        window->queued_bytes = 0;
        window->oldest_end = record->end;
        window->oldest_taken_ms = record->taken_ms;
        window->has_found_oldest = true;
    }
    assert(window->acked <= record->position);
    /* The records between are other windows', and an urgent message must not wait while they are read. */
    if (window->cursor >= window->last_end)
        window->cursor = record->position;
    window->last_end = record->end;
    window->queued += (int64_t)amount.messages;
    window->queued_bytes += (int64_t)amount.bytes;
    window->in_a_message = amount.messages == 0;
}

void kbn_send_window_dequeue(kbn_send_window *window, kbn_log_amount amount) {
    window->queued -= (int64_t)amount.messages;
    window->queued_bytes -= KBN_MIN(window->queued_bytes, (int64_t)amount.bytes);
}

static bool is_for(const kbn_send_window *window, const kbn_log_record *record) {
    kbn_log_slot own = {.site = window->site, .traffic = window->traffic};
    for (uint32_t slot = 0; slot < record->slots.count; slot++)
        if (kbn_log_slot_is(record->slots.items[slot], own) && kbn_batch_bytes(record->batch, slot))
            return true;
    return false;
}

int64_t kbn_send_window_oldest_ms(kbn_send_window *window, kbn_message_log *log) {
    assert(window->queued);
    if (window->in_flight.count)
        return window->in_flight.items->taken_ms;
    window->has_found_oldest &= window->oldest_end > window->acked;
    KBN_AUTO(kbn_log_record_free) kbn_log_record record = {0};
    for (int i = 0; i < MAX_RECORDS_SEARCHED && !window->has_found_oldest; i++) {
        /* Nothing is in flight, so no record before the cursor is still needed. */
        if (!kbn_message_log_read(log, KBN_MAX(window->oldest_end, window->cursor), &record))
            break;
        window->oldest_end = record.end;
        window->oldest_taken_ms = record.taken_ms;
        window->has_found_oldest = is_for(window, &record);
    }
    return window->oldest_taken_ms;
}

bool kbn_send_window_has_unsent(const kbn_send_window *window, uint64_t synced_end) {
    return window->queued && window->cursor < KBN_MIN(synced_end, window->last_end) &&
           window->epoch_state != KBN_EPOCH_UNKNOWN;
}

bool kbn_send_window_has_room(const kbn_send_window *window, int64_t at_ms) {
    /* What is sent again is counted as in flight already. */
    if (window->cursor < sent_end(window))
        return true;
    size_t limit = MIN_WINDOW_BYTES + kbn_ack_rate_bytes(&window->rate, stretched(window, HORIZON_MS), at_ms);
    return window->bytes_in_flight - window->received_part_bytes < KBN_MIN(limit, MAX_WINDOW_BYTES) &&
           window->bytes_in_flight < MAX_UNDELIVERED_BYTES;
}

size_t kbn_send_window_note_sent(kbn_send_window *window, const kbn_log_record *record, uint32_t slot,
                                 int64_t at_ms) {
    assert(window->acked <= window->previous_end && window->previous_end <= record->position);
    window->previous_end = record->end;
    if (record->slots.items[slot].redundant)
        window->redundant_end = KBN_MAX(window->redundant_end, record->end);
    if (record->end <= sent_end(window))
        return 0;
    if (!window->in_flight.count)
        expect_ack(window, at_ms);
    kbn_sent_batch sent = {.position = record->position,
                           .end = record->end,
                           .slot = slot,
                           .bytes = kbn_batch_bytes(record->batch, slot),
                           .messages = kbn_batch_count(record->batch, slot),
                           .taken_ms = record->taken_ms,
                           .is_part = kbn_batch_is_part(record->batch, &(kbn_batch_part){0})};
    KBN_APPEND(window->in_flight, sent);
    window->bytes_in_flight += sent.bytes;
    if (sent.is_part && sent.end <= window->received)
        window->received_part_bytes += sent.bytes;
    return sent.bytes;
}

const kbn_sent_batch *kbn_send_window_next_copy(const kbn_send_window *window, uint64_t *previous_end) {
    *previous_end = window->acked;
    KBN_EACH (sent, window->in_flight) {
        if (sent->end > window->redundant_end)
            break;
        if (sent->end > KBN_MAX(window->copied_end, window->received))
            return sent;
        *previous_end = sent->end;
    }
    return NULL;
}

/* ---- Acks ---- */

void kbn_send_window_count_parts(kbn_send_window *window) {
    window->received_part_bytes = 0;
    KBN_EACH (sent, window->in_flight) {
        if (sent->end > window->received)
            break;
        if (sent->is_part)
            window->received_part_bytes += sent->bytes;
    }
}

kbn_log_amount kbn_send_window_advance(kbn_send_window *window, uint64_t acked) {
    kbn_sent_batch *sent = window->in_flight.items;
    size_t done = 0;
    kbn_log_amount amount = {0};
    for (; done < window->in_flight.count && sent[done].end <= acked; done++) {
        assert(sent[done].bytes <= window->bytes_in_flight);
        window->bytes_in_flight -= sent[done].bytes;
        amount.messages += sent[done].messages;
        amount.bytes += sent[done].bytes;
    }
    window->in_flight.count -= done;
    if (done)
        memmove(sent, sent + done, window->in_flight.count * sizeof *sent);
    assert(window->in_flight.count || window->bytes_in_flight == 0);
    window->acked = KBN_MAX(window->acked, acked);
    window->previous_end = KBN_MAX(window->previous_end, acked);
    window->cursor = KBN_MAX(window->cursor, acked);
    window->dirty = true;
    kbn_send_window_count_parts(window);
    return amount;
}

void kbn_send_window_rewind(kbn_send_window *window, int64_t at_ms) {
    window->cursor = window->previous_end =
        KBN_MAX(window->acked, KBN_MIN(window->received, sent_end(window)));
    window->round++;
    window->off_route_end = window->copied_end = 0;
    if (window->in_flight.count)
        window->keep_route_until_ms = at_ms + KEEP_ROUTE_MS;
    expect_ack(window, at_ms);
    if (window->epoch_state != KBN_EPOCH_CURRENT)
        window->poll_ms = at_ms;
}

void kbn_send_window_take_ack(kbn_send_window *window, const kbn_packet *ack, int64_t at_ms) {
    window->dirty |= window->known_epoch != ack->epoch;
    window->epoch_state = KBN_EPOCH_CURRENT;
    window->known_epoch = ack->epoch;
    window->delivered = KBN_MAX(window->delivered, ack->end);
    /* After a crash the site has received less than it had, and reports that as a gap. */
    bool has_gap = ack->gap_round == window->round;
    bool has_progress = ack->received > window->received || ack->end > window->acked;
    window->received = has_gap ? ack->received : KBN_MAX(window->received, ack->received);
    size_t bytes_before = window->bytes_in_flight - window->received_part_bytes;
    if (window->in_flight.count && ack->end > window->acked)
        kbn_send_window_dequeue(window, kbn_send_window_advance(window, KBN_MIN(ack->end, sent_end(window))));
    else
        kbn_send_window_count_parts(window);
    size_t bytes_after = window->bytes_in_flight - window->received_part_bytes;
    if (bytes_after < bytes_before)
        kbn_ack_rate_add(&window->rate, bytes_before - bytes_after, stretched(window, HORIZON_MS), at_ms);
    if (has_progress) {
        window->progress_ms = at_ms;
        expect_ack(window, at_ms);
    }
    if (has_gap)
        kbn_send_window_rewind(window, at_ms);
}
