#include "send_window.h"

#include <assert.h>
#include <string.h>

#include "kbn/router/mesh/batch.h"

enum { LIVE_SILENCE_MS = 1500, MIN_POLL_GAP_MS = 500, MAX_POLL_GAP_MS = 4000 };

uint64_t kbn_send_window_sent_end(const kbn_send_window *window) {
    return window->in_flight.count ? window->in_flight.items[window->in_flight.count - 1].end : window->acked;
}

void kbn_send_window_expect_ack(kbn_send_window *window, int64_t at_ms) {
    window->poll_gap_ms = MIN_POLL_GAP_MS;
    window->poll_ms = at_ms + MIN_POLL_GAP_MS;
}

void kbn_send_window_count_parts(kbn_send_window *window) {
    window->received_part_bytes = 0;
    KBN_EACH (sent, window->in_flight) {
        if (sent->end > window->received)
            break;
        if (sent->is_part)
            window->received_part_bytes += sent->bytes;
    }
}

size_t kbn_send_window_advance(kbn_send_window *window, uint64_t acked) {
    kbn_sent_batch *sent = window->in_flight.items;
    size_t done = 0, messages = 0;
    for (; done < window->in_flight.count && sent[done].end <= acked; done++) {
        assert(sent[done].bytes <= window->bytes_in_flight);
        window->bytes_in_flight -= sent[done].bytes;
        messages += sent[done].messages;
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
    return messages;
}

bool kbn_send_window_note_sent(kbn_send_window *window, const kbn_log_record *record, uint32_t slot,
                               int64_t at_ms) {
    assert(window->acked <= window->previous_end && window->previous_end <= record->position);
    window->previous_end = record->end;
    if (record->end <= kbn_send_window_sent_end(window))
        return false;
    if (!window->in_flight.count)
        kbn_send_window_expect_ack(window, at_ms);
    kbn_sent_batch sent = {.end = record->end,
                           .bytes = kbn_cursor_left(record->batch),
                           .messages = kbn_batch_count(record->batch, slot),
                           .is_part = kbn_batch_is_part(record->batch, &(kbn_batch_part){0})};
    KBN_APPEND(window->in_flight, sent);
    window->bytes_in_flight += sent.bytes;
    if (sent.is_part && sent.end <= window->received)
        window->received_part_bytes += sent.bytes;
    return true;
}

void kbn_send_window_count_live(kbn_send_window *window, size_t messages, int64_t at_ms) {
    if (window->answered_ms && at_ms - window->answered_ms < LIVE_SILENCE_MS)
        window->live_count += (uint32_t)messages;
}

void kbn_send_window_note_poll(kbn_send_window *window, int64_t at_ms) {
    window->poll_gap_ms = KBN_MIN(2 * window->poll_gap_ms, MAX_POLL_GAP_MS);
    window->poll_ms = at_ms + window->poll_gap_ms;
}
