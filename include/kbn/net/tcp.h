/* tcp.h: starts and accepts TCP connections, and tells what the kernel knows of them. */
#pragma once

#include "kbn/net/address.h"

/* A deadline for an answer grows by this many round trips, for resends and for queues that have grown. */
enum { KBN_ROUND_TRIPS_OF_GRACE = 4 };

/* Returns a socket that never blocks and has begun to connect, or -1. It leaves from the address `source`,
 * unless that is NULL. */
int kbn_tcp_dial(const kbn_address *remote, const char *source, kbn_error *err);

/* Returns a socket that never blocks and listens on the address `local`, or on all if that is NULL; or -1. */
int kbn_tcp_listen(const char *local, uint16_t port, kbn_error *err);
/* Returns the next connection, which never blocks, or -1 with errno set. */
int kbn_tcp_accept(int listener, kbn_address *remote);

typedef struct {
    bool established;
    bool stalled;     /* The other host has not acknowledged bytes that were sent three times. */
    int64_t rtt_ms;   /* It is 0 until the connection is established. */
    int64_t idle_ms;  /* Nothing has moved in either direction for this long. */
    int64_t ip_bytes; /* These count both directions so far, with headers and resends. */
} kbn_tcp_facts;

/* All is zero if `descriptor` is no TCP socket. */
kbn_tcp_facts kbn_tcp_facts_of(int descriptor);
