/* What the monitor makes of its own broker's words. */
#include <string.h>

#include "partial_reports.h"
#include "service/bridges.h"
#include "service/host.h"
#include "service/pages.h"
#include "service/sys_tree.h"
#include "testing.h"

static kbn_milli value_of(const kbn_figures *figures, const char *name) {
    kbn_custom_value custom[KBN_MAX_CUSTOM_METRICS];
    kbn_service service = {.custom = custom};
    kbn_figures_report(figures, &service);
    kbn_milli value;
    return kbn_service_get(&service, name, &value) ? value : -1;
}

static void add_counters(kbn_figures *figures, double count, int64_t at_s) {
    kbn_reading reading = {0};
    kbn_reading_add(&reading, "x_logins_per_s", count);
    kbn_reading_add(&reading, "dropped_per_s", count);
    kbn_figures_add(figures, &reading, at_s * 1000);
}

TEST(drops_show_for_a_minute_and_a_reset_counts_none) {
    kbn_figures figures = {0};
    add_counters(&figures, 5000, 0);
    assert_int_equal(value_of(&figures, "dropped_per_s"), -1);
    add_counters(&figures, 5600, 10);
    assert_int_equal(value_of(&figures, "x_logins_per_s"), 60000);
    for (int at_s = 20; at_s <= 60; at_s += 10)
        add_counters(&figures, 5600, at_s);
    assert_int_equal(value_of(&figures, "x_logins_per_s"), 0);
    assert_int_equal(value_of(&figures, "dropped_per_s"), 10000);
    add_counters(&figures, 4000, 70);
    assert_int_equal(value_of(&figures, "x_logins_per_s"), -1);
    assert_int_equal(value_of(&figures, "dropped_per_s"), 0);
    add_counters(&figures, 4001, 70 + 3600);
    assert_int_equal(value_of(&figures, "dropped_per_s"), 1);
}

static kbn_message message_of(const char *topic, const char *payload) {
    return (kbn_message){.topic = topic, .payload = payload, .payload_size = strlen(payload)};
}

static void publish(kbn_sys_tree *tree, kbn_sys_topic topic, const char *payload) {
    kbn_message message = message_of(kbn_sys_topics[topic], payload);
    kbn_sys_tree_take(tree, &message, 1);
}

static void round_of(kbn_sys_tree *tree, const char *uptime, kbn_sys_topic topic, const char *payload) {
    publish(tree, KBN_SYS_UPTIME, uptime);
    publish(tree, topic, payload);
    kbn_sys_tree_settle(tree);
}

TEST(the_monitors_own_messages_are_not_counted) {
    kbn_sys_tree tree = {0};
    round_of(&tree, "10 seconds", KBN_SYS_SENT, "1");
    round_of(&tree, "20 seconds", KBN_SYS_SENT, "3");
    assert_int_equal(value_of(&tree.figures, "messages_out_per_s"), 0);
    round_of(&tree, "30 seconds", KBN_SYS_SENT, "105");
    assert_int_equal(value_of(&tree.figures, "messages_out_per_s"), 10000);
    assert_int_equal(value_of(&tree.figures, "messages_in_per_s"), 0);
}

TEST(drops_are_seen_though_the_counters_retained_value_had_expired) {
    kbn_sys_tree tree = {0};
    round_of(&tree, "1000 seconds", KBN_SYS_CLIENTS, "3");
    round_of(&tree, "1010 seconds", KBN_SYS_CLIENTS, "4");
    assert_int_equal(value_of(&tree.figures, "dropped_per_s"), 0);
    /* 100 drops in 10 s lift the load from 0 to 600 * (1 - exp(-1 / 6)). */
    publish(&tree, KBN_SYS_UPTIME, "1020 seconds");
    publish(&tree, KBN_SYS_DROP_LOAD, "92.11");
    publish(&tree, KBN_SYS_DROPPED, "70100");
    kbn_sys_tree_settle(&tree);
    assert_int_equal(value_of(&tree.figures, "dropped_per_s"), 5000);
    round_of(&tree, "1030 seconds", KBN_SYS_DROPPED, "70150");
    assert_int_equal(value_of(&tree.figures, "dropped_per_s"), 5000);
}

TEST(counters_go_on_over_a_new_connection_but_not_over_a_restart) {
    kbn_sys_tree tree = {0};
    round_of(&tree, "100 seconds", KBN_SYS_DROPPED, "500");
    kbn_sys_tree_begin(&tree);
    round_of(&tree, "110 seconds", KBN_SYS_DROPPED, "520");
    assert_int_equal(value_of(&tree.figures, "dropped_per_s"), 2000);
    kbn_sys_tree_begin(&tree);
    round_of(&tree, "0 seconds", KBN_SYS_DROPPED, "0");
    round_of(&tree, "10 seconds", KBN_SYS_CLIENTS, "1");
    assert_int_equal(value_of(&tree.figures, "dropped_per_s"), 0);
}

