/* Routes and capacity in a closed loop: a sends to b along the engine's routes, over links that have queues,
 * and the monitors report what that does to the links. */
#include <math.h>
#include <string.h>

#include "kbn/aggregator/routers.h"
#include "kbn/base/random.h"
#include "kbn/base/text.h"
#include "world.h"

#define BASE_MS 20.0
#define WIDE_MBPS 100.0

typedef struct {
    double capacity_mbps, queue_limit_ms;
    double tested_mbps; /* This is the last bandwidth test's result, or 0. */
    double extra_ms;    /* This delay is not our traffic's. */
    bool is_fair;       /* Probes pass its queue. */
    double queued_mbits, carried_mbps;
} line;

typedef struct {
    world w;
    kbn_random random;
    line direct, detour; /* These are a to b, and a to c. The link from c to b is wide. */
    double load_mbps;
    double background_mbps; /* This goes from a to c whatever the routes are. */
    double detour_share;
    int moves, moves_back; /* These count the changes of a's route to b, and of b's to a. */
    kbn_buffer reasons;
} triangle;

static void triangle_free(triangle *t) {
    world_free(&t->w);
    kbn_buffer_free(&t->reasons);
}

#define TRIANGLE KBN_AUTO(triangle_free) triangle

/* Runs the line for a second, and returns its round trip. What overflows the queue is not sent again. */
static double carry(line *l, double load_mbps) {
    double waiting_mbits = l->queued_mbits + load_mbps;
    l->carried_mbps = fmin(waiting_mbits, 0.96 * l->capacity_mbps);
    l->queued_mbits = fmin(waiting_mbits - l->carried_mbps, l->capacity_mbps * l->queue_limit_ms / 1000);
    return BASE_MS + l->extra_ms + (l->is_fair ? 0 : 1000 * l->queued_mbits / l->capacity_mbps);
}

static void add_link(triangle *t, kbn_buffer *out, char to, double rtt_ms, double throughput_mbps,
                     double tested_mbps) {
    kbn_buffer_printf(out, "<link to='%c' rtt_ms='%.3f' throughput_mbps='%.3f'", to,
                      rtt_ms + kbn_random_unit(&t->random),
                      throughput_mbps * (0.97 + 0.06 * kbn_random_unit(&t->random)));
    if (tested_mbps > 0)
        kbn_buffer_printf(out, " bandwidth_mbps='%.3f'", tested_mbps);
    kbn_buffer_add_text(out, "/>");
}

static bool is_direct(triangle *t, const char *from, const char *to) {
    return strcmp(world_next_hop(&t->w, from, to), to) == 0;
}

static void run_a_second(triangle *t) {
    bool was_direct = is_direct(t, "a", "b"), was_direct_back = is_direct(t, "b", "a");
    double ab_ms = carry(&t->direct, was_direct ? t->load_mbps : 0);
    /* A site takes a moment to follow a new route, so the first report after that has only part of the load.
     */
    t->detour_share = was_direct ? 0 : fmin(t->detour_share + 0.6, 1);
    double ac_ms = carry(&t->detour, t->background_mbps + t->detour_share * t->load_mbps);
    KBN_AUTO_BUFFER xml = {0};
    kbn_buffer_add_text(&xml, "<report broker='a' interval_ms='1000'>");
    add_link(t, &xml, 'b', ab_ms, t->direct.carried_mbps, t->direct.tested_mbps);
    add_link(t, &xml, 'c', ac_ms, t->detour.carried_mbps, t->detour.tested_mbps);
    kbn_buffer_add_text(&xml, "</report><report broker='b' interval_ms='1000'>");
    add_link(t, &xml, 'a', ab_ms, 0, WIDE_MBPS);
    add_link(t, &xml, 'c', BASE_MS, 0, WIDE_MBPS);
    kbn_buffer_add_text(&xml, "</report><report broker='c' interval_ms='1000'>");
    add_link(t, &xml, 'a', ac_ms, 0, WIDE_MBPS);
    add_link(t, &xml, 'b', BASE_MS, fmax(t->detour.carried_mbps - t->background_mbps, 0), WIDE_MBPS);
    world_wait(&t->w, 1000);
    world_report(&t->w, "<reports>%s</report></reports>", xml.data);
    t->moves += was_direct != is_direct(t, "a", "b");
    t->moves_back += was_direct_back != is_direct(t, "b", "a");
    kbn_buffer_add_text(&t->reasons, world_events(&t->w, KBN_EVENT_REROUTE, "a"));
}

