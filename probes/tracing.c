#include "tracing.h"

#include <errno.h>
#include <string.h>

#include "path.h"

/* A large packet is taken to hold a link of unknown capacity up for this long. */
#define UNMEASURED_SENDING_NS (100 * KBN_MS_NS)

static kbn_ip ip_of(const kbn_address *address) {
    kbn_ip ip;
    memcpy(ip.bytes, address->host, sizeof ip.bytes);
    return ip;
}

static bool look(void *context, kbn_link_signs *signs, kbn_traced_flow *flow) {
    const kbn_probe_path *path = context;
    const kbn_tracker *tracker = &path->tracker;
    kbn_recent_probes recent = kbn_tracker_recent(tracker);
    *signs = (kbn_link_signs){.is_up = tracker->state == KBN_LINK_UP && !tracker->suspect,
                              .is_down = tracker->state == KBN_LINK_DOWN,
                              .loss = recent.loss,
                              .least_rtt_ns = recent.least_rtt_ns,
                              .most_rtt_ns = recent.most_rtt_ns,
                              .distance = path->distance};
    *flow = (kbn_traced_flow){.far_end = ip_of(&path->current),
                              .source = ip_of(&path->local),
                              .far_port = (uint16_t)path->current.port};
    return path->current.port != 0;
}

static bool is_busy(void *context, int64_t now_ns) {
    const kbn_probe_path *path = context;
    const int64_t *until_ns = path->tracker.disturbed_until_ns;
    return now_ns < KBN_MAX(until_ns[KBN_MAYBE_DELAYED], until_ns[KBN_MAYBE_DROPPED]);
}

static kbn_datagram write_packet(const kbn_probe_path *path, const kbn_trace_packet *packet, uint8_t *bytes) {
    kbn_datagram datagram = kbn_probe_path_start_packet(path, bytes);
    /* The far monitor still knows the sender, but takes this for a link of which it keeps no count. */
    uint8_t *link_id = bytes + datagram.size - sizeof path->tag.link;
    *link_id = (uint8_t) ~*link_id;
    kbn_tlv_add(bytes, &datagram.size, KBN_TLV_TRACE, 0);
    size_t headers = kbn_udp_header_bytes(&datagram.remote);
    kbn_probe_path_finish_packet(path, &datagram, path->ssid | KBN_TRACE_SSID, packet->seq,
                                 KBN_MAX(packet->ip_bytes, headers) - headers);
    return datagram;
}

/* Another maker's reflector may number all packets from one port in one sequence. */
static kbn_udp *socket_for(kbn_probe_path *path, const kbn_datagram *datagram) {
    kbn_probe_sockets *sockets = &path->prober->sockets;
    return path->tracker.far.counts && !path->takes_trains ? kbn_probe_sockets_aside(sockets)
                                                           : kbn_probe_sockets_for(sockets, datagram);
}

/* On a narrow link, a probe that follows a large packet waits for it, there and perhaps back. */
static void excuse_probes(kbn_probe_path *path, size_t ip_bytes, int64_t now_ns) {
    int64_t sending_ns = path->capacity.mbps > 0 ? (int64_t)((double)ip_bytes * 2 * 8e3 / path->capacity.mbps)
                                                 : UNMEASURED_SENDING_NS;
    if (sending_ns > KBN_MS_NS / 4)
        path->tracker.queued_until_ns = KBN_MAX(path->tracker.queued_until_ns, now_ns + sending_ns);
}

static int64_t send_packet(void *context, const kbn_trace_packet *packet, int64_t now_ns) {
    kbn_probe_path *path = context;
    uint8_t bytes[KBN_LARGEST_SOUGHT_MTU];
    kbn_datagram datagram = write_packet(path, packet, bytes);
    kbn_udp *udp = socket_for(path, &datagram);
    int64_t left_ns = now_ns;
    uint32_t mtu = 0;
    int error = udp ? kbn_udp_send_whole(udp, &datagram, packet->ttl, &left_ns, &mtu) : EBADF;
    if (error == EMSGSIZE)
        kbn_traced_link_take_mtu_limit(path->traced, mtu);
    if (!error)
        path->all_probe_bytes += kbn_ip_bytes_of(&datagram);
    if (!error && packet->ip_bytes)
        excuse_probes(path, packet->ip_bytes, left_ns);
    return left_ns;
}

