/* Copies traceroutes, and writes them for the store, for reports and for documents. report_parse.c reads a
 * report's. */
#include <arpa/inet.h>
#include <assert.h>
#include <string.h>

#include "kbn/base/clock.h"
#include "kbn/model/traceroute.h"

enum { V4_AT = 12, ALL_LOST = 100000 };
static const uint8_t v4_prefix[V4_AT] = {[10] = 0xff, [11] = 0xff};

bool kbn_ip_equal(const kbn_ip *a, const kbn_ip *b) {
    return memcmp(a->bytes, b->bytes, sizeof a->bytes) == 0;
}

bool kbn_ip_is_set(const kbn_ip *ip) {
    return !kbn_ip_equal(ip, &(kbn_ip){.bytes = {0}});
}

static bool is_v4(const kbn_ip *ip) {
    return memcmp(ip->bytes, v4_prefix, V4_AT) == 0;
}

bool kbn_ip_parse(const char *text, kbn_ip *ip) {
    memcpy(ip->bytes, v4_prefix, V4_AT);
    return inet_pton(AF_INET, text, ip->bytes + V4_AT) == 1 || inet_pton(AF_INET6, text, ip->bytes) == 1;
}

kbn_ip_text kbn_ip_format(const kbn_ip *ip) {
    kbn_ip_text out = {.text = "*"};
    if (is_v4(ip))
        inet_ntop(AF_INET, ip->bytes + V4_AT, out.text, sizeof out.text);
    else if (kbn_ip_is_set(ip))
        inet_ntop(AF_INET6, ip->bytes, out.text, sizeof out.text);
    return out;
}

kbn_traceroute *kbn_traceroute_copy(const kbn_traceroute *traceroute) {
    size_t hops_size = traceroute->hop_count * sizeof(kbn_ip_hop);
    kbn_traceroute *copy = kbn_alloc(1, sizeof *copy + hops_size);
    *copy = *traceroute;
    copy->hops = (kbn_ip_hop *)(copy + 1);
    if (hops_size)
        memcpy(copy->hops, traceroute->hops, hops_size);
    return copy;
}

static void put_ip(const kbn_ip *ip, kbn_buffer *out) {
    size_t size = kbn_ip_is_set(ip) ? sizeof ip->bytes : 0;
    if (is_v4(ip))
        size -= V4_AT;
    kbn_put_bytes(out, ip->bytes + sizeof ip->bytes - size, size);
}

static kbn_ip get_ip(kbn_cursor *in) {
    kbn_ip ip = {.bytes = {0}};
    kbn_cursor stored = kbn_get_bytes(in);
    size_t size = kbn_cursor_left(stored);
    if (size == sizeof ip.bytes - V4_AT)
        memcpy(ip.bytes, v4_prefix, V4_AT);
    if (size == sizeof ip.bytes - V4_AT || size == sizeof ip.bytes)
        memcpy(ip.bytes + sizeof ip.bytes - size, stored.at, size);
    else
        in->failed |= size != 0;
    return ip;
}

void kbn_traceroute_encode(const kbn_traceroute *traceroute, kbn_buffer *out) {
    assert(traceroute->hop_count <= KBN_MAX_IP_HOPS);
    kbn_put_uint(out, (uint64_t)traceroute->wall_ms);
    kbn_put_uint(out, traceroute->is_cut);
    kbn_put_uint(out, traceroute->mtu);
    kbn_put_uint(out, traceroute->has_black_hole);
    kbn_put_uint(out, traceroute->hop_count);
    kbn_put_uint(out, traceroute->black_hole_hop);
    for (size_t i = 0; i < traceroute->hop_count; i++) {
        const kbn_ip_hop *hop = &traceroute->hops[i];
        put_ip(&hop->address, out);
        kbn_put_uint(out, (uint64_t)(hop->rtt_us - (int64_t)KBN_NOT_MEASURED));
        kbn_put_uint(out, (uint64_t)(hop->loss - (int64_t)KBN_NOT_MEASURED));
        kbn_put_uint(out, hop->is_balanced);
    }
}

kbn_traceroute kbn_traceroute_decode(kbn_cursor *in, kbn_ip_hop room[KBN_MAX_IP_HOPS]) {
    kbn_traceroute traceroute = {.wall_ms = (int64_t)(kbn_get_uint(in) & (INT64_MAX >> 1)), .hops = room};
    traceroute.is_cut = kbn_get_below(in, 2);
    traceroute.mtu = (uint16_t)kbn_get_below(in, KBN_MAX_PATH_MTU + 1);
    traceroute.has_black_hole = kbn_get_below(in, 2);
    traceroute.hop_count = (uint8_t)kbn_get_below(in, KBN_MAX_IP_HOPS + 1);
    traceroute.black_hole_hop = (uint8_t)kbn_get_below(in, traceroute.hop_count + 1U);
    for (size_t i = 0; i < traceroute.hop_count; i++) {
        room[i] = (kbn_ip_hop){.address = get_ip(in)};
        room[i].rtt_us = (int32_t)kbn_get_below(in, INT32_MAX) + KBN_NOT_MEASURED;
        room[i].loss = (int32_t)kbn_get_below(in, ALL_LOST + 2) + KBN_NOT_MEASURED;
        room[i].is_balanced = kbn_get_below(in, 2);
    }
    return traceroute;
}