TEST(an_unknown_or_stale_or_garbled_tree_gives_its_cause) {
    kbn_sys_tree tree = {0};
    kbn_error err;
    assert_false(kbn_sys_tree_check(&tree, 1, &err));
    assert_contains(err.text, "shows no $SYS");
    round_of(&tree, "0 seconds", KBN_SYS_VERSION, "mosquitto version 3.0.0");
    assert_false(kbn_sys_tree_check(&tree, 1, &err));
    assert_contains(err.text, "3.0.0");
    round_of(&tree, "10 seconds", KBN_SYS_VERSION, "mosquitto version 2.1.0");
    assert_true(kbn_sys_tree_check(&tree, 30000, &err));
    assert_false(kbn_sys_tree_check(&tree, 60000, &err));
    round_of(&tree, "20 seconds", KBN_SYS_CLIENTS, "many");
    assert_false(kbn_sys_tree_report(&tree, &(kbn_service){0}, &err));
    assert_contains(err.text, "clients/connected is not a number");
}

TEST(only_a_brokers_own_bridges_count) {
    static const struct {
        bool is_certain;
        const char *down, *problem;
    } cases[] = {{false, "named, elsewhere, unlisted", "\"mill.up\" is down, and is taken for another"},
                 {true, "named, elsewhere", "\"quiet\" shows no state"}};
    static const char *const topics[] = {
        "$SYS/broker/connection/id/state", "state/x", "$SYS/broker/connection/hub.lazy/state",
        "$SYS/broker/connection/hub.unlisted/state", "$SYS/broker/connection/mill.up/state"};
    const char *path = scratch_file(
        "mosquitto.conf", "connection named\naddress a\nremote_clientid id\n"
                          "connection elsewhere\naddress a\nnotification_topic state/x\n"
                          "connection lazy\naddress a\nstart_type lazy\nconnection quiet\naddress a\n");
    KBN_AUTO(kbn_mosquitto_free) kbn_mosquitto_config config = {0};
    require(kbn_mosquitto_read(path, &config, NULL));
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        KBN_AUTO(kbn_bridge_states_free) kbn_bridge_states states = {0};
        KBN_AUTO(kbn_strings_free) kbn_strings filters = {0};
        kbn_bridge_states_begin(&states, &config, cases[i].is_certain, "hub", &filters);
        assert_true(filters.count == 1 && kbn_strings_has(&filters, "state/x"));
        for (size_t topic = 0; topic < KBN_COUNT(topics); topic++) {
            kbn_message message = message_of(topics[topic], "0");
            kbn_bridge_states_take(&states, &message);
        }
        KBN_AUTO_BUFFER names = {0};
        kbn_error err;
        assert_false(kbn_bridge_states_report(&states, &(kbn_service){0}, &names, &err));
        assert_string_equal(names.data, cases[i].down);
        assert_contains(err.text, cases[i].problem);
    }
}

TEST(a_prometheus_page_is_summed_by_its_mapping) {
    static const char page[] = "# HELP a Some \"text\"\n# TYPE empty gauge\n\n"
                               "a{k=\"x\",j=\"}, \\\"\\n\"} 1 1700000000\n"
                               "a { k = \"y\", } 2e1\r\n"
                               "a 300 # {trace=\"1\"} 5\n"
                               "a_total 4000\nb NaN\n# EOF";
    static const struct {
        const char *expression, *page;
        double value;
        const char *error;
    } cases[] = {
        {"a", page, .value = 321},
        {"a{k=\"x\"} + a_total - a{k=\"y\"}", page, .value = 3981},
        {"a{k!=\"x\", k!=\"\"}", page, .value = 20},
        {"a{j=\"}, \\\"\\n\"}", page, .value = 1},
        {"a{k=\"z\"} + empty", page, .value = 0},
        {"a + c", page, .error = "no series c"},
        {"b", page, .error = "not finite"},
        {"a", "a 1\na 12", .error = "cut short in line 2"},
        {"a", "a 1\na\n2\n", .error = "line 2 is not"},
        {"a", "a{k=\"x} 1\n", .error = "line 1 is not"},
        {"a", "<html>", .error = "line 1 is not"},
        {"a", "", .error = "no series a"},
    };
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
        kbn_mapped_value value;
        require(kbn_mapped_value_parse("queued", cases[i].expression, &arena, &value, NULL));
        kbn_metric_mapping mapping = {.values = {.items = &value, .count = 1}};
        kbn_reading reading = {0};
        kbn_error err = {0};
        bool is_whole = kbn_prometheus_read(cases[i].page, strlen(cases[i].page), &mapping, &reading, &err);
        assert_contains(err.text, cases[i].error ? cases[i].error : "");
        if (is_whole == (cases[i].error != NULL) || reading.count != is_whole ||
            reading.items[0].value != cases[i].value)
            fail_with("case %zu gives %g: %s", i, reading.items[0].value, err.text);
    }
}

