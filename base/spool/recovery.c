/* A gap before the position that is known to have been synced is damage. The mark gives that position, and so
 * does each record for the time of its appending. Beyond it, a gap that looks torn ends the spool. */
#include "recovery.h"

#include <errno.h>

#include "inventory.h"
#include "reader.h"
#include "release.h"
#include "scan.h"

typedef struct {
    uint64_t synced; /* All before this position has been on disk. */
    uint64_t used;   /* Records may have had any position before this one. */
    uint64_t end;    /* The records from this position on were torn off. */
} extent;

/* Walks through all segments from a position on. */
typedef struct {
    kbn_segments *segments;
    kbn_spool_segment *segment;
    uint64_t from;
    kbn_scanned found;
} walk;

static walk walk_from(kbn_spool *spool, uint64_t position) {
    kbn_spool_segment *segment = kbn_segments_find(&spool->segments, position);
    return (walk){.segments = &spool->segments,
                  .segment = segment,
                  .from = position,
                  .found.to = kbn_segment_place_before(segment, position)};
}

static bool walk_on(walk *at) {
    for (;;) {
        at->found = kbn_scan(at->segments, at->segment, at->found.to, at->from);
        if (at->found.kind == KBN_SCANNED_ERROR)
            return false;
        if (at->found.kind != KBN_SCANNED_END)
            return true;
        if (at->segment == kbn_segments_last(at->segments))
            return false;
        at->segment++;
        at->found.to = kbn_segment_place_before(at->segment, 0);
    }
}

/* In format 1, a segment was synced before the next one began. */
static uint64_t synced_by_format_1(const kbn_spool *spool) {
    const kbn_spool_segment *last = kbn_segments_last(&spool->segments);
    uint64_t synced = 0;
    KBN_EACH (segment, spool->segments.all)
        if (!segment->key && segment->size >= KBN_FORMAT_1_HEADER_BYTES)
            synced = segment == last ? segment->start : segment->end;
    return synced;
}

static bool measure(kbn_spool *spool, extent *found) {
    found->synced = KBN_MAX(spool->mark.now.synced, synced_by_format_1(spool));
    found->used = KBN_MAX(found->synced, spool->mark.now.released);
    found->used = KBN_MAX(found->used, kbn_segments_last(&spool->segments)->start);
    walk at = walk_from(spool, found->synced);
    while (walk_on(&at)) {
        const kbn_scanned *step = &at.found;
        uint64_t used = step->header.next;
        /* A record takes no more positions than bytes, so the bytes bound what an unreadable end has used. */
        if (step->to.position == KBN_UNKNOWN_END && used == step->header.position)
            used += step->to.offset - step->from.offset;
        found->used = KBN_MAX(found->used, used);
        found->synced = KBN_MAX(found->synced, step->header.synced);
    }
    return at.found.kind != KBN_SCANNED_ERROR;
}

/* A skip over later segments means that an earlier opening found them torn off, and they have come back. */
static bool is_tear(const walk *at) {
    if (at->found.kind == KBN_SCANNED_SKIP)
        return at->found.header.position > at->segment->end;
    return at->found.kind == KBN_SCANNED_GAP && kbn_scan_looks_torn(at->segments, at->segment, &at->found);
}

static bool find_end(kbn_spool *spool, extent *found) {
    uint64_t settled = KBN_MAX(found->synced, spool->mark.now.released);
    walk at = walk_from(spool, settled);
    found->end = found->used;
    while (walk_on(&at)) {
        if (at.found.to.position > settled && is_tear(&at)) {
            found->end = KBN_MAX(at.found.from.position, settled);
            break;
        }
    }
    return at.found.kind != KBN_SCANNED_ERROR;
}

/* Each opening starts a new segment. What was torn stays beyond the end of the one before, where no reader
 * looks, and a skip keeps its positions from being used again. */
static void start_segment(kbn_spool *spool, const extent *found) {
    kbn_segments *segments = &spool->segments;
    kbn_spool_folder *folder = &spool->folder;
    while (segments->all.count && kbn_segments_last(segments)->start >= found->end) {
        kbn_spool_segment *last = kbn_segments_last(segments);
        if (last->start > found->end) /* The new segment's file will replace one of the same name. */
            folder->disk->remove(folder->disk, folder->handle, kbn_segment_name_of(last->start).text);
        kbn_segments_remove(segments, last, 1);
    }
    if (segments->all.count)
        kbn_segments_last(segments)->end = found->end;
    kbn_spool_segment *fresh = kbn_segments_add(segments, found->end, spool->mark.now.key);
    /* An end that rests only on the mark gets a skip too, so that something is pending until it is on disk.
     */
    bool needs_skip =
        found->used > found->end || (found->end > found->synced && found->end == spool->mark.now.released);
    /* No record's size bounds a skip's distance, so there are two, in case one is damaged. */
    kbn_record_header skip = {.position = found->used, .next = found->used, .synced = found->synced};
    for (int i = 0; needs_skip && i < 2; i++)
        kbn_segment_append(fresh, skip, NULL);
    spool->status.end = fresh->end;
}

