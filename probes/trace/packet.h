/* packet.h: what the logic of tracing asks its shell to send, and what it is told came back. */
#pragma once

#include "kbn/model/traceroute.h"
#include "wire.h"

enum { KBN_FULL_TTL = 255 };

/* The shell steps whatever is running at least this often. A longer pause was a stall of the process, during
 * which answers may have come that are still unread. */
#define KBN_TRACE_TICK_NS (25 * KBN_MS_NS)
#define KBN_TRACE_STALL_NS (250 * KBN_MS_NS)

/* The highest bit of a packet's number says that it belongs to a search for the MTU. */
#define KBN_MTU_SEQ (UINT32_C(1) << 31)

typedef struct {
    uint32_t seq;
    uint8_t ttl;
    uint16_t ip_bytes; /* With 0, the packet is not padded. */
} kbn_trace_packet;

typedef enum {
    KBN_FROM_FAR_END,
    KBN_TTL_EXCEEDED,
    KBN_UNREACHABLE, /* A router, or the far host itself, has refused some packet of the link. */
} kbn_trace_answer_kind;

typedef struct {
    kbn_trace_answer_kind kind;
    kbn_ip from;
    bool has_seq; /* A router need quote no more than the UDP header. */
    uint32_t seq;
    int64_t arrived_ns;  /* The time that the far end held the packet is taken off. */
    uint8_t arrival_ttl; /* The far end says that the packet arrived with this TTL, or it is 0. */
} kbn_trace_answer;

/* Returns how long to wait for an answer on a link with that round trip, which is 0 if unknown. */
static inline int64_t kbn_trace_timeout_ns(int64_t rtt_ns) {
    return rtt_ns ? 2 * rtt_ns + 800 * KBN_MS_NS : 2 * KBN_SECOND_NS;
}