static void run(triangle *t, int seconds) {
    while (seconds--)
        run_a_second(t);
}

/* The direct link has 1 Mbit/s, whatever its last test says. */
static triangle triangle_new(double tested_mbps, double queue_limit_ms) {
    triangle t = {
        .w = world_new(""),
        .random = {.state = 1},
        .direct = {.capacity_mbps = 1, .queue_limit_ms = queue_limit_ms, .tested_mbps = tested_mbps},
        .detour = {.capacity_mbps = WIDE_MBPS, .queue_limit_ms = 200, .tested_mbps = WIDE_MBPS}};
    run(&t, 30);
    t.moves = t.moves_back = 0;
    kbn_buffer_truncate(&t.reasons, 0);
    return t;
}

static int seconds_until_direct(triangle *t) {
    int seconds = 0;
    for (; seconds < 4000 && !is_direct(t, "a", "b"); seconds++)
        run_a_second(t);
    return seconds;
}

static const char *attribute(triangle *t, const char *name) {
    KBN_AUTO_FREE char *xpath = kbn_format("string(//link[@from = 'a' and @to = 'b']/@%s)", name);
    return world_query(&t->w, xpath);
}

static void check_overload(double tested_mbps, double queue_ms, double load_mbps, double background_mbps) {
    TRIANGLE t = triangle_new(tested_mbps, queue_ms);
    t.background_mbps = background_mbps;
    run(&t, 5);
    t.load_mbps = load_mbps;
    run(&t, 240);
    if (t.moves != 1 || *world_alerts(&t.w) || !*attribute(&t, "full_mbps"))
        fail_with("test %g, queue %g, load %g on %g: %d moves, alerts \"%s\"", tested_mbps, queue_ms,
                  load_mbps, background_mbps, t.moves, world_alerts(&t.w));
    t.load_mbps = 0.5;
    assert_in_range(seconds_until_direct(&t), 10, 15);
    assert_contains(t.reasons.data, "link a -> b has room again: it carries 0.9");
    run(&t, 120);
    assert_int_equal(t.moves, 2);
    assert_true(is_direct(&t, "b", "a"));
}

TEST(a_route_leaves_a_narrow_link_once_and_returns_when_the_load_fits) {
    static const double tests[] = {1, WIDE_MBPS, 0}, queues[] = {50, 200, 500}, loads[] = {1.25, 2, 4};
    for (size_t i = 0; i < 54; i++)
        check_overload(tests[i % 3], queues[i / 3 % 3], loads[i / 9 % 3], i < 27 ? 0 : 1);
}

TEST(a_load_that_only_just_overfills_an_untested_link_is_believed_the_second_time) {
    TRIANGLE t = triangle_new(0, 100);
    t.load_mbps = 1.05;
    run(&t, 240);
    assert_int_equal(t.moves, 3);
    assert_false(is_direct(&t, "a", "b"));
}

TEST(a_measured_link_is_left_for_being_full_and_its_queue_moves_no_other_route) {
    for (int is_fair = 0; is_fair < 2; is_fair++) {
        TRIANGLE t = triangle_new(1, 2000);
        t.direct.is_fair = is_fair;
        t.load_mbps = 4;
        run(&t, 2);
        assert_contains(t.reasons.data, "link a -> b is full: it is given more than the 0.9");
        assert_contains(t.reasons.data, "b is now reached through c");
        run(&t, 1500);
        assert_int_equal(t.moves, 1);
        assert_int_equal(t.moves_back, 0);
        assert_in_range(100 * strtod(attribute(&t, "offered_mbps"), NULL), 380, 420);
        assert_string_equal(attribute(&t, "saturated"), "");
    }
}

TEST(a_load_that_nearly_fits_keeps_the_route_away_and_does_not_drive_it_off) {
    TRIANGLE t = triangle_new(1, 200);
    t.load_mbps = 0.82;
    run(&t, 100);
    assert_int_equal(t.moves, 0);
    t.load_mbps = 2;
    run(&t, 10);
    t.load_mbps = 0.82;
    run(&t, 200);
    assert_int_equal(t.moves, 1);
}

