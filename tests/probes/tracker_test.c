/* The real tracker and the real reflector's count, on a simulated link and clock. */
#include "testing.h"

#include <inttypes.h>
#include <math.h>

#include "kbn/base/heap.h"
#include "kbn/base/random.h"
#include "reflector.h"
#include "tracker.h"

#define INTERVAL_NS (100 * KBN_MS_NS)

typedef struct {
    double delay_ms, jitter_ms, loss, duplicates, late; /* a late packet takes 2 s longer */
    double burst;                                       /* the chance that a loss follows a loss */
    bool in_burst;
} direction;

typedef enum { OURS, COUNTS_COPIES, STATELESS } reflector_kind;

typedef struct {
    kbn_probe_reply reply;
    bool reflected;
} packet;

typedef struct {
    direction out, in;
    reflector_kind reflector;
    bool reflector_dead, synchronized;
    int64_t far_clock_ns, extra_held_ns;

    kbn_random random;
    kbn_tracker tracker;
    kbn_reflector_session session;
    int64_t now_ns, down_at_ns;
    kbn_heap flight;
    KBN_ARRAY(packet) packets;
    KBN_ARRAY(uint8_t) reached; /* for each probe: 0, 1 the reflector, 2 home */
    kbn_values last;
    int64_t lost_out, lost_in, sent; /* as reported */
} world;

static world new_world(uint64_t seed, uint32_t first_seq) {
    return (world){.out.delay_ms = 10,
                   .in.delay_ms = 30,
                   .random = {.state = seed},
                   .now_ns = KBN_SECOND_NS,
                   .tracker = kbn_tracker_new(INTERVAL_NS, first_seq, KBN_SECOND_NS)};
}

static void free_world(world *w) {
    kbn_tracker_free(&w->tracker);
    free(w->flight.items);
    free(w->packets.items);
    free(w->reached.items);
}

#define WORLD KBN_AUTO(free_world) world

static void carry(world *w, direction *way, packet carried, int64_t from_ns) {
    if ((way->in_burst =
             kbn_random_chance(&w->random, way->in_burst && way->burst > 0 ? way->burst : way->loss)))
        return;
    KBN_APPEND(w->packets, carried);
    for (int copies = 1 + kbn_random_chance(&w->random, way->duplicates); copies; copies--) {
        double ms = way->delay_ms + way->jitter_ms * (2 * kbn_random_unit(&w->random) - 1) +
                    2000 * kbn_random_chance(&w->random, way->late);
        kbn_heap_push(&w->flight, (uint64_t)(from_ns + (int64_t)(ms * 1e6)), w->packets.count - 1);
    }
}

static void deliver(world *w, packet arrived, int64_t at_ns) {
    kbn_probe_reply *reply = &arrived.reply;
    uint8_t *reached = &w->reached.items[reply->stamp - 1];
    if (arrived.reflected) {
        *reached = 2;
        reply->arrived_ns = at_ns;
        require(kbn_tracker_replied(&w->tracker, reply));
    } else if (!w->reflector_dead) {
        *reached = KBN_MAX(*reached, 1);
        reply->far_seq = w->reflector == STATELESS ? reply->seq
                         : w->reflector == COUNTS_COPIES
                             ? w->session.replies++
                             : kbn_reflector_session_number(
                                   &w->session, &(kbn_stamp){.seq = reply->seq, .time = reply->stamp});
        reply->far_received_ns = at_ns + w->far_clock_ns;
        reply->held_ns = KBN_MS_NS + w->extra_held_ns;
        reply->clock_error_ns = w->synchronized ? 1000 : KBN_CLOCK_UNSYNCHRONIZED;
        arrived.reflected = true;
        carry(w, &w->in, arrived, at_ns + KBN_MS_NS);
    }
}

