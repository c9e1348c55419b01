/* The spool on a disk that does no damage: its limit, its syncs, its space and compaction. */
#include "spool_rig.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "kbn/base/file.h"
#include "spool/format.h"

#define KIB UINT64_C(1024)
#define MIB (KIB * KIB)

enum { LIMIT = KBN_LEAST_SPOOL_BYTES };
enum { TEN_RECORDS = HEADER_BYTES + 10 * STORED_BYTES };

static kbn_spool *opened(const char *folder) {
    kbn_error err;
    kbn_spool *spool = kbn_spool_open(folder, LIMIT, &err);
    if (!spool)
        fail_with("%s", err.text);
    return spool;
}

static uint64_t position_of(int number) {
    return (uint64_t)number * SPAN;
}

/* ---- On the system's disk ---- */

TEST(records_and_their_release_outlast_a_restart) {
    const char *folder = scratch_folder();
    kbn_spool *spool = opened(folder);
    assert_null(kbn_spool_open(folder, LIMIT, NULL));
    append(spool, 0, 100);
    assert_holds(spool, "0-99");
    kbn_spool_release(spool, position_of(50));
    kbn_spool_close(spool);
    spool = opened(folder);
    append(spool, 100, 110);
    assert_holds(spool, "50-109");
    kbn_spool_release(spool, UINT64_MAX);
    kbn_spool_close(spool);
    spool = opened(folder);
    assert_holds(spool, "");
    assert_int_equal(kbn_spool_status_of(spool).end, position_of(110));
    assert_int_equal(kbn_spool_status_of(spool).damaged_bytes, 0);
    kbn_spool_remove(spool);
    assert_int_not_equal(access(folder, F_OK), 0);
}

TEST(a_full_log_drops_its_oldest_and_counts_them) {
    const char *folders[] = {NULL, scratch_folder()};
    for (size_t i = 0; i < KBN_COUNT(folders); i++) {
        kbn_spool *spool = opened(folders[i]);
        append(spool, 0, 5);
        kbn_spool_release(spool, UINT64_MAX);
        for (int from = 5; from < 3000; from += 5) {
            append(spool, from, from + 5);
            require(kbn_spool_flush(spool, NULL));
        }
        kbn_spool_status status = kbn_spool_status_of(spool);
        assert_in_range(status.stored_bytes, LIMIT * 9 / 10, LIMIT);
        KBN_AUTO_FREE char *rest = kbn_format("%d-2999", (int)status.overflowed + 5);
        assert_holds(spool, rest);
        kbn_error err;
        assert_false(kbn_spool_append(spool, "", LIMIT, &err));
        assert_int_equal(err.fault, KBN_FAULT_TOO_LARGE);
        kbn_spool_close(spool);
    }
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
    kbn_spool_sync_job *job = kbn_spool_begin_sync(spool, NULL);
    kbn_spool_close(spool);
    /* The job does not hold the lock, and outlives its spool. */
    assert_holds(spool = opened(folder), "0-19");
    kbn_spool_run_sync(job);
    assert_true(kbn_spool_end_sync(NULL, job, NULL));
    kbn_spool_close(spool);
}

TEST(a_folder_that_is_moved_away_is_written_anew_with_its_lock) {
    KBN_AUTO_FREE char *folder = kbn_format("%s/a/b", scratch_folder()),
                       *away = kbn_format("%s/b", scratch_folder());
    kbn_spool *spool = opened(folder);
    append(spool, 0, 100);
    must_sync(spool);
    require(rename(folder, away) == 0);
    append(spool, 100, 110);
    must_sync(spool);
    assert_null(kbn_spool_open(folder, LIMIT, NULL));
    KBN_AUTO_FREE char *first = kbn_format("%s/%s", folder, kbn_segment_name_of(0).text);
    require(unlink(first) == 0);
    must_sync(spool);
    assert_int_equal(kbn_spool_status_of(spool).rebuilds, 2);
    kbn_spool_close(spool);
    assert_holds(spool = opened(folder), "0-109");
    assert_int_equal(kbn_spool_status_of(spool).damaged_bytes, 0);
    kbn_spool_close(spool);
}

TEST(a_lack_of_descriptors_is_no_damage) {
    const char *folder = scratch_folder();
    kbn_spool *spool = kbn_spool_open(folder, KBN_SPOOL_UNLIMITED, NULL);
    kbn_spool_set_segment_bytes(spool, 1);
    append(spool, 0, 50);
    must_sync(spool);
    struct rlimit before;
    getrlimit(RLIMIT_NOFILE, &before);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, before.rlim_max});
    kbn_spool_record record = {0};
    while (kbn_spool_read(spool, record.next, &record))
        continue;
    setrlimit(RLIMIT_NOFILE, &before);
    assert_int_equal(kbn_spool_status_of(spool).read_error, EMFILE);
    assert_holds(spool, "0-49");
    assert_int_equal(kbn_spool_status_of(spool).damaged_bytes, 0);
    kbn_spool_close(spool);
}

