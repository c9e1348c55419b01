/* link_receiver.h: the receiving end of one link. It reassembles packets from frames, notes gaps in the
 * frames' numbers, and makes the link ack that goes back. link_sender.h describes the protocol. */
#pragma once

#include "wire/frame.h"

/* Zeroed means that nothing has come. */
typedef struct {
    char *link; /* the name of a parallel link, or NULL; the receiver owns it */
    kbn_link_ack ack;
    int64_t received_ms;
    size_t unacked_bytes;
    bool ack_now; /* The sender is waiting for the ack. */
    struct {
        kbn_buffer bytes;
        bool intact; /* No fragment of this packet is missing so far. */
    } partial[KBN_LANE_COUNT];
} kbn_link_receiver;

/* Takes each whole packet, which is good only during the call. */
typedef struct {
    void (*take)(void *context, kbn_cursor packet);
    void *context;
} kbn_packet_sink;

void kbn_link_receiver_take(kbn_link_receiver *receiver, const kbn_link_frame *frame, int64_t now_ms,
                            kbn_packet_sink sink);
/* Adds its link ack, if it has one. Returns whether that ack is urgent, so that a frame must go even without
 * data. */
bool kbn_link_receiver_add_ack(kbn_link_receiver *receiver, int64_t now_ms, kbn_link_acks *acks);
void kbn_link_receiver_free(kbn_link_receiver *receiver);
