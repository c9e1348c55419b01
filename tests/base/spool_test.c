#include "testing.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "kbn/base/file.h"
#include "kbn/base/spool.h"

enum { LIMIT = KBN_LEAST_SPOOL_BYTES, RECORD_BYTES = 100, STORED_BYTES = RECORD_BYTES + 8 };

static kbn_spool *opened(const char *folder) {
    kbn_error err;
    kbn_spool *spool = kbn_spool_open(folder, LIMIT, &err);
    if (!spool)
        fail_with("%s", err.text);
    return spool;
}

static void append(kbn_spool *spool, int from, int to) {
    for (int number = from; number < to; number++)
        require(kbn_spool_append(spool, (int[RECORD_BYTES / sizeof(int)]){number}, RECORD_BYTES, NULL));
}

/* The runs of numbers that it holds, such as "0-9 12-20". */
static void assert_holds(kbn_spool *spool, const char *expected) {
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

static char *segment_path(const char *folder, int first_record) {
    return kbn_format("%s/%016x.log", folder, first_record * STORED_BYTES);
}

static void overwrite(const char *path, off_t offset, const char *bytes) {
    int file = open(path, O_WRONLY | O_CLOEXEC);
    require(pwrite(file, bytes, strlen(bytes), offset) > 0);
    close(file);
}

TEST(records_and_their_release_outlast_a_restart) {
    const char *folder = scratch_folder();
    kbn_spool *spool = opened(folder);
    assert_null(kbn_spool_open(folder, LIMIT, NULL));
    append(spool, 0, 100);
    assert_holds(spool, "0-99");
    kbn_spool_release(spool, UINT64_C(50) * STORED_BYTES);
    kbn_spool_close(spool);
    spool = opened(folder);
    append(spool, 100, 110);
    assert_holds(spool, "50-109");
    kbn_spool_release(spool, UINT64_MAX);
    kbn_spool_close(spool);
    spool = opened(folder);
    assert_holds(spool, "");
    assert_int_equal(kbn_spool_status_of(spool).end, 110 * STORED_BYTES);
    kbn_spool_close(spool);
}

TEST(a_full_log_drops_its_oldest_and_counts_them) {
    const char *folders[] = {NULL, scratch_folder()};
    for (size_t i = 0; i < KBN_COUNT(folders); i++) {
        kbn_spool *spool = opened(folders[i]);
        append(spool, 0, 5);
        kbn_spool_release(spool, UINT64_MAX);
        append(spool, 5, 3000);
        kbn_spool_status status = kbn_spool_status_of(spool);
        assert_in_range(status.end - status.first, LIMIT * 9 / 10, LIMIT);
        KBN_AUTO_FREE char *rest = kbn_format("%d-2999", (int)status.overflowed + 5);
        assert_holds(spool, rest);
        kbn_error err;
        assert_false(kbn_spool_append(spool, "", LIMIT, &err));
        assert_int_equal(err.fault, KBN_FAULT_TOO_LARGE);
        kbn_spool_close(spool);
    }
}

TEST(a_tail_torn_at_any_byte_costs_only_its_record) {
    for (int size = 0; size < 8 + 2 * STORED_BYTES; size += size < 20 ? 1 : 17) {
        const char *folder = scratch_folder();
        kbn_spool *spool = opened(folder);
        append(spool, 0, 2);
        kbn_spool_close(spool);
        KBN_AUTO_FREE char *path = segment_path(folder, 0);
        require(truncate(path, size) == 0);
        require(size % 2 || size < 8 || truncate(path, 4096) == 0); /* some file systems leave zeros */
        spool = opened(folder);
        uint64_t whole = kbn_spool_status_of(spool).end / STORED_BYTES;
        assert_true(whole >= (size >= 8 + STORED_BYTES));
        append(spool, (int)whole, 5);
        kbn_spool_close(spool);
        assert_holds(spool = opened(folder), "0-4");
        kbn_spool_close(spool);
    }
}

TEST(damage_costs_the_rest_of_its_segment) {
    const char *folder = scratch_folder();
    kbn_spool *spool = opened(folder);
    append(spool, 0, 100);
    kbn_spool_close(spool);
    KBN_AUTO_FREE char *second = segment_path(folder, 37);
    overwrite(second, 8 + 3 * STORED_BYTES + 50, "x");
    assert_holds(spool = opened(folder), "0-39 74-99");
    assert_int_equal(kbn_spool_status_of(spool).damaged_bytes, 34 * STORED_BYTES);
    kbn_spool_close(spool);

    kbn_error err;
    overwrite(second, 7, "\2");
    assert_null(kbn_spool_open(folder, LIMIT, &err));
    assert_contains(err.text, "newer release");
}

TEST(a_failed_write_loses_nothing) {
    const char *folder = scratch_folder();
    kbn_spool *spool = opened(folder);
    append(spool, 0, 20);
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000, before.rlim_max});
    bool flushed = kbn_spool_flush(spool, NULL);
    setrlimit(RLIMIT_FSIZE, &before);
    assert_false(flushed);
    int descriptor = kbn_spool_begin_sync(spool, NULL);
    assert_int_equal(fdatasync(descriptor), 0);
    close(descriptor);
    kbn_spool_close(spool);
    assert_holds(spool = opened(folder), "0-19");
    kbn_spool_close(spool);
}

TEST(the_first_format_stays_readable) {
    static const char stored[] = "KBNLOG\0\1"
                                 "\2\0\0\0"
                                 "\x23\x27\xa4\xfa"
                                 "hi";
    const char *folder = scratch_folder();
    KBN_AUTO_FREE char *path = segment_path(folder, 0);
    require(kbn_file_replace(path, stored, sizeof stored - 1, 0600, NULL));
    kbn_spool *spool = opened(folder);
    kbn_spool_record record;
    require(kbn_spool_read(spool, 0, &record) && record.size == 2);
    assert_memory_equal(record.bytes, "hi", 2);
    kbn_spool_close(spool);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(records_and_their_release_outlast_a_restart),
        cmocka_unit_test(a_full_log_drops_its_oldest_and_counts_them),
        cmocka_unit_test(a_tail_torn_at_any_byte_costs_only_its_record),
        cmocka_unit_test(damage_costs_the_rest_of_its_segment),
        cmocka_unit_test(a_failed_write_loses_nothing),
        cmocka_unit_test(the_first_format_stays_readable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
