/* link_receiver.h: the receiving end of one link. It reassembles packets from frames, notes gaps in the
 * frames' numbers, and makes the link ack that goes back. link_sender.h describes the protocol. */
#pragma once

#include "rate.h"
#include "wire/compression.h"
#include "wire/frame.h"

/* Set `link`, and zero the rest. */
typedef struct {
    char *link; /* the name of a parallel link, or NULL; the receiver owns it */
    kbn_link_ack ack;
    int64_t received_ms;
    size_t unacked_bytes, unacked_frames;
    kbn_ack_rate rate; /* of the bytes that have come */
    bool is_asked;     /* The sender is waiting for the ack, which is then due at `ack_ms`. */
    int64_t ack_ms;
    bool requests_standby; /* as its latest frame has */
    struct {
        kbn_buffer bytes;
        bool intact; /* No fragment of this packet is missing so far. */
    } partial[KBN_LANE_COUNT];
    kbn_expander expander;
} kbn_link_receiver;

/* Takes each whole packet, which is good only during the call. */
typedef struct {
    void (*take)(void *context, kbn_cursor packet);
    void *context;
} kbn_packet_sink;

/* Returns false if the frame's compressed bytes are damaged. It then counts as lost. */
bool kbn_link_receiver_take(kbn_link_receiver *receiver, const kbn_link_frame *frame, int64_t now_ms,
                            kbn_packet_sink sink);
/* Adds its link ack, if it has one. */
void kbn_link_receiver_add_ack(kbn_link_receiver *receiver, int64_t now_ms, kbn_link_acks *acks);
/* That ack has gone out. */
void kbn_link_receiver_note_acked(kbn_link_receiver *receiver);
void kbn_link_receiver_free(kbn_link_receiver *receiver);
