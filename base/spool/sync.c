/* Writes pending bytes to their files, and syncs them.
 *
 * After a failed sync, Linux counts the pages as clean although the disk lacks them, so a second sync proves
 * nothing. Bytes therefore stay in memory until one succeeds, and after a failure all are written anew. */
#include <assert.h>
#include <errno.h>

#include "rebuild.h"
#include "release.h"

enum { LIMITED_UNSYNCED_BYTES = 256 << 10, UNLIMITED_UNSYNCED_BYTES = 32 << 20 };

/* A job has its own handles, so that segments can go and the spool can close while it runs. */
struct kbn_spool_sync_job {
    kbn_disk *disk;
    KBN_ARRAY(int) files;
    int folder; /* It is -1 unless names have changed. */
    /* It covers the segments before `last_start`, and `last_size` bytes of the one that starts there. */
    uint64_t end, last_start, last_size;
    uint64_t folder_changes, failed_syncs; /* These are the folder's counts at its beginning. */
    kbn_spool_mark mark;                   /* It is all zeros unless the job syncs the mark. */
    bool has_run, folder_failed;
    int error;
};

/* ---- Writing ---- */

static void distrust_writes(kbn_spool *spool, bool names_too) {
    const kbn_spool_segment *last = kbn_segments_last(&spool->segments);
    for (kbn_spool_segment *segment = kbn_segments_first_pending(&spool->segments); segment <= last;
         segment++) {
        segment->written = segment->synced;
        if (names_too && segment->is_new) {
            kbn_spool_folder_close_file(&spool->folder, &segment->file);
            segment->has_file = false;
        }
    }
}

static bool write_segment(kbn_spool *spool, kbn_spool_segment *segment) {
    if (!segment->has_file) {
        segment->file = kbn_spool_folder_create(&spool->folder, kbn_segment_name_of(segment->start).text);
        if (segment->file < 0)
            return false;
        segment->has_file = segment->is_new = true;
    }
    if (!kbn_segments_open(&spool->segments, segment) ||
        !kbn_spool_folder_write(&spool->folder, segment->file, segment->written,
                                segment->pending.data + (segment->written - segment->synced),
                                segment->size - segment->written))
        return false;
    segment->written = segment->size;
    return true;
}

/* Only a handle that was open during a write is sure to tell of its failure. So where too many are open, a
 * file is synced before it is closed. */
static bool write_and_close(kbn_spool *spool, kbn_spool_segment *segment) {
    kbn_disk *disk = spool->folder.disk;
    bool synced = write_segment(spool, segment) && disk->sync(disk, segment->file);
    kbn_spool_folder_close_file(&spool->folder, &segment->file);
    if (!synced)
        segment->written = segment->synced;
    return synced;
}

static bool write_segments(kbn_spool *spool) {
    const kbn_spool_segment *last = kbn_segments_last(&spool->segments);
    size_t open = 0;
    for (kbn_spool_segment *segment = kbn_segments_first_pending(&spool->segments); segment <= last;
         segment++) {
        bool stays_open = open < KBN_MOST_OPEN_SEGMENTS || segment->file >= 0 || segment == last;
        if (segment->written < segment->size &&
            !(stays_open ? write_segment(spool, segment) : write_and_close(spool, segment)))
            return false;
        open += segment->file >= 0;
    }
    return true;
}

static bool try_to_write(kbn_spool *spool, kbn_error *err) {
    if (!kbn_spool_rebuild_if_gone(spool, err))
        return false;
    kbn_spool_reclaim_if_due(spool);
    return write_segments(spool) || kbn_fail_errno(err, "cannot write to %s", spool->folder.path);
}

static bool write_pending(kbn_spool *spool, kbn_error *err) {
    if (try_to_write(spool, err))
        return true;
    spool->is_failing = true;
    kbn_spool_advance(spool, spool->status.first);
    if (!kbn_spool_can_reclaim(spool))
        return false;
    kbn_spool_reclaim_if_due(spool);
    return try_to_write(spool, err);
}

/* ---- Jobs ---- */

static void free_job(kbn_spool_sync_job *job) {
    int before = errno;
    KBN_EACH (file, job->files)
        job->disk->close(job->disk, *file);
    if (job->folder >= 0)
        job->disk->close(job->disk, job->folder);
    free(job->files.items);
    free(job);
    errno = before;
}

static bool add_file(kbn_spool_sync_job *job, int file) {
    int copy = job->disk->duplicate(job->disk, file);
    if (copy >= 0)
        KBN_APPEND(job->files, copy);
    return copy >= 0;
}

/* The mark goes along with each new segment, which bounds what an opening must look through. */
static bool add_handles(kbn_spool *spool, kbn_spool_sync_job *job) {
    kbn_spool_folder *folder = &spool->folder;
    const kbn_spool_segment *last = kbn_segments_last(&spool->segments);
    for (const kbn_spool_segment *each = kbn_segments_first_pending(&spool->segments); each <= last; each++)
        if (each->pending.size && each->file >= 0 && !add_file(job, each->file))
            return false;
    if (folder->changes > folder->synced_changes || !spool->mark.on_disk.key ||
        kbn_spool_can_reclaim(spool) || spool->mark.on_disk.released < spool->segments.all.items->start) {
        if (!kbn_mark_write(&spool->mark, folder) || !add_file(job, spool->mark.file))
            return false;
        job->mark = spool->mark.now;
    }
    job->folder_changes = folder->changes;
    job->failed_syncs = folder->failed_syncs;
    /* A duplicate of the folder's handle would keep the lock after the spool has closed. */
    return folder->changes == folder->synced_changes ||
           (job->folder = job->disk->open(job->disk, folder->handle, ".", KBN_DISK_FOLDER)) >= 0;
}