static void run(world *w, int probes) {
    for (; probes; probes--) {
        KBN_APPEND(w->reached, 0);
        packet probe = {.reply = {.seq = kbn_tracker_next_seq(&w->tracker), .stamp = w->reached.count}};
        kbn_tracker_sent(&w->tracker, probe.reply.stamp, w->now_ns);
        carry(w, &w->out, probe, w->now_ns);
        w->now_ns += INTERVAL_NS;
        for (kbn_heap_item next; w->flight.count && w->flight.items->key <= (uint64_t)w->now_ns &&
                                 kbn_heap_pop(&w->flight, &next);)
            deliver(w, w->packets.items[next.value], (int64_t)next.key);
        kbn_tracker_advance(&w->tracker, w->now_ns);
        if (w->tracker.state == KBN_LINK_DOWN && !w->down_at_ns)
            w->down_at_ns = w->now_ns;
        if (w->reached.count % 10 == 0) {
            w->last = (kbn_values){0};
            kbn_tracker_summarize(&w->tracker, &w->last);
            w->sent += w->last.of[KBN_SENT] / 1000;
            w->lost_out += w->last.of[KBN_LOST_OUT] / 1000;
            w->lost_in += w->last.of[KBN_LOST_IN] / 1000;
        }
    }
}

static int64_t count_reached(const world *w, uint8_t how_far) {
    int64_t count = 0;
    KBN_EACH (reached, w->reached)
        count += *reached == how_far;
    return count;
}

TEST(losses_are_counted_in_their_direction) {
    static const struct {
        const char *name;
        direction out, in;
        reflector_kind reflector;
        double slack; /* the share of all losses that may be put down to the wrong direction */
    } cases[] = {
        {"out", {.delay_ms = 10, .loss = 0.05}, {.delay_ms = 10}, OURS, 0},
        {"in", {.delay_ms = 10}, {.delay_ms = 10, .loss = 0.05}, OURS, 0},
        {"both, heavy", {.delay_ms = 10, .loss = 0.3}, {.delay_ms = 10, .loss = 0.3}, OURS, 0},
        {"bursts",
         {.delay_ms = 10, .loss = 0.03, .burst = 0.8},
         {.delay_ms = 10, .loss = 0.03, .burst = 0.8},
         OURS,
         0},
        {"copies",
         {.delay_ms = 10, .jitter_ms = 0, .loss = 0.1, .duplicates = 0.3},
         {.delay_ms = 10, .jitter_ms = 0, .loss = 0.1, .duplicates = 0.3},
         OURS,
         0},
        {"copies and reordering",
         {.delay_ms = 160, .jitter_ms = 150, .loss = 0.05, .duplicates = 0.2},
         {.delay_ms = 160, .jitter_ms = 150, .loss = 0.05, .duplicates = 0.2},
         OURS,
         0.01},
        {"only reordering",
         {.delay_ms = 160, .jitter_ms = 150},
         {.delay_ms = 160, .jitter_ms = 150},
         OURS,
         0},
        {"a reflector that counts copies",
         {.delay_ms = 10, .jitter_ms = 0, .loss = 0.1, .duplicates = 0.3},
         {.delay_ms = 10, .duplicates = 0.3},
         COUNTS_COPIES,
         0},
        {"late replies",
         {.delay_ms = 10, .loss = 0.1},
         {.delay_ms = 10, .loss = 0.1, .late = 0.05},
         OURS,
         0.02},
    };
    for (uint64_t seed = 0; seed < 10 * KBN_COUNT(cases); seed++) {
        size_t i = seed % KBN_COUNT(cases);
        WORLD w = new_world(seed, UINT32_MAX - 500);
        w.reflector = cases[i].reflector;
        w.session.replies = seed % 2 ? UINT32_MAX - 900 : 65000;
        run(&w, 10);
        w.out = cases[i].out, w.in = cases[i].in;
        run(&w, 2000);
        w.out.loss = w.in.loss = w.in.late = w.out.burst = w.in.burst = 0;
        run(&w, 60);
        w.out = w.in = (direction){.delay_ms = 10};
        run(&w, 30);
        /* A loss that a late reply took back is owed until the next one. */
        int64_t out = w.lost_out + w.tracker.new_lost_out, in = w.lost_in + w.tracker.new_lost_in;
        int64_t true_out = count_reached(&w, 0), true_in = count_reached(&w, 1);
        if (w.sent != 2100 || out + in != true_out + true_in ||
            (double)llabs(out - true_out) > cases[i].slack * (double)(out + in))
            fail_with("%s, seed %" PRIu64 ": %" PRId64 " out and %" PRId64 " in, but truly %" PRId64
                      " and %" PRId64,
                      cases[i].name, seed, out, in, true_out, true_in);
    }
}

