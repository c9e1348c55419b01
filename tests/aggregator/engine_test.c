#include <string.h>

#include "kbn/aggregator/routers.h"
#include "kbn/aggregator/saved_rules.h"
#include "kbn/base/random.h"
#include "world.h"

#define NO_STOCK "[aggregator]\nstock_rules = off\n"
#define SLOW_RULE(when)                                                                                      \
    NO_STOCK "[rule slow]\nwhen = " when "\nclear = @rtt_ms < 80\nfor = 3s\naction = avoid\n"

#define COST_RULES(when)                                                                                     \
    NO_STOCK "[rule busy]\nwhen = " when                                                                     \
             "\nfor = 3s\naction = penalize 1s\n[rule dear]\nwhen = //link[@cost > 1000]\n"

/* The same rule, run natively and on a snapshot. */
static const char *const both_ways[] = {SLOW_RULE("//link[@rtt_ms > 100]"), SLOW_RULE("//*[@rtt_ms > 100]")};

static void each_second(world *w, int seconds, const char *a_to_c) {
    for (int i = 0; i < seconds; i++) {
        world_wait(w, 1000);
        world_triangle(w, a_to_c);
    }
}

TEST(an_alert_fires_after_an_unbroken_hold_and_clears_by_its_own_test) {
    static const struct {
        const char *name, *link, *alerts;
    } steps[] = {
        {"a first breach only arms", "rtt_ms='101'", "slow a>c pending;"},
        {"one good sample disarms", "rtt_ms='99'", ""},
        {"the hold starts over", "rtt_ms='101'", "slow a>c pending;"},
        {"after one second", "rtt_ms='101'", "slow a>c pending;"},
        {"after two", "rtt_ms='101'", "slow a>c pending;"},
        {"fires exactly at the hold", "rtt_ms='101'", "slow a>c firing;"},
        {"holds between the thresholds", "rtt_ms='99'", "slow a>c firing;"},
        {"holds without a value", "", "slow a>c firing;"},
        {"holds while the link is unknown", "state='unknown' rtt_ms='1'", "slow a>c firing;"},
        {"clears when the link is well", "rtt_ms='79'", ""},
        {"does not start while the link is unknown", "state='unknown' rtt_ms='500'", ""},
    };
    for (size_t way = 0; way < KBN_COUNT(both_ways); way++) {
        WORLD w = world_new(both_ways[way]);
        for (size_t i = 0; i < KBN_COUNT(steps); i++) {
            each_second(&w, 1, steps[i].link);
            if (strcmp(world_alerts(&w), steps[i].alerts) != 0)
                fail_with("way %zu, %s: \"%s\"", way, steps[i].name, world_alerts(&w));
        }
        assert_string_equal(world_events(&w, KBN_EVENT_ALERT, NULL), "slow a>c firing;slow a>c resolved;");
    }
}

TEST(a_rule_that_reads_a_cost_follows_another_rules_action_without_a_further_report) {
    static const char *const meshes[] = {COST_RULES("//link[@x_load > 1]"), COST_RULES("//*[@x_load > 1]")};
    for (size_t way = 0; way < KBN_COUNT(meshes); way++) {
        WORLD w = world_new(meshes[way]);
        world_triangle(&w, "rtt_ms='15' x_load='2'");
        world_wait(&w, 3000);
        assert_string_equal(world_alerts(&w), "busy a>c firing;dear a>c firing;");
        world_report(&w, "<report broker='a'><link to='c' rtt_ms='15'/></report>");
        assert_string_equal(world_alerts(&w), "");
    }
}

