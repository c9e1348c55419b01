#include "spool_rig.h"

#include <string.h>

#include "spool/format.h"

rig rig_new(uint64_t seed, uint64_t segment_bytes) {
    rig r = {.disk = memory_disk_new(seed), .segment_bytes = segment_bytes};
    rig_reopen(&r);
    return r;
}

void rig_close(rig *r) {
    kbn_spool_close(r->spool);
    r->spool = NULL;
}

void rig_free(rig *r) {
    rig_close(r);
    assert_int_equal(memory_disk_counts_of(r->disk).open_handles, 0);
    memory_disk_free(r->disk);
}

void rig_reopen(rig *r) {
    rig_close(r);
    kbn_error err;
    if (!(r->spool = kbn_spool_open_on(r->disk, FOLDER, KBN_SPOOL_UNLIMITED, &err)))
        fail_with("%s", err.text);
    kbn_spool_set_segment_bytes(r->spool, r->segment_bytes);
}

void rig_power_cut(rig *r) {
    memory_disk_power_cut(r->disk);
    rig_reopen(r);
}

kbn_spool_status rig_status(const rig *r) {
    return kbn_spool_status_of(r->spool);
}

static int by_name(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

char *rig_list(const rig *r, const char *folder) {
    int handle = memory_disk_open_folder(r->disk, folder);
    KBN_AUTO(kbn_strings_free) kbn_strings names = {0};
    require(r->disk->list(r->disk, handle, &names));
    r->disk->close(r->disk, handle);
    KBN_SORT(names, by_name);
    kbn_buffer text = {0};
    KBN_EACH (name, names)
        kbn_buffer_printf(&text, "%s ", *name);
    return kbn_buffer_take(&text);
}

static int open_segment(const rig *r, uint64_t start, kbn_disk_mode mode) {
    int folder = memory_disk_open_folder(r->disk, FOLDER);
    int file = r->disk->open(r->disk, folder, kbn_segment_name_of(start).text, mode);
    require(file >= 0 && r->disk->sync(r->disk, folder));
    r->disk->close(r->disk, folder);
    return file;
}

void rig_read(const rig *r, uint64_t start, kbn_buffer *out) {
    int file = open_segment(r, start, KBN_DISK_FILE);
    size_t size = (size_t)r->disk->size(r->disk, file);
    kbn_buffer_commit(out, (size_t)r->disk->read(r->disk, file, 0, kbn_buffer_reserve(out, size), size));
    r->disk->close(r->disk, file);
}

void rig_write(const rig *r, uint64_t start, const kbn_buffer *content) {
    int file = open_segment(r, start, KBN_DISK_MAKE_FILE);
    require(r->disk->truncate(r->disk, file, 0) &&
            r->disk->write(r->disk, file, 0, content->data, content->size) && r->disk->sync(r->disk, file));
    r->disk->close(r->disk, file);
}

void rig_flip(const rig *r, uint64_t start, uint64_t bit) {
    KBN_AUTO_BUFFER content = {0};
    rig_read(r, start, &content);
    require(bit / 8 < content.size);
    ((uint8_t *)content.data)[bit / 8] ^= (uint8_t)(1U << bit % 8);
    rig_write(r, start, &content);
}

void rig_delete(const rig *r, uint64_t start) {
    int folder = memory_disk_open_folder(r->disk, FOLDER);
    require(r->disk->remove(r->disk, folder, kbn_segment_name_of(start).text));
    r->disk->close(r->disk, folder);
}

void append_sized(kbn_spool *spool, int from, int to, size_t size) {
    KBN_AUTO_FREE char *bytes = memset(kbn_alloc(1, size), 'x', size);
    for (int number = from; number < to; number++)
        require(kbn_spool_append(spool, memcpy(bytes, &number, sizeof number), size, NULL));
}

void append(kbn_spool *spool, int from, int to) {
    append_sized(spool, from, to, RECORD_BYTES);
}

void must_sync(kbn_spool *spool) {
    kbn_error err;
    if (!kbn_spool_sync(spool, &err))
        fail_with("%s", err.text);
}

void assert_holds(kbn_spool *spool, const char *expected) {
    KBN_AUTO_BUFFER runs = {0};
    int last = -2, number;
    for (kbn_spool_record record = {0}; kbn_spool_read(spool, record.next, &record); last = number) {
        memcpy(&number, record.bytes, sizeof number);
        if (number != last + 1 && runs.size)
            kbn_buffer_printf(&runs, "%d ", last);
        if (number != last + 1)
            kbn_buffer_printf(&runs, "%d-", number);
    }
    if (runs.size)
        kbn_buffer_printf(&runs, "%d", last);
    assert_string_equal(kbn_buffer_text(&runs), expected);
}

char *all_but(int count, int from, int to) {
    if (from >= to)
        return kbn_format("0-%d", count - 1);
    kbn_buffer runs = {0};
    if (from > 0)
        kbn_buffer_printf(&runs, "0-%d", from - 1);
    if (to < count)
        kbn_buffer_printf(&runs, "%s%d-%d", from > 0 ? " " : "", to, count - 1);
    return kbn_buffer_take(&runs);
}
