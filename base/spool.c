/* A segment is named for the position of its first record, and starts with `magic`. A record is its size and
 * a CRC-32, four bytes each with the lowest first, and then its bytes. The CRC covers the record's position
 * too, so neither zeros nor a stale block can pass for a record. The file "released" is one record at
 * position 0. */
#include "kbn/base/spool.h"

#include <assert.h>
#include <dirent.h>
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "kbn/base/binary.h"
#include "kbn/base/file.h"

static const char magic[8] = {'K', 'B', 'N', 'L', 'O', 'G', 0, 1}; /* The last two bytes are the version. */
enum { NAME_BYTES = 6, SEGMENTS = 16, MOST_SEGMENT_BYTES = 64 << 20, CHUNK_BYTES = 256 << 10 };

typedef struct {
    uint32_t size, checksum;
} record_header;

typedef struct {
    uint64_t start, end; /* The segment holds the positions from `start` up to, but not including, `end`. */
    int descriptor;
} segment;

struct kbn_spool {
    char *path; /* It is NULL for a spool in memory. */
    int folder, released_file;
    uint64_t limit_bytes;
    kbn_spool_status status;
    KBN_ARRAY(segment) segments; /* There is at least one, and the oldest is first. */
    kbn_buffer unwritten; /* These are the last bytes of the last segment, which its file lacks so far. */
    kbn_buffer chunk;     /* These bytes were read ahead, from the position `chunk_start` on. */
    uint64_t chunk_start;
};

static record_header header_of(uint64_t position, const void *bytes, size_t size) {
    uint64_t seed[] = {htole64(position), htole64(size)};
    uLong checksum = crc32_z(0, (const Bytef *)seed, sizeof seed);
    return (record_header){.size = htole32((uint32_t)size),
                           .checksum = htole32((uint32_t)(size ? crc32_z(checksum, bytes, size) : checksum))};
}

typedef struct {
    char text[24];
} segment_name;

static segment_name name_of(uint64_t start) {
    segment_name name;
    snprintf(name.text, sizeof name.text, "%016" PRIx64 ".log", start);
    return name;
}

static const char *describe_location(const kbn_spool *spool) {
    return spool->path ? spool->path : "memory";
}

static segment *last_segment(const kbn_spool *spool) {
    return &spool->segments.items[spool->segments.count - 1];
}

static off_t offset_in(const segment *file, uint64_t position) {
    return (off_t)(sizeof magic + position - file->start);
}

/* These invariants hold between calls, whatever was found on disk. They are cheap to check for each record.
 */
static void assert_positions(const kbn_spool *spool) {
    assert(spool->segments.count > 0);
    const segment *last = last_segment(spool);
    assert(spool->segments.items->start <= spool->status.first);
    assert(spool->status.first <= spool->status.end);
    assert(last->start <= last->end && last->end == spool->status.end);
    assert(spool->unwritten.size <= last->end - last->start);
}

/* Segments never overlap, so no position is used twice. Damage may leave a gap between two of them. */
static void assert_segments(const kbn_spool *spool) {
    assert_positions(spool);
    for (size_t i = 1; i < spool->segments.count; i++) {
        const segment *earlier = &spool->segments.items[i - 1], *later = &spool->segments.items[i];
        assert(earlier->start < later->start);
        assert(earlier->start <= earlier->end && earlier->end <= later->start);
    }
}

/* Returns `size` bytes from `position` on, or NULL if the segment does not have them all. */
static const uint8_t *read_bytes(kbn_spool *spool, const segment *file, uint64_t position, size_t size) {
    assert(file->start <= position && position <= file->end);
    uint64_t written_end = file->end - (file == last_segment(spool) ? spool->unwritten.size : 0);
    if (size > file->end - position)
        return NULL;
    if (position >= written_end)
        return (const uint8_t *)kbn_buffer_text(&spool->unwritten) + (position - written_end);
    if (position < spool->chunk_start || position + size > spool->chunk_start + spool->chunk.size) {
        size_t wanted = KBN_MIN(KBN_MAX(size, CHUNK_BYTES), written_end - position);
        kbn_buffer_truncate(&spool->chunk, 0);
        ssize_t got = pread(file->descriptor, kbn_buffer_reserve(&spool->chunk, wanted), wanted,
                            offset_in(file, position));
        kbn_buffer_commit(&spool->chunk, (size_t)KBN_MAX(got, 0));
        spool->chunk_start = position;
        if (spool->chunk.size < size)
            return NULL;
    }
    return (const uint8_t *)spool->chunk.data + (position - spool->chunk_start);
}

