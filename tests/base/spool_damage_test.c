/* What damage costs a spool, in both formats. */
#include "spool_rig.h"

#include <endian.h>
#include <string.h>

#include "spool/folder.h"
#include "spool/format.h"

enum { MIB = 1 << 20, THREE_RECORDS = HEADER_BYTES + 3 * STORED_BYTES };

static void assert_holds_all_but(rig *r, int count, int from, int to) {
    KBN_AUTO_FREE char *expected = all_but(count, from, to);
    assert_holds(r->spool, expected);
}

/* Checks that damage was counted, but only once, and that new records get new positions. */
static void assert_goes_on(rig *r, uint64_t former_end) {
    uint64_t damaged_bytes = rig_status(r).damaged_bytes;
    assert_true(damaged_bytes > 0);
    kbn_spool_record record;
    for (uint64_t position = 0; position < former_end; position += SPAN / 2)
        kbn_spool_read(r->spool, position, &record);
    assert_int_equal(rig_status(r).damaged_bytes, damaged_bytes);
    uint64_t position = rig_status(r).end;
    assert_true(position >= former_end);
    append(r->spool, 1000, 1001);
    must_sync(r->spool);
    rig_power_cut(r);
    require(kbn_spool_read(r->spool, former_end, &record) && record.position == position);
}

/* Nine records in three segments, of which the last was synced a record at a time. */
static rig three_segments(uint64_t seed) {
    rig r = rig_new(seed, THREE_RECORDS);
    append(r.spool, 0, 6);
    for (int number = 6; number < 9; number++) {
        append(r.spool, number, number + 1);
        must_sync(r.spool);
    }
    return r;
}

TEST(any_flipped_bit_costs_only_its_record) {
    for (int bit = 0; bit < 3 * THREE_RECORDS * 8; bit++) {
        RIG r = three_segments((uint64_t)bit);
        if (bit % 3 == 0) /* The mark may then not know of the last syncs. */
            memory_disk_power_cut(r.disk);
        rig_close(&r);
        int segment = bit / 8 / THREE_RECORDS, offset = bit / 8 % THREE_RECORDS;
        rig_flip(&r, (uint64_t)segment * 3 * SPAN, (uint64_t)bit % (UINT64_C(8) * THREE_RECORDS));
        rig_reopen(&r);
        int hit = 3 * segment + (offset - HEADER_BYTES) / STORED_BYTES;
        assert_holds_all_but(&r, 9, hit, hit + (offset >= HEADER_BYTES));
        assert_goes_on(&r, UINT64_C(9) * SPAN);
    }
}

TEST(a_file_cut_at_any_byte_costs_only_what_is_gone) {
    for (int cut = 0; cut < 3 * THREE_RECORDS; cut++) {
        RIG r = three_segments(1);
        rig_close(&r);
        int segment = cut / THREE_RECORDS, size = cut % THREE_RECORDS;
        KBN_AUTO_BUFFER content = {0};
        rig_read(&r, (uint64_t)segment * 3 * SPAN, &content);
        kbn_buffer_truncate(&content, (size_t)size);
        rig_write(&r, (uint64_t)segment * 3 * SPAN, &content);
        rig_reopen(&r);
        assert_holds_all_but(&r, 9, 3 * segment + KBN_MAX(size - HEADER_BYTES, 0) / STORED_BYTES,
                             3 * segment + 3);
        assert_goes_on(&r, UINT64_C(9) * SPAN);
    }
}

TEST(missing_files_cost_only_their_records) {
    for (int from = 0; from < 9; from += 3) {
        for (int to = from + 3; to <= 9; to += 3) {
            RIG r = three_segments(1);
            rig_close(&r);
            for (int number = from; number < to; number += 3)
                rig_delete(&r, (uint64_t)number * SPAN);
            rig_reopen(&r);
            assert_holds_all_but(&r, 9, from, to);
            assert_int_equal(rig_status(&r).damaged_bytes, (to - from) * SPAN);
            assert_goes_on(&r, UINT64_C(9) * SPAN);
        }
    }
}

TEST(a_tail_torn_at_any_byte_is_no_damage) {
    for (size_t size = 0; size < THREE_RECORDS; size++) {
        RIG r = rig_new(1, MIB);
        append(r.spool, 0, 3);
        rig_close(&r);
        KBN_AUTO_BUFFER content = {0};
        rig_read(&r, 0, &content);
        kbn_buffer_truncate(&content, size);
        rig_write(&r, 0, &content);
        rig_reopen(&r);
        append(r.spool, size < HEADER_BYTES ? 0 : (int)(size - HEADER_BYTES) / STORED_BYTES, 5);
        assert_int_equal(rig_status(&r).damaged_bytes, 0);
        rig_reopen(&r);
        assert_holds(r.spool, "0-4");
        assert_int_equal(rig_status(&r).damaged_bytes, 0);
    }
}

