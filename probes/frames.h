/* frames.h: finds the TCP header in a captured frame, under any tags and tunnels. */
#pragma once

#include "kbn/probes/tcp_flows.h"

enum { KBN_TCP_FIN = 1, KBN_TCP_SYN = 2, KBN_TCP_RST = 4, KBN_TCP_ACK = 16 };

typedef enum {
    KBN_CAPTURED_OTHER,
    KBN_CAPTURED_CUT_SHORT,
    KBN_CAPTURED_SEGMENT,
    /* Of such a fragment, only the hosts, the size and `fragment_id` are known. */
    KBN_CAPTURED_LATER_FRAGMENT,
} kbn_captured_frame_kind;

typedef struct {
    kbn_tcp_flow_key key; /* The sender comes first. */
    uint32_t seq, ack;
    uint8_t flags;
    size_t payload_bytes;
    bool more_fragments;
    uint32_t fragment_id;
} kbn_segment;

/* Fills in `segment` as far as the returned kind says. */
kbn_captured_frame_kind kbn_captured_frame_read(const kbn_captured_frame *frame, kbn_segment *segment);
