#include "probe_sockets.h"

#include <string.h>

#include "stamp.h"

static kbn_udp *open_socket(const kbn_probe_sockets *sockets, const kbn_address *address,
                            kbn_udp_callback *callback, kbn_error *err) {
    kbn_udp *udp = kbn_udp_open(sockets->loop, address, callback, sockets->context, err);
    if (udp)
        kbn_udp_watch_icmp(udp, sockets->on_icmp);
    return udp;
}

static kbn_udp *open_port(const kbn_probe_sockets *sockets, const kbn_address *address, kbn_error *err) {
    return open_socket(sockets, address, sockets->on_port, err);
}

bool kbn_probe_sockets_bind(kbn_probe_sockets *sockets, const kbn_address *address, kbn_error *err) {
    if (sockets->port && kbn_address_equal(address, &sockets->address))
        return true;
    /* On the same port, the old socket may keep the new one from binding, so it closes first. */
    bool same_port = sockets->port && address->port == sockets->address.port;
    if (same_port)
        kbn_udp_close(sockets->port);
    kbn_udp *port = open_port(sockets, address, err);
    if (port) {
        if (!same_port)
            kbn_udp_close(sockets->port);
        sockets->port = port;
        sockets->address = *address;
    } else if (same_port) {
        sockets->port = open_port(sockets, &sockets->address, NULL);
        if (!sockets->port)
            abort(); /* Another program took the port within microseconds. */
    }
    return port != NULL;
}

static bool receives_at(const kbn_probe_sockets *sockets, const kbn_address *local) {
    return kbn_address_is_any(local) || kbn_address_is_any(&sockets->address) ||
           memcmp(local->host, sockets->address.host, sizeof local->host) == 0;
}

kbn_udp *kbn_probe_sockets_for(kbn_probe_sockets *sockets, const kbn_datagram *datagram) {
    if (kbn_udp_reaches(sockets->port, &datagram->remote) && receives_at(sockets, &datagram->local))
        return sockets->port;
    if (!sockets->fallback)
        sockets->fallback = open_socket(sockets, &(kbn_address){0}, sockets->on_fallback, NULL);
    return sockets->fallback ? sockets->fallback : sockets->port;
}

kbn_udp *kbn_probe_sockets_aside(kbn_probe_sockets *sockets) {
    if (!sockets->aside)
        sockets->aside = open_socket(sockets, &(kbn_address){0}, sockets->on_fallback, NULL);
    return sockets->aside;
}

uint64_t kbn_probe_sockets_ntp(const kbn_probe_sockets *sockets, int64_t steady_ns) {
    return kbn_ntp_of(kbn_udp_wall_ns(sockets->port, steady_ns));
}

void kbn_probe_sockets_close(kbn_probe_sockets *sockets) {
    kbn_udp_close(sockets->port);
    kbn_udp_close(sockets->fallback);
    kbn_udp_close(sockets->aside);
}
