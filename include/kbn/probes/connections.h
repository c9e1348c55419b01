/* connections.h: TCP connections as one of their ends sees them, and the kernel as a source of them. */
#pragma once

#include "kbn/net/address.h"

/* These count since the connection began, or was first seen. */
typedef struct {
    uint64_t bytes_out, bytes_in; /* Each byte of payload counts once, however often it was sent. */
    uint64_t segments_out, retransmissions;
} kbn_tcp_counts;

typedef struct {
    uint64_t id; /* No other connection from the same source ever has this id. */
    kbn_address local, remote;
    kbn_tcp_counts counts;
    double rtt_ms; /* This is smoothed, and 0 if it is not known. */
} kbn_tcp_connection;

typedef void kbn_tcp_connection_visitor(void *context, const kbn_tcp_connection *connection);

typedef KBN_ARRAY(uint16_t) kbn_ports;

/* Visits this network namespace's connections that have one of `ports` at either end. It needs no privilege.
 */
bool kbn_sockets_visit(const kbn_ports *ports, kbn_tcp_connection_visitor *visit, void *context,
                       kbn_error *err);
