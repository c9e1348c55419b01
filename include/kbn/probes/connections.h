/* connections.h: TCP connections as one of their ends sees them, and the kernel as a source of them. */
#pragma once

#include "kbn/net/address.h"

/* Since the connection began, or was first seen. */
typedef struct {
    uint64_t bytes_out, bytes_in; /* of payload, each counted once however often it was sent */
    uint64_t segments_out, retransmissions;
} kbn_tcp_counts;

typedef struct {
    uint64_t id; /* never that of another from the same source */
    kbn_address local, remote;
    kbn_tcp_counts counts;
    double rtt_ms; /* smoothed; 0 if not known */
} kbn_connection;

typedef void kbn_connection_visitor(void *context, const kbn_connection *connection);

typedef KBN_ARRAY(uint16_t) kbn_ports;

/* Visits this network namespace's connections that have one of `ports` at either end. It needs no privilege.
 */
bool kbn_sockets_visit(const kbn_ports *ports, kbn_connection_visitor *visit, void *context, kbn_error *err);
