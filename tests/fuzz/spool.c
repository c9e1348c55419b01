/* Opens a spool's folder. The input is its files, with SEPARATOR between them: first the mark, and then the
 * segments, each after two bytes that give its start. */
#include <assert.h>
#include <string.h>

#include "kbn/base/hash.h"
#include "kbn/base/spool.h"
#include "memory_disk.h"
#include "targets.h"

#define SEPARATOR "--file--"

static void add_file(kbn_disk *disk, int folder, const char *name, const char *bytes, size_t size) {
    int file = disk->open(disk, folder, name, KBN_DISK_MAKE_FILE);
    disk->write(disk, file, 0, bytes, size);
    disk->sync(disk, file);
    disk->close(disk, file);
}

static void fill_folder(kbn_disk *disk, const char *input, size_t size) {
    int folder = memory_disk_open_folder(disk, "log");
    for (const char *at = input, *end = input + size, *next; at;
         at = next ? next + strlen(SEPARATOR) : NULL) {
        next = memmem(at, (size_t)(end - at), SEPARATOR, strlen(SEPARATOR));
        size_t length = (size_t)((next ? next : end) - at);
        if (at == input) {
            add_file(disk, folder, "released", at, length);
        } else if (length >= 2) {
            KBN_AUTO_FREE char *name = kbn_format("%016x.log", (uint8_t)at[0] << 8 | (uint8_t)at[1]);
            add_file(disk, folder, name, at + 2, length - 2);
        }
    }
    disk->sync(disk, folder);
    disk->close(disk, folder);
}

/* Returns a digest of all records, which must be in order. */
static uint64_t read_all(kbn_spool *spool) {
    uint64_t digest = 0, next = 0;
    for (kbn_spool_record record; kbn_spool_read(spool, next, &record); next = record.next) {
        assert(next <= record.position && record.position < record.next);
        assert(record.next <= kbn_spool_status_of(spool).end);
        if (record.size)
            digest = kbn_hash(kbn_hash_number(digest, record.position), record.bytes, record.size);
    }
    return digest;
}

static void keep_all(void *context, const kbn_spool_record *record, kbn_buffer *kept) {
    (void)context;
    kbn_buffer_add(kept, record->bytes, record->size);
}

/* Whatever it found, it must take a record, and hold the same after a compaction and a power cut. */
void fuzz_spool(char *input, size_t size) {
    kbn_disk *disk = memory_disk_new(size);
    fill_folder(disk, input, size);
    kbn_spool *spool = kbn_spool_open_on(disk, "log", KBN_SPOOL_UNLIMITED, NULL);
    if (spool) {
        bool stored = kbn_spool_append(spool, "new", 3, NULL) && kbn_spool_sync(spool, NULL);
        uint64_t digest = read_all(spool);
        if (size % 2)
            kbn_spool_compact(spool, kbn_spool_segment_start(spool, 0), keep_all, NULL, NULL);
        memory_disk_power_cut(disk);
        kbn_spool_close(spool);
        spool = kbn_spool_open_on(disk, "log", KBN_SPOOL_UNLIMITED, NULL);
        if (!stored || !spool || read_all(spool) != digest)
            abort();
    }
    kbn_spool_close(spool);
    memory_disk_free(disk);
}