static void on_urgent_news(void *context) {
    const kbn_probe_path *path = context;
    if (path->settings.on_traceroute)
        path->settings.on_traceroute(path->settings.context);
}

const kbn_tracer_hooks kbn_tracing_hooks = {
    .look = look, .is_busy = is_busy, .send = send_packet, .on_urgent_news = on_urgent_news};

bool kbn_tracing_handle_reply(kbn_probe_path *path, const kbn_stamp_packet *reply) {
    const kbn_stamp *stamp = &reply->stamp;
    int64_t held_ns = stamp->received ? kbn_ntp_since_ns(kbn_stamp_ntp(stamp, stamp->time),
                                                         kbn_stamp_ntp(stamp, stamp->received))
                                      : 0;
    kbn_trace_answer answer = {.kind = KBN_FROM_FAR_END,
                               .from = ip_of(&reply->datagram->remote),
                               .has_seq = true,
                               .seq = stamp->sender_seq,
                               .arrived_ns =
                                   reply->datagram->arrived_ns - KBN_MAX(0, KBN_MIN(held_ns, KBN_SECOND_NS)),
                               .arrival_ttl = stamp->sender_ttl};
    /* A reply that comes after its survey has ended is still ours. */
    bool is_ours = (path->traced && kbn_traced_link_take_answer(path->traced, &answer)) ||
                   stamp->ssid == (path->ssid | KBN_TRACE_SSID);
    if (is_ours)
        path->all_probe_bytes += kbn_ip_bytes_of(reply->datagram);
    return is_ours;
}

static bool is_about(const kbn_probe_path *path, const kbn_datagram *quoted, uint16_t ssid) {
    if (!kbn_address_equal(&quoted->remote, &path->current))
        return false;
    if (ssid)
        return (ssid & ~KBN_TRACE_SSID) == path->ssid;
    return kbn_address_is_any(&path->local) ||
           memcmp(path->local.host, quoted->local.host, sizeof path->local.host) == 0;
}

void kbn_tracing_handle_icmp(void *context, const kbn_icmp *icmp) {
    const kbn_prober *prober = context;
    const kbn_datagram *quoted = &icmp->quoted;
    kbn_trace_answer answer = {.kind =
                                   icmp->kind == KBN_ICMP_TIME_EXCEEDED ? KBN_TTL_EXCEEDED : KBN_UNREACHABLE,
                               .from = ip_of(&icmp->from),
                               .arrived_ns = quoted->arrived_ns};
    uint16_t ssid = kbn_stamp_read_quoted(prober->key, quoted->bytes, quoted->size, &answer.seq);
    answer.has_seq = ssid & KBN_TRACE_SSID;
    /* One of the link's own probes has run out of TTL, so it goes round in a loop. */
    if (ssid && !answer.has_seq)
        answer.kind = KBN_UNREACHABLE;
    KBN_EACH (link, prober->tracer.active) {
        kbn_probe_path *path = kbn_traced_link_context(*link);
        if (!is_about(path, quoted, ssid))
            continue;
        if (icmp->kind == KBN_ICMP_TOO_BIG)
            kbn_traced_link_take_mtu_limit(*link, icmp->mtu);
        else if (kbn_traced_link_take_answer(*link, &answer))
            path->all_probe_bytes += kbn_ip_bytes_of(quoted) + (int64_t)kbn_udp_header_bytes(&quoted->remote);
    }
}

void kbn_tracing_trim_reply(const kbn_stamp_packet *probe) {
    kbn_tlv trace, padding;
    if (kbn_tlvs_find(probe->tlvs, KBN_TLV_TRACE, 0, &trace) &&
        kbn_tlvs_find(probe->tlvs, KBN_TLV_PADDING, 0, &padding) && padding.flags > trace.flags)
        probe->datagram->size = (size_t)(padding.flags - probe->datagram->bytes);
}