TEST(values_around_a_threshold_give_one_alert_and_one_reroute) {
    WORLD w = world_new(NO_STOCK
                        "[rule slow]\nwhen = //link[@x_load > 100]\nclear = @x_load < 80\naction = avoid\n");
    world_triangle(&w, "rtt_ms='15' x_load='99'");
    uint64_t before = w.engine->events.newest;
    for (int i = 0; i < 20; i++)
        each_second(&w, 1, i % 2 ? "rtt_ms='15' x_load='99'" : "rtt_ms='15' x_load='101'");
    assert_int_equal(w.engine->events.newest - before, 2);
    w.told = before;
    assert_string_equal(world_events(&w, KBN_EVENT_REROUTE, "a"),
                        "link a -> c is avoided by the rule slow; c is now reached through b, at 20 ms");
}

TEST(actions_steer_links_and_transit) {
    static const struct {
        const char *when, *action, *a_to_c, *next, *a_to_b;
    } cases[] = {
        {"//link[@from = 'a' and @to = 'c']", "penalize 4ms", "rtt_ms='15'", "c", "b"},
        {"//link[@from = 'a' and @to = 'c']", "penalize 6ms", "rtt_ms='15'", "b", "b"},
        {"//link[@from = 'a']", "avoid", "rtt_ms='15'", "c", "b"},
        {"//link[@from = 'a']", "disable", "rtt_ms='15'", "-", "-"},
        {"//broker[@id = 'b']", "avoid", "rtt_ms='500'", "c", "b"},
        {"//broker[@id = 'b']", "avoid", "state='down'", "b", "b"},
        {"//broker[@id = 'b']", "disable", "state='down'", "-", "b"},
    };
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        KBN_AUTO_FREE char *mesh =
            kbn_format("[rule r]\nwhen = %s\naction = %s\n", cases[i].when, cases[i].action);
        WORLD w = world_new(mesh);
        world_triangle(&w, cases[i].a_to_c);
        if (strcmp(world_next_hop(&w, "a", "c"), cases[i].next) != 0 ||
            strcmp(world_next_hop(&w, "a", "b"), cases[i].a_to_b) != 0)
            fail_with("%s on %s: goes by %s", cases[i].action, cases[i].when, world_next_hop(&w, "a", "c"));
    }
}

static int seconds_until_direct(world *w) {
    int seconds = 0;
    for (; strcmp(world_next_hop(w, "a", "c"), "c") != 0 && seconds < 1000; seconds++)
        each_second(w, 1, "rtt_ms='15'");
    return seconds;
}

TEST(a_down_link_leaves_at_once_and_returns_after_a_hold_that_grows) {
    WORLD w = world_new("");
    world_triangle(&w, "rtt_ms='15'");
    for (int hold = 5; hold <= 20; hold *= 2) {
        world_events(&w, KBN_EVENT_REROUTE, NULL);
        world_triangle(&w, "state='down' reason='no reply for 1 s'");
        assert_string_equal(world_events(&w, KBN_EVENT_REROUTE, "a"),
                            "link a -> c is down; c is now reached through b, at 20 ms");
        assert_string_equal(world_alerts(&w), "link-down a>c firing;");
        assert_int_equal(seconds_until_direct(&w), hold + 1);
        assert_string_equal(world_events(&w, KBN_EVENT_REROUTE, "a"),
                            "link a -> c is back; c is now reached directly, at 15 ms");
    }
}

TEST(a_spike_moves_nothing_and_a_new_level_is_followed_in_seconds) {
    WORLD w = world_new("");
    each_second(&w, 30, "rtt_ms='15'");
    world_events(&w, KBN_EVENT_REROUTE, NULL);
    each_second(&w, 1, "rtt_ms='315'");
    each_second(&w, 30, "rtt_ms='15'");
    assert_string_equal(world_events(&w, KBN_EVENT_REROUTE, NULL), "");
    each_second(&w, 3, "rtt_ms='315'");
    assert_contains(world_events(&w, KBN_EVENT_REROUTE, "a"), "link a -> c now costs 315");
    assert_string_equal(world_alerts(&w), "link-slow a>c firing;");
    assert_in_range(seconds_until_direct(&w), 1, 10);
    assert_string_equal(world_alerts(&w), "");
}

