/* probe_sockets.h: the UDP sockets that a prober sends from.
 * Probes and replies share one port, so that one firewall rule or one NAT mapping serves both directions. */
#pragma once

#include "kbn/net/udp.h"

/* Set the first five fields, and zero the rest. */
typedef struct {
    uv_loop_t *loop;
    void (*on_port)(void *context, kbn_datagram *datagram);
    void (*on_fallback)(void *context, kbn_datagram *datagram);
    kbn_icmp_callback *on_icmp;
    void *context;
    kbn_address address; /* `port` is bound to this address. */
    kbn_udp *port;
    kbn_udp *fallback; /* This is opened when first needed, for addresses that `port` cannot reach. */
    kbn_udp *aside;    /* This is opened when first needed too. Its replies go to `on_fallback`. */
} kbn_probe_sockets;

/* Binds the port to `address`, unless it is there already. On failure it stays where it was. */
bool kbn_probe_sockets_bind(kbn_probe_sockets *sockets, const kbn_address *address, kbn_error *err);
/* Returns the socket from which to send the datagram, so that its reply is received. */
kbn_udp *kbn_probe_sockets_for(kbn_probe_sockets *sockets, const kbn_datagram *datagram);
/* Returns a socket from which no link is probed, or NULL if none can be opened. */
kbn_udp *kbn_probe_sockets_aside(kbn_probe_sockets *sockets);
/* Converts a time of the steady clock to NTP's format, by the same offset as the packets' timestamps. */
uint64_t kbn_probe_sockets_ntp(const kbn_probe_sockets *sockets, int64_t steady_ns);
void kbn_probe_sockets_close(kbn_probe_sockets *sockets);
