/* tcp_flows.h: follows TCP connections through captured packets, by their headers alone. No clock or I/O. */
#pragma once

#include "kbn/base/table.h"
#include "kbn/probes/connections.h"

enum { KBN_MAX_VLAN_TAGS = 4 };

typedef struct {
    int link_type; /* This is numbered as in a capture file, or as in libpcap. */
    int64_t time_ns;
    const uint8_t *bytes;
    size_t size, wire_size; /* These are the sizes as captured and as on the wire. */
} kbn_captured_frame;

/* This is one direction of a connection. */
typedef struct {
    uint64_t packets, payload_bytes; /* These include retransmissions. */
    uint64_t data_packets, retransmissions, out_of_order;
    uint64_t stream_bytes; /* The sequence number has advanced this far. */
    double rtt_ms;         /* This is the smoothed time from a segment to its ack, or 0 if it is not known. */

    bool started;
    uint32_t first_seq, next_seq;
    uint32_t gap_start, gap_end; /* This range was skipped, and has not arrived since. */
    uint32_t last_ack, repeated_acks;
    int64_t advanced_ns;
    bool timing;
    uint32_t timed_seq;
    int64_t timed_ns;
} kbn_tcp_flow_half;

typedef struct {
    kbn_address ends[2];
    uint16_t vlans[KBN_MAX_VLAN_TAGS]; /* The outermost tag comes first, and 0 follows the last. */
} kbn_tcp_flow_key;

typedef struct {
    kbn_tcp_flow_key key;
    uint64_t number;             /* Flows are numbered from 0, in the order of their first packets. */
    kbn_tcp_flow_half halves[2]; /* The index is the end that sends. */
    size_t opener;               /* This end sent the first packet. */
    int64_t first_ns, last_ns;
    /* This is the time from the SYN to the third packet, or negative if that was not seen. */
    int64_t handshake_ns;
    int64_t syn_ns;
    bool handshaking, closed;
} kbn_tcp_flow;

/* Set `limit`, and zero the rest. */
typedef struct {
    size_t limit;
    KBN_ARRAY(kbn_tcp_flow *) all; /* These are in the order of their numbers. */
    uint64_t over_limit;           /* This counts the packets of connections that found no room. */
    uint64_t cut_short;            /* This counts the packets whose headers were cut short. */
    uint64_t next_number;
    kbn_table current;
    kbn_table fragments; /* These are the IP packets that are not whole yet. */
} kbn_tcp_flows;

bool kbn_tcp_flows_can_read(int link_type);
/* Adds a frame to its flow. It ignores all that is not TCP. */
void kbn_tcp_flows_add(kbn_tcp_flows *flows, const kbn_captured_frame *frame);
/* Forgets the open and the closed connections whose last packet is older than these times. */
void kbn_tcp_flows_expire(kbn_tcp_flows *flows, int64_t open_before_ns, int64_t closed_before_ns);
void kbn_tcp_flows_free(kbn_tcp_flows *flows);
