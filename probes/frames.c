#include "frames.h"

#include <string.h>

#include "wire.h"

/* These name the next header: an EtherType, an IP protocol plus PROTOCOL, or one of the others. */
enum {
    ETHERNET = 0x6558,
    IPV4 = 0x0800,
    IPV6 = 0x86dd,
    VLAN = 0x8100,
    PROVIDER_VLAN = 0x88a8,
    OLD_PROVIDER_VLAN = 0x9100,
    MPLS = 0x8847,
    PPPOE = 0x8864,
    ERSPAN_2 = 0x88be,
    ERSPAN_3 = 0x22eb,
    PROTOCOL = 0x10000,
    ANY_IP = 0x20000,
    LOOPBACK,
    COOKED,
    COOKED_2,
    PPP,
    LATER_FRAGMENT,
    NOTHING,
    CUT_SHORT,
};
enum { VXLAN_PORT = 4789, MAX_HEADERS = 32 };

typedef struct {
    const uint8_t *at;
    size_t size, wire_size; /* So many bytes are left, as captured and as on the wire. */
    size_t tags;
    kbn_segment *segment;
} reader;

static int first_header(int link_type) {
    static const struct {
        int link_type, header;
    } known[] = {{0, LOOPBACK}, {108, LOOPBACK}, {1, ETHERNET}, {9, PPP},
                 {50, PPP},     {12, ANY_IP},    {14, ANY_IP},  {101, ANY_IP},
                 {228, ANY_IP}, {229, ANY_IP},   {113, COOKED}, {276, COOKED_2}};
    for (size_t i = 0; i < KBN_COUNT(known); i++)
        if (known[i].link_type == link_type)
            return known[i].header;
    return NOTHING;
}

bool kbn_tcp_flows_can_read(int link_type) {
    return first_header(link_type) != NOTHING;
}

static int skip(reader *in, size_t size, int next) {
    if (size > in->size)
        return CUT_SHORT;
    in->at += size;
    in->size -= size;
    in->wire_size -= size;
    return next;
}

static int skip_typed(reader *in, size_t size, size_t type_at) {
    return size > in->size ? CUT_SHORT : skip(in, size, kbn_load16(in->at + type_at));
}

/* Leaves the link's padding out. The length is 0 in a segment too large for its field. */
static void limit(reader *in, size_t length) {
    in->wire_size = length ? KBN_MIN(in->wire_size, length) : in->wire_size;
    in->size = KBN_MIN(in->size, in->wire_size);
}

static int after_fragment_header(reader *in, bool later, int protocol) {
    if (protocol != IPPROTO_TCP && (later || in->segment->more_fragments))
        return NOTHING;
    return later ? LATER_FRAGMENT : PROTOCOL + protocol;
}

static int read_ipv4(reader *in) {
    if (in->size < 20)
        return CUT_SHORT;
    const uint8_t *header = in->at;
    size_t header_size = 4 * (size_t)(header[0] & 15);
    if (header[0] >> 4 != 4 || header_size < 20)
        return NOTHING;
    for (size_t end = 0; end < 2; end++) {
        in->segment->key.ends[end] = (kbn_address){.host = {[10] = 0xff, 0xff}};
        memcpy(in->segment->key.ends[end].host + 12, header + 12 + 4 * end, 4);
    }
    limit(in, kbn_load16(header + 2));
    in->segment->fragment_id = kbn_load16(header + 4);
    in->segment->more_fragments = header[6] & 0x20;
    return skip(in, header_size, after_fragment_header(in, kbn_load16(header + 6) & 0x1fff, header[9]));
}

static int read_ipv6(reader *in) {
    if (in->size < 40)
        return CUT_SHORT;
    for (size_t end = 0; end < 2; end++)
        memcpy(in->segment->key.ends[end].host, in->at + 8 + 16 * end, 16);
    size_t length = kbn_load16(in->at + 4);
    limit(in, length ? 40 + length : 0);
    return skip(in, 40, PROTOCOL + in->at[6]);
}

static int read_vlan(reader *in) {
    uint16_t id = kbn_load16(in->at) & 0xfff; /* 0 carries only a priority */
    if (id && in->tags < KBN_MAX_VLAN_TAGS)
        in->segment->key.vlans[in->tags++] = id;
    return skip_typed(in, 4, 2);
}

static int read_ppp(reader *in) {
    size_t framing = in->at[0] == 0xff ? 2 : 0, size = framing + (in->at[framing] & 1 ? 1 : 2);
    uint8_t protocol = in->at[size - 1];
    return skip(in, size, protocol == 0x21 || protocol == 0x57 ? ANY_IP : NOTHING);
}

