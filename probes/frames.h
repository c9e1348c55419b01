/* frames.h: finds the TCP header in a captured frame, under any tags and tunnels. */
#pragma once

#include "kbn/probes/flows.h"

enum { KBN_TCP_FIN = 1, KBN_TCP_SYN = 2, KBN_TCP_RST = 4, KBN_TCP_ACK = 16 };

typedef enum {
    KBN_FRAME_OTHER,
    KBN_FRAME_CUT_SHORT,
    KBN_FRAME_SEGMENT,
    KBN_FRAME_LATER_FRAGMENT, /* of a segment: only the hosts, the size and `fragment_id` are known */
} kbn_frame_kind;

typedef struct {
    kbn_flow_key key; /* the sender first */
    uint32_t seq, ack;
    uint8_t flags;
    size_t payload_bytes;
    bool more_fragments;
    uint32_t fragment_id;
} kbn_segment;

kbn_frame_kind kbn_frame_read(const kbn_frame *frame, kbn_segment *segment);
