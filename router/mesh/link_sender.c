#include "link_sender.h"

#include <assert.h>
#include <string.h>

#include "kbn/base/text.h"

enum {
    TWIN_SIGHTINGS = 3,
    TWIN_MS = 30000,
    HEARTBEATS_BEFORE_DEAD = 5,
    MIN_WINDOW_BYTES = 16 << 10,
    MAX_WINDOW_BYTES = 4 << 20,
    QUEUEING_MS = 400, /* The window lets a saturated link's queue become this long. */
    RTT_PERIOD_MS = 1000,
    /* The bytes of fragments in one frame start at the first size, and grow by steps. */
    FIRST_SIZE = 400,
    SIZE_STEP = 4,
    MAX_SIZE = FIRST_SIZE * SIZE_STEP * SIZE_STEP * SIZE_STEP,
    PROBE_SLACK = 64,
    PROBE_AGAIN_MS = 60000,
    LARGE_BYTES = 1500, /* A frame of this size fills an IP packet. */
};

struct kbn_queued_packet {
    kbn_queued_packet *next;
    kbn_buffer bytes;
};

/* ---- Queues ---- */

static void drop_first(kbn_packet_queue *queue) {
    kbn_queued_packet *first = queue->first;
    queue->first = first->next;
    queue->bytes -= first->bytes.size;
    queue->sent_bytes = 0;
    assert(queue->first || queue->bytes == 0);
    kbn_buffer_free(&first->bytes);
    free(first);
}

static void go_down(kbn_link_sender *sender) {
    for (kbn_lane lane = 0; lane < KBN_LANE_COUNT; lane++)
        while (sender->lanes[lane].first)
            drop_first(&sender->lanes[lane]);
    sender->up = false;
    sender->acked = sender->number;
    sender->bytes_in_flight = 0;
    sender->rate = (kbn_ack_rate){0};
}

void kbn_link_sender_reset(kbn_link_sender *sender) {
    go_down(sender);
    sender->proven_size = FIRST_SIZE;
    sender->acked_probe = sender->probe;
    sender->next_probe_ms = 0;
    sender->sent_ms = INT64_MIN;
}

bool kbn_link_sender_queue(kbn_link_sender *sender, kbn_lane lane, kbn_buffer *packet) {
    kbn_packet_queue *queue = &sender->lanes[lane];
    if (!sender->up || queue->bytes >= KBN_LINK_QUEUE_BYTES) {
        /* Adverts are sent again only when a link comes up, so the link must start anew after losing one. */
        if (sender->up && lane == KBN_LANE_CONTROL)
            go_down(sender);
        kbn_buffer_free(packet);
        return false;
    }
    kbn_queued_packet *queued = kbn_alloc(1, sizeof *queued);
    queued->bytes = *packet;
    *packet = (kbn_buffer){0};
    if (queue->first)
        queue->last->next = queued;
    else
        queue->first = queued;
    queue->last = queued;
    queue->bytes += queued->bytes.size;
    return true;
}

/* ---- Acks ---- */

static size_t slot_of(const kbn_link_sender *sender, uint64_t number) {
    return number % KBN_COUNT(sender->sent);
}

/* Returns the bytes that are no longer in flight. */
static size_t advance_acked(kbn_link_sender *sender, uint64_t number) {
    assert(number <= sender->number);
    size_t bytes = 0;
    while (sender->acked < number) {
        size_t size = sender->sent[slot_of(sender, ++sender->acked)].size;
        bytes += size;
        if (size >= LARGE_BYTES && sender->up)
            sender->stalls = 0;
    }
    assert(bytes <= sender->bytes_in_flight);
    sender->bytes_in_flight -= bytes;
    return bytes;
}