/* The other links are steady, so only the link's own noise can hold the route. */
TEST(one_noisy_link_that_is_as_good_as_its_detour_seldom_moves_the_route) {
    WORLD w = world_new("");
    kbn_random r = {.state = 1};
    int moves = 0;
    for (int second = 0; second < 600; second++) {
        bool was_direct = strcmp(world_next_hop(&w, "a", "c"), "c") == 0;
        KBN_AUTO_FREE char *sample = kbn_format("rtt_ms='%.3f'", 1 + 40 * kbn_random_unit(&r));
        each_second(&w, 1, sample);
        moves += second >= 10 && was_direct != (strcmp(world_next_hop(&w, "a", "c"), "c") == 0);
    }
    assert_in_range(moves, 0, 2);
}

TEST(a_link_left_out_of_partial_reports_confirms_its_new_level) {
    WORLD w = world_new("");
    each_second(&w, 5, "rtt_ms='15'");
    each_second(&w, 1, "rtt_ms='315'");
    for (int i = 0; i < 2; i++) {
        world_wait(&w, 1000);
        world_report(&w, "<report broker='a' partial='true' interval_ms='1000'/>");
    }
    assert_string_equal(world_next_hop(&w, "a", "c"), "b");
}

TEST(a_silent_broker_keeps_its_values_routes_and_alerts) {
    WORLD w = world_new("[rule slow]\nwhen = //link[@rtt_ms > 12 and @state = 'up' and @from = 'a']\n");
    world_triangle(&w, "rtt_ms='15'");
    world_wait(&w, 3000);
    assert_string_equal(world_query(&w, "string(//broker[@id = 'a']/@state)"), "up");
    world_wait(&w, 500);
    assert_string_equal(world_alerts(&w), "broker-silent a firing;slow a>c firing;");
    assert_string_equal(world_query(&w, "sum(//link[@state = 'unknown']/@cost)"), "25");
    assert_string_equal(world_next_hop(&w, "a", "c"), "c");
    world_report(&w, "<report broker='a' backlog='true'/>");
    assert_string_equal(world_alerts(&w), "broker-silent a firing;slow a>c firing;");
    world_report(&w, "<report broker='a'><link to='b' rtt_ms='10'/></report>");
    assert_string_equal(world_alerts(&w), "");
    assert_string_equal(world_query(&w, "count(//link[@from = 'a'])"), "1");
}

TEST(repeats_count_once_and_late_reports_change_nothing) {
    static const struct {
        const char *run;
        int seq;
        bool counted, current;
    } steps[] = {{"r", 5, true, true},   {"r", 5, false, false}, {"r", 3, true, false},  {"r", 7, true, true},
                 {"r", 4, true, false},  {"r", 6, true, false},  {"r", 3, false, false}, {"s", 1, true, true},
                 {"r", 7, false, false}, {"r", 6, false, false}};
    WORLD w = world_new("");
    for (size_t i = 0; i < KBN_COUNT(steps); i++) {
        uint64_t before = w.engine->counters.reports;
        world_report(&w, "<report broker='a' run='%s' seq='%d'><link to='b' x_step='%zu'/></report>",
                     steps[i].run, steps[i].seq, i);
        assert_int_equal(w.engine->counters.reports - before, steps[i].counted);
        assert_int_equal(strtoul(world_query(&w, "number(//@x_step)"), NULL, 10) == i, steps[i].current);
        world_restart(&w);
    }
}

TEST(a_reload_keeps_timers_and_a_broker_that_left_the_file_is_gone) {
    WORLD w = world_new(SLOW_RULE("//link[@rtt_ms > 100]") "[broker b]\nhost = b.example\n");
    each_second(&w, 3, "rtt_ms='101'");
    world_reload(&w, SLOW_RULE("//link[@rtt_ms > 100]"));
    assert_string_equal(world_query(&w, "count(//broker[@id = 'b'] | //link[@to = 'b'])"), "0");
    world_wait(&w, 1000);
    assert_string_equal(world_alerts(&w), "slow a>c firing;");
    world_reload(&w, NO_STOCK);
    assert_string_equal(world_events(&w, KBN_EVENT_ALERT, NULL), "slow a>c firing;slow a>c resolved;");
}