/* Returns the offsets between which a segment has the records from `position` on. */
static kbn_position_range offsets_from(kbn_spool *spool, kbn_spool_segment *segment, uint64_t position) {
    kbn_position_range offsets = {0};
    kbn_scanned step = {.to = kbn_segment_place_before(segment, 0)};
    for (;;) {
        step = kbn_scan(&spool->segments, segment, step.to, UINT64_MAX);
        if (step.kind == KBN_SCANNED_END || step.kind == KBN_SCANNED_ERROR)
            return offsets;
        if (step.to.position <= position)
            offsets.start = step.to.offset;
        offsets.end = step.to.offset;
    }
}

/* Bytes that were never synced may exist only in the kernel's memory, even as clean pages after a failure. So
 * they become pending again, to be written anew. */
static void make_pending(kbn_spool *spool, kbn_spool_segment *segment, uint64_t synced) {
    kbn_position_range offsets = offsets_from(spool, segment, synced);
    kbn_buffer pending = {0};
    size_t size = offsets.end - offsets.start;
    kbn_buffer_add(&pending, kbn_segments_view(&spool->segments, segment, offsets.start, size), size);
    if (segment->key && !offsets.start && size >= KBN_SEGMENT_HEADER_BYTES)
        kbn_segment_header_encode(segment->key, (uint8_t *)pending.data);
    segment->pending = pending;
    segment->size = offsets.end;
    segment->written = segment->synced = offsets.start;
    kbn_spool_forget_places(spool, segment);
}

static void take_unsynced(kbn_spool *spool, uint64_t synced) {
    kbn_disk *disk = spool->folder.disk;
    const kbn_spool_segment *fresh = kbn_segments_last(&spool->segments);
    for (kbn_spool_segment *segment = kbn_segments_find(&spool->segments, synced); segment < fresh;
         segment++) {
        /* In format 1 the whole last segment would count, so it is only synced. */
        if (!segment->key && kbn_segments_open(&spool->segments, segment) &&
            disk->sync(disk, segment->file) && segment->start <= synced)
            synced = segment->end;
        else if (segment->size)
            make_pending(spool, segment, synced);
    }
    spool->mark.now.synced = synced;
}

static bool recover_folder(kbn_spool *spool, kbn_error *err) {
    kbn_spool_folder *folder = &spool->folder;
    if (!kbn_spool_take_inventory(spool, err))
        return false;
    extent found;
    if (!measure(spool, &found) || !find_end(spool, &found))
        return kbn_fail_errno(err, "cannot read %s", folder->path);
    folder->disk->remove(folder->disk, folder->handle, KBN_DRAFT_FILE);
    start_segment(spool, &found);
    kbn_spool_segment *oldest = spool->segments.all.items;
    KBN_EACH (segment, spool->segments.all)
        if (!segment->key)
            spool->mark.now.format_1_end = segment->end;
    spool->status.first = KBN_MAX(oldest->start, spool->mark.now.released);
    if (spool->segments.all.count > 1)
        kbn_spool_count_records(spool, kbn_segments_last(&spool->segments) - 1); /* This counts its damage. */
    take_unsynced(spool, found.synced);
    kbn_spool_advance(spool, spool->status.first);
    kbn_spool_recount(spool);
    return true;
}

void kbn_spool_settle(kbn_spool *spool) {
    kbn_spool_folder *folder = &spool->folder;
    if (folder->handle < 0)
        return;
    /* The end that it reports should outlast a power cut, and a new folder's mark takes its block while there
     * is room. A failure shows again at the next sync. */
    bool is_unsynced = spool->mark.now.synced < spool->status.end;
    if ((is_unsynced || !spool->status.end) && kbn_spool_sync(spool, NULL) && is_unsynced)
        kbn_mark_sync(&spool->mark, folder);
    if (spool->retired.count)
        kbn_spool_reclaim_if_due(spool);
}

bool kbn_spool_recover(kbn_spool *spool, kbn_error *err) {
    kbn_spool_folder *folder = &spool->folder;
    if (folder->path && kbn_spool_folder_lock(folder, err))
        return recover_folder(spool, err);
    if (folder->path && !kbn_errno_is_disk_full())
        return false;
    spool->mark.now.key = kbn_spool_key_from(folder->disk->random(folder->disk));
    kbn_segments_add(&spool->segments, 0, spool->mark.now.key);
    return true;
}
