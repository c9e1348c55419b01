/* Rewrites a segment with fewer or shorter records, at the same positions.
 *
 * A compacted segment ends in a skip, so that what was removed is not taken for damage. For the same reason a
 * segment of which nothing stays leaves a stub, which is only a skip. Stubs that are neighbours are joined.
 */
#include <errno.h>
#include <inttypes.h>

#include "reader.h"
#include "rebuild.h"
#include "release.h"

enum { STUB_BYTES = KBN_SEGMENT_HEADER_BYTES + KBN_RECORD_HEADER_BYTES, WRITE_BYTES = 256 << 10 };

/* A draft is built like a segment, and gets its file with its first write. */
static kbn_spool_segment new_draft(const kbn_spool *spool, const kbn_spool_segment *old) {
    return (kbn_spool_segment){
        .start = old->start, .end = old->start, .key = spool->mark.now.key, .file = -1};
}

static void free_draft(kbn_spool_segment *draft) {
    kbn_buffer_free(&draft->pending);
    free(draft->index.items);
}

static void add_skip(kbn_spool_segment *draft, uint64_t end) {
    kbn_segment_append(draft, (kbn_record_header){.position = end, .next = end, .synced = end}, NULL);
}

/* The old segment takes on the draft's content. Its file is the caller's concern. */
static void take_over(kbn_spool *spool, kbn_spool_segment *old, const kbn_spool_segment *draft) {
    old->key = draft->key;
    old->end = draft->end;
    old->size = old->written = old->synced = draft->size;
    old->discarded = 0;
    old->has_file = true;
    kbn_spool_forget_places(spool, old);
}

/* ---- Stubs ---- */

/* It overwrites the file's first sector, which a disk does whole or not at all, and which needs no space. */
static bool make_stub(kbn_spool *spool, kbn_spool_segment *segment, uint64_t end) {
    kbn_spool_folder *folder = &spool->folder;
    kbn_disk *disk = folder->disk;
    KBN_AUTO(free_draft) kbn_spool_segment stub = new_draft(spool, segment);
    add_skip(&stub, end);
    if (!kbn_segments_open(&spool->segments, segment))
        return false;
    size_t old_size = KBN_MIN(segment->size, STUB_BYTES);
    KBN_AUTO_FREE void *old = kbn_memdup(kbn_segments_view(&spool->segments, segment, 0, old_size), old_size);
    if (!kbn_spool_folder_write(folder, segment->file, 0, stub.pending.data, STUB_BYTES) ||
        !disk->sync(disk, segment->file)) {
        int failure = errno;
        disk->write(disk, segment->file, 0, old, old_size);
        errno = failure;
        return false;
    }
    disk->truncate(disk, segment->file, STUB_BYTES);
    take_over(spool, segment, &stub);
    return true;
}

static bool is_stub(kbn_spool *spool, kbn_spool_segment *segment) {
    return segment->synced == STUB_BYTES && segment < kbn_segments_last(&spool->segments) &&
           !segment->pending.size && !kbn_spool_count_records(spool, segment) && !spool->status.read_error;
}

/* The stub takes over the positions of the segment after it. */
static bool absorb_next(kbn_spool *spool, kbn_spool_segment *stub) {
    kbn_spool_folder *folder = &spool->folder;
    kbn_spool_segment *next = stub + 1;
    /* A file that was removed earlier must not come back between two that were joined. */
    if (!kbn_spool_folder_sync(folder) || !make_stub(spool, stub, next->end))
        return false;
    folder->disk->remove(folder->disk, folder->handle, kbn_segment_name_of(next->start).text);
    folder->changes++;
    kbn_segments_remove(&spool->segments, next, 1);
    return true;
}

static bool remove_segment(kbn_spool *spool, kbn_spool_segment *segment) {
    bool follows_stub = segment > spool->segments.all.items && is_stub(spool, segment - 1);
    kbn_spool_segment *stub = follows_stub ? segment - 1 : segment;
    if (!(follows_stub ? absorb_next(spool, stub) : make_stub(spool, stub, stub->end)))
        return false;
    if (is_stub(spool, stub + 1))
        absorb_next(spool, stub);
    return true;
}

/* ---- Drafts ---- */