TEST(a_boolean_gives_one_alert_for_the_network) {
    WORLD w = world_new(
        NO_STOCK "[rule many]\nwhen = count(//link[@rtt_ms > 12]) > 1\n"
                 "clear = not(//link[@rtt_ms > 12][@from = 'a'])\nsummary = {count(//link)} links, {{ok}}\n");
    world_triangle(&w, "rtt_ms='15'");
    assert_string_equal(world_alerts(&w), "many * firing;");
    KBN_TABLE_EACH (kbn_alert, alert, w.engine->alerts)
        assert_string_equal(alert->facts.summary, "6 links, {ok}");
    world_triangle(&w, "rtt_ms='5'");
    assert_string_equal(world_alerts(&w), "");
}

TEST(drains_and_pins_steer_until_they_expire_and_saved_rules_last) {
    WORLD w = world_new(NO_STOCK);
    world_triangle(&w, "rtt_ms='15'");
    kbn_grant admin = {.role = KBN_ADMIN};
    kbn_error err;
    kbn_override drain = {
        .kind = KBN_DRAIN, .from = "a", .to = "c", .who = "admin", .until_wall_ms = w.now.wall_ms + 1000};
    kbn_override pin = {.kind = KBN_PIN,
                        .from = "b",
                        .to = "a",
                        .next = "c",
                        .who = "admin",
                        .until_wall_ms = w.now.wall_ms + 2000};
    require(kbn_engine_override(w.engine, &admin, &drain, w.now, &err));
    require(kbn_engine_override(w.engine, &admin, &pin, w.now, &err));
    require(kbn_engine_save_rule(w.engine, "admin",
                                 &(kbn_rule_spec){.name = "mine", .when = "//link[@drained]"}, w.now,
                                 &(kbn_problems){0}));
    world_restart(&w);
    assert_string_equal(world_next_hop(&w, "a", "c"), "b");
    assert_string_equal(world_next_hop(&w, "b", "a"), "c");
    assert_string_equal(world_alerts(&w), "mine a>c firing;");
    world_wait(&w, 1000);
    assert_string_equal(world_next_hop(&w, "a", "c"), "c");
    assert_string_equal(world_alerts(&w), "");
    world_wait(&w, 1000);
    assert_string_equal(world_next_hop(&w, "b", "a"), "a");
    assert_contains(world_events(&w, KBN_EVENT_ACTION, "b"),
                    "ended the pin of the route from b to a through c");
}

static void router_says(world *w, const char *broker, const char *mesh, const char *counters) {
    KBN_AUTO_FREE char *xml =
        kbn_format("<router version='1' broker='%s' interval_ms='20000' mesh='%s' %s/>", broker,
                   mesh ? mesh : kbn_mesh_digest(w->engine->mesh).text, counters);
    kbn_error err;
    if (!kbn_engine_ingest_router_status(w->engine, &(kbn_grant){.role = KBN_ADMIN}, xml, strlen(xml), w->now,
                                         &err))
        fail_with("%s", err.text);
    world_report(w, "<report broker='%s' interval_ms='1000000'/>", broker);
}