static bool read_record(kbn_spool *spool, const segment *file, uint64_t position, kbn_spool_record *record) {
    record_header stored;
    const uint8_t *bytes = read_bytes(spool, file, position, sizeof stored);
    if (!bytes)
        return false;
    memcpy(&stored, bytes, sizeof stored);
    size_t size = le32toh(stored.size);
    if (!(bytes = read_bytes(spool, file, position, sizeof stored + size)))
        return false;
    *record = (kbn_spool_record){.position = position,
                                 .next = position + sizeof stored + size,
                                 .bytes = bytes + sizeof stored,
                                 .size = size};
    return header_of(position, record->bytes, size).checksum == stored.checksum;
}

/* Returns where the valid records from `position` on end, and adds their number to `*count`. */
static uint64_t scan(kbn_spool *spool, const segment *file, uint64_t position, uint64_t *count) {
    for (kbn_spool_record record; position < file->end && read_record(spool, file, position, &record);
         ++*count)
        position = record.next;
    return position;
}

bool kbn_spool_read(kbn_spool *spool, uint64_t position, kbn_spool_record *record) {
    position = KBN_MAX(position, spool->status.first);
    KBN_EACH (file, spool->segments) {
        position = KBN_MAX(position, file->start);
        if (position < file->end && read_record(spool, file, position, record))
            return true;
        if (position < file->end)
            spool->status.damaged_bytes += file->end - position;
    }
    return false;
}

bool kbn_spool_flush(kbn_spool *spool, kbn_error *err) {
    const segment *file = last_segment(spool);
    if (!spool->unwritten.size)
        return true;
    if (lseek(file->descriptor, offset_in(file, file->end - spool->unwritten.size), SEEK_SET) < 0 ||
        !kbn_write_all(file->descriptor, spool->unwritten.data, spool->unwritten.size))
        return kbn_fail_errno(err, "cannot write to %s", describe_location(spool));
    kbn_buffer_truncate(&spool->unwritten, 0);
    return true;
}

bool kbn_spool_sync(kbn_spool *spool, kbn_error *err) {
    return kbn_spool_flush(spool, err) && (fdatasync(last_segment(spool)->descriptor) == 0 ||
                                           kbn_fail_errno(err, "cannot sync %s", describe_location(spool)));
}

int kbn_spool_begin_sync(kbn_spool *spool, kbn_error *err) {
    if (!kbn_spool_flush(spool, err))
        return -1;
    int descriptor = fcntl(last_segment(spool)->descriptor, F_DUPFD_CLOEXEC, 0);
    if (descriptor < 0)
        kbn_error_set_errno(err, "cannot sync %s", describe_location(spool));
    return descriptor;
}

static bool add_segment(kbn_spool *spool, kbn_error *err) {
    /* Bytes that wait to be written belong to the segment that is the last one now. */
    assert(spool->unwritten.size == 0);
    uint64_t start = spool->status.end;
    int descriptor = spool->path ? openat(spool->folder, name_of(start).text,
                                          O_RDWR | O_NOFOLLOW | O_CREAT | O_TRUNC | O_CLOEXEC, 0600)
                                 : memfd_create("spool", MFD_CLOEXEC);
    if (descriptor >= 0 && kbn_write_all(descriptor, magic, sizeof magic) &&
        (!spool->path || fsync(spool->folder) == 0)) {
        KBN_APPEND(spool->segments, (segment){.start = start, .end = start, .descriptor = descriptor});
        assert_segments(spool);
        return true;
    }
    kbn_error_set_errno(err, "cannot write to %s", describe_location(spool));
    if (descriptor >= 0)
        close(descriptor);
    return false;
}

static void remove_oldest_segment(kbn_spool *spool) {
    assert(spool->segments.count > 1);
    segment *oldest = spool->segments.items;
    close(oldest->descriptor);
    if (spool->path)
        unlinkat(spool->folder, name_of(oldest->start).text, 0);
    memmove(oldest, oldest + 1, --spool->segments.count * sizeof *oldest);
    spool->status.first = KBN_MAX(spool->status.first, oldest->start);
}

/* Drops the oldest segments until `size` more bytes fit, and counts their unreleased records as lost. */
static void make_room(kbn_spool *spool, size_t size) {
    while (spool->segments.count > 1 &&
           spool->status.end + size + spool->segments.count * sizeof magic - spool->segments.items->start >
               spool->limit_bytes) {
        scan(spool, spool->segments.items, spool->status.first, &spool->status.overflowed);
        remove_oldest_segment(spool);
    }
}

