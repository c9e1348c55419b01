#include "link_receiver.h"

#include "kbn/router/mesh/packet.h"

enum {
    /* These bring an ack before the sender's smallest window is full. */
    ACK_EVERY_BYTES = 4 << 10,
    ACK_EVERY_FRAMES = 8,
    /* That window grows by what was acknowledged in at least this time, so a fast link needs fewer acks. */
    HORIZON_MS = 100,
    ACKS_IN_HORIZON = 4,
    MAX_UNACKED_BYTES = 1 << 20,
};

static void drop_partial(kbn_link_receiver *receiver, kbn_lane lane) {
    kbn_buffer_free(&receiver->partial[lane].bytes);
    receiver->partial[lane].intact = false;
}

static void take_fragment(kbn_link_receiver *receiver, kbn_fragment fragment, kbn_packet_sink sink) {
    kbn_buffer *partial = &receiver->partial[fragment.lane].bytes;
    if (fragment.first || partial->size + kbn_cursor_left(fragment.bytes) > KBN_MAX_PACKET_BYTES)
        drop_partial(receiver, fragment.lane);
    if (fragment.first && fragment.last) {
        sink.take(sink.context, fragment.bytes);
        return;
    }
    if (fragment.first)
        receiver->partial[fragment.lane].intact = true;
    if (!receiver->partial[fragment.lane].intact)
        return;
    kbn_buffer_add(partial, fragment.bytes.at, kbn_cursor_left(fragment.bytes));
    if (fragment.last) {
        sink.take(sink.context, kbn_cursor_of(partial));
        drop_partial(receiver, fragment.lane);
    }
}

static void ask_for_ack(kbn_link_receiver *receiver, int64_t at_ms) {
    receiver->ack_ms = receiver->is_asked ? KBN_MIN(receiver->ack_ms, at_ms) : at_ms;
    receiver->is_asked = true;
}

static void count_unacked(kbn_link_receiver *receiver, size_t bytes, int64_t now_ms) {
    kbn_ack_rate_add(&receiver->rate, bytes, HORIZON_MS, now_ms);
    receiver->unacked_bytes += bytes;
    receiver->unacked_frames++;
    size_t share = KBN_MIN((size_t)receiver->rate.bytes / ACKS_IN_HORIZON, MAX_UNACKED_BYTES);
    if (receiver->unacked_bytes >= KBN_MAX(share, ACK_EVERY_BYTES) ||
        receiver->unacked_frames >= ACK_EVERY_FRAMES)
        ask_for_ack(receiver, now_ms);
}

static void drop_unfinished(kbn_link_receiver *receiver) {
    for (kbn_lane lane = 0; lane < KBN_LANE_COUNT; lane++)
        drop_partial(receiver, lane);
    kbn_expander_end(&receiver->expander);
}

static void note_gap(kbn_link_receiver *receiver, int64_t now_ms) {
    receiver->ack.gaps++;
    ask_for_ack(receiver, now_ms);
    drop_unfinished(receiver);
}

static void take_fragments(kbn_link_receiver *receiver, kbn_cursor fragments, kbn_packet_sink sink) {
    for (kbn_fragment fragment; kbn_fragment_next(&fragments, &fragment);)
        take_fragment(receiver, fragment, sink);
}

static bool take_compressed(kbn_link_receiver *receiver, const kbn_link_frame *frame, int64_t now_ms,
                            kbn_packet_sink sink) {
    if (frame->starts_stream)
        kbn_expander_start(&receiver->expander);
    /* This frame is lost with an earlier one, which the sender is being told of. */
    if (!receiver->expander.stream) {
        drop_unfinished(receiver);
        return true;
    }
    KBN_AUTO_BUFFER fragments = {0};
    if (!kbn_expander_read(&receiver->expander, frame->fragments, &fragments) ||
        !kbn_fragments_are_whole(kbn_cursor_of(&fragments))) {
        note_gap(receiver, now_ms);
        return false;
    }
    take_fragments(receiver, kbn_cursor_of(&fragments), sink);
    return true;
}

bool kbn_link_receiver_take(kbn_link_receiver *receiver, const kbn_link_frame *frame, int64_t now_ms,
                            kbn_packet_sink sink) {
    kbn_link_ack *ack = &receiver->ack;
    bool same_session = frame->session == ack->session;
    if (frame->probe && same_session) {
        ack->probe = frame->number;
        ask_for_ack(receiver, now_ms);
    }
    if (frame->probe || (same_session && frame->number <= ack->number))
        return true;
    if (!same_session || frame->number != ack->number + 1) {
        *ack = (kbn_link_ack){.session = frame->session, .gaps = ack->gaps};
        note_gap(receiver, now_ms);
    }
    ack->number = frame->number;
    receiver->received_ms = now_ms;
    receiver->requests_standby = frame->requests_standby;
    if (frame->ack_request)
        ask_for_ack(receiver, now_ms + kbn_ack_delay_ms(frame->ack_request));
    if (kbn_cursor_more(&frame->fragments))
        count_unacked(receiver, kbn_cursor_left(frame->fragments), now_ms);
    if (frame->compressed)
        return take_compressed(receiver, frame, now_ms, sink);
    take_fragments(receiver, frame->fragments, sink);
    return true;
}

void kbn_link_receiver_add_ack(kbn_link_receiver *receiver, int64_t now_ms, kbn_link_acks *acks) {
    if (!receiver->ack.number || acks->count == KBN_COUNT(acks->items))
        return;
    receiver->ack.link = receiver->link;
    receiver->ack.delay_ms = (uint64_t)(now_ms - receiver->received_ms);
    acks->items[acks->count++] = receiver->ack;
}

void kbn_link_receiver_note_acked(kbn_link_receiver *receiver) {
    receiver->is_asked = false;
    receiver->unacked_bytes = receiver->unacked_frames = 0;
}

void kbn_link_receiver_free(kbn_link_receiver *receiver) {
    drop_unfinished(receiver);
    free(receiver->link);
}