TEST(a_delay_that_our_traffic_did_not_cause_makes_no_link_full) {
    for (int seconds = 1; seconds < 12; seconds++) {
        TRIANGLE t = triangle_new(0, 200);
        t.load_mbps = 0.5;
        run(&t, 10);
        t.direct.extra_ms = 300;
        run(&t, seconds);
        assert_int_equal(t.moves, seconds >= 3);
        t.direct.extra_ms = 0;
        assert_in_range(seconds_until_direct(&t), 0, 3);
        assert_string_equal(attribute(&t, "full_mbps"), "");
    }
}

TEST(a_link_that_may_have_got_wider_is_tried_again_after_a_test_or_after_five_minutes) {
    for (int is_tested = 0; is_tested < 2; is_tested++) {
        TRIANGLE t = triangle_new(is_tested, 200);
        t.load_mbps = 2;
        run(&t, 20);
        t.direct.capacity_mbps = 10;
        t.direct.tested_mbps = 10 * is_tested;
        assert_in_range(seconds_until_direct(&t), is_tested ? 10 : 280, is_tested ? 12 : 290);
        assert_contains(t.reasons.data, is_tested ? "has room again: it carries 9 Mbit/s" : "is tried again");
        run(&t, 60);
        assert_int_equal(t.moves, 2);
    }
}

TEST(a_load_that_comes_in_bursts_is_held_off_for_longer_each_time) {
    TRIANGLE t = triangle_new(1, 200);
    for (int burst = 0; burst < 20; burst++) {
        t.load_mbps = 3;
        run(&t, 5);
        t.load_mbps = 0;
        run(&t, 30);
    }
    assert_int_equal(t.moves, 5);
    assert_in_range(seconds_until_direct(&t), 1, 80);
}

TEST(where_no_way_has_room_the_route_rests_on_the_wider_and_an_alert_outlasts_a_restart) {
    TRIANGLE t = triangle_new(1, 200);
    t.detour.capacity_mbps = t.detour.tested_mbps = 0.5;
    t.load_mbps = 2;
    run(&t, 200);
    assert_true(is_direct(&t, "a", "b"));
    assert_int_equal(t.moves, 2);
    assert_contains(world_alerts(&t.w), "link-saturated a>b firing;");
    assert_null(strstr(world_alerts(&t.w), "link-saturated a>c"));
    world_restart(&t.w);
    for (int second = 0; second < 3; second++, run(&t, 1))
        assert_contains(world_alerts(&t.w), "link-saturated a>b firing;");
    t.load_mbps = 0.1;
    run(&t, 30);
    assert_string_equal(world_alerts(&t.w), "");
    assert_string_equal(world_query(&t.w, "count(//link[@full_mbps])"), "0");
}

TEST(a_restart_sends_no_route_back_to_a_full_link) {
    for (int has_checkpoint = 0; has_checkpoint < 2; has_checkpoint++) {
        TRIANGLE t = triangle_new(0, 200);
        t.background_mbps = 3;
        run(&t, 5);
        t.load_mbps = 2;
        run(&t, 30);
        if (has_checkpoint)
            world_checkpoint(&t.w);
        world_restart(&t.w);
        assert_false(is_direct(&t, "a", "b"));
        run(&t, 60);
        assert_int_equal(t.moves, 1);
        t.load_mbps = 0;
        assert_in_range(seconds_until_direct(&t), 10, 12);
        world_restart(&t.w);
        assert_string_equal(attribute(&t, "full_mbps"), "");
    }
}

TEST(a_full_link_that_is_retired_comes_back_with_room) {
    TRIANGLE t = triangle_new(1, 200);
    t.load_mbps = 2;
    run(&t, 10);
    world_report(&t.w, "<report broker='a' interval_ms='1000'><link to='c' rtt_ms='20'/></report>");
    t.load_mbps = 0;
    run(&t, 1);
    world_restart(&t.w);
    assert_string_equal(attribute(&t, "full_mbps"), "");
}

