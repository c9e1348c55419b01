#include "kbn/net/udp.h"

#include <errno.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include <linux/errqueue.h>
#include <linux/net_tstamp.h>
#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#include "kbn/base/clock.h"
#include "kbn/net/handle.h"

enum {
    BATCH = 16,
    BATCHES_PER_TURN = 32, /* The limit keeps a flood from starving the timers. */
    BUFFER_BYTES = 2 << 20,
    QUOTED_BYTES = 256,
    SEND_ATTEMPTS = 4,

    KERNEL_LAG_NS = 500000000, /* A packet reaches the socket at most so long after its timestamp. */
};

typedef struct {
    _Alignas(struct cmsghdr) char bytes[512];
} control_space;

struct kbn_udp {
    int descriptor, family;
    kbn_address local;
    uv_poll_t *poll;
    kbn_udp_callback *callback;
    kbn_icmp_callback *on_icmp;
    uint64_t icmp_errors;
    uint32_t refused_mtu; /* The kernel last refused a datagram for being larger than this. */
    void *context;
    int64_t wall_ahead_ns; /* This is the wall clock minus the steady clock. */
    int64_t emptied_ns;    /* At this time nothing was left to read. */
    uint8_t *room;
    size_t received; /* So many datagrams have arrived since the last poll. */
    bool stamped, resting;
};

/* Returns the steady time. The two clocks run at one rate, so their distance changes only by a step.
 * Each reading bounds that distance from both sides, loosely if it was interrupted, and the best lower bound
 * is kept. */
static int64_t read_clocks(kbn_udp *udp) {
    struct timespec wall;
    int64_t before_ns = kbn_steady_ns();
    clock_gettime(CLOCK_REALTIME, &wall);
    int64_t after_ns = kbn_steady_ns();
    int64_t wall_ns = wall.tv_sec * INT64_C(1000000000) + wall.tv_nsec;
    if (udp->wall_ahead_ns < wall_ns - after_ns || udp->wall_ahead_ns > wall_ns - before_ns)
        udp->wall_ahead_ns = wall_ns - after_ns;
    return after_ns;
}

int64_t kbn_udp_wall_ns(const kbn_udp *udp, int64_t steady_ns) {
    return steady_ns + udp->wall_ahead_ns;
}

/* Fills in what the kernel says of a datagram. Without a stamp, `arrived_ns` stays as it is. */
static void read_control(const kbn_udp *udp, struct msghdr *message, kbn_datagram *datagram) {
    for (struct cmsghdr *item = CMSG_FIRSTHDR(message); item; item = CMSG_NXTHDR(message, item)) {
        union {
            struct timespec time;
            struct in_pktinfo v4;
            struct in6_pktinfo v6;
            int number;
            uint8_t byte;
        } value = {0};
        memcpy(&value, CMSG_DATA(item), KBN_MIN(sizeof value, item->cmsg_len - CMSG_LEN(0)));
        bool v4 = item->cmsg_level == IPPROTO_IP, v6 = item->cmsg_level == IPPROTO_IPV6;
        int type = item->cmsg_type;
        if (item->cmsg_level == SOL_SOCKET && type == SO_TIMESTAMPING)
            datagram->arrived_ns =
                value.time.tv_sec * INT64_C(1000000000) + value.time.tv_nsec - udp->wall_ahead_ns;
        else if ((v4 && type == IP_TTL) || (v6 && type == IPV6_HOPLIMIT))
            datagram->ttl = (uint8_t)value.number;
        else if (v4 && type == IP_TOS)
            datagram->tos = value.byte;
        else if (v6 && type == IPV6_TCLASS)
            datagram->tos = (uint8_t)value.number;
        else if (v4 && type == IP_PKTINFO)
            memcpy(datagram->local.host + 12, &value.v4.ipi_addr, 4);
        else if (v6 && type == IPV6_PKTINFO)
            memcpy(datagram->local.host, &value.v6.ipi6_addr, 16);
    }
}

/* The kernel puts the sender of an error behind its description. */
typedef struct {
    struct sock_extended_err what;
    kbn_socket_address from;
} queued_error;