TEST(stock_rules_tell_of_routers_that_are_absent_in_trouble_or_of_another_mesh) {
    WORLD w = world_new("[broker a]\nhost = a.example\n[broker b]\nhost = b.example\n"
                        "[broker c]\nhost = c.example\nurl = mqtt://c.example\ntopics = #\n");
    world_report(&w, "<report broker='c' interval_ms='1000000'/>");
    router_says(&w, "a", NULL, "overflowed='3'");
    router_says(&w, "b", "other", "");
    world_wait(&w, 30000);
    assert_string_equal(world_alerts(&w), "mesh-differs b firing;router-overflow a firing;");
    world_wait(&w, 60000);
    static const char all[] = "mesh-differs b firing;router-absent a firing;router-absent b firing;"
                              "router-absent c firing;router-overflow a firing;";
    assert_string_equal(world_alerts(&w), all);
    world_restart(&w);
    assert_string_equal(world_alerts(&w), all);
    world_wait(&w, KBN_ROUTER_TROUBLE_MS);
    router_says(&w, "a", NULL, "overflowed='3'");
    router_says(&w, "b", NULL, "");
    router_says(&w, "c", NULL, "echoes='1' failures='1'");
    assert_string_equal(world_alerts(&w), "leftover-bridge c firing;router-failing c firing;");
}

/* Sends a status of the router at a. `rest` has its attributes, a ">" and its children. */
static void router_tells(world *w, const char *rest) {
    KBN_AUTO_FREE char *xml =
        kbn_format("<router broker='a' interval_ms='1000000' mesh='m' %s</router>", rest);
    kbn_error err;
    if (!kbn_engine_ingest_router_status(w->engine, &(kbn_grant){.role = KBN_ADMIN}, xml, strlen(xml), w->now,
                                         &err))
        fail_with("%s", err.text);
    world_report(w, "<report broker='a' interval_ms='1000000'/>");
}

/* Returns how many summaries have that text. */
static int summaries_with(const world *w, const char *text) {
    int count = 0;
    KBN_TABLE_EACH (kbn_alert, alert, w->engine->alerts)
        count += alert->facts.state == KBN_FIRING && strstr(alert->facts.summary, text);
    return count;
}

TEST(each_trouble_of_a_router_raises_one_alert_with_the_site_and_its_own_whole_cause) {
    WORLD w = world_new("");
    KBN_AUTO_BUFFER counters = {0}, children = {0};
    KBN_AUTO(kbn_strings_free) kbn_strings causes = {0};
    for (size_t i = 0; i < KBN_ROUTER_COUNTER_COUNT; i++) {
        const char *name = kbn_router_counters[i].name;
        if (!kbn_router_counters[i].trouble)
            continue;
        KBN_APPEND(causes, kbn_format("%-*s(%02zu)", KBN_MAX_CAUSE_BYTES - 4, name, i));
        kbn_buffer_printf(&counters, "%s='1' ", name);
        kbn_buffer_printf(&children, "<trouble name='%s' cause='%s'/>", name, causes.items[causes.count - 1]);
    }
    kbn_buffer_printf(&counters, ">%s", kbn_buffer_text(&children));
    router_tells(&w, counters.data);
    world_wait(&w, 30000);
    for (int round = 0; round < 2; round++) {
        KBN_EACH (cause, causes)
            assert_int_equal(summaries_with(&w, *cause), 1);
        assert_int_equal(summaries_with(&w, " a ") + summaries_with(&w, " a: "), KBN_CONCERN_COUNT);
        world_restart(&w);
    }
    assert_contains(world_alerts(&w), "duplicate-site a firing;");
}

#define SITE_A "[broker a]\nhost = a\npeers = b\n[broker b]\nhost = b\n"

static void a_finds_b(world *w, const char *state, int seconds) {
    for (int i = 0; i < seconds; i++) {
        world_report(w, "<report broker='a' interval_ms='1000'><link to='b' state='%s'/></report>", state);
        world_wait(w, 1000);
    }
}

TEST(a_planned_site_has_no_alerts_until_it_has_reported) {
    WORLD w = world_new(SITE_A "planned = on\n");
    for (int round = 0; round < 2; round++) {
        a_finds_b(&w, "down", 100);
        assert_string_equal(world_alerts(&w), "");
        assert_string_equal(world_query(&w, "count(//*[@state = 'unknown'])"), "2");
        world_restart(&w);
    }
    world_report(&w, "<report broker='b' interval_ms='1000000'/>");
    a_finds_b(&w, "down", 5);
    assert_string_equal(world_alerts(&w), "");
    a_finds_b(&w, "down", 10);
    assert_string_equal(world_alerts(&w), "link-down a>b firing;");
    world_restart(&w);
    a_finds_b(&w, "down", 1);
    assert_string_equal(world_alerts(&w), "link-down a>b firing;");
}

