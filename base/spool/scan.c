#include "scan.h"

#include <errno.h>
#include <string.h>

#include "format_1.h"

enum { SEARCH_BYTES = 64 << 10, SECTOR_BYTES = 512 };

static bool read_header(kbn_segments *segments, kbn_spool_segment *segment, kbn_place place,
                        kbn_record_header *header) {
    if (segment->size - place.offset < KBN_RECORD_HEADER_BYTES)
        return false;
    const uint8_t *bytes = kbn_segments_view(segments, segment, place.offset, KBN_RECORD_HEADER_BYTES);
    if (!kbn_record_header_decode(segment->key, bytes, header) || header->position < place.position)
        return false;
    if (header->next > header->position)
        return header->next <= segment->end;
    /* A skip reaches beyond its segment if a crash has brought back a file that it stood in for. */
    return header->size == 0;
}

/* Every record starts with a marker that no payload knows, so one pass over the bytes finds the next. */
static kbn_place find_header(kbn_segments *segments, kbn_spool_segment *segment, kbn_place after) {
    uint8_t marker[KBN_MARKER_BYTES];
    kbn_spool_key_marker(segment->key, marker);
    kbn_place place = {.position = after.position, .offset = after.offset + 1};
    while (place.offset + KBN_RECORD_HEADER_BYTES <= segment->size) {
        size_t size = KBN_MIN(SEARCH_BYTES - place.offset % SEARCH_BYTES + sizeof marker - 1,
                              segment->size - place.offset);
        const uint8_t *bytes = kbn_segments_view(segments, segment, place.offset, size);
        const uint8_t *found = memmem(bytes, size, marker, sizeof marker);
        if (!found) {
            place.offset += size - (sizeof marker - 1);
            continue;
        }
        place.offset += (size_t)(found - bytes);
        kbn_record_header header;
        if (read_header(segments, segment, place, &header))
            return (kbn_place){.position = KBN_MIN(header.position, segment->end), .offset = place.offset};
        place.offset++;
    }
    return (kbn_place){.position = segment->end, .offset = segment->size};
}

static void scan_format_2(kbn_segments *segments, kbn_spool_segment *segment, uint64_t wanted,
                          kbn_scanned *found) {
    kbn_record_header header;
    if (!read_header(segments, segment, found->from, &header)) {
        found->to = find_header(segments, segment, found->from);
        return;
    }
    found->header = header;
    uint64_t offset = found->from.offset + KBN_RECORD_HEADER_BYTES;
    if (header.size > segment->size - offset)
        return;
    found->to = (kbn_place){.position = KBN_MIN(header.next, segment->end), .offset = offset + header.size};
    if (header.position >= wanted) {
        found->bytes = kbn_segments_view(segments, segment, offset, header.size);
        if (kbn_record_checksum(found->bytes, header.size) != header.checksum)
            return;
    }
    found->kind = header.next > header.position ? KBN_SCANNED_RECORD : KBN_SCANNED_SKIP;
}

static void scan_format_1(kbn_segments *segments, kbn_spool_segment *segment, kbn_scanned *found) {
    found->bytes = kbn_format_1_read(segments, segment, found->from, &found->header.size);
    if (!found->bytes) {
        found->to = kbn_format_1_find_record(segments, segment, found->from);
        return;
    }
    uint64_t span = KBN_FORMAT_1_HEADER_BYTES + (uint64_t)found->header.size;
    found->kind = KBN_SCANNED_RECORD;
    found->header.next += span;
    found->to = (kbn_place){.position = found->header.next, .offset = found->from.offset + span};
}

kbn_scanned kbn_scan(kbn_segments *segments, kbn_spool_segment *segment, kbn_place place, uint64_t wanted) {
    kbn_scanned found = {.kind = KBN_SCANNED_GAP,
                         .from = place,
                         .to = {.position = segment->end, .offset = segment->size},
                         .header = {.position = place.position, .next = place.position}};
    if (place.position >= segment->end)
        found.kind = KBN_SCANNED_END;
    else if (place.offset < segment->synced && !kbn_segments_open(segments, segment) && errno != ENOENT &&
             errno != EIO)
        found.kind = KBN_SCANNED_ERROR;
    else if (segment->key)
        scan_format_2(segments, segment, wanted, &found);
    else
        scan_format_1(segments, segment, &found);
    return found;
}

/* A disk writes whole sectors, and one that it did not get to reads as zeros from where the write began. */
static bool has_unwritten_sector(kbn_segments *segments, kbn_spool_segment *segment, const kbn_scanned *gap) {
    for (uint64_t offset = gap->from.offset, size; offset < gap->to.offset; offset += size) {
        size = KBN_MIN(SECTOR_BYTES - offset % SECTOR_BYTES, segment->size - offset);
        if (kbn_is_all_zeros(kbn_segments_view(segments, segment, offset, size), size))
            return true;
    }
    return false;
}

bool kbn_scan_looks_torn(kbn_segments *segments, kbn_spool_segment *segment, const kbn_scanned *gap) {
    uint64_t left = segment->size - gap->from.offset;
    /* Format 1 does not say what was synced, so records after a gap may have been acknowledged, and stay. */
    if (!segment->key)
        return gap->to.offset == segment->size && (kbn_format_1_is_cut_short(segments, segment, gap->from) ||
                                                   has_unwritten_sector(segments, segment, gap));
    if (left < KBN_RECORD_HEADER_BYTES + (uint64_t)gap->header.size)
        return true;
    const uint8_t *bytes = kbn_segments_view(segments, segment, gap->from.offset, KBN_RECORD_HEADER_BYTES);
    bool was_header =
        gap->header.next > gap->header.position || kbn_record_header_is_damaged(segment->key, bytes);
    return !was_header || has_unwritten_sector(segments, segment, gap);
}
