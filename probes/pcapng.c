#include "pcapng.h"

#include <inttypes.h>
#include <math.h>

#include "kbn/base/buffer.h"
#include "wire.h"

enum { SECTION = 0x0a0d0d0a, INTERFACE = 1, OLD_PACKET = 2, SIMPLE_PACKET = 3, PACKET = 6 };
enum { BYTE_ORDER_MARK = 0x1a2b3c4d, TIME_RESOLUTION = 9 };
enum { BODY_AT = 8, MIN_BLOCK = 12 }; /* A block is its type, its size, its body and its size again. */

typedef struct {
    int link_type;
    long double tick_ns;
} interface;

typedef struct {
    kbn_tcp_flows *flows;
    bool big_endian, in_section, too_large;
    KBN_ARRAY(interface) interfaces;
    kbn_buffer block;
    uint64_t packets, unreadable;
} reader;

static uint32_t number_at(const reader *in, size_t offset, size_t size) {
    uint32_t value = 0;
    for (size_t i = 0; i < size; i++)
        value = value << 8 | (uint8_t)in->block.data[offset + (in->big_endian ? i : size - 1 - i)];
    return value;
}

static bool add_interface(reader *in, size_t end) {
    enum { OPTIONS_AT = BODY_AT + 8 };
    if (end < OPTIONS_AT || in->interfaces.count == KBN_MAX_PCAPNG_INTERFACES)
        return false;
    interface added = {.link_type = (int)number_at(in, BODY_AT, 2), .tick_ns = 1000};
    for (size_t at = OPTIONS_AT; at + 4 < end; at += 4 + (number_at(in, at + 2, 2) + 3) / 4 * 4) {
        uint32_t value = number_at(in, at + 4, 1);
        if (number_at(in, at, 2) == TIME_RESOLUTION)
            added.tick_ns = 1e9L / powl(value & 0x80 ? 2 : 10, value & 0x7f);
    }
    KBN_APPEND(in->interfaces, added);
    return true;
}

static bool add_packet(reader *in, uint32_t type, size_t end) {
    bool simple = type == SIMPLE_PACKET;
    size_t data_at = BODY_AT + (simple ? 4 : 20);
    if (end < data_at)
        return false;
    size_t index = simple ? 0 : number_at(in, BODY_AT, type == PACKET ? 4 : 2),
           wire_size = number_at(in, data_at - 4, 4);
    size_t size = simple ? KBN_MIN(wire_size, end - data_at) : number_at(in, data_at - 8, 4);
    if (index >= in->interfaces.count || size > end - data_at)
        return false;
    const interface *from = &in->interfaces.items[index];
    uint64_t ticks =
        simple ? 0 : (uint64_t)number_at(in, BODY_AT + 4, 4) << 32 | number_at(in, BODY_AT + 8, 4);
    int64_t time_ns = (int64_t)fminl((long double)ticks * from->tick_ns, 9e18L);
    kbn_tcp_flows_add(in->flows, &(kbn_captured_frame){.link_type = from->link_type,
                                                       .time_ns = time_ns,
                                                       .bytes = (const uint8_t *)in->block.data + data_at,
                                                       .size = size,
                                                       .wire_size = wire_size});
    in->packets++;
    in->unreadable += !kbn_tcp_flows_can_read(from->link_type);
    return true;
}

static bool read_more(reader *in, FILE *file, size_t size) {
    size_t got = fread(kbn_buffer_reserve(&in->block, size), 1, size, file);
    kbn_buffer_commit(&in->block, got);
    return got == size;
}

static bool read_block(reader *in, FILE *file) {
    kbn_buffer_truncate(&in->block, 0);
    if (!read_more(in, file, MIN_BLOCK))
        return false;
    uint32_t type = number_at(in, 0, 4);
    if (type == SECTION) {
        in->big_endian = kbn_load32((const uint8_t *)in->block.data + BODY_AT) == BYTE_ORDER_MARK;
        in->in_section = number_at(in, BODY_AT, 4) == BYTE_ORDER_MARK;
        in->interfaces.count = 0;
    }
    size_t size = number_at(in, 4, 4), end = size - 4;
    in->too_large = size > KBN_MAX_PCAPNG_BLOCK;
    if (!in->in_section || size < MIN_BLOCK || in->too_large || !read_more(in, file, size - MIN_BLOCK) ||
        number_at(in, end, 4) != size)
        return false;
    if (type == INTERFACE)
        return add_interface(in, end);
    return (type != PACKET && type != OLD_PACKET && type != SIMPLE_PACKET) || add_packet(in, type, end);
}

bool kbn_pcapng_read(FILE *file, kbn_tcp_flows *flows, kbn_error *err) {
    reader in = {.flows = flows};
    while (read_block(&in, file))
        continue;
    bool whole = !in.block.size && !ferror(file);
    free(in.interfaces.items);
    kbn_buffer_free(&in.block);
    if (!in.in_section && !in.packets)
        return kbn_fail(err, "this is not a pcap or pcapng file");
    if (in.too_large)
        return kbn_fail(
            err, "the file is damaged after %" PRIu64 " packets, or a block is over the limit of %d MiB",
            in.packets, KBN_MAX_PCAPNG_BLOCK >> 20);
    if (!whole)
        return kbn_fail(err, "the file is cut short or damaged after %" PRIu64 " packets", in.packets);
    return !in.unreadable || in.unreadable < in.packets ||
           kbn_fail(err, "packets of this link type cannot be read");
}