TEST(a_wrong_expression_is_refused_with_its_place) {
    static const char *const cases[][2] = {{"rate(a[1m])", "no function is needed"},
                                           {"a +", "write the name of a series"},
                                           {"a{k=x}", "at \"k=x}\""},
                                           {"a{k=~\"x\"}", "LABEL=\"VALUE\""},
                                           {"a{k=\"x\"", "close with }"},
                                           {"a+a+a+a+a+a+a+a+a", "at most 8"}};
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
        kbn_error err;
        assert_false(kbn_mapped_value_parse("queued", cases[i][0], &arena, &(kbn_mapped_value){0}, &err));
        assert_contains(err.text, cases[i][1]);
    }
}

TEST(a_page_of_an_unknown_nats_gives_no_value) {
    static const char *const cases[][2] = {
        {"{\"server_id\":\"a\",\"version\":\"3.0.0\",\"connections\":1}", "version 3.0.0"},
        {"{\"server_id\":\"a\",\"version\":\"2.9.10\",\"connec", "cut short"},
        {"[]", "not the monitoring port"}};
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        kbn_reading reading = {0};
        kbn_error err;
        assert_false(kbn_nats_varz_read(cases[i][0], strlen(cases[i][0]), &reading, &err));
        assert_contains(err.text, cases[i][1]);
        assert_int_equal(reading.count, 0);
    }
}

TEST(the_kernels_figures_leave_out_waiting_guests_and_caches) {
    kbn_cpu_time time;
    assert_true(kbn_host_read_cpu("cpu  10 1 5 70 10 1 1 2 9 9\ncpu0 1", &time));
    assert_true(time.busy == 20 && time.all == 100);
    assert_false(kbn_host_read_cpu("cpu  10 1\ncpu0 1", &time));
    double used_pct;
    assert_true(kbn_host_read_memory("MemTotal: 400 kB\nMemFree: 4 kB\nMemAvailable: 300 kB\n", &used_pct));
    assert_true(used_pct == 25);
    assert_false(kbn_host_read_memory("MemTotal: 400 kB\n", &used_pct));
}

TEST(min_change_leaves_out_a_broker_that_has_not_changed) {
    static const struct {
        double clients;
        kbn_service_state state;
        bool is_told;
    } steps[] = {{100, KBN_SERVICE_UP, true},
                 {105, KBN_SERVICE_UP, false},
                 {110, KBN_SERVICE_UP, true},
                 {110, KBN_SERVICE_DOWN, true}};
    KBN_AUTO(kbn_partial_reports_free) kbn_partial_reports state = {0};
    for (size_t i = 0; i < KBN_COUNT(steps); i++) {
        kbn_service service = {.state = steps[i].state};
        kbn_service_measure(&service, KBN_CLIENTS, steps[i].clients);
        kbn_report report = {.broker = "a", .interval_ms = 1000, .service = &service};
        kbn_partial_reports_trim(&state, &report, 10000, false, (int64_t)i * 1000);
        assert_int_equal(report.service != NULL, steps[i].is_told);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(drops_show_for_a_minute_and_a_reset_counts_none),
        cmocka_unit_test(the_monitors_own_messages_are_not_counted),
        cmocka_unit_test(drops_are_seen_though_the_counters_retained_value_had_expired),
        cmocka_unit_test(counters_go_on_over_a_new_connection_but_not_over_a_restart),
        cmocka_unit_test(an_unknown_or_stale_or_garbled_tree_gives_its_cause),
        cmocka_unit_test(only_a_brokers_own_bridges_count),
        cmocka_unit_test(a_prometheus_page_is_summed_by_its_mapping),
        cmocka_unit_test(a_wrong_expression_is_refused_with_its_place),
        cmocka_unit_test(a_page_of_an_unknown_nats_gives_no_value),
        cmocka_unit_test(the_kernels_figures_leave_out_waiting_guests_and_caches),
        cmocka_unit_test(min_change_leaves_out_a_broker_that_has_not_changed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