TEST(damage_to_released_records_does_not_count) {
    RIG r = three_segments(1);
    kbn_spool_release(r.spool, UINT64_C(8) * SPAN);
    rig_close(&r);
    rig_flip(&r, UINT64_C(6) * SPAN, UINT64_C(8) * (HEADER_BYTES + 5));
    rig_flip(&r, UINT64_C(6) * SPAN, UINT64_C(8) * (HEADER_BYTES + STORED_BYTES + 50));
    rig_reopen(&r);
    assert_holds(r.spool, "8-8");
    assert_int_equal(rig_status(&r).damaged_bytes, 0);
}

static void overwrite_mark(rig *r) {
    int folder = memory_disk_open_folder(r->disk, FOLDER);
    int file = r->disk->open(r->disk, folder, KBN_MARK_FILE, KBN_DISK_FILE);
    require(r->disk->write(r->disk, file, 4, "garbage", 7));
    r->disk->close(r->disk, file);
    r->disk->close(r->disk, folder);
}

TEST(records_outlast_damage_to_both_copies_of_the_key) {
    RIG r = rig_new(1, MIB);
    append(r.spool, 0, 9);
    must_sync(r.spool);
    rig_close(&r);
    overwrite_mark(&r);
    rig_flip(&r, 0, 80);
    rig_reopen(&r);
    assert_holds(r.spool, "0-8");
    assert_goes_on(&r, UINT64_C(9) * SPAN);
}

TEST(a_damaged_record_does_not_vouch_for_a_damaged_segment_header) {
    RIG r = rig_new(1, MIB);
    append(r.spool, 0, 1);
    must_sync(r.spool);
    rig_flip(&r, 0, 80);
    rig_flip(&r, 0, UINT64_C(8) * (HEADER_BYTES + 12)); /* This bit is in the record's position. */
    rig_reopen(&r);
    assert_holds(r.spool, "");
    assert_goes_on(&r, SPAN);
}

TEST(a_release_that_a_power_cut_undoes_is_no_damage) {
    for (uint64_t seed = 0; seed < 100; seed++) {
        RIG r = rig_new(seed, MIB);
        append(r.spool, 0, 1);
        kbn_spool_release(r.spool, UINT64_MAX);
        memory_disk_kill(r.disk);
        rig_reopen(&r);
        append(r.spool, 1, 2);
        require(kbn_spool_flush(r.spool, NULL));
        rig_power_cut(&r);
        kbn_spool_read(r.spool, 0, &(kbn_spool_record){0});
        assert_int_equal(rig_status(&r).damaged_bytes, 0);
    }
}

TEST(damaged_bytes_are_kept_within_a_bound) {
    RIG r = rig_new(1, MIB);
    append(r.spool, 0, 300);
    must_sync(r.spool);
    KBN_AUTO_BUFFER content = {0};
    rig_read(&r, 0, &content);
    for (size_t number = 0; number < 300; number += 2)
        content.data[HEADER_BYTES + number * STORED_BYTES + 50] = '!';
    rig_write(&r, 0, &content);
    rig_reopen(&r);
    assert_int_equal(rig_status(&r).damaged_bytes, 150 * SPAN);
    KBN_AUTO_FREE char *names = rig_list(&r, FOLDER "/damaged");
    assert_int_equal(strlen(names), KBN_MOST_DAMAGED_FILES * strlen("0000000000007db8.bin "));

    int folder = memory_disk_open_folder(r.disk, FOLDER "/damaged");
    int file = r.disk->open(r.disk, folder, "0000000000007db8.bin", KBN_DISK_FILE);
    char kept[2 * STORED_BYTES];
    assert_int_equal(r.disk->read(r.disk, file, 0, kept, sizeof kept), STORED_BYTES);
    assert_memory_equal(kept, content.data + HEADER_BYTES + (size_t)298 * STORED_BYTES, STORED_BYTES);
    r.disk->close(r.disk, file);
    r.disk->close(r.disk, folder);
}

static void add_format_1_record(kbn_buffer *out, uint64_t position, const void *bytes, size_t size) {
    uint32_t header[] = {htole32((uint32_t)size), htole32(kbn_format_1_checksum(position, bytes, size))};
    kbn_buffer_add(out, header, sizeof header);
    kbn_buffer_add(out, bytes, size);
}