static void router_says(triangle *t, const char *gauges) {
    KBN_AUTO_FREE char *xml = kbn_format("<router version='1' broker='a' interval_ms='20000' mesh='m'>"
                                         "<link to='b' state='up' %s/><link to='z' state='up'/></router>",
                                         gauges);
    kbn_error err;
    if (!kbn_engine_ingest_router_status(t->w.engine, &(kbn_grant){.role = KBN_ADMIN}, xml, strlen(xml),
                                         t->w.now, &err))
        fail_with("%s", err.text);
    world_wait(&t->w, 0);
}

TEST(the_map_follows_a_routers_verdict_at_once_and_through_a_restart) {
    TRIANGLE t = triangle_new(0, 200);
    t.load_mbps = 2;
    run(&t, 2);
    router_says(&t, "saturated='1' full_kbps='950' offered_kbps='2000'");
    assert_contains(world_events(&t.w, KBN_EVENT_REROUTE, "a"),
                    "link a -> b is full: it carries 0.95 Mbit/s, and its load is 2;");
    run(&t, 2);
    router_says(&t, "full_kbps='950' offered_kbps='2000'");
    t.load_mbps = 0; /* The monitors alone would let the route return. */
    run(&t, 20);
    world_restart(&t.w);
    run(&t, 20);
    assert_false(is_direct(&t, "a", "b"));
    assert_int_equal(t.moves_back, 0);
    assert_string_equal(world_alerts(&t.w), "");
    router_says(&t, "full_kbps='950' offered_kbps='100'");
    router_says(&t, "offered_kbps='0'");
    assert_contains(
        world_events(&t.w, KBN_EVENT_REROUTE, "a"),
        "link a -> b has room again: it carries 0.95 Mbit/s, and its load is 0.1; b is now reached directly");
}

TEST(monitors_judge_a_link_only_while_no_router_does) {
    TRIANGLE t = triangle_new(1, 200);
    t.direct.is_fair = true;
    t.load_mbps = 2;
    router_says(&t, "");
    run(&t, 60);
    assert_int_equal(t.moves, 0);
    run(&t, 10);
    assert_contains(world_alerts(&t.w), "router-absent a firing;");
    assert_int_equal(t.moves, 1);
}

TEST(a_routers_saturated_link_alerts_only_while_it_is_the_route_and_that_router_reports) {
    for (int has_detour = 0; has_detour < 2; has_detour++) {
        TRIANGLE t = triangle_new(0, 200);
        t.detour.extra_ms = has_detour ? 0 : 5000;
        run(&t, 3);
        for (int status = 0; status < 3; status++, run(&t, 5))
            router_says(&t, "saturated='1' full_kbps='950' offered_kbps='2000'");
        assert_int_equal(strstr(world_alerts(&t.w), "link-saturated a>b firing;") == NULL, has_detour);
        run(&t, 60);
        assert_null(strstr(world_alerts(&t.w), "link-saturated"));
        assert_true(is_direct(&t, "a", "b"));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_route_leaves_a_narrow_link_once_and_returns_when_the_load_fits),
        cmocka_unit_test(a_load_that_only_just_overfills_an_untested_link_is_believed_the_second_time),
        cmocka_unit_test(a_measured_link_is_left_for_being_full_and_its_queue_moves_no_other_route),
        cmocka_unit_test(a_load_that_nearly_fits_keeps_the_route_away_and_does_not_drive_it_off),
        cmocka_unit_test(a_delay_that_our_traffic_did_not_cause_makes_no_link_full),
        cmocka_unit_test(a_link_that_may_have_got_wider_is_tried_again_after_a_test_or_after_five_minutes),
        cmocka_unit_test(a_load_that_comes_in_bursts_is_held_off_for_longer_each_time),
        cmocka_unit_test(where_no_way_has_room_the_route_rests_on_the_wider_and_an_alert_outlasts_a_restart),
        cmocka_unit_test(a_restart_sends_no_route_back_to_a_full_link),
        cmocka_unit_test(a_full_link_that_is_retired_comes_back_with_room),
        cmocka_unit_test(the_map_follows_a_routers_verdict_at_once_and_through_a_restart),
        cmocka_unit_test(monitors_judge_a_link_only_while_no_router_does),
        cmocka_unit_test(a_routers_saturated_link_alerts_only_while_it_is_the_route_and_that_router_reports),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
