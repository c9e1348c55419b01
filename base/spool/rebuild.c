#include "rebuild.h"

#include <errno.h>

#include "reader.h"
#include "release.h"

enum { COPY_BYTES = 64 << 10 };

static void begin_rebuilding(kbn_spool *spool) {
    spool->status.rebuilds += !spool->is_rebuilding;
    spool->is_rebuilding = true;
}

static bool is_retired(const kbn_spool *spool, uint64_t start) {
    KBN_EACH (retired, spool->retired)
        if (retired->start == start)
            return true;
    return false;
}

/* A segment that is not ours, as from a backup, would be taken for a part of the log at the next opening. */
static void note_name(kbn_spool *spool, const char *name, bool *is_listed) {
    uint64_t start;
    if (!kbn_segment_name_parse(name, &start))
        return;
    const kbn_spool_segment *segment = kbn_segments_find(&spool->segments, start);
    if (segment->start == start)
        is_listed[segment - spool->segments.all.items] = true;
    else if (!is_retired(spool, start))
        kbn_spool_folder_keep_file(&spool->folder, name);
}

static bool has_lost_file(const kbn_spool *spool, const kbn_spool_segment *segment, bool is_listed) {
    const kbn_spool_folder *folder = &spool->folder;
    if (!segment->has_file || !is_listed)
        return segment->has_file;
    return segment->file >= 0 && folder->disk->is_gone(folder->disk, segment->file, folder->handle,
                                                       kbn_segment_name_of(segment->start).text);
}

static bool find_losses(kbn_spool *spool) {
    kbn_spool_folder *folder = &spool->folder;
    kbn_disk *disk = folder->disk;
    KBN_AUTO(kbn_strings_free) kbn_strings names = {0};
    if (!disk->list(disk, folder->handle, &names))
        return false;
    KBN_AUTO_FREE bool *is_listed = kbn_alloc(spool->segments.all.count, sizeof *is_listed);
    KBN_EACH (name, names)
        note_name(spool, *name, is_listed);
    KBN_EACH (segment, spool->segments.all) {
        if (has_lost_file(spool, segment, is_listed[segment - spool->segments.all.items])) {
            segment->is_orphan = true;
            begin_rebuilding(spool);
        }
    }
    if (spool->mark.file >= 0 && disk->is_gone(disk, spool->mark.file, folder->handle, KBN_MARK_FILE)) {
        kbn_spool_folder_close_file(folder, &spool->mark.file);
        spool->mark.on_disk = (kbn_spool_mark){0};
        begin_rebuilding(spool);
    }
    if (!kbn_strings_has(&names, KBN_RESERVE_FILE))
        folder->held_bytes = 0;
    return true;
}

/* Blocks that were given back are not written, so they take no space in the copy either. */
static bool copy_synced_bytes(kbn_spool *spool, kbn_spool_segment *segment, int draft) {
    for (uint64_t offset = 0, size; offset < segment->synced; offset += size) {
        size = KBN_MIN(offset ? COPY_BYTES : KBN_BLOCK_BYTES, segment->synced - offset);
        const uint8_t *bytes = kbn_segments_view(&spool->segments, segment, offset, size);
        if (!kbn_spool_folder_write(&spool->folder, draft, offset, bytes, size))
            return false;
        offset += offset ? 0 : segment->discarded;
    }
    return spool->folder.disk->truncate(spool->folder.disk, draft, segment->synced);
}

static bool write_anew(kbn_spool *spool, kbn_spool_segment *segment) {
    kbn_spool_folder *folder = &spool->folder;
    int draft = kbn_spool_folder_create(folder, KBN_DRAFT_FILE);
    if (draft < 0 || !copy_synced_bytes(spool, segment, draft) ||
        !kbn_spool_folder_adopt_draft(folder, draft, kbn_segment_name_of(segment->start).text)) {
        kbn_spool_folder_drop_draft(folder, &draft);
        return false;
    }
    kbn_spool_folder_close_file(folder, &segment->file);
    segment->file = draft;
    return true;
}

static bool restore(kbn_spool *spool, kbn_spool_segment *segment) {
    if (segment->synced && (segment->file >= 0 || segment->pending.size)) {
        if (!write_anew(spool, segment))
            return false;
    } else {
        kbn_spool_folder_close_file(&spool->folder, &segment->file);
        segment->has_file = false;
        segment->size = segment->pending.size;
        segment->synced = segment->discarded = 0;
        kbn_spool_forget_places(spool, segment);
        kbn_spool_count_records(spool, segment); /* This counts what is lost. */
    }
    segment->written = segment->synced;
    segment->is_orphan = false;
    return true;
}

static bool restore_all(kbn_spool *spool) {
    bool restored = true;
    KBN_EACH (segment, spool->segments.all)
        restored = restored && (!segment->is_orphan || restore(spool, segment));
    kbn_spool_recount(spool);
    return restored && kbn_mark_sync(&spool->mark, &spool->folder) && kbn_spool_folder_sync(&spool->folder);
}

bool kbn_spool_rebuild_if_gone(kbn_spool *spool, kbn_error *err) {
    kbn_spool_folder *folder = &spool->folder;
    kbn_disk *disk = folder->disk;
    if (folder->handle < 0 || disk->is_gone(disk, folder->handle, -1, folder->path)) {
        if (folder->handle >= 0)
            begin_rebuilding(spool);
        if (!kbn_spool_folder_lock(folder, err))
            return false;
        spool->checked_stamp = 0;
    }
    uint64_t stamp = disk->change_stamp(disk, folder->handle);
    if ((!stamp || stamp != spool->checked_stamp) && !find_losses(spool))
        return kbn_fail_errno(err, "cannot read %s", folder->path);
    spool->checked_stamp = stamp;
    if (spool->is_rebuilding && !restore_all(spool))
        return kbn_fail_errno(err, "files in %s were deleted, and cannot be written anew", folder->path);
    spool->is_rebuilding = false;
    return true;
}
