#include "reader.h"

#include <errno.h>
#include <string.h>

#include "kbn/base/hash.h"
#include "scan.h"

/* ---- Damage ---- */

/* Returns the index of the first counted range that ends at or after `position`. */
static size_t find_damage(const kbn_spool *spool, uint64_t position) {
    size_t low = 0, high = spool->damage.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (spool->damage.items[middle].end < position)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static uint64_t pass_known_damage(const kbn_spool *spool, uint64_t position) {
    size_t i = find_damage(spool, position);
    bool inside = i < spool->damage.count && spool->damage.items[i].start <= position;
    return inside ? spool->damage.items[i].end : position;
}

/* Returns how many of the range's positions were not counted before. */
static uint64_t add_damage(kbn_spool *spool, kbn_position_range range) {
    size_t i = find_damage(spool, range.start);
    uint64_t known = 0;
    while (i < spool->damage.count && spool->damage.items[i].start <= range.end) {
        kbn_position_range other = spool->damage.items[i];
        known += other.end - other.start;
        range.start = KBN_MIN(range.start, other.start);
        range.end = KBN_MAX(range.end, other.end);
        KBN_REMOVE(spool->damage, i);
    }
    KBN_INSERT(spool->damage, i, range);
    return range.end - range.start - known;
}

static void count_damage(kbn_spool *spool, kbn_spool_segment *segment, const kbn_scanned *gap) {
    kbn_position_range range = {.start = KBN_MAX(gap->header.position, spool->status.first),
                                .end = gap->to.position};
    uint64_t added = range.start < range.end ? add_damage(spool, range) : 0;
    if (!added)
        return;
    spool->status.damaged_bytes += added;
    size_t size = KBN_MIN(gap->to.offset - gap->from.offset, KBN_MOST_DAMAGED_BYTES);
    const uint8_t *bytes = kbn_segments_view(&spool->segments, segment, gap->from.offset, size);
    if (!kbn_is_all_zeros(bytes, size))
        kbn_spool_folder_keep_bytes(&spool->folder, gap->header.position, bytes, size);
}

/* ---- Places ---- */

static kbn_spool_cursor *cursor_for(kbn_spool *spool, uint64_t position) {
    return &spool->cursors[(kbn_hash_number(0, position) >> 32) % KBN_SPOOL_CURSORS];
}

static kbn_place place_for(kbn_spool *spool, const kbn_spool_segment *segment, uint64_t position) {
    const kbn_spool_cursor *cursor = cursor_for(spool, position);
    if (cursor->place.offset && cursor->place.position == position && cursor->segment_start == segment->start)
        return cursor->place;
    return kbn_segment_place_before(segment, position);
}

void kbn_spool_forget_places(kbn_spool *spool, kbn_spool_segment *segment) {
    segment->index.count = 0;
    memset(spool->cursors, 0, sizeof spool->cursors);
    kbn_segments_forget_window(&spool->segments);
}

/* ---- Records ---- */

bool kbn_spool_read_in(kbn_spool *spool, kbn_spool_segment *segment, uint64_t position,
                       kbn_spool_record *record) {
    spool->status.read_error = 0;
    position = KBN_MAX(position, spool->status.first);
    position = KBN_MAX(position, segment->start);
    if (!spool->shows_damaged)
        position = pass_known_damage(spool, position);
    if (position >= segment->end)
        return false;
    for (kbn_place place = place_for(spool, segment, position);;) {
        kbn_scanned found = kbn_scan(&spool->segments, segment, place, position);
        if (found.kind == KBN_SCANNED_ERROR)
            spool->status.read_error = errno;
        if (found.kind == KBN_SCANNED_ERROR || found.kind == KBN_SCANNED_END)
            return false;
        place = found.to;
        kbn_segment_note_place(segment, place);
        if (found.kind == KBN_SCANNED_GAP)
            count_damage(spool, segment, &found);
        bool is_damaged =
            found.kind == KBN_SCANNED_GAP && spool->shows_damaged && found.bytes && found.header.size;
        if ((found.kind != KBN_SCANNED_RECORD && !is_damaged) || found.header.position < position)
            continue;
        /* Keeping a copy of the damage has taken another view. */
        if (is_damaged)
            found.bytes = kbn_segments_view(&spool->segments, segment,
                                            found.from.offset + KBN_RECORD_HEADER_BYTES, found.header.size);
        *cursor_for(spool, place.position) =
            (kbn_spool_cursor){.segment_start = segment->start, .place = place};
        *record = (kbn_spool_record){.position = found.header.position,
                                     .next = found.header.next,
                                     .bytes = found.bytes,
                                     .size = found.header.size,
                                     .is_damaged = is_damaged};
        return true;
    }
}

bool kbn_spool_read(kbn_spool *spool, uint64_t position, kbn_spool_record *record) {
    const kbn_spool_segment *last = kbn_segments_last(&spool->segments);
    for (kbn_spool_segment *segment = kbn_segments_find(&spool->segments, position); segment <= last;
         segment++) {
        if (kbn_spool_read_in(spool, segment, position, record))
            return true;
        if (spool->status.read_error)
            break;
    }
    return false;
}

uint64_t kbn_spool_count_records(kbn_spool *spool, kbn_spool_segment *segment) {
    uint64_t count = 0;
    for (kbn_spool_record record = {0}; kbn_spool_read_in(spool, segment, record.next, &record);)
        count++;
    return count;
}
