#include <string.h>
#include <sys/stat.h>

#include "kbn/base/file.h"
#include "kbn/base/random.h"
#include "store/chunk.h"
#include "store/format.h"
#include "store/series.h"
#include "stores.h"
#include "testing.h"

static void assert_same_numbers(const int64_t *a, const int64_t *b, size_t count) {
    require(!a == !b);
    if (a && b)
        assert_memory_equal(a, b, count * sizeof *a);
}

static void assert_same_series(const kbn_series *a, const kbn_series *b) {
    assert_int_equal(a->rows, b->rows);
    assert_int_equal(a->columns.count, b->columns.count);
    assert_same_numbers(a->wall_ms, b->wall_ms, a->rows);
    assert_same_numbers(a->states, b->states, a->rows);
    assert_same_numbers(a->samples, b->samples, a->rows);
    KBN_EACH (column, a->columns) {
        const kbn_column *twin = kbn_series_find(b, column->name);
        require(twin);
        assert_same_numbers(column->values, twin->values, a->rows);
        assert_same_numbers(column->least, twin->least, a->rows);
        assert_same_numbers(column->most, twin->most, a->rows);
    }
}

TEST(a_chunk_gives_back_every_value_and_gap) {
    for (uint64_t seed = 1; seed <= 200; seed++) {
        kbn_random r = {.state = seed};
        KBN_AUTO(kbn_series_free) kbn_series series = {0};
        uint64_t noise = UINT64_C(1) << kbn_random_below(&r, 40), factor = 1 + kbn_random_below(&r, 2) * 999;
        for (uint64_t left = 1 + kbn_random_below(&r, seed % 10 ? 40 : KBN_MAX_CHUNK_ROWS); left; left--) {
            kbn_custom_value custom = {.name = "x_far",
                                       .value = kbn_random_chance(&r, 0.5) ? KBN_MILLI_LIMIT - 1
                                                                           : 1 - KBN_MILLI_LIMIT};
            kbn_link_report link = {
                .state = (kbn_link_state)kbn_random_below(&r, 3),
                .values = {.custom_count = kbn_random_chance(&r, 0.1), .custom = &custom}};
            kbn_milli rtt =
                (kbn_milli)(kbn_random_below(&r, kbn_random_chance(&r, 0.05) ? 1000000000 : noise) * factor);
            kbn_values_set(&link.values, KBN_RTT, rtt);
            kbn_values_set(&link.values, KBN_RTT_P99, rtt + (kbn_milli)kbn_random_below(&r, 5));
            kbn_values_set(&link.values, KBN_SENT, 10000);
            if (kbn_random_chance(&r, 0.5))
                kbn_values_set(&link.values, KBN_LOSS, (kbn_milli)left);
            kbn_series_add_sample(&series, START_MS + (int64_t)kbn_random_below(&r, 100000), &link);
        }
        if (seed % 3 == 0)
            kbn_series_summarise(&series, 5000);
        KBN_AUTO_BUFFER chunk = {0};
        kbn_chunk_encode(&series, 0, series.rows, &chunk);
        KBN_AUTO(kbn_series_free) kbn_series back = {0};
        if (!kbn_chunk_decode(kbn_cursor_of(&chunk), &back))
            fail_with("seed %d", (int)seed);
        assert_same_series(&series, &back);
        KBN_AUTO(kbn_series_free) kbn_series cut = {0};
        assert_false(kbn_chunk_decode(kbn_cursor_over(chunk.data, chunk.size - 1), &cut));
    }
}

static void add_report(kbn_store_batch *commit, const char *broker, int64_t wall_ms, kbn_milli rtt) {
    kbn_link_report link = {.to = "z"};
    kbn_values_set(&link.values, KBN_RTT, rtt);
    kbn_values_set(&link.values, KBN_SENT, 10000);
    add_to_commit(commit, wall_ms,
                  &(kbn_report){.broker = broker, .interval_ms = 1000, .links = &link, .link_count = 1});
}

static kbn_series read_all(kbn_store *store, const char *broker, int64_t step_ms) {
    kbn_history_query query = {.link = {.from = broker, .to = "z", .name = NULL, .kind = KBN_KIND_BROKER},
                               .start_wall_ms = 0,
                               .end_wall_ms = KBN_NEVER,
                               .step_ms = step_ms};
    KBN_AUTO(kbn_histories_free) kbn_histories past = {0};
    kbn_error err;
    if (!kbn_store_read_history(store, &query, &past, &err))
        fail_with("%s", err.text);
    kbn_link_history *link = kbn_histories_ensure_link(&past, &query.link);
    kbn_series series = link->series;
    link->series = (kbn_series){0};
    return series;
}

TEST(each_sample_is_read_once_at_every_step_of_sealing_and_after_reopening) {
    static const char *const brokers[] = {"a", "B", "\xc3\xa9", "b"};
    const char *folder = scratch_folder();
    kbn_store *store = open_store(folder);
    kbn_random r = {.state = 1};
    size_t sent[KBN_COUNT(brokers)] = {0};
    for (int step = 0; step < 150; step++) {
        kbn_store_batch commit = {0};
        size_t who = kbn_random_below(&r, KBN_COUNT(brokers));
        add_report(&commit, brokers[who], START_MS - (int64_t)sent[who], (kbn_milli)sent[who]);
        sent[who]++;
        write_out(store, &commit, kbn_random_chance(&r, 0.1));
        maintain_once(store, &usual_retention, START_MS);
        if (kbn_random_chance(&r, 0.1)) {
            kbn_store_close(store);
            store = open_store(folder);
        }
        for (size_t i = 0; i < KBN_COUNT(brokers); i++) {
            KBN_AUTO(kbn_series_free) kbn_series series = read_all(store, brokers[i], 0);
            assert_int_equal(series.rows, sent[i]);
            for (size_t row = 0; row < series.rows; row++)
                assert_int_equal(series.columns.items[0].values[row], sent[i] - 1 - row);
        }
    }
    assert_true(kbn_db_number(&store->db, 0, "SELECT count(*) FROM chunks", "") > 10);
    kbn_store_close(store);
}

