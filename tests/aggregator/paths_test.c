/* What the engine makes of traceroutes: faults, events, attributes, and their life across restarts. */
#include <string.h>

#include "kbn/aggregator/paths.h"
#include "world.h"

#define SITES "[broker a]\nhost = a.example\n[broker b]\nhost = b.example\n"
#define USUAL "10.0.0.1/1/0 10.0.0.2/5/0 * 10.0.0.4/10/0 10.0.0.5/11/0"
#define OTHER "10.0.0.1/1/0 10.0.9.2/5/0 * 10.0.0.4/10/0 10.0.0.5/11/0"

static const kbn_link *link_of(const world *w) {
    const kbn_link *link =
        kbn_network_find_link(&w->engine->network, &(kbn_link_key){.from = "a", .to = "b"});
    require(link);
    return link;
}

static void assert_fault(const world *w, const char *want) {
    kbn_path_fault fault = kbn_link_path_fault(link_of(w));
    assert_string_equal(kbn_path_fault_describe(&fault).text, want);
}

static void send(world *w, const char *report_attributes, const char *traceroute) {
    world_report(w, "<report broker='a' %s><link to='b' rtt_ms='11'>%s</link></report>", report_attributes,
                 traceroute);
}

TEST(a_fault_is_placed_on_the_first_hop_from_which_it_goes_on_to_the_end) {
    static const struct {
        const char *hops, *want;
    } cases[] = {
        {USUAL, "no hop is at fault"},
        {"10.0.0.1/1 10.0.0.2/55 * 10.0.0.4/60 10.0.0.5/61",
         "50 ms are added at hop 2 (10.0.0.2), after 10.0.0.1"},
        {"10.0.0.1/90 10.0.0.2/5 * 10.0.0.4/60 10.0.0.5/61",
         "50 ms are added at hop 4 (10.0.0.4), after 10.0.0.2"},
        {"10.0.0.1/51 10.0.0.2/55 * 10.0.0.4/60 10.0.0.5/61", "50 ms are added at hop 1 (10.0.0.1)"},
        {"10.0.0.1/1 10.0.0.2/300 * 10.0.0.4/10 10.0.0.5/11", "no hop is at fault"},
        {"10.0.0.1/1/0 10.0.0.2/5/60 * 10.0.0.4/10/0 10.0.0.5/11/0", "no hop is at fault"},
        {"10.0.0.1/1/60 10.0.0.2/5/0 * 10.0.0.4/10/12 10.0.0.5/11/10",
         "10% of the packets are lost at hop 4 (10.0.0.4), after 10.0.0.2"},
        {"10.0.0.1/1/0 10.0.0.2/5 * 10.0.0.4/10/12 10.0.0.5/11/10",
         "10% of the packets are lost at hop 4 (10.0.0.4), after 10.0.0.1"},
        {"10.0.0.1/1/0 10.0.0.2/5/0 * 10.0.0.4/10/0 10.0.0.5/11/10",
         "10% of the packets are lost at the far end, hop 5 (10.0.0.5), after 10.0.0.4"},
        {"*", "nothing answers at hop 1 (10.0.0.1)"},
        {"10.0.0.1/1 *", "nothing answers at hop 2 (10.0.0.2), after 10.0.0.1"},
        {"10.0.0.1/1 10.0.0.2/5 *", "nothing answers at hop 4 (10.0.0.4), after 10.0.0.2"},
        {"10.0.0.1/1 10.0.9.2/5 *", "nothing answers at hop 3, after 10.0.9.2"},
        {"10.0.0.1 10.0.0.2 * 10.0.0.4 *",
         "nothing answers at the far end, hop 5 (10.0.0.5), after 10.0.0.4"},
    };
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        WORLD w = world_new(SITES);
        world_traceroute(&w, "a", "b", USUAL);
        /* The second is judged against the same sound path as the first. */
        for (int again = 0; again < 2; again++) {
            world_traceroute(&w, "a", "b", cases[i].hops);
            assert_fault(&w, cases[i].want);
        }
        assert_int_equal(kbn_link_hops(link_of(&w))->hop_count, 5);
        world_restart(&w);
        assert_fault(&w, cases[i].want);
        world_checkpoint(&w);
        world_restart(&w);
        assert_fault(&w, cases[i].want);
        world_traceroute(&w, "a", "b", USUAL);
        assert_fault(&w, "no hop is at fault");
        assert_string_equal(world_events(&w, KBN_EVENT_PATH, NULL), "");
    }
}

