#include "release.h"

#include <assert.h>
#include <errno.h>

#include "scan.h"

enum { LEAST_RECLAIMED_BYTES = 64 << 10, MOST_RETIRED_BYTES = 32 << 20 };

void kbn_spool_recount(kbn_spool *spool) {
    spool->status.stored_bytes = spool->retired_bytes;
    spool->status.pending_bytes = 0;
    KBN_EACH (segment, spool->segments.all) {
        assert(segment->synced <= segment->written && segment->written <= segment->size);
        assert(segment->pending.size == segment->size - segment->synced);
        assert(segment == spool->segments.all.items || segment[-1].end == segment->start);
        spool->status.stored_bytes += segment->size - segment->discarded;
        spool->status.pending_bytes += spool->folder.path ? segment->pending.size : 0;
    }
}

void kbn_spool_seal(kbn_spool *spool) {
    if (kbn_segments_last(&spool->segments)->start < spool->status.end)
        kbn_segments_add(&spool->segments, spool->status.end, spool->mark.now.key);
}

/* A disk that fails may be full, and then every byte counts. */
static bool is_worth_reclaiming(const kbn_spool *spool, uint64_t bytes) {
    if (spool->is_failing)
        return bytes > 0;
    return bytes >= KBN_MAX(kbn_spool_segment_bytes(spool) / 8, LEAST_RECLAIMED_BYTES);
}

void kbn_spool_advance(kbn_spool *spool, uint64_t position) {
    assert(spool->status.first <= position && position <= spool->status.end);
    spool->status.first = spool->mark.now.released = position;
    if (position == spool->status.end &&
        is_worth_reclaiming(spool, kbn_segments_last(&spool->segments)->size))
        kbn_spool_seal(spool);
    kbn_spool_segment *oldest = spool->segments.all.items,
                      *kept = kbn_segments_find(&spool->segments, position);
    if (kept == oldest)
        return;
    for (const kbn_spool_segment *segment = oldest; spool->folder.path && segment < kept; segment++) {
        kbn_retired_segment retired = {.start = segment->start,
                                       .end = segment->end,
                                       .stored_bytes = segment->written - segment->discarded};
        KBN_APPEND(spool->retired, retired);
        spool->retired_bytes += retired.stored_bytes;
    }
    kbn_segments_remove(&spool->segments, oldest, (size_t)(kept - oldest));
    while (spool->damage.count && spool->damage.items->end <= position)
        KBN_REMOVE(spool->damage, 0);
    kbn_spool_recount(spool);
}

bool kbn_spool_can_reclaim(const kbn_spool *spool) {
    uint64_t done = KBN_MAX(spool->reclaimed, spool->segments.all.items->start);
    return spool->retired.count ||
           (spool->folder.path && is_worth_reclaiming(spool, spool->status.first - done));
}

static void remove_retired(kbn_spool *spool, uint64_t up_to) {
    kbn_disk *disk = spool->folder.disk;
    size_t kept = 0;
    KBN_EACH (retired, spool->retired) {
        if (retired->end > up_to) {
            spool->retired.items[kept++] = *retired;
            continue;
        }
        disk->remove(disk, spool->folder.handle, kbn_segment_name_of(retired->start).text);
        spool->retired_bytes -= retired->stored_bytes;
    }
    spool->retired.count = kept;
}

/* The header of a record at or before `up_to` stays, so that no later position seems to have lost its record.
 * The first block stays too, for the segment's header. */
static void discard_start(kbn_spool *spool, kbn_spool_segment *segment, uint64_t up_to) {
    uint64_t offset = 0;
    for (kbn_place place = kbn_segment_place_before(segment, up_to - 1); place.position <= up_to;) {
        kbn_scanned found = kbn_scan(&spool->segments, segment, place, UINT64_MAX);
        if (found.kind == KBN_SCANNED_END || found.kind == KBN_SCANNED_ERROR)
            break;
        if (found.kind != KBN_SCANNED_GAP && found.header.position <= up_to)
            offset = place.offset;
        place = found.to;
    }
    uint64_t blocks = KBN_MIN(offset, segment->synced) / KBN_BLOCK_BYTES;
    uint64_t bytes = blocks ? (blocks - 1) * KBN_BLOCK_BYTES : 0;
    kbn_disk *disk = spool->folder.disk;
    if (bytes > segment->discarded && kbn_segments_open(&spool->segments, segment) &&
        disk->discard(disk, segment->file, KBN_BLOCK_BYTES, bytes))
        segment->discarded = bytes;
}

void kbn_spool_reclaim(kbn_spool *spool) {
    uint64_t up_to = spool->mark.on_disk.released;
    kbn_spool_segment *oldest = spool->segments.all.items;
    remove_retired(spool, up_to);
    if (up_to > KBN_MAX(spool->reclaimed, oldest->start)) {
        if (oldest->key)
            discard_start(spool, oldest, up_to);
        spool->reclaimed = up_to;
    }
    kbn_spool_recount(spool);
    if (!spool->is_failing)
        kbn_spool_folder_fill_reserve(&spool->folder);
}

/* A disk that has no room even for the mark must still be relieved. The name of an empty file needs no block,
 * and keeps the positions from being used again. */
static void make_room_for_mark(kbn_spool *spool) {
    kbn_spool_folder *folder = &spool->folder;
    const kbn_spool_segment *oldest = spool->segments.all.items;
    int file = folder->disk->open(folder->disk, folder->handle, kbn_segment_name_of(oldest->start).text,
                                  KBN_DISK_MAKE_FILE);
    folder->changes++;
    bool is_named = file >= 0 && kbn_spool_folder_sync(folder);
    kbn_spool_folder_close_file(folder, &file);
    remove_retired(spool, is_named ? oldest->start : oldest->start - 1);
}

/* An unlimited spool's user watches `pending_bytes`, and so will start a job. */
static bool is_job_coming(const kbn_spool *spool) {
    return !kbn_spool_is_limited(spool) && !spool->is_failing && spool->retired_bytes < MOST_RETIRED_BYTES &&
           (spool->has_job || spool->status.pending_bytes);
}

void kbn_spool_reclaim_if_due(kbn_spool *spool) {
    if (!kbn_spool_can_reclaim(spool) || is_job_coming(spool))
        return;
    if (!kbn_mark_sync(&spool->mark, &spool->folder) && kbn_errno_is_disk_full() && spool->retired.count) {
        make_room_for_mark(spool);
        kbn_mark_sync(&spool->mark, &spool->folder);
    }
    kbn_spool_reclaim(spool);
}

void kbn_spool_release(kbn_spool *spool, uint64_t position) {
    position = KBN_MIN(position, spool->status.end);
    if (position <= spool->status.first)
        return;
    kbn_spool_advance(spool, position);
    if (!spool->folder.path)
        return;
    /* A failure to write the mark loses nothing: the released records are read again after a restart. */
    kbn_mark_write(&spool->mark, &spool->folder);
    kbn_spool_reclaim_if_due(spool);
}