TEST(a_reload_makes_a_site_planned_and_overdue_again) {
    WORLD w = world_new(SITE_A);
    for (int round = 0; round < 2; round++) {
        a_finds_b(&w, "down", 100);
        assert_string_equal(world_alerts(&w), "broker-silent b firing;link-down a>b firing;");
        world_reload(&w, SITE_A "planned = on\n");
        assert_string_equal(world_alerts(&w), "");
        world_restart(&w);
        world_reload(&w, SITE_A);
    }
}

TEST(a_former_name_leaves_no_ghost_although_it_reports_for_a_while) {
    WORLD w = world_new("[broker old]\nhost = b\n");
    world_report(&w, "<report broker='old' interval_ms='1000'/>");
    world_reload(&w, "[broker new]\nhost = b\nformerly = old\n");
    world_report(&w, "<report broker='old' interval_ms='1000'/>");
    world_report(&w, "<report broker='new' interval_ms='1000000'/>");
    assert_string_equal(world_query(&w, "count(//broker)"), "2");
    world_wait(&w, 10000);
    for (int round = 0; round < 2; round++) {
        assert_string_equal(world_query(&w, "concat(count(//broker), //broker/@id)"), "1new");
        assert_string_equal(world_events(&w, KBN_EVENT_ALERT, "old"), "");
        world_restart(&w);
    }
}

TEST(an_alert_on_a_router_follows_the_present_cause) {
    WORLD w = world_new("");
    router_tells(&w, "broker_down='1'><trouble name='broker_down' cause='refused'/>");
    world_wait(&w, 10000);
    assert_int_equal(summaries_with(&w, "the router at a cannot deliver: refused"), 1);
    router_tells(&w, "unreachable='1'><trouble name='broker_down' cause='refused'/>"
                     "<trouble name='unreachable' cause='b has expired'/>");
    world_restart(&w);
    assert_int_equal(summaries_with(&w, "the router at a cannot deliver: b has expired"), 1);
    router_tells(&w, "unreachable='1'>");
    assert_int_equal(summaries_with(&w, "cannot deliver: it gives no cause"), 1);
    router_tells(&w, "refused='1' problem='too large'>");
    assert_string_equal(world_alerts(&w), "router-refusals a firing;");
    assert_int_equal(summaries_with(&w, "has set messages aside: too large"), 1);
}

TEST(what_a_router_counted_before_its_first_status_alerts_once_for_each_run) {
    static const struct {
        const char *name, *status;
        bool restarts_aggregator, alerts;
    } steps[] = {
        {"the first status", "started_ms='1' damaged='1'>", .alerts = true},
        {"the same count", "started_ms='1' damaged='1'>", .alerts = false},
        {"the same count in a new run", "started_ms='2' damaged='1'>", .alerts = true},
        {"only the aggregator is new", "started_ms='2' damaged='1'>", .restarts_aggregator = true},
        {"it rose meanwhile", "started_ms='2' damaged='2'>", .restarts_aggregator = true, .alerts = true},
        {"both are new", "started_ms='3' damaged='2'>", .restarts_aggregator = true, .alerts = true},
        {"a run without a start", "accepted='9' damaged='2'>", .alerts = true},
        {"it goes on", "accepted='10' damaged='2'>", .alerts = false},
        {"another counter falls", "accepted='0' damaged='2'>", .alerts = true},
    };
    WORLD w = world_new("");
    for (size_t i = 0; i < KBN_COUNT(steps); i++) {
        if (steps[i].restarts_aggregator)
            world_restart(&w);
        router_tells(&w, steps[i].status);
        if (strcmp(world_alerts(&w), steps[i].alerts ? "router-damaged a firing;" : "") != 0)
            fail_with("%s: %s", steps[i].name, world_alerts(&w));
        world_wait(&w, KBN_ROUTER_TROUBLE_MS);
    }
}