TEST(a_fault_holds_only_in_the_state_that_it_was_found_in) {
    WORLD w = world_new(SITES);
    world_traceroute(&w, "a", "b", "10.0.0.1/1/10 10.0.0.5/2/10");
    world_report(&w, "<report broker='a'><link to='b' state='down'/></report>");
    assert_fault(&w, "no hop is at fault");
    world_traceroute(&w, "a", "b", "10.0.0.1/1 *");
    send(&w, "", "");
    assert_fault(&w, "no hop is at fault");
}

TEST(a_delay_that_lasts_a_day_is_the_usual_one) {
    WORLD w = world_new(SITES);
    world_traceroute(&w, "a", "b", "10.0.0.1/1 10.0.0.5/2");
    for (int hours = 0; hours <= 24; hours += 12, w.now.wall_ms += 43200000) {
        world_traceroute(&w, "a", "b", "10.0.0.1/1 10.0.0.5/52");
        assert_int_equal(kbn_link_path_fault(link_of(&w)).kind, hours < 24 ? KBN_PATH_SLOW : KBN_PATH_SOUND);
    }
}

TEST(a_changed_path_is_one_event_that_outlasts_a_restart) {
    WORLD w = world_new(SITES);
    world_traceroute(&w, "a", "b", USUAL);
    world_traceroute(&w, "a", "b", "10.0.0.1/1 *");
    world_traceroute(&w, "a", "b", OTHER);
    world_traceroute(&w, "a", "b", OTHER);
    world_restart(&w);
    world_traceroute(&w, "a", "b", OTHER);
    world_traceroute(&w, "a", "b", "10.0.0.1 10.0.9.2 10.0.0.5");
    assert_string_equal(world_events(&w, KBN_EVENT_PATH, "a"),
                        "hop 2 is 10.0.9.2, and was 10.0.0.2;"
                        "hop 3 is 10.0.0.5, and was *; the number of hops went from 5 to 3;");
    assert_int_equal(link_of(&w)->path->before->hop_count, 5);
    assert_string_equal(world_query(&w, "string(//link/@hops)"), "3");
}

TEST(silent_and_balanced_hops_are_no_change) {
    WORLD w = world_new(SITES);
    world_traceroute(&w, "a", "b", USUAL);
    world_traceroute(&w, "a", "b", "* 10.0.0.2 10.0.0.3 * 10.0.0.5");
    world_traceroute(&w, "a", "b", "10.0.0.1 10.0.0.2 10.0.0.5");
    assert_contains(world_events(&w, KBN_EVENT_PATH, NULL), "from 5 to 3");
    send(&w, "",
         "<traceroute><hop address='10.0.0.1'/><hop address='10.0.7.2' balanced='true'/><hop/>"
         "<hop address='10.0.0.5'/></traceroute>");
    world_traceroute(&w, "a", "b", "10.0.0.1 10.0.8.2 10.0.0.3 10.0.0.5");
    assert_string_equal(world_events(&w, KBN_EVENT_PATH, NULL), "");
}

TEST(a_black_hole_raises_an_alert_until_the_mtu_is_known_to_be_sound) {
    WORLD w = world_new(SITES);
    send(&w, "", "<traceroute path_mtu='1500'><hop address='::2'/><hop address='::3'/></traceroute>");
    send(&w, "", "<traceroute path_mtu='1400' mtu_black_hole='true'/>");
    assert_string_equal(world_alerts(&w), "link-mtu a>b firing;");
    assert_string_equal(world_query(&w, "concat(//link/@path_mtu, ' ', //link/@hops)"), "1400 2");
    send(&w, "",
         "<traceroute path_mtu='1400' mtu_black_hole='true' black_hole_hop='2'>"
         "<hop address='::2'/><hop address='::3'/></traceroute>");
    /* A monitor that has restarted knows the hops first. */
    world_traceroute(&w, "a", "b", "::2 ::3");
    world_restart(&w);
    assert_string_equal(world_alerts(&w), "link-mtu a>b firing;");
    assert_fault(&w, "packets over 1400 bytes vanish at the far end, hop 2 (::3), after ::2");
    assert_int_equal(link_of(&w)->path->before->mtu, 1500);
    send(&w, "", "<traceroute path_mtu='1400'/>");
    assert_string_equal(world_alerts(&w), "");
    /* A monitor that no longer traces says so. */
    send(&w, "", "<traceroute path_mtu='1400' mtu_black_hole='true'/>");
    send(&w, "", "<traceroute/>");
    assert_string_equal(world_alerts(&w), "");
    assert_int_equal(w.engine->network.traced_link_count, 0);
}