static void measure_rtt(kbn_link_sender *sender, const kbn_link_ack *ack, int64_t now_ms) {
    uint64_t elapsed_ms = (uint64_t)(now_ms - sender->sent[slot_of(sender, ack->number)].at_ms);
    int64_t rtt_ms = (int64_t)(elapsed_ms - KBN_MIN(ack->delay_ms, elapsed_ms));
    if (!sender->up)
        sender->rtt_ms = sender->min_rtt_ms = sender->period_rtt_ms = rtt_ms;
    /* Behind a queue of our own making, a sample says nothing of the link. */
    if (sender->bytes_in_flight > MIN_WINDOW_BYTES && sender->lanes[KBN_LANE_DATA].first)
        rtt_ms = KBN_MIN(rtt_ms, sender->rtt_ms);
    if (now_ms - sender->period_start_ms >= RTT_PERIOD_MS) {
        sender->rtt_ms = sender->period_rtt_ms;
        sender->period_rtt_ms = rtt_ms;
        sender->period_start_ms = now_ms;
    }
    sender->period_rtt_ms = KBN_MIN(sender->period_rtt_ms, rtt_ms);
    sender->rtt_ms = KBN_MIN(sender->rtt_ms, rtt_ms);
    sender->min_rtt_ms = KBN_MIN(sender->min_rtt_ms, rtt_ms);
}

static int64_t horizon_ms(const kbn_link_sender *sender) {
    return sender->min_rtt_ms + QUEUEING_MS;
}

static void take_ack(kbn_link_sender *sender, const kbn_link_ack *ack, uint64_t far_session, int64_t now_ms) {
    if (ack->probe == sender->probe && sender->acked_probe != sender->probe) {
        sender->acked_probe = sender->probe;
        sender->proven_size *= SIZE_STEP;
        sender->next_probe_ms = now_ms;
    }
    if (ack->number <= sender->acked || ack->number > sender->number)
        return;
    measure_rtt(sender, ack, now_ms);
    kbn_ack_rate_add(&sender->rate, advance_acked(sender, ack->number), horizon_ms(sender), now_ms);
    if (!sender->up || far_session != sender->far_session || ack->gaps != sender->far_gaps)
        sender->generation++;
    sender->far_session = far_session;
    sender->far_gaps = ack->gaps;
    sender->acked_ms = now_ms;
    sender->up = true;
}

/* After a restart the neighbour names the former session for a while, but it never goes back to that. */
static void note_acked_session(kbn_link_sender *sender, uint64_t session, int64_t now_ms) {
    if (sender->acked_session == sender->session && session != sender->session) {
        sender->twin_sightings = now_ms - sender->twin_ms < TWIN_MS ? sender->twin_sightings + 1 : 1;
        sender->twin_ms = now_ms;
    }
    sender->acked_session = session;
}

bool kbn_link_sender_has_twin(const kbn_link_sender *sender, int64_t now_ms) {
    return sender->twin_sightings >= TWIN_SIGHTINGS && now_ms - sender->twin_ms < TWIN_MS;
}

void kbn_link_sender_take_acks(kbn_link_sender *sender, const kbn_link_frame *frame, int64_t now_ms) {
    for (size_t i = 0; i < frame->acks.count; i++) {
        const kbn_link_ack *ack = &frame->acks.items[i];
        if (!kbn_text_equal(ack->link, sender->link))
            continue;
        note_acked_session(sender, ack->session, now_ms);
        if (ack->session == sender->session)
            take_ack(sender, ack, frame->session, now_ms);
    }
}

/* ---- Frames ---- */

static void add_fragments(kbn_link_sender *sender, size_t room, kbn_buffer *out) {
    size_t limit = out->size + room;
    for (kbn_lane lane = 0; lane < KBN_LANE_COUNT; lane++) {
        kbn_packet_queue *queue = &sender->lanes[lane];
        while (queue->first && out->size < limit) {
            const kbn_buffer *packet = &queue->first->bytes;
            size_t offset = queue->sent_bytes;
            size_t size = KBN_MIN(packet->size - offset, limit - out->size);
            queue->sent_bytes += size;
            kbn_fragment fragment = {.lane = lane,
                                     .first = offset == 0,
                                     .last = queue->sent_bytes == packet->size,
                                     .bytes = kbn_cursor_over(packet->data + offset, size)};
            kbn_fragment_add(out, fragment);
            if (fragment.last)
                drop_first(queue);
        }
    }
}