TEST(a_stock_rule_names_the_router_whose_ontology_is_not_that_of_most) {
    WORLD w = world_new("");
    router_says(&w, "a", NULL, "ontology='one'");
    router_says(&w, "b", NULL, "ontology='two'");
    router_says(&w, "c", NULL, "ontology='two'");
    world_wait(&w, 10000);
    world_restart(&w);
    assert_string_equal(world_alerts(&w), "ontology-differs a firing;");
    router_says(&w, "a", NULL, "ontology='two'");
    assert_string_equal(world_alerts(&w), "");
}

TEST(the_aggregators_certificate_and_its_authority_alert_by_time_alone) {
    const int64_t day_ms = 86400000;
    WORLD w = world_new("");
    kbn_engine_set_certificate(w.engine, w.now.wall_ms + 30 * day_ms + 60000, w.now.wall_ms + 31 * day_ms,
                               w.now);
    world_wait(&w, 60000);
    assert_string_equal(world_alerts(&w), "");
    world_wait(&w, 600000);
    assert_string_equal(world_alerts(&w), "aggregator-certificate-expiring * firing;");
    kbn_engine_set_certificate(w.engine, w.now.wall_ms + 700 * day_ms, w.now.wall_ms - 1, w.now);
    assert_string_equal(world_alerts(&w), "authority-expiring * firing;");
    assert_string_equal(world_query(&w, "number(/network/@authority_days)"), "-1");
}

TEST(the_alert_on_a_sites_certificate_outlasts_a_checkpoint_and_a_restart) {
    WORLD w = world_new("");
    world_report(&w, "<report broker='a' certificate_ends='%s'/>", kbn_time_format(w.now.wall_ms + 1).text);
    for (int with_checkpoint = 0; with_checkpoint < 2; with_checkpoint++) {
        if (with_checkpoint)
            world_checkpoint(&w);
        world_restart(&w);
        assert_string_equal(world_alerts(&w), "certificate-expiring a firing;");
    }
    world_report(&w, "<report broker='a'/>");
    assert_string_equal(world_alerts(&w), "");
}

TEST(a_standby_link_is_the_last_resort) {
    WORLD w = world_new(
        "[broker a]\nhost = a.example\n[broker c]\nhost = c.example\n[link a -> c]\nstandby = on\n");
    world_triangle(&w, "rtt_ms='1'");
    assert_string_equal(world_next_hop(&w, "a", "c"), "b");
    world_report(&w, "<report broker='b'/>");
    assert_string_equal(world_next_hop(&w, "a", "c"), "c");
}

static void report_at_random(world *w, kbn_random *r, int seq) {
    static const char *const states[] = {"up", "up", "up", "up", "down", "unknown"};
    KBN_AUTO_BUFFER links = {0};
    uint64_t from = kbn_random_below(r, 5);
    for (uint64_t to = 0; to < 5; to++)
        if (to != from && kbn_random_chance(r, 0.9))
            kbn_buffer_printf(&links, "<link to='n%d' state='%s' rtt_ms='%.3f' sent='10'/>", (int)to,
                              states[kbn_random_below(r, KBN_COUNT(states))], 60 + 60 * kbn_random_unit(r));
    world_report(w, "<report broker='n%d' run='r' seq='%d' interval_ms='5000' partial='%s'>%s</report>",
                 (int)from, seq, kbn_random_chance(r, 0.3) ? "true" : "false", kbn_buffer_text(&links));
}

