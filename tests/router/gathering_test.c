/* How long messages gather before a commit, under loads of several kinds. */
#include "pipeline/gathering.h"
#include "testing.h"

enum { RUN_MS = 10000 };

/* A sender that makes `a_second` messages, and lets at most `window` wait for their commit. */
typedef struct {
    int64_t a_second, window, from_ms;
    bool has_queue; /* What does not fit into the window waits, as in a broker. */
    bool keeps_up;  /* The destination has no backlog. */
} load;

typedef struct {
    int64_t messages, commits, longest_wait_ms, reads, largest_read, longest_queue;
} outcome;

static outcome run(kbn_gathering *gathering, load given) {
    outcome result = {0};
    int64_t waiting = 0, unread = 0, queued = 0, oldest_ms = 0;
    for (int64_t now_ms = given.from_ms; now_ms < given.from_ms + RUN_MS; now_ms++) {
        int64_t made = (now_ms + 1) * given.a_second / 1000 - now_ms * given.a_second / 1000;
        int64_t offered = made + queued;
        made = KBN_MIN(offered, given.window - waiting);
        queued = given.has_queue ? offered - made : 0;
        result.longest_queue = KBN_MAX(result.longest_queue, queued);
        if (!waiting)
            oldest_ms = now_ms;
        waiting += made;
        unread += made;
        /* The event loop reads between its turns, unless the router waits. */
        do {
            if (gathering->state != KBN_GATHERING_WAITS) {
                gathering->messages += (size_t)unread;
                result.reads += unread > 0;
                result.largest_read = KBN_MAX(result.largest_read, unread);
                unread = 0;
            }
            if (!kbn_gathering_step(gathering, false, now_ms) && gathering->messages) {
                result.messages += waiting;
                result.commits++;
                result.longest_wait_ms = KBN_MAX(result.longest_wait_ms, now_ms - oldest_ms);
                waiting = 0;
                kbn_gathering_note_commit(gathering, given.keeps_up ? 900 : 10000, now_ms);
            }
        } while (kbn_gathering_wake_ms(gathering) <= now_ms);
    }
    return result;
}

TEST(a_light_load_never_waits) {
    outcome result = run(&(kbn_gathering){0}, (load){.a_second = 2000, .window = INT32_MAX});
    assert_int_equal(result.messages, 20000);
    assert_int_equal(result.longest_wait_ms, 0);
}

TEST(a_heavy_load_shares_each_commit_and_waits_for_32_ms_at_most) {
    for (int64_t a_second = 12000; a_second < 1000000; a_second *= 2) {
        outcome result = run(&(kbn_gathering){0}, (load){.a_second = a_second, .window = INT32_MAX});
        assert_in_range(result.messages / result.commits, 180, INT32_MAX);
        assert_in_range(result.longest_wait_ms, 1, a_second < 16000 ? 16 : 32);
    }
}

TEST(a_destination_that_keeps_up_never_waits_for_more_than_it_takes_to_fill_a_commit) {
    for (int64_t a_second = 16000; a_second < 1000000; a_second *= 2) {
        load heavy = {.a_second = a_second, .window = INT32_MAX, .keeps_up = true};
        assert_in_range(run(&(kbn_gathering){0}, heavy).longest_wait_ms, 1, KBN_MAX(256000 / a_second, 4));
    }
}

TEST(a_flood_is_read_seldom_but_before_mosquitto_would_drop_a_message) {
    for (int64_t a_second = 20000; a_second < 250000; a_second += 10000) {
        outcome result = run(&(kbn_gathering){0}, (load){.a_second = a_second, .window = INT32_MAX});
        assert_in_range(result.messages / result.reads, 300, INT32_MAX);
        assert_in_range(result.largest_read, 1, 999);
    }
}

TEST(a_broker_with_a_small_window_never_has_to_queue_1000_messages_of_a_flood) {
    for (int64_t window = 256; window <= 2048; window += 64) {
        load flood = {.a_second = 40000, .window = window, .has_queue = true};
        assert_in_range(run(&(kbn_gathering){0}, flood).longest_queue, 0, 999);
    }
}

TEST(a_sender_that_waits_for_its_acks_is_seldom_held_for_a_second_step) {
    for (int64_t window = 16; window < 256; window *= 2) {
        outcome result = run(&(kbn_gathering){0}, (load){.a_second = 1000000, .window = window});
        assert_in_range(result.commits, RUN_MS / 4 * 95 / 100, RUN_MS);
        /* This one needs several steps to fill its window. */
        result = run(&(kbn_gathering){0}, (load){.a_second = window * 1000 / 8, .window = window});
        assert_in_range(result.messages, window * RUN_MS / 8 * 95 / 100, INT32_MAX);
    }
}

TEST(a_flood_that_turns_into_a_sender_with_a_large_window_is_not_held_to_the_long_wait) {
    for (int64_t window = 256; window <= 1200; window++) {
        kbn_gathering gathering = {0};
        run(&gathering, (load){.a_second = 20000, .window = INT32_MAX});
        outcome result = run(&gathering, (load){.a_second = 1000000, .window = window, .from_ms = RUN_MS});
        assert_in_range(result.commits, RUN_MS / 4 * 90 / 100, RUN_MS);
    }
}

TEST(gathering_ends_with_the_load) {
    kbn_gathering gathering = {0};
    run(&gathering, (load){.a_second = 50000, .window = INT32_MAX});
    run(&gathering, (load){.a_second = 1000, .window = INT32_MAX, .from_ms = RUN_MS});
    load later = {.a_second = 1000, .window = INT32_MAX, .from_ms = INT64_C(2) * RUN_MS};
    assert_int_equal(run(&gathering, later).longest_wait_ms, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_light_load_never_waits),
        cmocka_unit_test(a_heavy_load_shares_each_commit_and_waits_for_32_ms_at_most),
        cmocka_unit_test(a_destination_that_keeps_up_never_waits_for_more_than_it_takes_to_fill_a_commit),
        cmocka_unit_test(a_flood_is_read_seldom_but_before_mosquitto_would_drop_a_message),
        cmocka_unit_test(a_broker_with_a_small_window_never_has_to_queue_1000_messages_of_a_flood),
        cmocka_unit_test(a_sender_that_waits_for_its_acks_is_seldom_held_for_a_second_step),
        cmocka_unit_test(a_flood_that_turns_into_a_sender_with_a_large_window_is_not_held_to_the_long_wait),
        cmocka_unit_test(gathering_ends_with_the_load),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
