/* flows.h: follows TCP connections through captured packets, by their headers alone. No clock or I/O. */
#pragma once

#include "kbn/base/table.h"
#include "kbn/probes/connections.h"

enum { KBN_MAX_VLAN_TAGS = 4 };

typedef struct {
    int link_type; /* as in a capture file, or as libpcap numbers it */
    int64_t time_ns;
    const uint8_t *bytes;
    size_t size, wire_size; /* as captured, and as it was */
} kbn_frame;

/* One direction of a connection. */
typedef struct {
    uint64_t packets, payload_bytes; /* as on the wire, with retransmissions */
    uint64_t data_packets, retransmissions, out_of_order;
    uint64_t stream_bytes; /* how far the sequence number has come */
    double rtt_ms;         /* from a segment to its acknowledgement, smoothed; 0 if not known */

    bool started;
    uint32_t first_seq, next_seq;
    uint32_t gap_start, gap_end; /* what was skipped and has not come since */
    uint32_t last_ack, repeated_acks;
    int64_t advanced_ns;
    bool timing;
    uint32_t timed_seq;
    int64_t timed_ns;
} kbn_flow_half;

typedef struct {
    kbn_address ends[2];
    uint16_t vlans[KBN_MAX_VLAN_TAGS]; /* outermost first, 0 after the last */
} kbn_flow_key;

typedef struct {
    kbn_flow_key key;
    uint64_t number;         /* from 0, in the order of their first packets */
    kbn_flow_half halves[2]; /* by the end that sends */
    size_t opener;           /* the end that sent the first packet */
    int64_t first_ns, last_ns;
    int64_t handshake_ns; /* from SYN to the third packet; negative if not seen */
    int64_t syn_ns;
    bool handshaking, closed;
} kbn_flow;

/* Set `limit`, and zero the rest. */
typedef struct {
    size_t limit;
    KBN_ARRAY(kbn_flow *) all; /* in the order of their numbers */
    uint64_t over_limit;       /* packets of connections that found no room */
    uint64_t cut_short;        /* packets whose headers are not all there */
    uint64_t next_number;
    kbn_table current;
    kbn_table fragments; /* of packets that are not whole yet */
} kbn_flows;

bool kbn_flows_can_read(int link_type);
/* Ignores all that is not TCP. */
void kbn_flows_add(kbn_flows *flows, const kbn_frame *frame);
/* Forgets the connections whose last packet is older than these. */
void kbn_flows_expire(kbn_flows *flows, int64_t open_before_ns, int64_t closed_before_ns);
void kbn_flows_free(kbn_flows *flows);