static char *whole_state(world *w) {
    kbn_buffer all = {0};
    kbn_buffer_printf(&all, "%d events ", (int)w->engine->events.newest);
    kbn_buffer_add_text(&all, world_query(w, "/"));
    kbn_buffer_add_text(&all, world_alerts(w));
    int64_t times = 0;
    KBN_TABLE_EACH (kbn_alert, alert, w->engine->alerts)
        times += alert->facts.since_wall_ms + alert->facts.id.bytes[0];
    kbn_buffer_printf(&all, " %ld ", (long)times);
    for (int pair = 0; pair < 25; pair++)
        kbn_buffer_add_text(&all, world_next_hop(w, (char[]){'n', (char)('0' + pair / 5), 0},
                                                 (char[]){'n', (char)('0' + pair % 5), 0}));
    return kbn_buffer_take(&all);
}

TEST(a_restart_changes_neither_document_nor_alerts_nor_routes) {
    for (uint64_t seed = 1; seed <= 20; seed++) {
        kbn_random r = {.state = seed};
        WORLD w = world_new(both_ways[seed % 2]);
        for (int step = 0; step < 100; step++) {
            report_at_random(&w, &r, step);
            world_wait(&w, (int64_t)kbn_random_below(&r, 3000));
            if (kbn_random_chance(&r, 0.05))
                world_checkpoint(&w);
            if (!kbn_random_chance(&r, 0.1))
                continue;
            KBN_AUTO_FREE char *before = whole_state(&w);
            world_restart(&w);
            KBN_AUTO_FREE char *after = whole_state(&w);
            if (strcmp(before, after) != 0)
                fail_with("seed %d, step %d:\n%s\n%s", (int)seed, step, before, after);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_alert_fires_after_an_unbroken_hold_and_clears_by_its_own_test),
        cmocka_unit_test(a_rule_that_reads_a_cost_follows_another_rules_action_without_a_further_report),
        cmocka_unit_test(values_around_a_threshold_give_one_alert_and_one_reroute),
        cmocka_unit_test(actions_steer_links_and_transit),
        cmocka_unit_test(a_down_link_leaves_at_once_and_returns_after_a_hold_that_grows),
        cmocka_unit_test(a_spike_moves_nothing_and_a_new_level_is_followed_in_seconds),
        cmocka_unit_test(one_noisy_link_that_is_as_good_as_its_detour_seldom_moves_the_route),
        cmocka_unit_test(a_link_left_out_of_partial_reports_confirms_its_new_level),
        cmocka_unit_test(a_silent_broker_keeps_its_values_routes_and_alerts),
        cmocka_unit_test(repeats_count_once_and_late_reports_change_nothing),
        cmocka_unit_test(a_reload_keeps_timers_and_a_broker_that_left_the_file_is_gone),
        cmocka_unit_test(a_boolean_gives_one_alert_for_the_network),
        cmocka_unit_test(drains_and_pins_steer_until_they_expire_and_saved_rules_last),
        cmocka_unit_test(stock_rules_tell_of_routers_that_are_absent_in_trouble_or_of_another_mesh),
        cmocka_unit_test(each_trouble_of_a_router_raises_one_alert_with_the_site_and_its_own_whole_cause),
        cmocka_unit_test(a_planned_site_has_no_alerts_until_it_has_reported),
        cmocka_unit_test(a_reload_makes_a_site_planned_and_overdue_again),
        cmocka_unit_test(a_former_name_leaves_no_ghost_although_it_reports_for_a_while),
        cmocka_unit_test(an_alert_on_a_router_follows_the_present_cause),
        cmocka_unit_test(what_a_router_counted_before_its_first_status_alerts_once_for_each_run),
        cmocka_unit_test(a_stock_rule_names_the_router_whose_ontology_is_not_that_of_most),
        cmocka_unit_test(the_aggregators_certificate_and_its_authority_alert_by_time_alone),
        cmocka_unit_test(the_alert_on_a_sites_certificate_outlasts_a_checkpoint_and_a_restart),
        cmocka_unit_test(a_standby_link_is_the_last_resort),
        cmocka_unit_test(a_restart_changes_neither_document_nor_alerts_nor_routes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
