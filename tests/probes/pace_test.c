/* The pace and the tracker together, on a simulated link and clock. */
#include "pace.h"

#include "testing.h"

#define MINUTE_NS (60 * KBN_SECOND_NS)

static const kbn_period ordinary = {.interval_ms = 100, .idle_ms = 500};
static const kbn_period metered = {.interval_ms = 60000, .idle_ms = 60000};

typedef struct {
    kbn_pace pace;
    kbn_tracker tracker;
    int64_t now_ns, rtt_ns;
    uint32_t far_seq;
    int to_lose; /* So many of the next probes are lost. */
} line;

static void free_line(line *self) {
    kbn_tracker_free(&self->tracker);
}

#define LINE KBN_AUTO(free_line) line

static void probe(line *self) {
    kbn_tracker *tracker = &self->tracker;
    kbn_probe_reply reply = {.seq = kbn_tracker_next_seq(tracker),
                             .stamp = tracker->sent + 1,
                             .arrived_ns = self->now_ns + self->rtt_ns,
                             .clock_error_ns = -1};
    kbn_tracker_sent(tracker, reply.stamp, self->now_ns);
    if (self->to_lose) {
        self->to_lose--;
        return;
    }
    reply.far_seq = self->far_seq++;
    int64_t before_ns = tracker->rtt_ns;
    require(kbn_tracker_replied(tracker, &reply));
    kbn_pace_note_round_trip(&self->pace, before_ns, tracker->rtt_ns);
}

/* Returns how many probes were sent. */
static uint64_t run(line *self, int64_t duration_ns) {
    uint64_t sent = self->tracker.sent;
    for (int64_t end_ns = self->now_ns + duration_ns; self->now_ns < end_ns;) {
        if (kbn_pace_take_slot(&self->pace, &self->tracker, self->now_ns))
            probe(self);
        self->now_ns += self->pace.slot_ns;
        kbn_tracker_advance(&self->tracker, self->now_ns);
    }
    return self->tracker.sent - sent;
}

static line settled_line(kbn_period period) {
    line self = {.pace = kbn_pace_of(period), .now_ns = KBN_SECOND_NS, .rtt_ns = 20 * KBN_MS_NS};
    self.tracker = kbn_pace_new_tracker(&self.pace, 1U << 24, self.now_ns);
    run(&self, MINUTE_NS);
    return self;
}

static int64_t time_until(line *self, kbn_link_state state) {
    int64_t began_ns = self->now_ns;
    while (self->tracker.state != state && self->now_ns - began_ns < 10 * MINUTE_NS)
        run(self, 1);
    return self->now_ns - began_ns;
}

static kbn_milli loss_of(line *self) {
    kbn_values values = {0};
    kbn_tracker_summarize(&self->tracker, &values);
    return values.of[KBN_LOSS];
}

TEST(a_steady_link_is_probed_at_its_idle_pace) {
    LINE usual = settled_line(ordinary);
    LINE dear = settled_line(metered);
    LINE chosen = settled_line((kbn_period){.interval_ms = 100, .idle_ms = 100});
    assert_int_equal(run(&usual, MINUTE_NS), 120);
    assert_int_equal(run(&dear, 60 * MINUTE_NS), 60);
    assert_int_equal(run(&chosen, MINUTE_NS), 600);
}

TEST(a_cut_is_found_soon_after_the_first_probe_that_it_swallows) {
    for (int64_t slot = 0; slot < 60; slot++) {
        LINE usual = settled_line(ordinary);
        LINE dear = settled_line(metered);
        run(&usual, slot * usual.pace.slot_ns);
        run(&dear, slot * dear.pace.slot_ns);
        usual.to_lose = dear.to_lose = INT32_MAX;
        assert_in_range(time_until(&usual, KBN_LINK_DOWN), 700 * KBN_MS_NS, 1200 * KBN_MS_NS);
        assert_in_range(time_until(&dear, KBN_LINK_DOWN), 5 * KBN_SECOND_NS, 65 * KBN_SECOND_NS);
    }
}

TEST(one_loss_brings_a_whole_window_of_quick_probes) {
    LINE usual = settled_line(ordinary);
    usual.to_lose = 1;
    assert_true(run(&usual, 11 * KBN_SECOND_NS) > KBN_LOSS_WINDOW);
    assert_int_equal(usual.tracker.state, KBN_LINK_UP);
}

TEST(one_loss_on_a_metered_link_costs_one_probe_and_is_no_trouble) {
    LINE dear = settled_line(metered);
    dear.to_lose = 1;
    while (dear.to_lose)
        run(&dear, 1);
    assert_int_equal(run(&dear, MINUTE_NS), 1);
    assert_false(dear.tracker.suspect);
    assert_in_range(loss_of(&dear), 1, 4999);
}

TEST(a_dead_metered_link_is_probed_seldom_and_returns_without_loss) {
    LINE dear = settled_line(metered);
    dear.to_lose = INT32_MAX;
    run(&dear, 10 * MINUTE_NS);
    assert_int_equal(run(&dear, 60 * MINUTE_NS), 60);
    assert_true(loss_of(&dear) > 50000);
    dear.to_lose = 0;
    kbn_pace_note_far_probe(&dear.pace, &dear.tracker, dear.now_ns);
    assert_int_equal(time_until(&dear, KBN_LINK_UP), KBN_SECOND_NS);
    run(&dear, 5 * KBN_SECOND_NS);
    assert_int_equal(loss_of(&dear), 0);
}

TEST(a_slow_reply_on_a_metered_link_is_checked_at_once) {
    LINE dear = settled_line(metered);
    dear.rtt_ns = 400 * KBN_MS_NS;
    while (!run(&dear, 1))
        continue;
    assert_int_equal(run(&dear, 10 * KBN_SECOND_NS), 2);
}

TEST(a_site_behind_nat_is_probed_only_just_after_its_own_probes) {
    LINE dear = settled_line(metered);
    dear.pace.follows = true;
    static const int64_t far_gaps_s[] = {60, 60, 10, 60, 1, 1, 60, 35, 60};
    kbn_pace_note_far_probe(&dear.pace, &dear.tracker, dear.now_ns);
    uint64_t sent = 0;
    for (size_t i = 0; i < KBN_COUNT(far_gaps_s); i++) {
        sent += run(&dear, KBN_SECOND_NS);
        kbn_pace_hurry(&dear.pace, dear.now_ns);
        assert_int_equal(run(&dear, (far_gaps_s[i] - 1) * KBN_SECOND_NS), 0);
        kbn_pace_note_far_probe(&dear.pace, &dear.tracker, dear.now_ns);
    }
    assert_true(sent >= 4);
    assert_true(run(&dear, 3 * MINUTE_NS) >= 2); /* Its silence does not stop ours. */
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_steady_link_is_probed_at_its_idle_pace),
        cmocka_unit_test(a_cut_is_found_soon_after_the_first_probe_that_it_swallows),
        cmocka_unit_test(one_loss_brings_a_whole_window_of_quick_probes),
        cmocka_unit_test(one_loss_on_a_metered_link_costs_one_probe_and_is_no_trouble),
        cmocka_unit_test(a_dead_metered_link_is_probed_seldom_and_returns_without_loss),
        cmocka_unit_test(a_slow_reply_on_a_metered_link_is_checked_at_once),
        cmocka_unit_test(a_site_behind_nat_is_probed_only_just_after_its_own_probes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
