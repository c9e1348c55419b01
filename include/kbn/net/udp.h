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
    kbn_address local; /* To send, leave it zeroed and the kernel chooses. */
    uint8_t tos;
    uint8_t ttl;        /* It is set on receipt. kbn_udp_send() always gives 255. */
    int64_t arrived_ns; /* It is set on receipt. */
} kbn_datagram;

typedef enum { KBN_ICMP_TIME_EXCEEDED, KBN_ICMP_TOO_BIG, KBN_ICMP_UNREACHABLE } kbn_icmp_kind;

/* This is an ICMP error about a datagram that the socket has sent. */
typedef struct {
    kbn_icmp_kind kind;
    kbn_address from;
    uint32_t mtu; /* It is set for KBN_ICMP_TOO_BIG. */
    /* This has the datagram's addresses, as much of its start as the error quotes, and the error's time. */
    kbn_datagram quoted;
} kbn_icmp;

/* It may be called from within a send, so it must neither send nor close the socket. */
typedef void kbn_icmp_callback(void *context, const kbn_icmp *icmp);

typedef struct kbn_udp kbn_udp;

/* The callback may change the datagram, which has room for KBN_MAX_DATAGRAM bytes, and send it back.
 * It must not close the socket. */
typedef void kbn_udp_callback(void *context, kbn_datagram *datagram);

/* Binds a socket to `local`, where a zeroed host means every address, and a port of 0 any port. It returns
 * NULL on failure. */
kbn_udp *kbn_udp_open(uv_loop_t *loop, const kbn_address *local, kbn_udp_callback *callback, void *context,
                      kbn_error *err);
/* Passes ICMP errors to the callback from now on, with the same context. */
void kbn_udp_watch_icmp(kbn_udp *udp, kbn_icmp_callback *callback);
/* Closes and frees the socket. It accepts NULL. */
void kbn_udp_close(kbn_udp *udp);

/* Passes the waiting datagrams to the callback, and returns how many have arrived since the last call. A
 * caller with a frequent timer can poll like this: waking the loop costs more than a datagram does, and
 * the timestamps do not depend on when a datagram is read. */
size_t kbn_udp_poll(kbn_udp *udp);
/* While `resting` is true, the socket does not wake the loop, and the caller polls it. This has no effect
 * if the kernel gives no timestamps. */
void kbn_udp_rest(kbn_udp *udp, bool resting);

/* Returns false if the address that the socket is bound to cannot send to `remote`. */
bool kbn_udp_reaches(const kbn_udp *udp, const kbn_address *remote);

/* Never waits. Returns 0 or an errno. `left_ns`, unless NULL, gets the time at which the datagram entered
 * the interface's queue: a backlog on this host is part of the path. */
int kbn_udp_send(kbn_udp *udp, const kbn_datagram *datagram, int64_t *left_ns);
/* Sends like kbn_udp_send(), but with that TTL, and never in fragments. If the kernel knows that the datagram
 * is too large, it returns EMSGSIZE and sets `*mtu`. */
int kbn_udp_send_whole(kbn_udp *udp, const kbn_datagram *datagram, uint8_t ttl, int64_t *left_ns,
                       uint32_t *mtu);
/* Sends `count` datagrams like `first`, which lie one after another at its bytes, as fast as the host can.
 * Returns how many the kernel took. */
size_t kbn_udp_send_burst(kbn_udp *udp, const kbn_datagram *first, size_t count);

/* Converts a recent time of the steady clock to the wall clock. */
int64_t kbn_udp_wall_ns(const kbn_udp *udp, int64_t steady_ns);