static bool write_draft(kbn_spool *spool, kbn_spool_segment *draft) {
    if (draft->file < 0 && (draft->file = kbn_spool_folder_create(&spool->folder, KBN_DRAFT_FILE)) < 0)
        return false;
    if (!kbn_spool_folder_write(&spool->folder, draft->file, draft->synced, draft->pending.data,
                                draft->pending.size))
        return false;
    kbn_segment_set_synced(draft, draft->size);
    return true;
}

static bool fill_draft(kbn_spool *spool, kbn_spool_segment *old, kbn_spool_filter *filter, void *context,
                       kbn_spool_segment *draft) {
    KBN_AUTO_BUFFER kept = {0};
    for (kbn_spool_record record = {0}; kbn_spool_read_in(spool, old, record.next, &record);) {
        kbn_buffer_truncate(&kept, 0);
        filter(context, &record, &kept);
        kbn_record_header header = {.position = record.position,
                                    .next = record.next,
                                    .synced = record.position,
                                    .size = (uint32_t)kept.size};
        if (kept.size)
            kbn_segment_append(draft, header, kept.data);
        if (spool->folder.path && draft->pending.size >= WRITE_BYTES && !write_draft(spool, draft))
            return false;
    }
    errno = spool->status.read_error;
    return !errno;
}

/* Once the file has its name it stands. If the folder's sync fails, a crash may bring back the old one. */
static bool replace_file(kbn_spool *spool, kbn_spool_segment *old, kbn_spool_segment *draft) {
    kbn_spool_folder *folder = &spool->folder;
    add_skip(draft, old->end);
    if (!write_draft(spool, draft) ||
        !kbn_spool_folder_adopt_draft(folder, draft->file, kbn_segment_name_of(old->start).text))
        return false;
    kbn_spool_folder_close_file(folder, &old->file);
    old->file = draft->file;
    draft->file = -1;
    take_over(spool, old, draft);
    kbn_spool_folder_sync(folder);
    return true;
}

static bool compact_file(kbn_spool *spool, kbn_spool_segment *old, kbn_spool_filter *filter, void *context) {
    /* An opening must not look for a torn end in a segment that was rewritten. */
    if (spool->mark.on_disk.synced < old->end && !kbn_mark_sync(&spool->mark, &spool->folder))
        return false;
    KBN_AUTO(free_draft) kbn_spool_segment draft = new_draft(spool, old);
    bool done = fill_draft(spool, old, filter, context, &draft);
    if (done && draft.size)
        done = replace_file(spool, old, &draft);
    else if (done && old->has_file)
        done = remove_segment(spool, old);
    if (draft.file >= 0)
        kbn_spool_folder_drop_draft(&spool->folder, &draft.file);
    return done;
}

static void compact_in_memory(kbn_spool *spool, kbn_spool_segment *old, kbn_spool_filter *filter,
                              void *context) {
    kbn_spool_segment draft = new_draft(spool, old);
    fill_draft(spool, old, filter, context, &draft);
    add_skip(&draft, old->end);
    free_draft(old);
    *old = draft;
    kbn_spool_forget_places(spool, old);
    /* Nothing can be lost from memory, so the segment before can answer for these positions by a skip. */
    if (old->size == STUB_BYTES && old > spool->segments.all.items && old[-1].size == STUB_BYTES) {
        kbn_spool_segment *before = old - 1;
        if (kbn_spool_count_records(spool, before))
            return;
        draft = new_draft(spool, before);
        add_skip(&draft, old->end);
        free_draft(before);
        *before = draft;
        kbn_segments_remove(&spool->segments, old, 1);
    }
}

bool kbn_spool_compact(kbn_spool *spool, uint64_t start, kbn_spool_filter *filter, void *context,
                       kbn_error *err) {
    const char *path = spool->folder.path;
    if (path && !kbn_spool_rebuild_if_gone(spool, err))
        return false;
    kbn_spool_segment *old = kbn_segments_find(&spool->segments, start);
    if (old->start != start || old == kbn_segments_last(&spool->segments) ||
        (path && (old->pending.size || old->end > spool->mark.now.synced)))
        return kbn_fail_as(err, KBN_FAULT_UNAVAILABLE,
                           "no segment that is sealed and on disk starts at %" PRIu64, start);
    bool done = true;
    if (path)
        done = compact_file(spool, old, filter, context) || kbn_fail_errno(err, "cannot compact %s", path);
    else
        compact_in_memory(spool, old, filter, context);
    kbn_spool_recount(spool);
    kbn_spool_folder_fill_reserve(&spool->folder);
    return done;
}