bool kbn_spool_append(kbn_spool *spool, const void *bytes, size_t size, kbn_error *err) {
    if (size > KBN_MIN(spool->limit_bytes / 2, INT32_MAX))
        return kbn_fail_as(err, KBN_FAULT_TOO_LARGE,
                           "a record of %zu bytes is too large for a log of %" PRIu64, size,
                           spool->limit_bytes);
    size_t stored_size = sizeof(record_header) + size;
    uint64_t used = spool->status.end - last_segment(spool)->start;
    /* A segment is synced before the next one starts, so a crash can tear only the last segment. */
    if (used && used + stored_size > KBN_MIN(spool->limit_bytes / SEGMENTS, MOST_SEGMENT_BYTES) &&
        !(kbn_spool_sync(spool, err) && add_segment(spool, err)))
        return false;
    if (spool->unwritten.size >= CHUNK_BYTES && !kbn_spool_flush(spool, err))
        return false;
    make_room(spool, stored_size);
    record_header header = header_of(spool->status.end, bytes, size);
    kbn_buffer_add(&spool->unwritten, &header, sizeof header);
    kbn_buffer_add(&spool->unwritten, bytes, size);
    spool->status.end += stored_size;
    last_segment(spool)->end = spool->status.end;
    assert_positions(spool);
    return true;
}

typedef struct {
    record_header header;
    uint64_t position;
} release_mark;

static release_mark mark_of(uint64_t position) {
    uint64_t stored = htole64(position);
    return (release_mark){.header = header_of(0, &stored, sizeof stored), .position = stored};
}

void kbn_spool_release(kbn_spool *spool, uint64_t position) {
    position = KBN_MIN(position, spool->status.end);
    if (position <= spool->status.first)
        return;
    spool->status.first = position;
    release_mark mark = mark_of(position);
    /* A failure to write the mark loses nothing: the released records are read again after a restart. */
    __attribute__((unused)) ssize_t written =
        spool->path ? pwrite(spool->released_file, &mark, sizeof mark, 0) : 0;
    while (spool->segments.count > 1 && spool->segments.items->end <= position)
        remove_oldest_segment(spool);
    assert_positions(spool);
}

