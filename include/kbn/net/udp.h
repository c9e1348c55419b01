/* udp.h: a UDP socket of both families on the event loop, with the kernel's timestamps.
 * Times are on the steady clock, so a step of the wall clock moves none of them. */
#pragma once

#include <uv.h>

#include "kbn/net/address.h"

enum { KBN_MAX_DATAGRAM = 65535 };

typedef struct {
    uint8_t *bytes;
    size_t size;
    kbn_address remote;
    kbn_address local; /* when sending, zeroed lets the kernel choose */
    uint8_t tos;
    uint8_t ttl;        /* as received; what is sent always has 255 */
    int64_t arrived_ns; /* as received */
} kbn_datagram;

typedef struct kbn_udp kbn_udp;

/* The callback may change the datagram, which has room for KBN_MAX_DATAGRAM bytes, and send it back.
 * It must not close the socket. */
typedef void kbn_udp_callback(void *context, kbn_datagram *datagram);

/* A zeroed host means every address, and a port of 0 any port. */
kbn_udp *kbn_udp_open(uv_loop_t *loop, const kbn_address *local, kbn_udp_callback *callback, void *context,
                      kbn_error *err);
void kbn_udp_close(kbn_udp *udp); /* Accepts NULL. */

/* For a caller with a frequent timer, since waking up costs more than a datagram does, and the stamps do not
 * depend on when it is read. Delivers what has come, and returns how many have since the last call. */
size_t kbn_udp_collect(kbn_udp *udp);
/* While resting, the socket does not wake the loop. It will not rest if the kernel gives no stamps. */
void kbn_udp_rest(kbn_udp *udp, bool resting);

/* False if the address that the socket is bound to rules `remote` out. */
bool kbn_udp_reaches(const kbn_udp *udp, const kbn_address *remote);

/* Never waits. Returns 0 or an errno. `left_ns`, unless NULL, gets the time at which the datagram entered
 * the interface's queue: a backlog on this host is part of the path. */
int kbn_udp_send(kbn_udp *udp, const kbn_datagram *datagram, int64_t *left_ns);
/* Sends `count` datagrams like `first`, which lie one after another at its bytes, as fast as the host can.
 * Returns how many the kernel took. */
size_t kbn_udp_send_burst(kbn_udp *udp, const kbn_datagram *first, size_t count);

/* What the wall clock reads at a recent time of the steady clock. */
int64_t kbn_udp_wall_ns(const kbn_udp *udp, int64_t steady_ns);