/* ---- Syncs ---- */

TEST(after_a_failed_sync_the_records_are_written_anew) {
    for (uint64_t seed = 0; seed < 40; seed++) {
        RIG r = rig_new(seed, MIB);
        append(r.spool, 0, 5);
        must_sync(r.spool);
        append(r.spool, 5, 50);
        memory_disk_fail_next_sync(r.disk);
        kbn_error err;
        assert_false(kbn_spool_sync(r.spool, &err));
        assert_contains(err.text, "cannot sync " FOLDER ": Input/output error");
        assert_int_equal(rig_status(&r).pending_bytes, 45 * STORED_BYTES);
        if (seed % 2) { /* The next process finds the records in pages that are clean. */
            memory_disk_kill(r.disk);
            rig_reopen(&r);
        }
        must_sync(r.spool);
        rig_power_cut(&r);
        assert_holds(r.spool, "0-49");
    }
}

TEST(a_commit_waits_for_the_disk_once_and_an_append_never) {
    RIG r = rig_new(1, TEN_RECORDS);
    uint64_t before = memory_disk_counts_of(r.disk).syncs;
    append(r.spool, 0, 95);
    assert_int_equal(memory_disk_counts_of(r.disk).syncs, before);
    must_sync(r.spool);
    before = memory_disk_counts_of(r.disk).syncs;
    append(r.spool, 95, 97);
    kbn_spool_sync_job *job = kbn_spool_begin_sync(r.spool, NULL);
    append(r.spool, 97, 98);
    assert_int_equal(memory_disk_counts_of(r.disk).syncs, before);
    kbn_spool_run_sync(job);
    assert_true(kbn_spool_end_sync(r.spool, job, NULL));
    assert_int_equal(memory_disk_counts_of(r.disk).syncs, before + 1);
    assert_int_equal(rig_status(&r).pending_bytes, STORED_BYTES);
}

TEST(a_user_that_only_flushes_hoards_no_memory) {
    static const struct {
        uint64_t limit, most_pending;
    } cases[] = {{.limit = 100 * MIB, .most_pending = 300 * KIB},
                 {.limit = KBN_SPOOL_UNLIMITED, .most_pending = 33 * MIB}};
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        RIG r = rig_new(1, MIB);
        kbn_spool_set_limit(r.spool, cases[i].limit);
        for (int number = 0; number < 2000; number++) {
            append_sized(r.spool, number, number + 1, 20000);
            require(kbn_spool_flush(r.spool, NULL));
            assert_in_range(rig_status(&r).pending_bytes, 0, cases[i].most_pending);
        }
    }
}

TEST(a_limited_spool_bounds_what_waits_for_a_full_disk) {
    RIG r = rig_new(1, MIB);
    kbn_spool_set_limit(r.spool, 100 * MIB);
    memory_disk_set_capacity(r.disk, 1);
    append_sized(r.spool, 0, 16, MIB);
    assert_false(kbn_spool_flush(r.spool, NULL));
    kbn_error err;
    assert_false(kbn_spool_append(r.spool, "more", 4, &err));
    assert_int_equal(err.fault, KBN_FAULT_UNAVAILABLE);
    assert_holds(r.spool, "0-15");
    memory_disk_set_capacity(r.disk, 0);
    assert_true(kbn_spool_flush(r.spool, NULL));
    append(r.spool, 16, 17);
}

TEST(thousands_of_segments_take_few_descriptors) {
    RIG r = rig_new(1, 1);
    append(r.spool, 0, 2000);
    kbn_spool_sync_job *job = kbn_spool_begin_sync(r.spool, NULL);
    assert_in_range(memory_disk_counts_of(r.disk).open_handles, 1, 110);
    kbn_spool_run_sync(job);
    assert_true(kbn_spool_end_sync(r.spool, job, NULL));
    rig_power_cut(&r);
    assert_holds(r.spool, "0-1999");
    assert_in_range(memory_disk_counts_of(r.disk).open_handles, 1, 40);
}

TEST(any_position_finds_the_next_record) {
    RIG r = rig_new(1, 40 * KIB);
    append(r.spool, 0, 700);
    must_sync(r.spool);
    rig_reopen(&r);
    append(r.spool, 700, 800);
    kbn_spool_record record;
    for (uint64_t position = position_of(799); position < position_of(800); position -= 37) {
        require(kbn_spool_read(r.spool, position, &record));
        assert_int_equal(record.position, (position + SPAN - 1) / SPAN * SPAN);
    }
    assert_false(kbn_spool_read(r.spool, position_of(799) + 1, &record));
    assert_false(kbn_spool_read(r.spool, UINT64_MAX, &record));
}