static queued_error read_error(struct msghdr *message) {
    queued_error error = {.what.ee_origin = SO_EE_ORIGIN_NONE};
    for (struct cmsghdr *item = CMSG_FIRSTHDR(message); item; item = CMSG_NXTHDR(message, item))
        if ((item->cmsg_level == IPPROTO_IP && item->cmsg_type == IP_RECVERR) ||
            (item->cmsg_level == IPPROTO_IPV6 && item->cmsg_type == IPV6_RECVERR))
            memcpy(&error, CMSG_DATA(item), KBN_MIN(sizeof error, item->cmsg_len - CMSG_LEN(0)));
    return error;
}

static void pass_on_icmp(kbn_udp *udp, const queued_error *error, const kbn_datagram *quoted) {
    udp->icmp_errors++;
    bool is_v4 = error->what.ee_origin == SO_EE_ORIGIN_ICMP;
    kbn_icmp icmp = {.kind = KBN_ICMP_UNREACHABLE,
                     .from = kbn_address_of_socket(&error->from),
                     .mtu = error->what.ee_info,
                     .quoted = *quoted};
    if (error->what.ee_type == (is_v4 ? ICMP_TIME_EXCEEDED : ICMP6_TIME_EXCEEDED))
        icmp.kind = KBN_ICMP_TIME_EXCEEDED;
    else if (error->what.ee_errno == EMSGSIZE)
        icmp.kind = KBN_ICMP_TOO_BIG;
    else if (error->what.ee_type != (is_v4 ? ICMP_DEST_UNREACH : ICMP6_DST_UNREACH))
        return; /* A redirect stops no packet. */
    int64_t now_ns = kbn_steady_ns();
    if (quoted->arrived_ns > now_ns || quoted->arrived_ns < now_ns - 10 * (int64_t)KERNEL_LAG_NS)
        icmp.quoted.arrived_ns = now_ns;
    if (udp->on_icmp)
        udp->on_icmp(udp->context, &icmp);
}

/* Empties the socket's error queue, which has ICMP errors, the kernel's own refusals and the stamps of sent
 * datagrams. Returns the first such stamp from `since_ns` on, or else `since_ns`. */
static int64_t drain_errors(kbn_udp *udp, int64_t since_ns) {
    enum { AT_ONCE = 4 }; /* Each stacked interface adds a timestamp. */
    int64_t first_ns = KBN_NEVER;
    for (int count = AT_ONCE, rounds = 0; count == AT_ONCE && rounds < BATCHES_PER_TURN * BATCH; rounds++) {
        control_space controls[AT_ONCE];
        kbn_socket_address remotes[AT_ONCE] = {0};
        uint8_t bytes[AT_ONCE][QUOTED_BYTES];
        struct iovec rooms[AT_ONCE];
        struct mmsghdr messages[AT_ONCE];
        for (size_t i = 0; i < AT_ONCE; i++) {
            rooms[i] = (struct iovec){.iov_base = bytes[i], .iov_len = QUOTED_BYTES};
            messages[i].msg_hdr = (struct msghdr){.msg_name = &remotes[i],
                                                  .msg_namelen = sizeof *remotes,
                                                  .msg_iov = &rooms[i],
                                                  .msg_iovlen = 1,
                                                  .msg_control = &controls[i],
                                                  .msg_controllen = sizeof *controls};
        }
        count = recvmmsg(udp->descriptor, messages, AT_ONCE, MSG_ERRQUEUE, NULL);
        for (int i = 0; i < count; i++) {
            kbn_datagram about = {.bytes = bytes[i],
                                  .size = messages[i].msg_len,
                                  .remote = kbn_address_of_socket(&remotes[i]),
                                  .local = udp->local};
            read_control(udp, &messages[i].msg_hdr, &about);
            queued_error error = read_error(&messages[i].msg_hdr);
            if (error.what.ee_origin == SO_EE_ORIGIN_ICMP || error.what.ee_origin == SO_EE_ORIGIN_ICMP6)
                pass_on_icmp(udp, &error, &about);
            else if (error.what.ee_origin == SO_EE_ORIGIN_LOCAL)
                udp->refused_mtu = error.what.ee_info;
            else if (about.arrived_ns >= since_ns)
                first_ns = KBN_MIN(first_ns, about.arrived_ns);
        }
    }
    return first_ns <= read_clocks(udp) ? first_ns : since_ns;
}