TEST(old_samples_become_summaries_that_keep_their_spikes_and_then_go) {
    kbn_store *store = open_store(scratch_folder());
    kbn_store_batch commit = {0};
    for (int64_t second = 0; second < 600; second++) {
        add_report(&commit, "a", START_MS + second * 1000, second == 100 ? 3010000 : 10000);
        if (second % 200 == 199)
            write_out(store, &commit, true);
        maintain(store, &usual_retention, START_MS);
    }
    KBN_AUTO(kbn_series_free) kbn_series stepped = read_all(store, "a", KBN_SUMMARY_STEP_MS);
    maintain(store, &usual_retention, START_MS + 7 * DAY_MS - 1);
    KBN_AUTO(kbn_series_free) kbn_series raw = read_all(store, "a", 0);
    assert_int_equal(raw.rows, 600);
    maintain(store, &usual_retention, START_MS + 8 * DAY_MS);
    KBN_AUTO(kbn_series_free) kbn_series kept = read_all(store, "a", 0);
    assert_same_series(&kept, &stepped);
    const kbn_column *rtt = kbn_series_find(&kept, "rtt_ms"), *probes = kbn_series_find(&kept, "sent");
    require(kept.rows == 2 && rtt && probes);
    require(rtt->least[0] == 10000 && rtt->values[0] == 20000 && rtt->most[0] == 3010000);
    assert_int_equal(probes->values[1], 300 * 10000);
    assert_int_equal(kbn_store_get_status(store).reach.since_wall_ms, START_MS);
    maintain(store, &usual_retention, START_MS + 91 * DAY_MS);
    KBN_AUTO(kbn_series_free) kbn_series gone = read_all(store, "a", 0);
    assert_int_equal(gone.rows, 0);
    kbn_store_close(store);
}

static int64_t size_on_disk(const char *folder, const char *name) {
    KBN_AUTO_FREE char *path = kbn_format("%s/%s", folder, name);
    struct stat file;
    return stat(path, &file) == 0 ? file.st_size : 0;
}

TEST(the_oldest_goes_first_to_keep_the_size_and_space_is_given_back) {
    const char *folder = scratch_folder();
    kbn_store *store = open_store(folder);
    kbn_store_retention small = {
        .keep_samples_ms = 7 * DAY_MS, .keep_summaries_ms = 90 * DAY_MS, .max_bytes = 800000};
    kbn_random r = {.state = 1};
    int64_t wall_ms = START_MS;
    for (int round = 0; round < 200; round++) {
        kbn_store_batch commit = {0};
        for (int i = 0; i < 1000; i++)
            add_report(&commit, "a", wall_ms += 1000, (kbn_milli)(kbn_random_next(&r) >> 24));
        write_out(store, &commit, true);
        maintain(store, &small, wall_ms);
        assert_in_range(size_on_disk(folder, KBN_STORE_FILE), 1, small.max_bytes);
    }
    kbn_history_reach reach = kbn_store_get_status(store).reach;
    assert_in_range(reach.samples_since_wall_ms, START_MS + 60000000, wall_ms - 30000000);
    KBN_AUTO(kbn_series_free) kbn_series all = read_all(store, "a", 1000 * DAY_MS);
    require(all.rows == 1 && all.samples[0] == 200000);
    maintain(store, &small, wall_ms + 100 * DAY_MS);
    kbn_store_close(store);
    assert_in_range(size_on_disk(folder, KBN_STORE_FILE), 1, reach.bytes / 2);
}

TEST(a_store_that_we_cannot_read_is_named_and_left_untouched) {
    static const struct {
        size_t offset;
        const char *bytes, *error;
    } cases[] = {
        {0, "not SQLite", "is damaged"},
        {63, "\x63", "has format 99"},
        {68, "ELSE", "some other program's"},
        {(size_t)4 * KBN_STORE_PAGE_BYTES, "garbage in a page", "is damaged"},
    };
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        const char *folder = scratch_folder();
        kbn_store_close(open_store(folder));
        KBN_AUTO_FREE char *path = kbn_format("%s/" KBN_STORE_FILE, folder);
        KBN_AUTO_BUFFER before = {0};
        KBN_AUTO_BUFFER after = {0};
        kbn_error err;
        require(kbn_file_read(path, 1 << 20, &before, &err));
        memcpy(before.data + cases[i].offset, cases[i].bytes, strlen(cases[i].bytes));
        require(kbn_file_replace(path, before.data, before.size, 0600, &err));
        require(!kbn_store_open(folder, &err));
        assert_contains(err.text, cases[i].error);
        assert_contains(err.text, path);
        require(kbn_file_read(path, 1 << 20, &after, &err) && after.size == before.size);
        assert_memory_equal(before.data, after.data, before.size);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_chunk_gives_back_every_value_and_gap),
        cmocka_unit_test(each_sample_is_read_once_at_every_step_of_sealing_and_after_reopening),
        cmocka_unit_test(old_samples_become_summaries_that_keep_their_spikes_and_then_go),
        cmocka_unit_test(the_oldest_goes_first_to_keep_the_size_and_space_is_given_back),
        cmocka_unit_test(a_store_that_we_cannot_read_is_named_and_left_untouched),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