/* ---- Space ---- */

TEST(a_small_disk_goes_on_for_as_long_as_records_are_released) {
    static const struct {
        uint64_t capacity, segment_bytes;
        int waiting;
    } cases[] = {{.capacity = 20 * MIB, .segment_bytes = 64 * MIB, .waiting = 0},
                 {.capacity = 20 * MIB, .segment_bytes = 8 * MIB, .waiting = 50},
                 {.capacity = MIB, .segment_bytes = 8 * MIB, .waiting = 0},
                 {.capacity = MIB, .segment_bytes = 8 * MIB, .waiting = 2}};
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        RIG r = rig_new(i, cases[i].segment_bytes);
        memory_disk_set_capacity(r.disk, cases[i].capacity);
        for (int number = 0; number < 200; number++) {
            append_sized(r.spool, number, number + 1, 200000);
            must_sync(r.spool);
            kbn_spool_release(r.spool,
                              UINT64_C(200008) * (uint64_t)KBN_MAX(number + 1 - cases[i].waiting, 0));
        }
        rig_power_cut(&r);
        kbn_spool_record record = {0};
        int count = 0;
        while (kbn_spool_read(r.spool, record.next, &record))
            count++;
        assert_true(count >= cases[i].waiting);
        assert_int_equal(rig_status(&r).damaged_bytes, 0);
    }
}

TEST(released_records_give_their_space_back_without_another_sync) {
    RIG r = rig_new(1, 8 * MIB);
    append_sized(r.spool, 0, 500, 10000);
    must_sync(r.spool);
    kbn_spool_release(r.spool, UINT64_C(10008) * 490);
    assert_in_range(memory_disk_used(r.disk), 100000, 120000);
    assert_in_range(rig_status(&r).stored_bytes, 100000, 120000);
    rig_power_cut(&r);
    assert_holds(r.spool, "490-499");
    kbn_spool_release(r.spool, UINT64_MAX);
    assert_in_range(memory_disk_used(r.disk), 0, KIB);
    rig_power_cut(&r);
    assert_int_equal(rig_status(&r).end, 10008 * 500);
    assert_int_equal(rig_status(&r).damaged_bytes, 0);
}

TEST(a_full_disk_opens_is_read_and_gets_room_from_what_is_released) {
    RIG r = rig_new(1, MIB);
    append(r.spool, 0, 300);
    must_sync(r.spool);
    memory_disk_set_capacity(r.disk, memory_disk_used(r.disk));
    rig_power_cut(&r);
    append(r.spool, 300, 400);
    kbn_error err;
    assert_null(kbn_spool_begin_sync(r.spool, &err));
    assert_contains(err.text, "No space left");
    assert_holds(r.spool, "0-399");
    kbn_spool_release(r.spool, position_of(250));
    must_sync(r.spool);
    rig_power_cut(&r);
    assert_holds(r.spool, "250-399");
}

TEST(a_reserve_serves_its_own_spool_when_another_has_filled_the_disk) {
    RIG r = rig_new(1, MIB);
    memory_disk_set_capacity(r.disk, MIB);
    kbn_spool_set_reserve(r.spool, 256 * KIB);
    kbn_spool *other = kbn_spool_open_on(r.disk, "data/other", KBN_SPOOL_UNLIMITED, NULL);
    for (int round = 0; round < 50; round++) {
        append_sized(other, round, round + 1, 100000);
        kbn_spool_sync(other, NULL);
        append(r.spool, round, round + 1);
        must_sync(r.spool);
    }
    assert_false(kbn_spool_sync(other, NULL));
    kbn_spool_remove(other);
    must_sync(r.spool);
    assert_in_range(memory_disk_used(r.disk), 256 * KIB, 270 * KIB);
}

/* ---- Compaction ---- */

/* Keeps the first bytes of the records whose number is a multiple of the context, which may be 0. */
static void keep_multiples(void *context, const kbn_spool_record *record, kbn_buffer *kept) {
    int number, factor = *(const int *)context;
    memcpy(&number, record->bytes, sizeof number);
    if (factor && number % factor == 0)
        kbn_buffer_add(kept, record->bytes, sizeof number);
}

static bool compact(kbn_spool *spool, int first_record, int factor) {
    return kbn_spool_compact(spool, position_of(first_record), keep_multiples, &factor, NULL);
}