/* Returns whether more may be waiting. */
static bool receive_batch(kbn_udp *udp) {
    control_space controls[BATCH];
    kbn_socket_address senders[BATCH];
    struct iovec rooms[BATCH];
    struct mmsghdr messages[BATCH];
    for (size_t i = 0; i < BATCH; i++) {
        rooms[i] = (struct iovec){udp->room + i * KBN_MAX_DATAGRAM, KBN_MAX_DATAGRAM};
        messages[i].msg_hdr =
            (struct msghdr){&senders[i], sizeof *senders, &rooms[i], 1, &controls[i], sizeof *controls, 0};
    }
    int count = recvmmsg(udp->descriptor, messages, BATCH, 0, NULL);
    /* An ICMP error fails the call, and says nothing of the datagrams that wait. */
    if (count < 0 && errno != EAGAIN) {
        drain_errors(udp, 0);
        return true;
    }
    int64_t now_ns = read_clocks(udp);
    for (int i = 0; i < count; i++) {
        kbn_datagram datagram = {.bytes = rooms[i].iov_base,
                                 .size = messages[i].msg_len,
                                 .remote = kbn_address_of_socket(&senders[i]),
                                 .local = udp->local};
        read_control(udp, &messages[i].msg_hdr, &datagram);
        /* There may be no stamp, or the wall clock may have stepped since it was taken. */
        udp->stamped =
            datagram.arrived_ns <= now_ns && datagram.arrived_ns >= udp->emptied_ns - KERNEL_LAG_NS;
        datagram.arrived_ns = udp->stamped ? datagram.arrived_ns : now_ns;
        udp->received++;
        udp->callback(udp->context, &datagram);
    }
    if (count < BATCH)
        udp->emptied_ns = now_ns;
    return count == BATCH;
}

static void receive(kbn_udp *udp) {
    for (int batches = 0; batches < BATCHES_PER_TURN && receive_batch(udp);)
        batches++;
}

static void on_ready(uv_poll_t *poll, int status, int events) {
    kbn_udp *udp = poll->data;
    if (status < 0 || events & UV_PRIORITIZED)
        drain_errors(udp, 0);
    if (status < 0) /* After an error, libuv has stopped watching the socket. */
        uv_poll_start(poll, UV_READABLE | UV_PRIORITIZED, on_ready);
    receive(udp);
}

size_t kbn_udp_poll(kbn_udp *udp) {
    if (udp->resting)
        receive(udp);
    size_t received = udp->received;
    udp->received = 0;
    return received;
}

void kbn_udp_rest(kbn_udp *udp, bool resting) {
    resting &= udp->stamped;
    if (resting && !udp->resting)
        uv_poll_stop(udp->poll);
    if (!resting && udp->resting)
        uv_poll_start(udp->poll, UV_READABLE | UV_PRIORITIZED, on_ready);
    udp->resting = resting;
}

/* Failures are ignored: no option is essential, and those of the other address family always fail. */
static void set_options(int descriptor) {
    static const struct {
        int level, name, value;
    } options[] = {
        {SOL_SOCKET, SO_TIMESTAMPING,
         SOF_TIMESTAMPING_RX_SOFTWARE | SOF_TIMESTAMPING_SOFTWARE | SOF_TIMESTAMPING_OPT_TSONLY},
        {SOL_SOCKET, SO_SELECT_ERR_QUEUE, 1},
        {SOL_SOCKET, SO_RCVBUF, BUFFER_BYTES},
        {SOL_SOCKET, SO_SNDBUF, BUFFER_BYTES},
        {IPPROTO_IP, IP_TTL, 255},
        {IPPROTO_IP, IP_RECVTTL, 1},
        {IPPROTO_IP, IP_RECVTOS, 1},
        {IPPROTO_IP, IP_PKTINFO, 1},
        {IPPROTO_IP, IP_RECVERR, 1},
        {IPPROTO_IPV6, IPV6_RECVERR, 1},
        {IPPROTO_IPV6, IPV6_V6ONLY, 0},
        {IPPROTO_IPV6, IPV6_UNICAST_HOPS, 255},
        {IPPROTO_IPV6, IPV6_RECVHOPLIMIT, 1},
        {IPPROTO_IPV6, IPV6_RECVTCLASS, 1},
        {IPPROTO_IPV6, IPV6_RECVPKTINFO, 1},
    };
    for (size_t i = 0; i < KBN_COUNT(options); i++)
        setsockopt(descriptor, options[i].level, options[i].name, &options[i].value, sizeof(int));
}