static bool load_segment(kbn_spool *spool, const char *name, kbn_error *err) {
    uint64_t start = strtoull(name, NULL, 16);
    if (strcmp(name, name_of(start).text) != 0 || start > INT64_MAX)
        return true;
    int descriptor = openat(spool->folder, name, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    if (descriptor < 0)
        return kbn_fail_errno(err, "cannot open %s/%s", spool->path, name);
    off_t size = lseek(descriptor, 0, SEEK_END) - (off_t)sizeof magic;
    KBN_APPEND(
        spool->segments,
        (segment){.start = start, .end = start + (uint64_t)KBN_MAX(size, 0), .descriptor = descriptor});
    char found[sizeof magic] = {0};
    if (pread(descriptor, found, sizeof found, 0) < 0)
        return kbn_fail_errno(err, "cannot read %s/%s", spool->path, name);
    if (memcmp(found, magic, sizeof magic) == 0)
        return true;
    if (size >= 0 && memcmp(found, magic, NAME_BYTES) == 0)
        return kbn_fail(err, "%s/%s was written by a newer release; run that, or remove the folder",
                        spool->path, name);
    return pwrite(descriptor, magic, sizeof magic, 0) == sizeof magic ||
           kbn_fail_errno(err, "cannot write to %s", spool->path);
}

static int by_start(const void *a, const void *b) {
    return KBN_ORDER(((const segment *)a)->start, ((const segment *)b)->start);
}

static bool load_segments(kbn_spool *spool, kbn_error *err) {
    DIR *listing = opendir(spool->path);
    if (!listing)
        return kbn_fail_errno(err, "cannot read %s", spool->path);
    bool loaded = true;
    for (const struct dirent *entry; loaded && (entry = readdir(listing));)
        loaded = load_segment(spool, entry->d_name, err);
    closedir(listing);
    KBN_SORT(spool->segments, by_start);
    for (size_t i = 1; i < spool->segments.count; i++)
        spool->segments.items[i - 1].end =
            KBN_MIN(spool->segments.items[i - 1].end, spool->segments.items[i].start);
    return loaded;
}

/* Cuts off the incomplete record that a crash may have left at the end of the last segment. */
static bool cut_torn_tail(kbn_spool *spool, kbn_error *err) {
    segment *last = last_segment(spool);
    spool->status.first = spool->segments.items->start;
    spool->status.end = scan(spool, last, last->start, &(uint64_t){0});
    spool->status.damaged_bytes = last->end - spool->status.end;
    last->end = spool->status.end;
    kbn_buffer_truncate(&spool->chunk, 0);
    return ftruncate(last->descriptor, offset_in(last, last->end)) == 0 ||
           kbn_fail_errno(err, "cannot write to %s", spool->path);
}

static bool recover(kbn_spool *spool, kbn_error *err) {
    if (!kbn_folder_make(spool->path, err) || (spool->folder = kbn_folder_lock(spool->path, err)) < 0 ||
        !load_segments(spool, err) ||
        !(spool->segments.count ? cut_torn_tail(spool, err) : add_segment(spool, err)))
        return false;
    if ((spool->released_file =
             openat(spool->folder, "released", O_RDWR | O_NOFOLLOW | O_CREAT | O_CLOEXEC, 0600)) < 0)
        return kbn_fail_errno(err, "cannot write to %s", spool->path);
    release_mark mark;
    if (read(spool->released_file, &mark, sizeof mark) != sizeof mark ||
        mark_of(le64toh(mark.position)).header.checksum != mark.header.checksum)
        return true;
    /* Released records that never reached the disk must not lend their positions to new ones. */
    uint64_t released = le64toh(mark.position);
    if (released > spool->status.end) {
        spool->status.end = released;
        if (!add_segment(spool, err))
            return false;
    }
    kbn_spool_release(spool, released);
    return true;
}

kbn_spool *kbn_spool_open(const char *folder, uint64_t limit_bytes, kbn_error *err) {
    kbn_spool *spool = kbn_alloc(1, sizeof *spool);
    *spool = (kbn_spool){.path = kbn_strdup(folder), .folder = -1, .released_file = -1};
    kbn_spool_set_limit(spool, limit_bytes);
    bool opened = folder ? recover(spool, err) : add_segment(spool, err);
    if (!opened) {
        kbn_spool_close(spool);
        return NULL;
    }
    assert_segments(spool);
    return spool;
}

void kbn_spool_close(kbn_spool *spool) {
    if (!spool)
        return;
    if (spool->segments.count)
        kbn_spool_flush(spool, NULL);
    KBN_EACH (file, spool->segments)
        close(file->descriptor);
    if (spool->released_file >= 0)
        close(spool->released_file);
    if (spool->folder >= 0)
        close(spool->folder);
    kbn_buffer_free(&spool->unwritten);
    kbn_buffer_free(&spool->chunk);
    free(spool->segments.items);
    free(spool->path);
    free(spool);
}

void kbn_spool_set_limit(kbn_spool *spool, uint64_t limit_bytes) {
    spool->limit_bytes = KBN_MAX(limit_bytes, KBN_LEAST_SPOOL_BYTES);
}

kbn_spool_status kbn_spool_status_of(const kbn_spool *spool) {
    return spool->status;
}

void kbn_spool_remove(kbn_spool *spool) {
    KBN_AUTO_FREE char *path = kbn_strdup(spool->path);
    kbn_spool_close(spool);
    DIR *listing = path ? opendir(path) : NULL;
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));)
        unlinkat(dirfd(listing), entry->d_name, 0);
    closedir(listing);
    rmdir(path);
}

/* No release of KBN appends after the records of a later release, so it is enough to read the last segment
 * that has records. */
bool kbn_spool_check_version(kbn_spool *spool, uint64_t version, kbn_error *err) {
    const segment *file = last_segment(spool);
    while (file > spool->segments.items && file->start == file->end)
        file--;
    kbn_spool_record record = {.next = KBN_MAX(file->start, spool->status.first)};
    while (record.next < file->end && read_record(spool, file, record.next, &record)) {
        kbn_cursor in = kbn_cursor_over(record.bytes, record.size);
        if (kbn_get_uint(&in) > version)
            return kbn_fail(err, "%s was written by a newer release; run that, or remove the folder",
                            describe_location(spool));
    }
    return true;
}

bool kbn_spool_copy(kbn_spool *spool, kbn_spool *from, kbn_error *err) {
    for (kbn_spool_record record = {0}; kbn_spool_read(from, record.next, &record);)
        if (!kbn_spool_append(spool, record.bytes, record.size, err))
            return false;
    return kbn_spool_sync(spool, err);
}