static void write_hop(const kbn_ip_hop *hop, kbn_buffer *out) {
    kbn_buffer_add_text(out, "      <hop");
    if (kbn_ip_is_set(&hop->address))
        kbn_buffer_printf(out, " address=\"%s\"", kbn_ip_format(&hop->address).text);
    if (hop->rtt_us != KBN_NOT_MEASURED)
        kbn_buffer_printf(out, " rtt_ms=\"%s\"", kbn_milli_format(hop->rtt_us).text);
    if (hop->loss != KBN_NOT_MEASURED)
        kbn_buffer_printf(out, " loss_pct=\"%s\"", kbn_milli_format(hop->loss).text);
    kbn_buffer_add_text(out, hop->is_balanced ? " balanced=\"true\"/>\n" : "/>\n");
}

void kbn_traceroute_write(const kbn_traceroute *traceroute, kbn_buffer *out) {
    kbn_buffer_add_text(out, "    <traceroute");
    if (traceroute->wall_ms)
        kbn_buffer_printf(out, " time=\"%s\"", kbn_time_format(traceroute->wall_ms).text);
    if (traceroute->is_cut)
        kbn_buffer_add_text(out, " cut=\"true\"");
    if (traceroute->mtu)
        kbn_buffer_printf(out, " path_mtu=\"%u\"", traceroute->mtu);
    if (traceroute->has_black_hole)
        kbn_buffer_add_text(out, " mtu_black_hole=\"true\"");
    if (traceroute->black_hole_hop)
        kbn_buffer_printf(out, " black_hole_hop=\"%u\"", traceroute->black_hole_hop);
    kbn_buffer_add_text(out, ">\n");
    for (size_t i = 0; i < traceroute->hop_count; i++)
        write_hop(&traceroute->hops[i], out);
    kbn_buffer_add_text(out, "    </traceroute>\n");
}

static void set_ip(xmlNode *element, const char *name, const kbn_ip *ip) {
    if (kbn_ip_is_set(ip))
        kbn_set_text(element, name, kbn_ip_format(ip).text);
}

xmlNode *kbn_traceroute_describe(const kbn_traceroute *traceroute, const kbn_path_fault *fault,
                                 xmlNode *parent) {
    xmlNode *element = kbn_element_add(parent, "traceroute");
    kbn_element_lists(element, "hop");
    kbn_set_time(element, "time", traceroute->wall_ms);
    if (traceroute->is_cut)
        kbn_set_flag(element, "cut", true);
    if (traceroute->mtu)
        kbn_set_integer(element, "path_mtu", traceroute->mtu);
    if (traceroute->has_black_hole)
        kbn_set_flag(element, "mtu_black_hole", true);
    for (size_t number = 1; number <= traceroute->hop_count; number++) {
        const kbn_ip_hop *hop = &traceroute->hops[number - 1];
        xmlNode *row = kbn_element_add(element, "hop");
        kbn_set_integer(row, "number", (int64_t)number);
        set_ip(row, "address", &hop->address);
        if (hop->rtt_us != KBN_NOT_MEASURED)
            kbn_set_milli(row, "rtt_ms", hop->rtt_us);
        if (hop->loss != KBN_NOT_MEASURED)
            kbn_set_milli(row, "loss_pct", hop->loss);
        if (hop->is_balanced)
            kbn_set_flag(row, "balanced", true);
        /* Silent routers may lie between a cut path's last hop and the first that used to answer. */
        if (fault && fault->kind != KBN_PATH_SOUND && number == KBN_MIN(fault->hop, traceroute->hop_count))
            kbn_set_text(row, "fault", kbn_path_fault_names[fault->kind]);
    }
    return element;
}

void kbn_path_fault_set_attributes(const kbn_path_fault *fault, xmlNode *element) {
    if (fault->kind == KBN_PATH_SOUND)
        return;
    kbn_set_text(element, "fault", kbn_path_fault_names[fault->kind]);
    kbn_set_integer(element, "bad_hop", fault->hop);
    set_ip(element, "bad_address", &fault->first_bad);
    set_ip(element, "last_good_address", &fault->last_good);
    kbn_set_text(element, "summary", kbn_path_fault_describe(fault).text);
}