static void write_header(const kbn_link_sender *sender, const kbn_link_acks *acks, bool probe,
                         kbn_buffer *out) {
    kbn_link_frame frame = {.link = sender->link,
                            .session = sender->session,
                            .number = probe ? sender->probe : sender->number,
                            .probe = probe,
                            .requests_standby = sender->requests_standby,
                            .acks = *acks};
    kbn_buffer_truncate(out, 0);
    kbn_link_frame_encode_header(&frame, out);
}

static void write_frame(kbn_link_sender *sender, const kbn_link_acks *acks, size_t room, int64_t now_ms,
                        kbn_buffer *out) {
    /* Heartbeats go on while nothing is acknowledged, so the oldest frame may have to give up its slot. */
    if (++sender->number - sender->acked >= KBN_COUNT(sender->sent))
        advance_acked(sender, sender->acked + 1);
    write_header(sender, acks, false, out);
    add_fragments(sender, room, out);
    sender->sent[slot_of(sender, sender->number)].size = out->size;
    sender->sent[slot_of(sender, sender->number)].at_ms = now_ms;
    sender->sent_ms = now_ms;
    sender->bytes_in_flight += out->size;
}

static void write_probe(kbn_link_sender *sender, const kbn_link_acks *acks, int64_t now_ms, kbn_buffer *out) {
    sender->probe++;
    sender->next_probe_ms = now_ms + PROBE_AGAIN_MS;
    write_header(sender, acks, true, out);
    size_t padding = sender->proven_size * SIZE_STEP + PROBE_SLACK;
    memset(kbn_buffer_reserve(out, padding), 0, padding);
    kbn_buffer_commit(out, padding);
}

static bool may_send_fragments(const kbn_link_sender *sender, size_t recent_bytes) {
    return (sender->lanes[KBN_LANE_CONTROL].first || sender->lanes[KBN_LANE_DATA].first) &&
           sender->number - sender->acked < sender->max_in_flight &&
           sender->bytes_in_flight < KBN_MIN(MIN_WINDOW_BYTES + recent_bytes, MAX_WINDOW_BYTES);
}

/* A frame that the transport refuses needs no handling here: the far end reports the gap in its numbers. */
int64_t kbn_link_sender_step(kbn_link_sender *sender, const kbn_link_acks *acks, bool ack_now, int64_t now_ms,
                             kbn_link_transport transport) {
    assert(sender->max_in_flight <= KBN_MAX_FRAMES_IN_FLIGHT);
    if (sender->up && now_ms - sender->acked_ms >= sender->dead_after_ms) {
        sender->stalls += sender->bytes_in_flight >= LARGE_BYTES;
        go_down(sender);
    }
    int64_t heartbeat_ms = sender->dead_after_ms / HEARTBEATS_BEFORE_DEAD;
    size_t recent_bytes = kbn_ack_rate_bytes(&sender->rate, horizon_ms(sender), now_ms);
    /* A frame that takes long to cross would look like silence, so the link's rate limits its size. */
    size_t useful_size = KBN_MIN(KBN_MAX(recent_bytes / 4, (size_t)FIRST_SIZE * SIZE_STEP), MAX_SIZE);
    KBN_AUTO_BUFFER frame = {0};
    if (sender->lanes[KBN_LANE_DATA].bytes > sender->proven_size &&
        sender->proven_size * SIZE_STEP <= useful_size && now_ms >= sender->next_probe_ms) {
        write_probe(sender, acks, now_ms, &frame);
        transport.ops->send(transport.self, kbn_cursor_of(&frame));
    }
    while (may_send_fragments(sender, recent_bytes)) {
        write_frame(sender, acks, KBN_MIN(sender->proven_size, useful_size), now_ms, &frame);
        transport.ops->send(transport.self, kbn_cursor_of(&frame));
        ack_now = false;
    }
    if (ack_now || sender->sent_ms <= now_ms - heartbeat_ms) {
        write_frame(sender, acks, 0, now_ms, &frame);
        transport.ops->send(transport.self, kbn_cursor_of(&frame));
    }
    int64_t next_heartbeat_ms = sender->sent_ms + heartbeat_ms;
    if (!sender->up)
        return next_heartbeat_ms;
    return KBN_MIN(next_heartbeat_ms, sender->acked_ms + sender->dead_after_ms);
}