TEST(a_reflector_that_only_copies_gives_loss_without_direction) {
    WORLD w = new_world(1, 1 << 24);
    w.reflector = STATELESS;
    w.out.loss = 0.2;
    run(&w, 300);
    assert_in_range(w.last.of[KBN_LOSS], 10000, 30000);
    assert_false(w.last.present &
                 (KBN_METRIC_BIT(KBN_LOSS_OUT) | KBN_METRIC_BIT(KBN_LOST_OUT) | KBN_METRIC_BIT(KBN_LOST_IN)));
}

TEST(a_peer_that_starts_late_or_restarts_causes_no_loss) {
    static const int probes_missed[] = {0, 3, 50, 1000};
    for (size_t i = 0; i < KBN_COUNT(probes_missed); i++) {
        WORLD w = new_world(i, 1 << 24);
        for (int life = 0; life < 3; life++) {
            w.reflector_dead = true;
            run(&w, probes_missed[i]);
            w.reflector_dead = false;
            w.session = (kbn_reflector_session){0};
            run(&w, 20);
            assert_int_equal(w.tracker.state, KBN_LINK_UP);
            assert_true(kbn_values_has(&w.last, KBN_LOSS_OUT));
            assert_int_equal(w.last.of[KBN_LOSS] + w.lost_out + w.lost_in, 0);
        }
    }
}

TEST(an_outage_longer_than_the_window_is_counted_whole) {
    WORLD w = new_world(1, 1 << 24);
    run(&w, 50);
    w.in.loss = 1;
    run(&w, 1000);
    assert_int_equal(w.last.of[KBN_LOSS], 100000);
    assert_false(kbn_values_has(&w.last, KBN_RTT));
    w.in.loss = 0;
    run(&w, 110);
    assert_int_equal(w.lost_in, 1000);
    assert_int_equal(w.lost_out + w.last.of[KBN_LOSS], 0);
}

TEST(silence_is_down_after_a_second_or_three_round_trips) {
    static const struct {
        double one_way_ms;
        int64_t least_ms, most_ms; /* after the cut */
    } cases[] = {{10, 900, 1100}, {400, 2400, 3300}};
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        WORLD w = new_world(1, 1 << 24);
        w.out.delay_ms = w.in.delay_ms = cases[i].one_way_ms;
        for (int outage = 0; outage < 3; outage++) { /* one outage must not slow the finding of the next */
            w.out.loss = 0;
            run(&w, 30);
            assert_int_equal(w.tracker.state, KBN_LINK_UP);
            int64_t cut_ns = w.now_ns;
            w.down_at_ns = 0, w.out.loss = 1;
            run(&w, 50);
            assert_in_range((w.down_at_ns - cut_ns) / KBN_MS_NS, cases[i].least_ms, cases[i].most_ms);
        }
    }
}

TEST(chance_alone_does_not_take_a_link_down) {
    static const direction ways[] = {
        {10, .loss = 0.2}, {10, .loss = 0.35}, {.delay_ms = 400}, {400, 100, .loss = 0.2}};
    for (size_t i = 0; i < KBN_COUNT(ways); i++) {
        WORLD w = new_world(i, 1 << 24);
        run(&w, 1);
        w.out = w.in = ways[i];
        run(&w, 36000);
        assert_int_equal(w.down_at_ns, 0);
        w.out.loss = 1;
        run(&w, 100);
        assert_int_equal(w.tracker.state, KBN_LINK_DOWN);
    }
}

