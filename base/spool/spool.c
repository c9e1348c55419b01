/* A spool's life, its settings, and appending. */
#include <assert.h>
#include <errno.h>
#include <inttypes.h>

#include "kbn/base/binary.h"
#include "reader.h"
#include "recovery.h"
#include "release.h"

enum { DEFAULT_SEGMENT_BYTES = 8 << 20, COPY_SYNC_BYTES = 1 << 20 };

static const char *describe_location(const kbn_spool *spool) {
    return spool->folder.path ? spool->folder.path : "memory";
}

static void free_spool(kbn_spool *spool) {
    kbn_segments_free(&spool->segments);
    kbn_spool_folder_close_file(&spool->folder, &spool->mark.file);
    kbn_spool_folder_close_file(&spool->folder, &spool->folder.handle);
    free(spool->folder.path);
    free(spool->damage.items);
    free(spool->retired.items);
    free(spool);
}

static kbn_spool *open_unsettled(kbn_disk *disk, const char *folder, uint64_t limit_bytes, kbn_error *err) {
    kbn_spool *spool = kbn_alloc(1, sizeof *spool);
    *spool = (kbn_spool){.folder = {.disk = disk, .path = kbn_strdup(folder), .handle = -1},
                         .segments.folder = &spool->folder,
                         .mark.file = -1,
                         .segment_bytes = DEFAULT_SEGMENT_BYTES};
    kbn_spool_set_limit(spool, limit_bytes);
    if (kbn_spool_recover(spool, err))
        return spool;
    free_spool(spool);
    return NULL;
}

kbn_spool *kbn_spool_open_on(kbn_disk *disk, const char *folder, uint64_t limit_bytes, kbn_error *err) {
    kbn_spool *spool = open_unsettled(disk, folder, limit_bytes, err);
    if (spool)
        kbn_spool_settle(spool);
    return spool;
}

kbn_spool *kbn_spool_open_known(const char *folder, uint64_t version, kbn_error *err) {
    kbn_spool *spool = open_unsettled(kbn_system_disk(), folder, 0, err);
    if (spool && !kbn_spool_check_version(spool, version, err)) {
        free_spool(spool);
        return NULL;
    }
    if (spool)
        kbn_spool_settle(spool);
    return spool;
}

kbn_spool *kbn_spool_open(const char *folder, uint64_t limit_bytes, kbn_error *err) {
    return kbn_spool_open_on(kbn_system_disk(), folder, limit_bytes, err);
}

void kbn_spool_close(kbn_spool *spool) {
    if (!spool)
        return;
    kbn_spool_flush(spool, NULL);
    free_spool(spool);
}

void kbn_spool_remove(kbn_spool *spool) {
    kbn_spool_folder_delete(&spool->folder);
    free_spool(spool);
}

void kbn_spool_set_limit(kbn_spool *spool, uint64_t limit_bytes) {
    spool->limit_bytes = KBN_MAX(limit_bytes, KBN_LEAST_SPOOL_BYTES);
}

void kbn_spool_set_segment_bytes(kbn_spool *spool, uint64_t bytes) {
    spool->segment_bytes = bytes;
}

void kbn_spool_show_damaged(kbn_spool *spool) {
    spool->shows_damaged = true;
}

void kbn_spool_set_reserve(kbn_spool *spool, uint64_t bytes) {
    spool->folder.reserve_bytes = bytes;
    kbn_spool_folder_fill_reserve(&spool->folder);
}

kbn_spool_status kbn_spool_status_of(const kbn_spool *spool) {
    return spool->status;
}

uint64_t kbn_spool_segment_start(const kbn_spool *spool, uint64_t position) {
    return kbn_segments_find(&spool->segments, position)->start;
}

/* Drops the oldest segments until `size` more bytes fit, and counts their unreleased records as lost. */
static void make_room(kbn_spool *spool, size_t size) {
    while (spool->segments.all.count > 1 &&
           spool->status.stored_bytes - spool->retired_bytes + size > spool->limit_bytes) {
        kbn_spool_segment *oldest = spool->segments.all.items;
        spool->status.overflowed += kbn_spool_count_records(spool, oldest);
        kbn_spool_advance(spool, oldest->end);
    }
}

static bool may_append(const kbn_spool *spool, size_t size, kbn_error *err) {
    if (size > KBN_MIN(spool->limit_bytes / 2, INT32_MAX))
        return kbn_fail_as(err, KBN_FAULT_TOO_LARGE,
                           "a record of %zu bytes is too large for a log of %" PRIu64, size,
                           spool->limit_bytes);
    if (kbn_spool_is_limited(spool) && spool->is_failing &&
        spool->status.pending_bytes >= KBN_MOST_PENDING_BYTES)
        return kbn_fail_as(
            err, KBN_FAULT_UNAVAILABLE,
            "%s cannot be written, and the %d MiB that may wait in memory are used up; free or "
            "mend its disk",
            describe_location(spool), KBN_MOST_PENDING_BYTES >> 20);
    return true;
}

bool kbn_spool_append(kbn_spool *spool, const void *bytes, size_t size, kbn_error *err) {
    if (!may_append(spool, size, err))
        return false;
    size_t stored_size = KBN_RECORD_HEADER_BYTES + size;
    if (kbn_segments_last(&spool->segments)->size + stored_size > kbn_spool_segment_bytes(spool))
        kbn_spool_seal(spool);
    make_room(spool, KBN_SEGMENT_HEADER_BYTES + stored_size);
    kbn_record_header header = {.position = spool->status.end,
                                .next = spool->status.end + KBN_FORMAT_1_HEADER_BYTES + size,
                                .synced = spool->mark.now.synced,
                                .size = (uint32_t)size};
    size_t added = kbn_segment_append(kbn_segments_last(&spool->segments), header, bytes);
    spool->status.end = header.next;
    spool->status.stored_bytes += added;
    spool->status.pending_bytes += spool->folder.path ? added : 0;
    return true;
}

/* No release of KBN appends after the records of a later release, so it is enough to read the last segment
 * that has records. */
bool kbn_spool_check_version(kbn_spool *spool, uint64_t version, kbn_error *err) {
    kbn_spool_record record = {0};
    for (size_t i = spool->segments.all.count; i-- && !record.next;) {
        while (kbn_spool_read_in(spool, &spool->segments.all.items[i], record.next, &record)) {
            kbn_cursor in = kbn_cursor_over(record.bytes, record.size);
            if (!record.is_damaged && kbn_get_uint(&in) > version)
                return kbn_fail(err, "%s was written by a newer release; run that, or remove the folder",
                                describe_location(spool));
        }
    }
    return true;
}

bool kbn_spool_copy(kbn_spool *spool, kbn_spool *from, kbn_error *err) {
    for (kbn_spool_record record = {0}; kbn_spool_read(from, record.next, &record);)
        if (!kbn_spool_append(spool, record.bytes, record.size, err) ||
            (spool->status.pending_bytes >= COPY_SYNC_BYTES && !kbn_spool_sync(spool, err)))
            return false;
    errno = from->status.read_error;
    return errno ? kbn_fail_errno(err, "cannot read %s", describe_location(from))
                 : kbn_spool_sync(spool, err);
}
