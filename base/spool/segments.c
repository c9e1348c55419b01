#include "segments.h"

#include <assert.h>
#include <errno.h>
#include <string.h>

enum { READ_AHEAD_BYTES = 64 << 10, LARGE_BUFFER_BYTES = 1 << 20, INDEX_STEP_BYTES = 16 << 10 };

/* ---- The list ---- */

kbn_spool_segment *kbn_segments_add(kbn_segments *segments, uint64_t start, uint64_t key) {
    assert(!segments->all.count || kbn_segments_last(segments)->start < start);
    KBN_APPEND(segments->all, (kbn_spool_segment){.start = start, .end = start, .key = key, .file = -1});
    return kbn_segments_last(segments);
}

void kbn_segments_remove(kbn_segments *segments, kbn_spool_segment *from, size_t count) {
    if (!count)
        return;
    for (kbn_spool_segment *segment = from; segment < from + count; segment++) {
        kbn_spool_folder_close_file(segments->folder, &segment->file);
        kbn_buffer_free(&segment->pending);
        free(segment->index.items);
    }
    segments->all.count -= count;
    memmove(from, from + count, (segments->all.count - (size_t)(from - segments->all.items)) * sizeof *from);
    kbn_segments_forget_window(segments);
}

void kbn_segments_free(kbn_segments *segments) {
    kbn_segments_remove(segments, segments->all.items, segments->all.count);
    free(segments->all.items);
    kbn_buffer_free(&segments->window.bytes);
    free(segments->window.checksums.items);
}

kbn_spool_segment *kbn_segments_last(const kbn_segments *segments) {
    assert(segments->all.count > 0);
    return &segments->all.items[segments->all.count - 1];
}

kbn_spool_segment *kbn_segments_find(const kbn_segments *segments, uint64_t position) {
    size_t low = 0, high = segments->all.count;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (segments->all.items[middle].start <= position)
            low = middle;
        else
            high = middle;
    }
    return &segments->all.items[low];
}

kbn_spool_segment *kbn_segments_first_pending(const kbn_segments *segments) {
    kbn_spool_segment *segment = kbn_segments_last(segments);
    while (segment > segments->all.items && (segment[-1].pending.size || !segment[-1].size))
        segment--;
    return segment;
}

/* ---- Files ---- */

/* Closes the least used of the files that can be opened again, if at least `least` of them are open. */
static bool close_one(kbn_segments *segments, size_t least) {
    kbn_spool_segment *oldest = NULL;
    size_t count = 0;
    for (kbn_spool_segment *each = segments->all.items; each < kbn_segments_last(segments); each++) {
        if (each->file < 0 || each->pending.size || each->is_orphan)
            continue;
        count++;
        if (!oldest || each->last_use < oldest->last_use)
            oldest = each;
    }
    if (!oldest || count < least)
        return false;
    kbn_spool_folder_close_file(segments->folder, &oldest->file);
    return true;
}

bool kbn_segments_open(kbn_segments *segments, kbn_spool_segment *segment) {
    const kbn_spool_folder *folder = segments->folder;
    segment->last_use = ++segments->uses;
    if (segment->file >= 0)
        return true;
    kbn_segments_close_surplus(segments);
    do {
        segment->file = folder->disk->open(folder->disk, folder->handle,
                                           kbn_segment_name_of(segment->start).text, KBN_DISK_FILE);
    } while (segment->file < 0 && (errno == EMFILE || errno == ENFILE) && close_one(segments, 1));
    return segment->file >= 0;
}

void kbn_segments_close_surplus(kbn_segments *segments) {
    while (close_one(segments, KBN_MOST_OPEN_SEGMENTS))
        continue;
}

/* A bad sector fails a whole read, so the blocks are then tried one by one. */
static void read_file(kbn_disk *disk, int file, uint64_t offset, char *bytes, size_t size) {
    int64_t got = disk->read(disk, file, offset, bytes, size);
    if (got >= 0) {
        memset(bytes + got, 0, size - (size_t)got);
        return;
    }
    for (size_t done = 0, step; done < size; done += step) {
        step = KBN_MIN(size - done, KBN_BLOCK_BYTES - (offset + done) % KBN_BLOCK_BYTES);
        got = disk->read(disk, file, offset + done, bytes + done, step);
        got = KBN_MAX(got, 0);
        memset(bytes + done + got, 0, step - (size_t)got);
    }
}