static kbn_spool_sync_job *new_job(kbn_spool *spool, kbn_error *err) {
    if (spool->folder.path && !write_pending(spool, err))
        return NULL;
    const kbn_spool_segment *last = kbn_segments_last(&spool->segments);
    kbn_spool_sync_job *job = kbn_alloc(1, sizeof *job);
    *job = (kbn_spool_sync_job){.disk = spool->folder.disk,
                                .folder = -1,
                                .end = spool->status.end,
                                .last_start = last->start,
                                .last_size = last->size};
    if (!spool->folder.path || add_handles(spool, job))
        return job;
    kbn_error_set_errno(err, "cannot write to %s", spool->folder.path);
    spool->is_failing = true;
    free_job(job);
    return NULL;
}

void kbn_spool_run_sync(kbn_spool_sync_job *job) {
    job->has_run = true;
    KBN_EACH (file, job->files) {
        if (!job->disk->sync(job->disk, *file)) {
            job->error = errno;
            return;
        }
    }
    job->folder_failed = job->folder >= 0 && !job->disk->sync(job->disk, job->folder);
    job->error = job->folder_failed ? errno : 0;
}

static void take_success(kbn_spool *spool, const kbn_spool_sync_job *job) {
    const kbn_spool_segment *last = kbn_segments_last(&spool->segments);
    bool has_new_files = job->folder >= 0;
    for (kbn_spool_segment *each = kbn_segments_first_pending(&spool->segments); each <= last; each++)
        if (each->start <= job->last_start && each->pending.size)
            kbn_segment_set_synced(each, each->start < job->last_start ? each->size : job->last_size);
    spool->folder.synced_changes = KBN_MAX(spool->folder.synced_changes, job->folder_changes);
    if (job->mark.key && job->mark.released >= spool->mark.on_disk.released)
        spool->mark.on_disk = job->mark;
    if (job->end > spool->mark.now.synced) {
        spool->mark.now.synced = job->end;
        kbn_mark_write(&spool->mark, &spool->folder);
    }
    spool->is_failing = false;
    if (has_new_files)
        kbn_segments_close_surplus(&spool->segments);
    kbn_spool_reclaim(spool);
    kbn_spool_reclaim_if_due(spool);
}

static bool finish_job(kbn_spool *spool, kbn_spool_sync_job *job, kbn_error *err) {
    int error = job->has_run ? job->error : ECANCELED;
    bool on_disk = spool && spool->folder.path;
    if (on_disk && !error && spool->folder.failed_syncs != job->failed_syncs)
        error = EIO;
    if (on_disk && error) {
        spool->folder.failed_syncs++;
        distrust_writes(spool, job->folder_failed);
        spool->is_failing = true;
    } else if (on_disk) {
        take_success(spool, job);
    }
    free_job(job);
    errno = error;
    return !error || kbn_fail_errno(err, "cannot sync %s", on_disk ? spool->folder.path : "a spool");
}

kbn_spool_sync_job *kbn_spool_begin_sync(kbn_spool *spool, kbn_error *err) {
    assert(!spool->has_job);
    kbn_spool_sync_job *job = new_job(spool, err);
    spool->has_job = job != NULL;
    return job;
}

bool kbn_spool_end_sync(kbn_spool *spool, kbn_spool_sync_job *job, kbn_error *err) {
    if (spool) {
        assert(spool->has_job);
        spool->has_job = false;
    }
    return finish_job(spool, job, err);
}

/* ---- Waiting ---- */

/* A failure is told only once for all duplicates of a handle, and an open job may have been the one to hear.
 */
static bool part_from_job(kbn_spool *spool, kbn_error *err) {
    if (!kbn_spool_rebuild_if_gone(spool, err))
        return false;
    distrust_writes(spool, false);
    const kbn_spool_segment *last = kbn_segments_last(&spool->segments);
    for (kbn_spool_segment *segment = kbn_segments_first_pending(&spool->segments); segment <= last;
         segment++)
        if (segment->pending.size)
            kbn_spool_folder_close_file(&spool->folder, &segment->file);
    return true;
}

bool kbn_spool_sync(kbn_spool *spool, kbn_error *err) {
    if (spool->has_job && spool->folder.path && !part_from_job(spool, err))
        return false;
    kbn_spool_sync_job *job = new_job(spool, err);
    if (!job)
        return false;
    kbn_spool_run_sync(job);
    return finish_job(spool, job, err);
}

bool kbn_spool_flush(kbn_spool *spool, kbn_error *err) {
    if (!spool->status.pending_bytes)
        return true;
    const kbn_spool_segment *last = kbn_segments_last(&spool->segments);
    uint64_t flushed = 0;
    for (const kbn_spool_segment *each = kbn_segments_first_pending(&spool->segments); each <= last; each++)
        flushed += each->written - each->synced;
    uint64_t most = kbn_spool_is_limited(spool) ? LIMITED_UNSYNCED_BYTES : UNLIMITED_UNSYNCED_BYTES;
    /* Only a sync shows that a disk that has failed is well again. */
    if (!spool->has_job && (flushed >= most || (spool->is_failing && kbn_spool_is_limited(spool))))
        return kbn_spool_sync(spool, err);
    return flushed == spool->status.pending_bytes || write_pending(spool, err);
}
