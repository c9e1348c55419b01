#include "link_receiver.h"

#include "kbn/router/mesh/packet.h"

enum {
    ACK_EVERY_BYTES = 4 << 10,
    /* A frame counts as at least this much, so that small frames are acknowledged before the sender stalls.
     */
    MIN_FRAME_BYTES = ACK_EVERY_BYTES / 8,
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

void kbn_link_receiver_take(kbn_link_receiver *receiver, const kbn_link_frame *frame, int64_t now_ms,
                            kbn_packet_sink sink) {
    kbn_link_ack *ack = &receiver->ack;
    bool same_session = frame->session == ack->session;
    if (frame->probe && same_session) {
        ack->probe = frame->number;
        receiver->ack_now = true;
    }
    if (frame->probe || (same_session && frame->number <= ack->number))
        return;
    if (!same_session || frame->number != ack->number + 1) {
        *ack = (kbn_link_ack){.session = frame->session, .gaps = ack->gaps + 1};
        receiver->ack_now = true;
        for (kbn_lane lane = 0; lane < KBN_LANE_COUNT; lane++)
            drop_partial(receiver, lane);
    }
    ack->number = frame->number;
    receiver->received_ms = now_ms;
    kbn_cursor fragments = frame->fragments;
    if (kbn_cursor_more(&fragments))
        receiver->unacked_bytes += KBN_MAX(kbn_cursor_left(fragments), MIN_FRAME_BYTES);
    for (kbn_fragment fragment; kbn_fragment_next(&fragments, &fragment);)
        take_fragment(receiver, fragment, sink);
}

bool kbn_link_receiver_add_ack(kbn_link_receiver *receiver, int64_t now_ms, kbn_link_acks *acks) {
    if (!receiver->ack.number || acks->count == KBN_COUNT(acks->items))
        return false;
    receiver->ack.link = receiver->link;
    receiver->ack.delay_ms = (uint64_t)(now_ms - receiver->received_ms);
    acks->items[acks->count++] = receiver->ack;
    if (!receiver->ack_now && receiver->unacked_bytes < ACK_EVERY_BYTES)
        return false;
    receiver->ack_now = false;
    receiver->unacked_bytes = 0;
    return true;
}

void kbn_link_receiver_free(kbn_link_receiver *receiver) {
    for (kbn_lane lane = 0; lane < KBN_LANE_COUNT; lane++)
        drop_partial(receiver, lane);
    free(receiver->link);
}
