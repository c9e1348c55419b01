#include "kbn/net/tcp.h"

#include <errno.h>
#include <linux/tcp.h>
#include <string.h>
#include <unistd.h>

enum { STATE_ESTABLISHED = 1 }; /* The header that names it lacks the newer fields of tcp_info. */
enum { IPV4_BYTES = 20, IPV6_BYTES = 40, TCP_BYTES = 20, TIMESTAMP_BYTES = 12, SYN_OPTION_BYTES = 8 };

static int family_of(const kbn_address *address) {
    return kbn_address_is_v4(address) ? AF_INET : AF_INET6;
}

static bool leave_from(int descriptor, int family, const char *source, kbn_error *err) {
    kbn_address local;
    kbn_socket_address name;
    if (!kbn_address_parse(source, 0, &local) || family_of(&local) != family)
        return kbn_fail_as(err, KBN_FAULT_UNAVAILABLE, "the source %s cannot reach an %s address", source,
                           family == AF_INET ? "IPv4" : "IPv6");
    if (bind(descriptor, &name.any, kbn_address_to_socket(&local, family, &name)) == 0)
        return true;
    return kbn_fail_as(err, KBN_FAULT_UNAVAILABLE, "cannot leave from the source %s: %s", source,
                       errno == EADDRNOTAVAIL ? "this host does not have that address" : strerror(errno));
}

int kbn_tcp_dial(const kbn_address *remote, const char *source, kbn_error *err) {
    int family = family_of(remote);
    int descriptor = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (descriptor < 0) {
        kbn_error_set(err, KBN_FAULT_UNAVAILABLE, "%s", strerror(errno));
        return -1;
    }
    setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (!source || leave_from(descriptor, family, source, err)) {
        kbn_socket_address name;
        if (connect(descriptor, &name.any, kbn_address_to_socket(remote, family, &name)) == 0 ||
            errno == EINPROGRESS)
            return descriptor;
        kbn_error_set(err, KBN_FAULT_UNAVAILABLE, "%s", strerror(errno));
    }
    close(descriptor);
    return -1;
}

static int listen_at(const kbn_address *local, int family) {
    int descriptor = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (descriptor < 0)
        return -1;
    setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (family == AF_INET6)
        setsockopt(descriptor, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    kbn_socket_address name;
    if (bind(descriptor, &name.any, kbn_address_to_socket(local, family, &name)) == 0 &&
        listen(descriptor, SOMAXCONN) == 0)
        return descriptor;
    int error = errno;
    close(descriptor);
    errno = error;
    return -1;
}

int kbn_tcp_listen(const char *local, uint16_t port, kbn_error *err) {
    kbn_address address;
    bool is_parsed = kbn_address_parse(local ? local : "::", port, &address);
    int descriptor = is_parsed ? listen_at(&address, family_of(&address)) : -1;
    if (descriptor < 0 && !local && errno == EAFNOSUPPORT && kbn_address_parse("0.0.0.0", port, &address))
        descriptor = listen_at(&address, AF_INET);
    if (descriptor < 0)
        kbn_error_set_errno(err, "cannot listen on port %u%s%s", port, local ? " of " : "",
                            local ? local : "");
    return descriptor;
}

int kbn_tcp_accept(int listener, kbn_address *remote) {
    kbn_socket_address name = {0};
    int descriptor = accept4(listener, &name.any, &(socklen_t){sizeof name}, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (descriptor < 0)
        return -1;
    setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    *remote = kbn_address_of_socket(&name);
    return descriptor;
}

static int64_t ip_bytes_of(int descriptor, const struct tcp_info *info) {
    int family = AF_INET;
    getsockopt(descriptor, SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){sizeof family});
    int64_t header_bytes = (family == AF_INET ? IPV4_BYTES : IPV6_BYTES) + TCP_BYTES;
    if (info->tcpi_options & TCPI_OPT_TIMESTAMPS)
        header_bytes += TIMESTAMP_BYTES;
    int64_t segments = (int64_t)info->tcpi_segs_out + info->tcpi_segs_in;
    return (int64_t)(info->tcpi_bytes_sent + info->tcpi_bytes_received) + segments * header_bytes +
           KBN_MIN(segments, 2) * SYN_OPTION_BYTES;
}

kbn_tcp_facts kbn_tcp_facts_of(int descriptor) {
    struct tcp_info info = {0};
    if (getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) != 0)
        return (kbn_tcp_facts){0};
    bool established = info.tcpi_state == STATE_ESTABLISHED;
    /* A resend is no progress, and neither is the acknowledgement of a keep-alive. */
    uint32_t sent_ago_ms = info.tcpi_unacked ? info.tcpi_last_ack_recv : info.tcpi_last_data_sent;
    /* Bytes for which the host has no route any more are counted as probes, and not as resends. */
    bool unheard = info.tcpi_retransmits >= 2 || (info.tcpi_notsent_bytes && info.tcpi_probes >= 2);
    return (kbn_tcp_facts){.established = established,
                           .stalled = established && unheard,
                           .rtt_ms = established ? info.tcpi_rtt / 1000 : 0,
                           .idle_ms = KBN_MIN(sent_ago_ms, info.tcpi_last_data_recv),
                           .ip_bytes = ip_bytes_of(descriptor, &info)};
}