TEST(a_late_report_gives_its_traceroute_unless_there_is_a_newer_one) {
    WORLD w = world_new(SITES);
    send(&w, "run='r' seq='3'", "");
    send(&w, "run='r' seq='2' backlog='true'",
         "<traceroute time='2026-03-01T09:00:02Z' path_mtu='1400' mtu_black_hole='true'/>");
    send(&w, "run='r' seq='1' backlog='true'", "<traceroute time='2026-03-01T09:00:01Z' path_mtu='1500'/>");
    assert_string_equal(world_alerts(&w), "link-mtu a>b firing;");
}

TEST(a_limited_account_sees_only_the_paths_of_its_links_and_with_all_metrics) {
    WORLD w = world_new(SITES);
    kbn_event event = {.kind = KBN_EVENT_PATH, .path.link = {.from = "a", .to = "b"}};
    kbn_grant of_a = {.role = KBN_VIEWER, .brokers = {.items = (char *[]){(char[]){"a"}}, .count = 1}},
              of_b = {.role = KBN_VIEWER, .brokers = {.items = (char *[]){(char[]){"b"}}, .count = 1}},
              of_loss = {.role = KBN_VIEWER,
                         .metrics = {.items = (char *[]){(char[]){"loss_pct"}}, .count = 1}};
    assert_true(kbn_sees_event(&of_a, &event));
    assert_false(kbn_sees_event(&of_b, &event) || kbn_sees_event(&of_loss, &event));
    static const char *const names[] = {"hops", "path_mtu", "mtu_black_hole"};
    for (size_t i = 0; i < KBN_COUNT(names); i++)
        assert_false(kbn_sees_attribute(&of_loss, kbn_link_attribute(names[i]), &w.engine->network));
}

static void report_many(world *w, const char *broker, int count, const char *traceroute) {
    KBN_AUTO_BUFFER links = {0};
    for (int i = 0; i < count; i++)
        kbn_buffer_printf(&links, "<link to='%d' kind='client'>%s</link>", i, traceroute);
    world_report(w, "<report broker='%s'>%s</report>", broker, kbn_buffer_text(&links));
}

TEST(beyond_the_limit_a_link_keeps_only_its_black_hole) {
    WORLD w = world_new(SITES);
    report_many(&w, "c", KBN_MAX_TRACED_LINKS / 2, "<traceroute><hop address='::2'/></traceroute>");
    report_many(&w, "d", KBN_MAX_TRACED_LINKS / 2, "<traceroute><hop address='::2'/></traceroute>");
    world_traceroute(&w, "a", "b", USUAL);
    assert_null(link_of(&w)->path);
    send(&w, "", "<traceroute path_mtu='1400' mtu_black_hole='true'><hop address='::2'/></traceroute>");
    assert_null(kbn_link_hops(link_of(&w)));
    assert_string_equal(world_alerts(&w), "link-mtu a>b firing;");
    report_many(&w, "d", 0, "");
    world_traceroute(&w, "a", "b", USUAL);
    assert_non_null(kbn_link_hops(link_of(&w)));
    assert_int_equal(w.engine->network.traced_link_count, KBN_MAX_TRACED_LINKS / 2 + 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fault_is_placed_on_the_first_hop_from_which_it_goes_on_to_the_end),
        cmocka_unit_test(a_fault_holds_only_in_the_state_that_it_was_found_in),
        cmocka_unit_test(a_delay_that_lasts_a_day_is_the_usual_one),
        cmocka_unit_test(a_changed_path_is_one_event_that_outlasts_a_restart),
        cmocka_unit_test(silent_and_balanced_hops_are_no_change),
        cmocka_unit_test(a_black_hole_raises_an_alert_until_the_mtu_is_known_to_be_sound),
        cmocka_unit_test(a_late_report_gives_its_traceroute_unless_there_is_a_newer_one),
        cmocka_unit_test(a_limited_account_sees_only_the_paths_of_its_links_and_with_all_metrics),
        cmocka_unit_test(beyond_the_limit_a_link_keeps_only_its_black_hole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