TEST(compaction_keeps_positions) {
    for (int in_memory = 0; in_memory < 2; in_memory++) {
        RIG r = rig_new(1, TEN_RECORDS);
        if (in_memory) {
            rig_close(&r);
            kbn_spool_set_segment_bytes(r.spool = kbn_spool_open(NULL, KBN_SPOOL_UNLIMITED, NULL),
                                        TEN_RECORDS);
        }
        append(r.spool, 0, 45);
        assert_int_equal(compact(r.spool, 0, 0), in_memory);
        must_sync(r.spool);
        kbn_error err;
        assert_false(kbn_spool_compact(r.spool, position_of(40), keep_multiples, &(int){0}, &err));
        assert_int_equal(err.fault, KBN_FAULT_UNAVAILABLE);
        kbn_spool_seal(r.spool);
        require(compact(r.spool, 0, 0) && compact(r.spool, 10, 0) && compact(r.spool, 20, 4) &&
                compact(r.spool, 40, 0));
        if (!in_memory)
            rig_power_cut(&r);
        assert_holds(r.spool, "20-20 24-24 28-28 30-39");
        kbn_spool_record record;
        require(kbn_spool_read(r.spool, position_of(21), &record));
        require(record.position == position_of(24) && record.next == position_of(25) &&
                record.size == sizeof(int));
        assert_int_equal(kbn_spool_segment_start(r.spool, record.position), position_of(20));
        assert_int_equal(rig_status(&r).end, position_of(45));
        assert_int_equal(rig_status(&r).damaged_bytes, 0);
    }
}

TEST(removed_segments_leave_one_stub_and_need_no_space) {
    RIG r = rig_new(1, TEN_RECORDS);
    append(r.spool, 0, 100);
    must_sync(r.spool);
    memory_disk_set_capacity(r.disk, 1);
    assert_false(compact(r.spool, 10, 2));
    assert_holds(r.spool, "0-99");
    static const int order[] = {30, 50, 40, 20, 10, 60, 80, 70};
    for (size_t i = 0; i < KBN_COUNT(order); i++)
        require(compact(r.spool, order[i], 0));
    KBN_AUTO_FREE char *names = rig_list(&r, FOLDER);
    assert_string_equal(names, "0000000000000000.log 0000000000000438.log 00000000000025f8.log released ");
    rig_power_cut(&r);
    assert_holds(r.spool, "0-9 90-99");
    assert_int_equal(rig_status(&r).damaged_bytes, 0);
}

TEST(a_crash_at_any_step_of_a_compaction_leaves_the_old_segment_or_the_new) {
    for (uint64_t seed = 0; seed < 1200; seed++) {
        RIG r = rig_new(seed, TEN_RECORDS);
        append(r.spool, 0, 50);
        must_sync(r.spool);
        int factor = seed % 2 ? 5 : 0;
        bool between_stubs = seed % 4 < 2;
        require(!between_stubs || (compact(r.spool, 10, 0) && compact(r.spool, 30, 0)));
        memory_disk_kill_after(r.disk, 1 + (unsigned)(seed / 4 % 15));
        compact(r.spool, 20, factor);
        rig_power_cut(&r);
        int count = 0;
        kbn_spool_record record = {.next = position_of(20)};
        while (kbn_spool_read(r.spool, record.next, &record) && record.position < position_of(30))
            count++;
        require(count == 10 || count == (factor ? 2 : 0));
        for (record.next = 0; kbn_spool_read(r.spool, record.next, &record);)
            count--;
        require(count == (between_stubs ? -20 : -40) && !rig_status(&r).damaged_bytes);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(records_and_their_release_outlast_a_restart),
        cmocka_unit_test(a_full_log_drops_its_oldest_and_counts_them),
        cmocka_unit_test(a_failed_write_loses_nothing),
        cmocka_unit_test(a_folder_that_is_moved_away_is_written_anew_with_its_lock),
        cmocka_unit_test(a_lack_of_descriptors_is_no_damage),
        cmocka_unit_test(after_a_failed_sync_the_records_are_written_anew),
        cmocka_unit_test(a_commit_waits_for_the_disk_once_and_an_append_never),
        cmocka_unit_test(a_user_that_only_flushes_hoards_no_memory),
        cmocka_unit_test(a_limited_spool_bounds_what_waits_for_a_full_disk),
        cmocka_unit_test(thousands_of_segments_take_few_descriptors),
        cmocka_unit_test(any_position_finds_the_next_record),
        cmocka_unit_test(a_small_disk_goes_on_for_as_long_as_records_are_released),
        cmocka_unit_test(released_records_give_their_space_back_without_another_sync),
        cmocka_unit_test(a_full_disk_opens_is_read_and_gets_room_from_what_is_released),
        cmocka_unit_test(a_reserve_serves_its_own_spool_when_another_has_filled_the_disk),
        cmocka_unit_test(compaction_keeps_positions),
        cmocka_unit_test(removed_segments_leave_one_stub_and_need_no_space),
        cmocka_unit_test(a_crash_at_any_step_of_a_compaction_leaves_the_old_segment_or_the_new),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
