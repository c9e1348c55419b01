/* The month's bytes on a link, from the counts in reports and in routers' statuses. */
#include <inttypes.h>
#include <string.h>

#include "kbn/aggregator/routers.h"
#include "world.h"

#define SITES "[broker a]\nhost = a.example\n[broker b]\nhost = b.example\n"
#define MESH SITES "[link a -> b]\nmetered = on\nmonthly_budget = 100MB\n"
#define DAY_MS INT64_C(86400000)
#define APRIL_MS INT64_C(1775001600000) /* 2026-04-01, a month of 30 days */

static world in_april(const char *mesh) {
    world w = world_new(mesh);
    w.now.wall_ms = APRIL_MS;
    return w;
}

static void count(world *w, const char *from, const char *run, int seq, int64_t bytes) {
    world_report(w,
                 "<report broker='%s' run='%s' seq='%d' interval_ms='864000000'>"
                 "<link to='%s' rtt_ms='20' probe_bytes='%" PRId64 "'/></report>",
                 from, run, seq, *from == 'a' ? "b" : "a", bytes);
}

static void route(world *w, int64_t started_ms, int bytes) {
    KBN_AUTO_FREE char *xml =
        kbn_format("<router version='1' broker='a' started_ms='%" PRId64 "' interval_ms='1000'>"
                   "<link to='b' state='up' message_bytes='%d'/></router>",
                   started_ms, bytes);
    require(kbn_engine_ingest_router_status(w->engine, &(kbn_grant){0}, xml, strlen(xml), w->now, NULL));
}

static const char *month(world *w) {
    return world_query(w, "string(//link[@from = 'a']/@month_bytes)");
}

TEST(both_ends_add_up_and_a_repeated_count_adds_nothing) {
    WORLD w = in_april(MESH);
    count(&w, "a", "one", 1, 1000);
    count(&w, "a", "one", 2, 1000);
    count(&w, "b", "two", 1, 200);
    route(&w, APRIL_MS, 30);
    route(&w, APRIL_MS, 34);
    assert_string_equal(month(&w), "1234");
    assert_string_equal(world_query(&w, "string(//link[@from = 'b']/@month_bytes)"), "1234");
    assert_string_equal(world_query(&w, "string(//link[@from = 'b']/@month_message_bytes)"), "34");
}

TEST(a_lone_link_is_summed_with_the_way_back_whatever_its_name) {
    WORLD w = in_april(SITES);
    world_report(&w, "<report broker='a'><link to='b' name='lte' probe_bytes='5'/></report>");
    world_report(&w, "<report broker='b'><link to='a' probe_bytes='2'/></report>");
    assert_string_equal(month(&w), "7");
    world_report(&w, "<report broker='a'><link to='b' name='lte'/><link to='b' name='vpn'/></report>");
    assert_string_equal(month(&w), "5");
}

TEST(the_month_outlasts_restarts_of_either_side) {
    WORLD w = in_april(MESH);
    count(&w, "a", "one", 1, 1000);
    route(&w, APRIL_MS, 30);
    world_checkpoint(&w);
    count(&w, "a", "one", 2, 2000);
    count(&w, "a", "two", 1, 500);
    route(&w, APRIL_MS, 40);
    world_restart(&w);
    route(&w, APRIL_MS, 50);
    assert_string_equal(month(&w), "2550");
    route(&w, APRIL_MS + 1, 60);
    count(&w, "a", "two", 2, 600);
    assert_string_equal(month(&w), "2710");
}

TEST(a_new_month_starts_at_nothing) {
    WORLD w = in_april(MESH);
    count(&w, "a", "one", 1, 1000);
    count(&w, "b", "two", 1, 200);
    w.now.wall_ms += 30 * DAY_MS;
    count(&w, "a", "one", 2, 1007);
    assert_string_equal(month(&w), "7");
}

TEST(what_earlier_months_have_used_is_not_charged_to_this_one) {
    WORLD w = in_april(MESH);
    count(&w, "a", "old", 9, 900000000);
    route(&w, APRIL_MS - DAY_MS, 900000000);
    count(&w, "a", "old", 10, 900000003);
    assert_string_equal(month(&w), "3");
}

TEST(two_routers_under_one_name_are_not_counted_again_at_each_turn) {
    WORLD w = in_april(MESH);
    count(&w, "a", "one", 1, 1);
    for (int turn = 0; turn < 10; turn++)
        route(&w, APRIL_MS + turn % 2, 1000);
    assert_string_equal(month(&w), "2001");
}

TEST(the_budget_warns_when_the_month_is_on_course_to_pass_it) {
    static const struct {
        const char *name;
        int64_t at_ms, bytes;
        bool fires;
    } steps[] = {
        {"the first minute is not scaled to a month", 60000, 1000000, false},
        {"on course for 90 MB", 10 * DAY_MS, 30000000, false},
        {"on course for 120 MB", 11 * DAY_MS, 44000000, true},
        {"just below it", 14 * DAY_MS, 46000000, true},
        {"well below it", 20 * DAY_MS, 50000000, false},
        {"over it", 29 * DAY_MS, 101000000, true},
        {"the next month", 30 * DAY_MS + 1000, 101001000, false},
    };
    WORLD w = in_april(MESH);
    for (size_t i = 0; i < KBN_COUNT(steps); i++) {
        w.now.wall_ms = APRIL_MS + steps[i].at_ms;
        count(&w, "a", "one", (int)i + 1, steps[i].bytes);
        if ((strstr(world_alerts(&w), "link-budget a>b firing") != NULL) != steps[i].fires)
            fail_with("%s: \"%s\"", steps[i].name, world_alerts(&w));
    }
}

TEST(a_site_that_may_report_thriftily_is_awaited_for_longer) {
    WORLD w = world_new(MESH "[broker c]\nhost = c.example\n");
    world_wait(&w, 2 * (int64_t)KBN_METERED_REPORT_INTERVAL_MS);
    assert_string_equal(world_query(&w, "count(//broker[@state = 'silent'])"), "1");
    world_wait(&w, 2 * (int64_t)KBN_METERED_REPORT_INTERVAL_MS);
    assert_string_equal(world_query(&w, "count(//broker[@state = 'silent'])"), "3");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_ends_add_up_and_a_repeated_count_adds_nothing),
        cmocka_unit_test(a_lone_link_is_summed_with_the_way_back_whatever_its_name),
        cmocka_unit_test(the_month_outlasts_restarts_of_either_side),
        cmocka_unit_test(a_new_month_starts_at_nothing),
        cmocka_unit_test(what_earlier_months_have_used_is_not_charged_to_this_one),
        cmocka_unit_test(two_routers_under_one_name_are_not_counted_again_at_each_turn),
        cmocka_unit_test(the_budget_warns_when_the_month_is_on_course_to_pass_it),
        cmocka_unit_test(a_site_that_may_report_thriftily_is_awaited_for_longer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
