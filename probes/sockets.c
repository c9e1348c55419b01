/* Lists TCP connections by asking the kernel through sock_diag(7). */
#include "kbn/probes/connections.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/tcp.h>

#include "kbn/base/buffer.h"

/* Data can flow in these states: ESTABLISHED, FIN_WAIT1, FIN_WAIT2, CLOSE_WAIT and LAST_ACK. */
enum { DATA_STATES = 1 << 1 | 1 << 4 | 1 << 5 | 1 << 8 | 1 << 9 };
enum { ANSWER_BYTES = 32768, MAX_FILTERED_PORTS = 1000 };

/* Adds a filter for the kernel to run, so that a busy host's other connections cost little. Each test falls
 * through to a jump to the end, which accepts. A failed test skips that jump, and the last one skips the end,
 * which refuses. */
static void add_filter(const kbn_ports *ports, kbn_buffer *request) {
    enum { OP = sizeof(struct inet_diag_bc_op), TEST = 3 * OP };
    size_t left = 2 * ports->count * TEST;
    kbn_buffer_add(
        request, &(struct rtattr){.rta_len = (uint16_t)RTA_LENGTH(left), .rta_type = INET_DIAG_REQ_BYTECODE},
        sizeof(struct rtattr));
    for (size_t i = 0; left; i++, left -= TEST) {
        struct inet_diag_bc_op test[] = {
            {i % 2 ? INET_DIAG_BC_D_EQ : INET_DIAG_BC_S_EQ, 2 * OP, left == TEST ? TEST + OP : TEST},
            {.no = ports->items[i / 2]},
            {INET_DIAG_BC_JMP, OP, (uint16_t)(left - TEST + OP)},
        };
        kbn_buffer_add(request, test, sizeof test);
    }
}

static bool send_request(int netlink, uint8_t family, const kbn_ports *ports) {
    struct nlmsghdr header = {.nlmsg_type = SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP};
    struct inet_diag_req_v2 question = {.sdiag_family = family,
                                        .sdiag_protocol = IPPROTO_TCP,
                                        .idiag_ext = 1 << (INET_DIAG_INFO - 1),
                                        .idiag_states = DATA_STATES};
    KBN_AUTO_BUFFER request = {0};
    kbn_buffer_add(&request, &header, sizeof header);
    kbn_buffer_add(&request, &question, sizeof question);
    if (ports->count <= MAX_FILTERED_PORTS)
        add_filter(ports, &request);
    header.nlmsg_len = (uint32_t)request.size;
    memcpy(request.data, &header, sizeof header);
    return send(netlink, request.data, request.size, 0) >= 0;
}

static kbn_address address_of(uint8_t family, const uint32_t *host, uint16_t port) {
    kbn_socket_address name = {
        .v4 = {.sin_family = AF_INET, .sin_port = port, .sin_addr = {.s_addr = host[0]}, .sin_zero = {0}}};
    if (family == AF_INET6) {
        name.v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = port};
        memcpy(&name.v6.sin6_addr, host, sizeof name.v6.sin6_addr);
    }
    return kbn_address_of_socket(&name);
}

static kbn_tcp_connection connection_of(struct nlmsghdr *message) {
    struct inet_diag_msg *found = NLMSG_DATA(message);
    struct tcp_info info = {0}; /* An older kernel's struct is shorter. */
    unsigned left = message->nlmsg_len - (unsigned)NLMSG_LENGTH(sizeof *found);
    for (struct rtattr *part = (struct rtattr *)(found + 1); RTA_OK(part, left); part = RTA_NEXT(part, left))
        if (part->rta_type == INET_DIAG_INFO)
            memcpy(&info, RTA_DATA(part), KBN_MIN(sizeof info, RTA_PAYLOAD(part)));
    const struct inet_diag_sockid *id = &found->id;
    return (kbn_tcp_connection){
        .id = (uint64_t)id->idiag_cookie[1] << 32 | id->idiag_cookie[0],
        .local = address_of(found->idiag_family, id->idiag_src, id->idiag_sport),
        .remote = address_of(found->idiag_family, id->idiag_dst, id->idiag_dport),
        .counts = {.bytes_out = info.tcpi_bytes_acked,
                   .bytes_in = info.tcpi_bytes_received,
                   .segments_out = info.tcpi_data_segs_out,
                   .retransmissions = info.tcpi_total_retrans},
        .rtt_ms = info.tcpi_rtt / 1e3,
    };
}

/* Sets errno when it fails. */
static bool read_answer(int netlink, kbn_tcp_connection_visitor *visit, void *context) {
    _Alignas(struct nlmsghdr) char answer[ANSWER_BYTES];
    for (ssize_t left; (left = recv(netlink, answer, sizeof answer, 0)) > 0;) {
        for (struct nlmsghdr *message = (void *)answer; NLMSG_OK(message, left);
             message = NLMSG_NEXT(message, left)) {
            if (message->nlmsg_type == NLMSG_DONE || message->nlmsg_type == NLMSG_ERROR)
                return (errno = -*(int *)NLMSG_DATA(message)) == 0;
            kbn_tcp_connection connection = connection_of(message);
            visit(context, &connection);
        }
    }
    return false;
}

bool kbn_sockets_visit(const kbn_ports *ports, kbn_tcp_connection_visitor *visit, void *context,
                       kbn_error *err) {
    int netlink = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    bool listed =
        netlink >= 0 && send_request(netlink, AF_INET, ports) && read_answer(netlink, visit, context);
    if (!listed)
        kbn_error_set_errno(err, "cannot list TCP connections through sock_diag");
    else if (send_request(netlink, AF_INET6, ports)) /* The host may have no IPv6. */
        read_answer(netlink, visit, context);
    if (netlink >= 0)
        close(netlink);
    return listed;
}