TEST(a_stall_of_this_process_is_not_silence) {
    WORLD w = new_world(1, 1 << 24);
    run(&w, 20);
    kbn_tracker_advance(&w.tracker, w.now_ns += 60 * KBN_SECOND_NS);
    assert_int_equal(w.tracker.state, KBN_LINK_UP);
}

TEST(one_way_delay_needs_clocks_that_agree) {
    static const struct {
        bool synchronized;
        int far_clock_ms;
        bool shown;
    } cases[] = {{true, 0, true}, {false, 0, false}, {true, -5000, false}, {true, 5000, false}};
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        WORLD w = new_world(1, 1 << 24);
        w.synchronized = cases[i].synchronized;
        w.far_clock_ns = cases[i].far_clock_ms * KBN_MS_NS;
        run(&w, 20);
        assert_int_equal(w.last.of[KBN_RTT], 40000);
        assert_int_equal(kbn_values_has(&w.last, KBN_DELAY_OUT), cases[i].shown);
        assert_int_equal(w.last.of[KBN_DELAY_OUT], cases[i].shown ? 10000 : 0);
        assert_int_equal(w.last.of[KBN_DELAY_IN], cases[i].shown ? 30000 : 0);
    }
}

TEST(jitter_has_a_direction_and_ignores_a_step_of_the_clock) {
    WORLD w = new_world(1, 1 << 24);
    w.out.jitter_ms = 2;
    run(&w, 150);
    w.far_clock_ns = 3600 * KBN_SECOND_NS;
    run(&w, 30);
    w.far_clock_ns = 0;
    run(&w, 30);
    assert_in_range(w.last.of[KBN_JITTER_OUT], 1130, 1530);
    assert_int_equal(w.last.of[KBN_JITTER_IN] + w.last.of[KBN_LOSS] + w.down_at_ns, 0);
}

TEST(an_impossible_reply_is_counted_and_not_used) {
    WORLD w = new_world(1, 1 << 24);
    run(&w, 12);
    w.extra_held_ns = 41 * KBN_MS_NS;
    run(&w, 3);
    w.extra_held_ns = 0;
    run(&w, 5);
    assert_int_equal(w.tracker.impossible_replies, 3);
    assert_int_equal(w.last.of[KBN_RTT_MIN], 40000);
    assert_int_equal(w.last.of[KBN_LOSS], 0);
    assert_false(kbn_tracker_replied(
        &w.tracker, &(kbn_probe_reply){.seq = kbn_tracker_next_seq(&w.tracker) - 1, .stamp = 999}));
}

TEST(a_bandwidth_test_leaves_no_mark) {
    WORLD w = new_world(1, 1 << 24);
    run(&w, 21);
    kbn_tracker_disturb(&w.tracker, KBN_MAYBE_DROPPED, w.now_ns, w.now_ns + 4 * INTERVAL_NS);
    w.out.delay_ms = 90;
    run(&w, 2);
    w.out = (direction){.delay_ms = 10, .loss = 1};
    run(&w, 2);
    w.out.loss = 0;
    run(&w, 5);
    assert_int_equal(w.last.of[KBN_RTT_P99], 40000);
    run(&w, 20);
    assert_int_equal(w.last.of[KBN_JITTER] + w.last.of[KBN_LOSS] + w.lost_out + w.lost_in, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(losses_are_counted_in_their_direction),
        cmocka_unit_test(a_reflector_that_only_copies_gives_loss_without_direction),
        cmocka_unit_test(a_peer_that_starts_late_or_restarts_causes_no_loss),
        cmocka_unit_test(an_outage_longer_than_the_window_is_counted_whole),
        cmocka_unit_test(silence_is_down_after_a_second_or_three_round_trips),
        cmocka_unit_test(chance_alone_does_not_take_a_link_down),
        cmocka_unit_test(a_stall_of_this_process_is_not_silence),
        cmocka_unit_test(one_way_delay_needs_clocks_that_agree),
        cmocka_unit_test(jitter_has_a_direction_and_ignores_a_step_of_the_clock),
        cmocka_unit_test(an_impossible_reply_is_counted_and_not_used),
        cmocka_unit_test(a_bandwidth_test_leaves_no_mark),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