static bool is_unspecified(const kbn_address *address) {
    size_t from = kbn_address_is_v4(address) ? 12 : 0;
    return memcmp(address->host + from, &in6addr_any, sizeof address->host - from) == 0;
}

kbn_udp *kbn_udp_open(uv_loop_t *loop, const kbn_address *local, kbn_udp_callback *callback, void *context,
                      kbn_error *err) {
    kbn_address bound = *local;
    int family = kbn_address_is_v4(local) ? AF_INET : AF_INET6,
        type = SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC;
    int descriptor = socket(family, type, 0);
    if (descriptor < 0 && errno == EAFNOSUPPORT && is_unspecified(local)) {
        kbn_address_parse("0.0.0.0", (uint16_t)local->port, &bound);
        descriptor = socket(family = AF_INET, type, 0);
    }
    kbn_socket_address name;
    if (descriptor >= 0)
        set_options(descriptor);
    if (descriptor < 0 || bind(descriptor, &name.any, kbn_address_to_socket(&bound, family, &name)) != 0) {
        kbn_error_set_errno(err, "cannot listen on UDP %s", kbn_address_format(local).text);
        if (descriptor >= 0)
            close(descriptor);
        return NULL;
    }
    kbn_udp *udp = kbn_alloc(1, sizeof *udp);
    *udp = (kbn_udp){.descriptor = descriptor,
                     .family = family,
                     .local = bound,
                     .poll = kbn_poll_new(loop, descriptor, udp),
                     .callback = callback,
                     .context = context,
                     .room = kbn_alloc(BATCH, KBN_MAX_DATAGRAM)};
    udp->emptied_ns = read_clocks(udp);
    uv_poll_start(udp->poll, UV_READABLE | UV_PRIORITIZED, on_ready);
    return udp;
}

void kbn_udp_watch_icmp(kbn_udp *udp, kbn_icmp_callback *callback) {
    udp->on_icmp = callback;
}

void kbn_udp_close(kbn_udp *udp) {
    if (!udp)
        return;
    kbn_handle_free(udp->poll);
    close(udp->descriptor);
    free(udp->room);
    free(udp);
}

bool kbn_udp_reaches(const kbn_udp *udp, const kbn_address *remote) {
    if (udp->family == AF_INET6 && is_unspecified(&udp->local))
        return true;
    return kbn_address_is_v4(&udp->local) == kbn_address_is_v4(remote) &&
           (!kbn_address_is_loopback(&udp->local) || kbn_address_is_loopback(remote));
}

static void add_control(struct msghdr *message, int level, int type, const void *value, size_t size) {
    struct cmsghdr *item = (void *)((char *)message->msg_control + message->msg_controllen);
    *item = (struct cmsghdr){.cmsg_len = CMSG_LEN(size), .cmsg_level = level, .cmsg_type = type};
    memcpy(CMSG_DATA(item), value, size);
    message->msg_controllen += CMSG_SPACE(size);
}

/* Prepares everything that sendmsg() needs, except the payload. */
static struct msghdr address_message(const kbn_udp *udp, const kbn_datagram *datagram,
                                     kbn_socket_address *name, control_space *control) {
    struct msghdr message = {name, kbn_address_to_socket(&datagram->remote, udp->family, name),
                             .msg_control = control};
    bool v4 = kbn_address_is_v4(&datagram->remote);
    if (datagram->tos)
        add_control(&message, v4 ? IPPROTO_IP : IPPROTO_IPV6, v4 ? IP_TOS : IPV6_TCLASS,
                    &(int){datagram->tos}, sizeof(int));
    if (is_unspecified(&datagram->local))
        return message;
    kbn_socket_address source;
    kbn_address_to_socket(&datagram->local, v4 ? AF_INET : AF_INET6, &source);
    if (v4)
        add_control(&message, IPPROTO_IP, IP_PKTINFO,
                    &(struct in_pktinfo){.ipi_spec_dst = source.v4.sin_addr}, sizeof(struct in_pktinfo));
    else
        add_control(&message, IPPROTO_IPV6, IPV6_PKTINFO,
                    &(struct in6_pktinfo){.ipi6_addr = source.v6.sin6_addr}, sizeof(struct in6_pktinfo));
    return message;
}