static int read_gre(reader *in) {
    /* The checksum, the key and the sequence number are each optional. */
    size_t size = 4 + 4 * (size_t)__builtin_popcount(in->at[0] & 0xb0);
    bool bare_mirror = kbn_load16(in->at + 2) == ERSPAN_2 && size == 4;
    return bare_mirror ? skip(in, size, ETHERNET) : skip_typed(in, size, 2);
}

/* At least eight bytes are left. Returns the next header. */
static int read_header(reader *in, int header) {
    const uint8_t *at = in->at;
    switch (header) {
    case ETHERNET:
        return skip_typed(in, 14, 12);
    case COOKED:
        return skip_typed(in, 16, 14);
    case COOKED_2:
        return skip_typed(in, 20, 0);
    case LOOPBACK: /* Its family's number and byte order differ between systems. */
        return skip(in, 4, ANY_IP);
    case VLAN:
    case PROVIDER_VLAN:
    case OLD_PROVIDER_VLAN:
        return read_vlan(in);
    case MPLS:
        return skip(in, 4, at[2] & 1 ? ANY_IP : MPLS);
    case PPPOE:
        return skip(in, 6, PPP);
    case PPP:
        return read_ppp(in);
    case ERSPAN_2:
    case ERSPAN_3:
        return skip(in, header == ERSPAN_2 ? 8 : 12, ETHERNET);
    case ANY_IP:
    case IPV4:
    case IPV6:
    case PROTOCOL + IPPROTO_IPIP:
    case PROTOCOL + IPPROTO_IPV6:
        return at[0] >> 4 == 6 ? read_ipv6(in) : read_ipv4(in);
    case PROTOCOL + IPPROTO_HOPOPTS:
    case PROTOCOL + IPPROTO_ROUTING:
    case PROTOCOL + IPPROTO_DSTOPTS:
        return skip(in, 8 * ((size_t)at[1] + 1), PROTOCOL + at[0]);
    case PROTOCOL + IPPROTO_AH:
        return skip(in, 4 * ((size_t)at[1] + 2), PROTOCOL + at[0]);
    case PROTOCOL + IPPROTO_FRAGMENT:
        in->segment->fragment_id = kbn_load32(at + 4);
        in->segment->more_fragments = at[3] & 1;
        return skip(in, 8, after_fragment_header(in, kbn_load16(at + 2) >> 3, at[0]));
    case PROTOCOL + IPPROTO_GRE:
        return read_gre(in);
    case PROTOCOL + IPPROTO_UDP:
        return kbn_load16(at + 2) == VXLAN_PORT ? skip(in, 16, ETHERNET) : NOTHING;
    default:
        return NOTHING;
    }
}

static kbn_captured_frame_kind read_tcp(const reader *in, kbn_segment *segment) {
    if (in->size < 14)
        return KBN_CAPTURED_CUT_SHORT;
    size_t header_size = 4 * (size_t)(in->at[12] >> 4);
    if (header_size < 20 || header_size > in->wire_size)
        return KBN_CAPTURED_CUT_SHORT;
    segment->key.ends[0].port = kbn_load16(in->at);
    segment->key.ends[1].port = kbn_load16(in->at + 2);
    segment->seq = kbn_load32(in->at + 4);
    segment->ack = kbn_load32(in->at + 8);
    segment->flags = in->at[13];
    segment->payload_bytes = in->wire_size - header_size;
    return KBN_CAPTURED_SEGMENT;
}

kbn_captured_frame_kind kbn_captured_frame_read(const kbn_captured_frame *frame, kbn_segment *segment) {
    *segment = (kbn_segment){0};
    reader in = {.at = frame->bytes,
                 .size = frame->size,
                 .wire_size = KBN_MAX(frame->size, frame->wire_size),
                 .segment = segment};
    int header = first_header(frame->link_type);
    for (int count = 0; count < MAX_HEADERS && header < LATER_FRAGMENT; count++) {
        if (header == PROTOCOL + IPPROTO_TCP)
            return read_tcp(&in, segment);
        if (in.size >= 8)
            header = read_header(&in, header);
        else
            header = in.size < in.wire_size ? CUT_SHORT : NOTHING;
    }
    segment->payload_bytes = in.wire_size;
    if (header == LATER_FRAGMENT)
        return KBN_CAPTURED_LATER_FRAGMENT;
    return header == CUT_SHORT ? KBN_CAPTURED_CUT_SHORT : KBN_CAPTURED_OTHER;
}