TEST(a_payload_cannot_pass_for_a_record_and_is_searched_in_one_pass) {
    RIG r = rig_new(1, UINT64_C(32) * MIB);
    append(r.spool, 0, 1);
    must_sync(r.spool);
    /* It holds the segment itself, and well-formed records of both formats at the positions that come next.
     */
    KBN_AUTO_BUFFER payload = {0};
    rig_read(&r, 0, &payload);
    for (int forged = 666; payload.size < (size_t)4 * MIB;) {
        uint64_t position = SPAN + 8 + payload.size;
        kbn_record_encode(
            kbn_spool_key_from(position),
            (kbn_record_header){.position = position, .next = position + 12, .size = sizeof forged}, &forged,
            &payload);
        add_format_1_record(&payload, HEADER_BYTES + STORED_BYTES + 32 + payload.size - 8, &forged,
                            sizeof forged);
    }
    require(kbn_spool_append(r.spool, payload.data, payload.size, NULL));
    append(r.spool, 2, 3);
    must_sync(r.spool);
    rig_flip(&r, 0, UINT64_C(8) * (HEADER_BYTES + STORED_BYTES + 5));
    rig_flip(&r, 0, 1);
    uint64_t before = memory_disk_counts_of(r.disk).read_bytes;
    rig_reopen(&r);
    for (int round = 0; round < 20; round++)
        assert_holds(r.spool, "0-0 2-2");
    assert_in_range(memory_disk_counts_of(r.disk).read_bytes - before, payload.size, 8 * payload.size);
}

TEST(a_later_format_is_refused) {
    RIG r = three_segments(1);
    rig_close(&r);
    KBN_AUTO_BUFFER content = {0};
    rig_read(&r, 0, &content);
    content.data[7] = 3;
    memcpy(content.data + 20, &(uint32_t){htole32(kbn_record_checksum(content.data, 20))}, 4);
    rig_write(&r, 0, &content);
    kbn_error err;
    assert_null(kbn_spool_open_on(r.disk, FOLDER, KBN_SPOOL_UNLIMITED, &err));
    assert_contains(err.text, "newer release");
}

TEST(a_deleted_folder_is_written_anew_with_what_is_still_open) {
    for (int count = 20; count <= 100; count += 80) {
        RIG r = rig_new(1, 1);
        append(r.spool, 0, count);
        must_sync(r.spool);
        assert_holds_all_but(&r, count, 0, 0);
        memory_disk_remove_all(r.disk);
        append(r.spool, count, count + 1);
        must_sync(r.spool);
        assert_int_equal(rig_status(&r).rebuilds, 1);
        assert_null(kbn_spool_open_on(r.disk, FOLDER, KBN_SPOOL_UNLIMITED, NULL));
        int lost = (int)(rig_status(&r).damaged_bytes / SPAN);
        assert_in_range(lost, 0, KBN_MAX(count - 30, 0));
        rig_power_cut(&r);
        assert_holds_all_but(&r, count + 1, 0, lost);
    }
}

/* ---- Format 1 ---- */

/* Writes `count` records of `size` bytes from the number `first` on, as a segment of format 1. */
static void write_format_1(const rig *r, int first, int count, size_t size) {
    KBN_AUTO_BUFFER content = {0};
    kbn_buffer_add(&content, "KBNLOG\0\1", 8);
    KBN_AUTO_FREE uint32_t *words = kbn_alloc(size / 4, 4);
    for (size_t i = 0; i < size / 4; i++)
        words[i] = (uint32_t)(size / 2 + 1); /* Each could be a record's size. */
    for (int number = first; number < first + count; number++) {
        words[0] = (uint32_t)number;
        add_format_1_record(&content, (uint64_t)number * (8 + size), words, size);
    }
    rig_write(r, (uint64_t)first * (8 + size), &content);
}

static rig empty_disk(void) {
    return (rig){.disk = memory_disk_new(1), .segment_bytes = MIB};
}

TEST(the_first_format_stays_readable) {
    static const char stored[] = "KBNLOG\0\1"
                                 "\2\0\0\0"
                                 "\x23\x27\xa4\xfa"
                                 "hi";
    RIG r = empty_disk();
    rig_write(&r, 0, &(kbn_buffer){.data = (char *)stored, .size = sizeof stored - 1});
    rig_reopen(&r);
    kbn_spool_record record;
    require(kbn_spool_read(r.spool, 0, &record) && record.size == 2 && record.next == 10);
    assert_memory_equal(record.bytes, "hi", 2);
    assert_int_equal(rig_status(&r).end, 10);
}