void kbn_segments_forget_window(kbn_segments *segments) {
    kbn_read_window *window = &segments->window;
    if (window->bytes.capacity > LARGE_BUFFER_BYTES)
        kbn_buffer_free(&window->bytes);
    kbn_buffer_truncate(&window->bytes, 0);
    window->checksums.count = 0;
}

static void fill_window(kbn_segments *segments, kbn_spool_segment *segment, uint64_t offset, size_t size) {
    kbn_read_window *window = &segments->window;
    size_t from_file = KBN_MIN(KBN_MAX(size, READ_AHEAD_BYTES), segment->synced - offset);
    kbn_segments_forget_window(segments);
    window->segment_start = segment->start;
    window->offset = offset;
    char *bytes = kbn_buffer_reserve(&window->bytes, KBN_MAX(from_file, size));
    if (kbn_segments_open(segments, segment))
        read_file(segments->folder->disk, segment->file, offset, bytes, from_file);
    else
        memset(bytes, 0, from_file);
    kbn_buffer_commit(&window->bytes, from_file);
    if (size > from_file)
        kbn_buffer_add(&window->bytes, segment->pending.data, size - from_file);
}

const uint8_t *kbn_segments_view(kbn_segments *segments, kbn_spool_segment *segment, uint64_t offset,
                                 size_t size) {
    assert(offset <= segment->size && size <= segment->size - offset);
    const kbn_read_window *window = &segments->window;
    if (offset >= segment->synced)
        return (const uint8_t *)kbn_buffer_text(&segment->pending) + (offset - segment->synced);
    if (window->segment_start != segment->start || offset < window->offset ||
        offset + size > window->offset + window->bytes.size)
        fill_window(segments, segment, offset, size);
    return (const uint8_t *)kbn_buffer_text(&window->bytes) + (offset - window->offset);
}

/* ---- Pending bytes ---- */

size_t kbn_segment_append(kbn_spool_segment *segment, kbn_record_header header, const void *bytes) {
    assert(segment->key && segment->end <= header.position);
    uint64_t size_before = segment->size;
    if (!size_before) {
        uint8_t first[KBN_SEGMENT_HEADER_BYTES];
        kbn_segment_header_encode(segment->key, first);
        kbn_buffer_add(&segment->pending, first, sizeof first);
    }
    kbn_record_encode(segment->key, header, bytes, &segment->pending);
    segment->size = segment->synced + segment->pending.size;
    segment->end = header.next;
    kbn_segment_note_place(segment, (kbn_place){.position = segment->end, .offset = segment->size});
    return segment->size - size_before;
}

void kbn_segment_set_synced(kbn_spool_segment *segment, uint64_t size) {
    assert(size <= segment->size);
    if (size <= segment->synced)
        return;
    if (size == segment->size)
        kbn_buffer_free(&segment->pending);
    else
        kbn_buffer_consume(&segment->pending, size - segment->synced);
    segment->synced = size;
    segment->written = KBN_MAX(segment->written, size);
    segment->is_new = false;
}

/* ---- The index ---- */

static size_t count_places_up_to(const kbn_spool_segment *segment, uint64_t position) {
    size_t low = 0, high = segment->index.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (segment->index.items[middle].position <= position)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

kbn_place kbn_segment_place_before(const kbn_spool_segment *segment, uint64_t position) {
    size_t count = count_places_up_to(segment, position);
    if (count)
        return segment->index.items[count - 1];
    uint64_t header_bytes = segment->key ? KBN_SEGMENT_HEADER_BYTES : KBN_FORMAT_1_HEADER_BYTES;
    return (kbn_place){.position = segment->start, .offset = KBN_MIN(header_bytes, segment->size)};
}

void kbn_segment_note_place(kbn_spool_segment *segment, kbn_place place) {
    size_t count = count_places_up_to(segment, place.position);
    if (place.offset >= (count ? segment->index.items[count - 1].offset : 0) + INDEX_STEP_BYTES)
        KBN_INSERT(segment->index, count, place);
}
