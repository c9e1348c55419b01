#include "inventory.h"

#include <errno.h>
#include <string.h>

#include "scan.h"

typedef KBN_ARRAY(uint64_t) positions;

static void free_positions(positions *list) {
    free(list->items);
}

static int by_position(const void *a, const void *b) {
    return KBN_ORDER(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* Making the file now shows at the start that a folder cannot be written. */
static bool load_mark(kbn_spool *spool, kbn_error *err) {
    kbn_disk *disk = spool->folder.disk;
    spool->mark.file = disk->open(disk, spool->folder.handle, KBN_MARK_FILE, KBN_DISK_MAKE_FILE);
    if (spool->mark.file < 0)
        return kbn_errno_is_disk_full() || kbn_fail_errno(err, "cannot write to %s", spool->folder.path);
    uint8_t bytes[KBN_MARK_BYTES];
    int64_t size = disk->read(disk, spool->mark.file, 0, bytes, sizeof bytes);
    if (size < 0 || !kbn_spool_mark_decode(bytes, (size_t)size, &spool->mark.now))
        spool->status.damaged_bytes += sizeof bytes;
    return true;
}

/* Sets `format` to 0 if the header is damaged. */
static bool load_segment(kbn_spool *spool, uint64_t start, unsigned *format, kbn_error *err) {
    const kbn_spool_folder *folder = &spool->folder;
    kbn_segment_name name = kbn_segment_name_of(start);
    kbn_spool_segment *segment = kbn_segments_add(&spool->segments, start, 0);
    int64_t size =
        kbn_segments_open(&spool->segments, segment) ? folder->disk->size(folder->disk, segment->file) : -1;
    if (size < 0)
        return kbn_fail_errno(err, "cannot open %s/%s", folder->path, name.text);
    segment->size = segment->written = segment->synced = (uint64_t)size;
    segment->has_file = true;
    uint8_t header[KBN_SEGMENT_HEADER_BYTES];
    int64_t got = folder->disk->read(folder->disk, segment->file, 0, header, sizeof header);
    *format = kbn_segment_header_decode(header, (size_t)KBN_MAX(got, 0), &segment->key);
    return *format <= 2 ||
           kbn_fail(err, "%s/%s was written by a newer release; run that, or remove the folder", folder->path,
                    name.text);
}

static bool has_record_with(kbn_segments *segments, kbn_spool_segment *segment, uint64_t key) {
    segment->key = key;
    kbn_scanned found = {.kind = KBN_SCANNED_GAP, .to = kbn_segment_place_before(segment, 0)};
    while (key && found.kind == KBN_SCANNED_GAP)
        found = kbn_scan(segments, segment, found.to, 0);
    return found.kind == KBN_SCANNED_RECORD || found.kind == KBN_SCANNED_SKIP;
}

/* Only the first record can vouch for a key, because only its offset is sure not to lie in a payload. Any
 * header is valid with some key, so its fields must be the expected ones. */
static uint64_t key_of_first_record(kbn_segments *segments, kbn_spool_segment *segment) {
    if (segment->size < KBN_SEGMENT_HEADER_BYTES + KBN_RECORD_HEADER_BYTES)
        return 0;
    const uint8_t *bytes =
        kbn_segments_view(segments, segment, KBN_SEGMENT_HEADER_BYTES, KBN_RECORD_HEADER_BYTES);
    uint64_t key = kbn_record_header_key(bytes);
    kbn_record_header header;
    bool is_expected = kbn_record_header_decode(key, bytes, &header) && header.position == segment->start &&
                       header.next == header.position + KBN_FORMAT_1_HEADER_BYTES + header.size;
    return is_expected ? key : 0;
}

static void guess_format(kbn_spool *spool, kbn_spool_segment *segment, uint64_t format_1_end) {
    kbn_segments *segments = &spool->segments;
    uint64_t key = spool->mark.now.key;
    if (!has_record_with(segments, segment, key) &&
        !has_record_with(segments, segment, key_of_first_record(segments, segment)))
        segment->key = segment->start < format_1_end ? 0 : key;
}

/* A header that is cut short or zeros may never have reached the disk. If it had, records are missing too. */
static void count_damaged_header(kbn_spool *spool, kbn_spool_segment *segment) {
    size_t size = segment->key ? KBN_SEGMENT_HEADER_BYTES : KBN_FORMAT_1_HEADER_BYTES;
    if (segment->size < size || segment->end <= spool->mark.now.released)
        return;
    const uint8_t *bytes = kbn_segments_view(&spool->segments, segment, 0, size);
    if (kbn_is_all_zeros(bytes, size))
        return;
    spool->status.damaged_bytes += size;
    kbn_spool_folder_keep_bytes(&spool->folder, segment->start, bytes, size);
}

static void settle_formats(kbn_spool *spool, const unsigned *formats) {
    kbn_spool_mark *mark = &spool->mark.now;
    kbn_spool_segment *all = spool->segments.all.items;
    size_t count = spool->segments.all.count;
    bool has_format_1 = false;
    uint64_t format_1_end = mark->key ? mark->format_1_end : KBN_UNKNOWN_END;
    for (size_t i = 0; i < count; i++) {
        all[i].end = i + 1 < count ? all[i + 1].start : KBN_UNKNOWN_END;
        has_format_1 |= formats[i] == 1;
        /* All segments before one of format 1 are of that format too, whatever the mark says. */
        if (formats[i] == 1)
            format_1_end = KBN_MAX(format_1_end, all[i].start);
        if (!mark->key)
            mark->key = all[i].key;
    }
    if (mark->key && !has_format_1 && format_1_end == KBN_UNKNOWN_END)
        format_1_end = 0;
    if (!mark->key)
        mark->key = kbn_spool_key_from(spool->folder.disk->random(spool->folder.disk));
    for (size_t i = 0; i < count; i++) {
        if (formats[i])
            continue;
        guess_format(spool, &all[i], format_1_end);
        count_damaged_header(spool, &all[i]);
    }
}

bool kbn_spool_take_inventory(kbn_spool *spool, kbn_error *err) {
    const kbn_spool_folder *folder = &spool->folder;
    KBN_AUTO(kbn_strings_free) kbn_strings names = {0};
    if (!folder->disk->list(folder->disk, folder->handle, &names))
        return kbn_fail_errno(err, "cannot read %s", folder->path);
    if (!load_mark(spool, err))
        return false;
    KBN_AUTO(free_positions) positions starts = {0};
    uint64_t start;
    KBN_EACH (name, names)
        if (kbn_segment_name_parse(*name, &start))
            KBN_APPEND(starts, start);
    KBN_SORT(starts, by_position);

    KBN_AUTO_FREE unsigned *formats = kbn_alloc(starts.count + 1, sizeof *formats);
    /* A segment without a file stands for the oldest records if they are missing. In format 1 that cannot be
     * told, since segments were dropped for room without a change to the mark. */
    const kbn_spool_mark *mark = &spool->mark.now;
    if (!starts.count || (mark->key && mark->released < starts.items[0])) {
        kbn_segments_add(&spool->segments, mark->released, mark->key);
        formats[0] = 2;
    }
    KBN_EACH (each, starts)
        if (!load_segment(spool, *each, &formats[spool->segments.all.count], err))
            return false;
    settle_formats(spool, formats);
    return true;
}