/* With 128 positions a record, a flipped size can lead to the start of a later record. */
TEST(in_format_1_too_a_flipped_bit_costs_only_its_record) {
    enum { SIZE = 120, STORED = 128, FILE_BYTES = 8 + 4 * STORED };
    for (int bit = 0; bit < 2 * FILE_BYTES * 8; bit++) {
        RIG r = empty_disk();
        write_format_1(&r, 0, 4, SIZE);
        write_format_1(&r, 4, 4, SIZE);
        int segment = bit / 8 / FILE_BYTES, offset = bit / 8 % FILE_BYTES;
        rig_flip(&r, (uint64_t)segment * 4 * STORED, (uint64_t)bit % (UINT64_C(8) * FILE_BYTES));
        rig_reopen(&r);
        int hit = 4 * segment + (offset - 8) / STORED;
        assert_holds_all_but(&r, 8, hit, hit + (offset >= 8));
        assert_goes_on(&r, UINT64_C(8) * STORED);
    }
}

TEST(in_format_1_a_torn_end_is_no_damage) {
    for (size_t size = 0; size < 8 + 2 * SPAN; size++) {
        RIG r = empty_disk();
        write_format_1(&r, 0, 2, RECORD_BYTES);
        KBN_AUTO_BUFFER content = {0};
        rig_read(&r, 0, &content);
        kbn_buffer_truncate(&content, size);
        if (size % 2 && size > 8) /* Some file systems leave zeros. */
            kbn_buffer_add(&content, (char[4096]){0}, 4096);
        rig_write(&r, 0, &content);
        rig_reopen(&r);
        kbn_spool_record record = {0};
        int whole = 0;
        while (kbn_spool_read(r.spool, record.next, &record))
            whole++;
        assert_true(whole >= (size >= 8 + SPAN));
        append(r.spool, whole, 5);
        rig_reopen(&r);
        assert_holds(r.spool, "0-4");
        assert_int_equal(rig_status(&r).damaged_bytes, 0);
    }
}

/* To checksum each of its 250,000 candidates whole would take a quarter of a terabyte. */
TEST(in_format_1_a_large_record_is_searched_in_linear_time) {
    RIG r = empty_disk();
    write_format_1(&r, 0, 3, MIB);
    rig_flip(&r, 0, UINT64_C(8) * (8 + 8 + MIB + 3) + 6);
    rig_reopen(&r);
    assert_holds(r.spool, "0-0 2-2");
}

static void keep_all(void *context, const kbn_spool_record *record, kbn_buffer *kept) {
    (void)context;
    kbn_buffer_add(kept, record->bytes, record->size);
}

TEST(a_folder_of_format_1_on_a_full_disk_is_read_released_and_compacted) {
    RIG r = empty_disk();
    write_format_1(&r, 0, 100, RECORD_BYTES);
    write_format_1(&r, 100, 10, RECORD_BYTES);
    memory_disk_set_capacity(r.disk, memory_disk_used(r.disk));
    rig_reopen(&r);
    append(r.spool, 110, 120);
    assert_false(kbn_spool_sync(r.spool, NULL));
    assert_holds(r.spool, "0-119");
    kbn_spool_release(r.spool, UINT64_C(100) * SPAN);
    must_sync(r.spool);
    require(kbn_spool_compact(r.spool, UINT64_C(100) * SPAN, keep_all, NULL, NULL));
    rig_power_cut(&r);
    assert_holds(r.spool, "100-119");
    assert_int_equal(rig_status(&r).end, 120 * SPAN);
    assert_int_equal(rig_status(&r).damaged_bytes, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_flipped_bit_costs_only_its_record),
        cmocka_unit_test(a_file_cut_at_any_byte_costs_only_what_is_gone),
        cmocka_unit_test(missing_files_cost_only_their_records),
        cmocka_unit_test(a_tail_torn_at_any_byte_is_no_damage),
        cmocka_unit_test(damage_to_released_records_does_not_count),
        cmocka_unit_test(records_outlast_damage_to_both_copies_of_the_key),
        cmocka_unit_test(a_damaged_record_does_not_vouch_for_a_damaged_segment_header),
        cmocka_unit_test(a_release_that_a_power_cut_undoes_is_no_damage),
        cmocka_unit_test(damaged_bytes_are_kept_within_a_bound),
        cmocka_unit_test(a_payload_cannot_pass_for_a_record_and_is_searched_in_one_pass),
        cmocka_unit_test(a_later_format_is_refused),
        cmocka_unit_test(a_deleted_folder_is_written_anew_with_what_is_still_open),
        cmocka_unit_test(the_first_format_stays_readable),
        cmocka_unit_test(in_format_1_too_a_flipped_bit_costs_only_its_record),
        cmocka_unit_test(in_format_1_a_torn_end_is_no_damage),
        cmocka_unit_test(in_format_1_a_large_record_is_searched_in_linear_time),
        cmocka_unit_test(a_folder_of_format_1_on_a_full_disk_is_read_released_and_compacted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