/* An ICMP error about any earlier datagram fails the socket's next call, which then sends nothing. So only an
 * error that comes again is this datagram's own. A full queue on this host is loss like any other. */
static int send_message(kbn_udp *udp, const struct msghdr *message) {
    int error = 0;
    for (int attempt = 0; attempt < SEND_ATTEMPTS; attempt++) {
        if (sendmsg(udp->descriptor, message, 0) >= 0 || errno == ENOBUFS)
            return 0;
        error = errno;
        udp->refused_mtu = 0;
        uint64_t icmp_errors = udp->icmp_errors;
        drain_errors(udp, 0);
        if (error == EAGAIN || udp->refused_mtu || (attempt && udp->icmp_errors == icmp_errors))
            break;
    }
    return error;
}

/* With a `ttl` of 0, the socket's own holds. */
static int send_datagram(kbn_udp *udp, const kbn_datagram *datagram, int ttl, int64_t *left_ns) {
    kbn_socket_address name;
    control_space control = {.bytes = {0}};
    struct msghdr message = address_message(udp, datagram, &name, &control);
    message.msg_iov = &(struct iovec){datagram->bytes, datagram->size};
    message.msg_iovlen = 1;
    bool v4 = kbn_address_is_v4(&datagram->remote);
    if (ttl)
        add_control(&message, v4 ? IPPROTO_IP : IPPROTO_IPV6, v4 ? IP_TTL : IPV6_HOPLIMIT, &ttl, sizeof ttl);
    /* This stamp is taken within the call, so it can be fetched at once and needs no identifier. */
    if (left_ns) {
        add_control(&message, SOL_SOCKET, SO_TIMESTAMPING, &(int){SOF_TIMESTAMPING_TX_SCHED}, sizeof(int));
        *left_ns = kbn_steady_ns();
    }
    int error = send_message(udp, &message);
    if (!error && left_ns)
        *left_ns = drain_errors(udp, *left_ns);
    return error;
}

int kbn_udp_send(kbn_udp *udp, const kbn_datagram *datagram, int64_t *left_ns) {
    return send_datagram(udp, datagram, 0, left_ns);
}

int kbn_udp_send_whole(kbn_udp *udp, const kbn_datagram *datagram, uint8_t ttl, int64_t *left_ns,
                       uint32_t *mtu) {
    bool v4 = kbn_address_is_v4(&datagram->remote);
    int level = v4 ? IPPROTO_IP : IPPROTO_IPV6, option = v4 ? IP_MTU_DISCOVER : IPV6_DONTFRAG, usual = 0;
    getsockopt(udp->descriptor, level, option, &usual, &(socklen_t){sizeof usual});
    setsockopt(udp->descriptor, level, option, &(int){v4 ? IP_PMTUDISC_DO : 1}, sizeof(int));
    int error = send_datagram(udp, datagram, ttl, left_ns);
    setsockopt(udp->descriptor, level, option, &usual, sizeof usual);
    *mtu = udp->refused_mtu;
    return error;
}

size_t kbn_udp_send_burst(kbn_udp *udp, const kbn_datagram *first, size_t count) {
    kbn_socket_address name;
    control_space control = {.bytes = {0}};
    struct msghdr common = address_message(udp, first, &name, &control);
    KBN_AUTO_FREE struct iovec *parts = kbn_alloc(count, sizeof *parts);
    KBN_AUTO_FREE struct mmsghdr *messages = kbn_alloc(count, sizeof *messages);
    for (size_t i = 0; i < count; i++) {
        parts[i] = (struct iovec){first->bytes + i * first->size, first->size};
        messages[i].msg_hdr = common;
        messages[i].msg_hdr.msg_iov = &parts[i];
        messages[i].msg_hdr.msg_iovlen = 1;
    }
    size_t taken = 0;
    while (taken < count) {
        int sent = sendmmsg(udp->descriptor, messages + taken, (unsigned)(count - taken), 0);
        if (sent > 0)
            taken += (size_t)sent;
        else if (errno == ENOBUFS || send_message(udp, &messages[taken].msg_hdr) == 0)
            taken++;
        else
            break;
    }
    return taken;
}
