/* Nothing marks where a record of format 1 starts, so after damage each offset is tried. To checksum each
 * candidate would take quadratic time. But a CRC is linear: that of any range follows from those of two
 * prefixes of the file, which are kept at short steps. */
#include "format_1.h"

#include <zlib.h>

enum { HEADER = KBN_FORMAT_1_HEADER_BYTES, PREFIX_STEP = 64, MOST_SEARCHED_BYTES = 128 << 20 };

/* Returns how many bytes from `place` on can belong to records. */
static uint64_t room_at(const kbn_spool_segment *segment, kbn_place place) {
    return KBN_MIN(segment->size - place.offset, segment->end - place.position);
}

static kbn_place advance(kbn_place place, uint64_t bytes) {
    return (kbn_place){.position = place.position + bytes, .offset = place.offset + bytes};
}

static uint32_t stated_size(kbn_segments *segments, kbn_spool_segment *segment, kbn_place place) {
    return kbn_load_u32(kbn_segments_view(segments, segment, place.offset, HEADER));
}

/* Returns the record's bytes if its checksum is right for that size, whatever size it states. */
static const uint8_t *read_as(kbn_segments *segments, kbn_spool_segment *segment, kbn_place place,
                              size_t size) {
    const uint8_t *bytes = kbn_segments_view(segments, segment, place.offset, HEADER + size);
    bool valid = kbn_format_1_checksum(place.position, bytes + HEADER, size) == kbn_load_u32(bytes + 4);
    return valid ? bytes + HEADER : NULL;
}

const uint8_t *kbn_format_1_read(kbn_segments *segments, kbn_spool_segment *segment, kbn_place place,
                                 uint32_t *size) {
    uint64_t room = room_at(segment, place);
    if (room < HEADER)
        return NULL;
    *size = stated_size(segments, segment, place);
    return *size <= room - HEADER ? read_as(segments, segment, place, *size) : NULL;
}

static uint32_t checksum_of_prefix(kbn_read_window *window, size_t size) {
    const Bytef *bytes = (const Bytef *)window->bytes.data;
    if (!window->checksums.count)
        KBN_APPEND(window->checksums, 0);
    for (size_t last; (last = window->checksums.count - 1) < size / PREFIX_STEP;) {
        uint32_t next =
            (uint32_t)crc32_z(window->checksums.items[last], bytes + last * PREFIX_STEP, PREFIX_STEP);
        KBN_APPEND(window->checksums, next);
    }
    size_t rest = size % PREFIX_STEP;
    return (uint32_t)crc32_z(window->checksums.items[size / PREFIX_STEP], bytes + size - rest, rest);
}

/* `header` points into the window, unless the segment is pending. */
static bool is_record(kbn_read_window *window, bool in_window, const uint8_t *header, uint64_t position) {
    uint32_t size = kbn_load_u32(header), stated = kbn_load_u32(header + 4);
    if (size <= PREFIX_STEP || !in_window)
        return (size || stated) && kbn_format_1_checksum(position, header + HEADER, size) == stated;
    size_t start = (size_t)(header + HEADER - (const uint8_t *)window->bytes.data);
    uint32_t before = kbn_format_1_seed(position, size) ^ checksum_of_prefix(window, start);
    return crc32_combine(before, checksum_of_prefix(window, start + size), size) == stated;
}

/* Returns the distance to the first offset after `bad` that holds a valid record, or `room`. */
static uint64_t search(kbn_segments *segments, kbn_spool_segment *segment, kbn_place bad, uint64_t room) {
    size_t size = KBN_MIN(room, MOST_SEARCHED_BYTES);
    const uint8_t *bytes = kbn_segments_view(segments, segment, bad.offset, size);
    bool in_window = bad.offset < segment->synced;
    for (size_t at = HEADER; at + HEADER <= size; at++)
        if (kbn_load_u32(bytes + at) <= size - at - HEADER &&
            is_record(&segments->window, in_window, bytes + at, bad.position + at))
            return at;
    return room;
}

kbn_place kbn_format_1_find_record(kbn_segments *segments, kbn_spool_segment *segment, kbn_place bad) {
    uint64_t room = room_at(segment, bad), distance = search(segments, segment, bad, room);
    /* What was found may be a part of the payload. So the stated size goes first if it leads to a record or
     * to the end, unless the checksum shows that the size itself is what was damaged. */
    if (distance < room && !read_as(segments, segment, bad, distance - HEADER)) {
        uint64_t stated = HEADER + (uint64_t)stated_size(segments, segment, bad);
        if (stated > distance &&
            (stated == room ||
             (stated < room && kbn_format_1_read(segments, segment, advance(bad, stated), &(uint32_t){0}))))
            distance = stated;
    }
    return distance < room ? advance(bad, distance)
                           : (kbn_place){.position = segment->end, .offset = segment->size};
}

bool kbn_format_1_is_cut_short(kbn_segments *segments, kbn_spool_segment *segment, kbn_place bad) {
    uint64_t left = segment->size - bad.offset;
    return left < HEADER || (stated_size(segments, segment, bad) > left - HEADER &&
                             !read_as(segments, segment, bad, left - HEADER));
}
