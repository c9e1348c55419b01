/* What monitors say of their own brokers, in the engine. */
#include <string.h>

#include "world.h"

#define MESH "[broker a]\nhost = a\nurl = mqtt://a\n"

static void say(world *w, const char *attributes) {
    world_report(w, "<report broker='a' interval_ms='1000' %s/>", attributes);
}

static void say_for(world *w, const char *attributes, int seconds) {
    for (int i = 0; i < seconds; i++) {
        say(w, attributes);
        world_wait(w, 1000);
    }
}

static bool has_alert(world *w, const char *rule) {
    return strstr(world_alerts(w), rule);
}

TEST(a_broker_that_is_down_stays_so_until_its_monitor_says_otherwise) {
    WORLD w = world_new(MESH);
    say(&w, "cpu_pct='3'");
    say(&w, "service_partial='true'");
    assert_string_equal(world_alerts(&w), "");
    say(&w, "service='down' service_reason='it hangs'");
    assert_true(has_alert(&w, "broker-down"));
    assert_contains(world_events(&w, KBN_EVENT_ALERT, NULL), "broker-down");

    world_wait(&w, 60000);
    assert_true(has_alert(&w, "broker-silent") && has_alert(&w, "broker-down"));
    assert_contains(world_query(&w, "count(//broker/@service)"), "0");
    say(&w, "service_partial='true'");
    assert_contains(world_query(&w, "string(//broker/@service_reason)"), "it hangs");
    say(&w, "partial='true'");
    assert_true(has_alert(&w, "broker-down"));
    say(&w, "service='up'");
    assert_string_equal(world_alerts(&w), "");
}

TEST(an_alert_ends_when_the_broker_loses_its_url) {
    WORLD w = world_new(MESH);
    say(&w, "service='down'");
    assert_contains(world_query(&w, "string(//broker/@service_reason)"), "reported as down");
    say(&w, "");
    assert_string_equal(world_alerts(&w), "");
}

TEST(stale_values_fire_nothing) {
    WORLD w = world_new(MESH "[rule no-clients]\nwhen = //broker[@reported and not(@clients > 0)]\n");
    say_for(&w, "service='up' clients='2' bridges_down='1'", 3);
    world_wait(&w, 60000);
    assert_true(has_alert(&w, "broker-silent"));
    assert_false(has_alert(&w, "no-clients"));
    assert_null(strstr(world_events(&w, KBN_EVENT_ALERT, NULL), "bridge-down"));
}

TEST(a_bridge_gets_a_while_and_is_not_mended_by_its_brokers_end) {
    WORLD w = world_new(MESH);
    say_for(&w, "service='up' bridges_down='1' service_lost_bridges='up'", 9);
    assert_null(strstr(world_alerts(&w), "firing"));
    say_for(&w, "service='up' bridges_down='1' service_lost_bridges='up'", 2);
    assert_contains(world_alerts(&w), "firing");
    say(&w, "service='down'");
    assert_true(has_alert(&w, "bridge-down"));
    say(&w, "service='up' bridges_down='0'");
    assert_string_equal(world_alerts(&w), "");
}

TEST(a_monitor_that_starts_again_does_not_end_an_alert_on_drops) {
    WORLD w = world_new(MESH);
    say(&w, "service='up' dropped_per_s='0.017' x_a='1'");
    say(&w, "service='up' service_partial='true' x_b='2'");
    assert_true(has_alert(&w, "broker-dropping"));
    assert_contains(world_query(&w, "//broker/@x_a + //broker/@x_b"), "3");
    say(&w, "service='up' dropped_per_s='0'");
    assert_string_equal(world_alerts(&w), "");
    assert_contains(world_query(&w, "count(//broker/@x_a)"), "0");
}

TEST(a_planned_site_gets_a_while_for_its_broker_to_start) {
    WORLD w = world_new(MESH "planned = on\n");
    say_for(&w, "service='down'", 9);
    assert_string_equal(world_alerts(&w), "");
    say_for(&w, "service='down'", 3);
    assert_true(has_alert(&w, "broker-down"));
}

TEST(values_outlast_a_restart_with_and_without_a_checkpoint) {
    for (int checkpoint = 0; checkpoint < 2; checkpoint++) {
        WORLD w = world_new(MESH);
        say(&w, "service='down' service_reason='it hangs' disk_pct='41.5' x_load='-7'");
        if (checkpoint)
            world_checkpoint(&w);
        world_restart(&w);
        assert_contains(world_query(&w, "concat(//@service, //@service_reason, //@disk_pct, //@x_load)"),
                        "downit hangs41.5-7");
        assert_true(has_alert(&w, "broker-down"));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_broker_that_is_down_stays_so_until_its_monitor_says_otherwise),
        cmocka_unit_test(an_alert_ends_when_the_broker_loses_its_url),
        cmocka_unit_test(stale_values_fire_nothing),
        cmocka_unit_test(a_bridge_gets_a_while_and_is_not_mended_by_its_brokers_end),
        cmocka_unit_test(a_monitor_that_starts_again_does_not_end_an_alert_on_drops),
        cmocka_unit_test(a_planned_site_gets_a_while_for_its_broker_to_start),
        cmocka_unit_test(values_outlast_a_restart_with_and_without_a_checkpoint),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
