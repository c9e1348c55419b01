#include <stdio.h>
#include <string.h>

#include "company.h"
#include "kbn/aggregator/routers.h"
#include "kbn/base/text.h"

static void assert_summary(const kbn_incident *incident, const char *wanted) {
    KBN_AUTO_FREE char *summary = kbn_incident_summary(incident);
    assert_string_equal(summary, wanted);
}

TEST(each_fault_is_one_incident_on_its_cause) {
    static const struct {
        trouble trouble;
        const char *title;
    } cases[] = {
        {{.down = "mill-*", .silent = "mill"}, "The site mill is down or cut off;"},
        {{.lossy = "dc1-*"}, "The links of the site dc1 are losing packets;"},
        {{.silent = "dc1 dc2 mill mine port"}, "The aggregator is cut off from 5 sites;"},
        {{.silent = "dc2 mill mine port"}, "The aggregator is cut off from 4 sites;"},
        {{.silent = "mill"}, "The site mill is silent;"},
        {{.hung = "dc2"}, "The broker at dc2 is down;"},
        {{.down = "mine-dc1"}, "The link between dc1 and mine is down;"},
        {{.lossy = "mine>dc1"}, "The link from mine to dc1 is losing packets;"},
        {{.down = "mine-dc1", .silent = "mine"}, "The link from dc1 to mine is down;"},
        {{.down = "mill-* mine-* port-*", .silent = "mill mine port"},
         "Links of the provider acme are down;"},
        {{.down = "mill-* port-dc2", .silent = "mill"},
         "The site mill is down or cut off;The link between dc2 and port is down;"},
    };
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        WORLD w = company("");
        live(&w, 40, cases[i].trouble);
        assert_string_equal(titles(&w), cases[i].title);
        KBN_TABLE_EACH (kbn_alert, alert, w.engine->alerts)
            assert_non_null(alert->incident);
    }
}

TEST(the_summary_says_what_since_when_who_and_what_routes_did) {
    WORLD w = company("");
    live(&w, 10, power_cut);
    assert_summary(newest(&w),
                   "The site mill has been down or cut off since 2026-03-01 09:30:21 UTC. This affects "
                   "dc1 and dc2. They still reach each other.");
    live(&w, 40, well);
    assert_summary(newest(&w),
                   "The site mill was down or cut off for 10 s from 2026-03-01 09:30:21 UTC. This "
                   "affected dc1 and dc2. They still reached each other.");
    live(&w, 10, (trouble){.down = "mine-dc1"});
    assert_summary(newest(&w),
                   "The link between dc1 and mine has been down since 2026-03-01 09:31:11 UTC. There is "
                   "a way around, through dc2, but no router to take it.");
}

TEST(the_summary_of_a_dead_hub_names_the_sites_that_have_no_other_way) {
    WORLD w = company("");
    live(&w, 60, (trouble){.down = "mill-dc2"});
    live(&w, 10, (trouble){.down = "dc1-* mill-dc2"});
    assert_summary(newest(&w), "The links of the site dc1 have been down since 2026-03-01 09:31:21 UTC. This "
                               "affects dc2, mill, mine and port. No route is left for mill.");
}

TEST(an_outage_is_dated_by_its_own_alerts) {
    WORLD w = company("");
    live(&w, 60, (trouble){.without_bridge = "mill"});
    live(&w, 20, (trouble){.without_bridge = "mill", .hung = "mill"});
    kbn_incident *outage = newest(&w);
    live(&w, 70, (trouble){.without_bridge = "mill"});
    KBN_AUTO_FREE char *summary = kbn_incident_summary(outage);
    assert_contains(summary, "The broker at mill was down for 20 s from 2026-03-01 09:31:21 UTC.");
}

TEST(a_pattern_that_an_earlier_fault_left_does_not_date_an_incident) {
    WORLD w = company("");
    live(&w, 60, (trouble){.down = "mill-*"});
    live(&w, 11, well);
    int64_t cut_wall_ms = w.now.wall_ms + 1000;
    live(&w, 2, (trouble){.down = "mine-dc1"});
    assert_contains(world_alerts(&w), "shared-cause");
    assert_int_equal(newest(&w)->since_wall_ms, cut_wall_ms);
}

static void router_reports(world *w, const char *site, const char *waits_for) {
    KBN_AUTO_BUFFER trouble_seen = {0};
    if (waits_for)
        kbn_buffer_printf(
            &trouble_seen,
            "unreachable='1'><queue to='%s' messages='9' bytes='99' oldest_s='10' state='no-answer'/",
            waits_for);
    KBN_AUTO_FREE char *xml =
        kbn_format("<router version='1' broker='%s' interval_ms='1000' mesh='%s' %s></router>", site,
                   kbn_mesh_digest(w->engine->mesh).text, kbn_buffer_text(&trouble_seen));
    require(kbn_engine_ingest_router_status(w->engine, &(kbn_grant){.role = KBN_ADMIN}, xml, strlen(xml),
                                            w->now, NULL));
}

TEST(a_dead_router_at_a_site_that_is_heard_is_no_part_of_its_neighbours_outage) {
    WORLD w = company("");
    for (int second = 0; second < 100; second++) {
        if (second < 40)
            router_reports(&w, "dc1", NULL);
        router_reports(&w, "dc2", second < 40 ? NULL : "dc1");
        live(&w, 1, power_cut);
    }
    assert_contains(world_alerts(&w), "router-cut-off dc2");
    assert_string_equal(titles(&w),
                        "The site mill is down or cut off;the router at dc1 does not report (and 1 more);");
}

TEST(a_router_that_is_cut_off_joins_only_an_outage_between_it_and_its_destination) {
    static const struct {
        const char *name;
        trouble trouble;
        const char *router, *waits_for;
        bool joins;
    } cases[] = {
        {"the dead site", {.down = "mill-*", .silent = "mill"}, "port", "mill", true},
        {"another site", {.down = "mill-*", .silent = "mill"}, "port", "mine", false},
        {"another site, from the dead one's hub", {.down = "mill-*", .silent = "mill"}, "dc1", "mine", false},
        {"the dead site's hub", {.down = "mill-*", .silent = "mill"}, "port", "dc1", false},
        {"behind both hubs", {.down = "dc1-* dc2-*"}, "port", "mine", true},
        {"its own lines", {.down = "port-*"}, "port", "mine", true},
        {"a line with a way around", {.down = "mill-dc1"}, "port", "mine", false},
        {"a hung broker", {.hung = "mine"}, "port", "mine", true},
    };
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        WORLD w = company("");
        for (int second = 0; second < 60; second++) {
            router_reports(&w, cases[i].router, second < 10 ? NULL : cases[i].waits_for);
            live(&w, 1, cases[i].trouble);
        }
        assert_contains(world_alerts(&w), "router-cut-off");
        if ((strstr(titles(&w), "cannot deliver") == NULL) != cases[i].joins)
            fail_msg("%s: %s", cases[i].name, titles(&w));
    }
}

#define PAIR(second) "[broker hub]\nhost = 127.0.0.1\n" second "host = 127.0.0.1\npeers = hub\n"

TEST(an_outage_that_ends_with_a_change_of_the_file_is_no_recovery) {
    static const struct {
        const char *mesh, *words;
    } cases[] = {
        {PAIR("[broker other]\n"), "without a recovery, because the site has left the mesh file."},
        {PAIR("[broker new]\nformerly = mill\n"), "without a recovery, because the site has been renamed."},
    };
    for (size_t i = 0; i < 2 * KBN_COUNT(cases); i++) {
        WORLD w = world_new(PAIR("[broker mill]\n"));
        world_report(&w, "<report broker='mill' interval_ms='1000'><link to='hub' rtt_ms='1'/></report>");
        for (int second = 0; second < 40; second++) {
            world_report(
                &w, "<report broker='hub' interval_ms='3600000'><link to='mill' state='down'/></report>");
            world_wait(&w, 1000);
        }
        kbn_uuid id = newest(&w)->id;
        if (i % 2) {
            world_reload(&w, cases[i / 2].mesh);
            world_wait(&w, 1000);
        } else {
            FILE *file = fopen(w.mesh_path, "w");
            require(file && fputs(cases[i / 2].mesh, file) >= 0 && fclose(file) == 0);
        }
        world_restart(&w);
        world_wait(&w, 11000);
        const kbn_incident *incident = kbn_incidents_find(&w.engine->incidents, id);
        assert_true(incident->is_closed);
        KBN_AUTO_FREE char *summary = kbn_incident_summary(incident), *title = kbn_incident_title(incident);
        assert_contains(summary, cases[i / 2].words);
        assert_contains(title, "no recovery was seen");
    }
}

TEST(an_alert_that_returns_long_after_is_news_though_its_incident_is_open) {
    WORLD w = company("[rule full]\nwhen = //broker[@disk_pct > 90]\nsummary = {@id} is full\n");
    live(&w, 10, (trouble){.full = "mill mine"});
    live(&w, 70, (trouble){.full = "mine"});
    assert_string_equal(titles(&w), "mine is full;");
    live(&w, 1, (trouble){.full = "mill mine"});
    assert_string_equal(titles(&w), "mine is full;mill is full;");
}

static void hub_reports(world *w, const char *hub, int down, int count) {
    KBN_AUTO_BUFFER links = {0};
    for (int i = 0; i < count; i++)
        kbn_buffer_printf(&links, "<link to='%s-%d' %s/>", hub, i, i < down ? "state='down'" : "rtt_ms='1'");
    world_report(w, "<report broker='%s' interval_ms='3600000'>%s</report>", hub, links.data);
}

TEST(an_incident_that_loses_all_its_listed_alerts_lists_the_rest) {
    enum { MANY = KBN_MAX_INCIDENT_ALERTS, FEW = 3 };
    KBN_AUTO_BUFFER mesh = {0};
    for (int i = 0; i < MANY + FEW; i++) {
        const char *hub = i < MANY ? "big" : "small";
        kbn_buffer_printf(
            &mesh,
            "[broker %s-%d]\nhost = 127.0.0.1\npeers = %s\n[link %s -> %s-%d]\nlabel.provider = acme\n", hub,
            i % MANY, hub, hub, hub, i % MANY);
    }
    kbn_buffer_add_text(&mesh, "[broker big]\nhost = 127.0.0.1\n[broker small]\nhost = 127.0.0.1\n");
    WORLD w = world_new(mesh.data);
    for (int i = 0; i < MANY + FEW; i++)
        world_report(&w, "<report broker='%s-%d' interval_ms='3600000'/>", i < MANY ? "big" : "small",
                     i % MANY);
    hub_reports(&w, "big", 0, 1600);
    hub_reports(&w, "small", 0, 8);
    hub_reports(&w, "big", MANY, 1600);
    hub_reports(&w, "small", FEW, 8);
    world_wait(&w, 2000);
    assert_string_equal(titles(&w), "Links of the provider acme are down;");
    hub_reports(&w, "big", 1600, 1600);
    world_wait(&w, 2000);
    assert_string_equal(titles(&w),
                        "Links of the provider acme are down;The links of the site big are down;");
    assert_int_equal(w.engine->incidents.all.items[0]->alerts.count, FEW);
}

TEST(a_fault_that_comes_back_at_once_is_the_same_incident_and_later_a_new_one) {
    WORLD w = company("");
    trouble cut = {.down = "mine-dc1"};
    live(&w, 40, cut);
    live(&w, 5, well);
    live(&w, 5, cut);
    live(&w, 12, well);
    live(&w, 1, cut);
    assert_string_equal(titles(&w), "closed: The link between dc1 and mine was down;"
                                    "The link between dc1 and mine is down;");
}

TEST(what_outlasts_a_fault_gets_a_cause_of_its_own) {
    WORLD w = company("");
    live(&w, 40, power_cut);
    live(&w, 50, (trouble){.down = "mill-dc2"});
    assert_int_equal(newest(&w)->cause.kind, KBN_CAUSE_SITE);
    live(&w, 30, (trouble){.down = "mill-dc2"});
    assert_string_equal(titles(&w), "closed: The site mill was down or cut off;"
                                    "The link between dc2 and mill is down;");
    live(&w, 20, well);
    live(&w, 40, (trouble){.silent = "dc1 dc2 mill mine port"});
    live(&w, 80, (trouble){.silent = "port"});
    assert_contains(titles(&w), "closed: The aggregator was cut off from 5 sites;The site port is silent;");
}

TEST(an_old_incident_does_not_swallow_a_new_fault) {
    static const struct {
        trouble old, both;
        const char *titles;
    } cases[] = {
        {{.down = "mill-dc1"},
         {.down = "mill-*", .silent = "mill"},
         "The link between dc1 and mill is down;The site mill is down or cut off;"},
        {{.lossy = "dc1-*"},
         {.lossy = "dc1-*", .down = "dc1-port"},
         "The links of the site dc1 are losing packets;The link between dc1 and port is down;"},
        {{.down = "mill-*", .silent = "mill"},
         {.down = "mill-*", .silent = "dc1 dc2 mill mine port"},
         "The site mill is down or cut off;The aggregator is cut off from 4 sites;"},
    };
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        WORLD w = company("");
        live(&w, 60, cases[i].old);
        live(&w, 20, cases[i].both);
        assert_string_equal(titles(&w), cases[i].titles);
    }
}

TEST(a_site_that_reports_seldom_turns_its_links_incident_into_its_own) {
    WORLD w = world_new("");
    world_report(&w, "<report broker='far' interval_ms='120000'><link to='hub' rtt_ms='9'/></report>");
    for (int second = 0; second < 400; second++) {
        world_report(
            &w,
            "<report broker='hub' interval_ms='1000'><link to='far' %s/><link to='x' rtt_ms='1'/></report>",
            second < 30 ? "rtt_ms='9'" : "state='down'");
        world_wait(&w, 1000);
        if (second == 100)
            assert_string_equal(titles(&w), "The link from hub to far is down;");
    }
    assert_string_equal(titles(&w), "The site far is down or cut off;");
}

TEST(alerts_of_one_rule_share_an_incident_only_while_it_gathers) {
    WORLD w = world_new("[rule hot]\nwhen = //link[@x_heat > 1]\nsummary = {@to} is hot\n");
    world_report(
        &w, "<report broker='a'><link to='b' x_heat='2'/><link to='c' x_heat='2'/><link to='d'/></report>");
    world_wait(&w, 8000);
    world_report(&w, "<report broker='a' partial='true'><link to='d' x_heat='2'/></report>");
    assert_contains(titles(&w), " is hot (and 1 more);d is hot;");
}

TEST(an_alert_that_ends_within_its_batch_has_an_incident) {
    WORLD w = world_new("");
    world_report(&w, "<reports><report broker='a'><link to='b' state='down'/></report>"
                     "<report broker='a'><link to='b' rtt_ms='1'/></report></reports>");
    world_wait(&w, KBN_INCIDENT_LINGER_MS);
    assert_string_equal(titles(&w), "closed: The link from a to b was down;");
}

TEST(incidents_outlast_a_restart_and_then_their_keeping) {
    WORLD w = company("[aggregator]\nkeep_samples = 1h\nkeep_summaries = 1d\n");
    live(&w, 5, (trouble){.hung = "port"});
    live(&w, 20, well);
    live(&w, 10, power_cut);
    kbn_uuid id = newest(&w)->id;
    world_restart(&w);
    live(&w, 30, power_cut);
    assert_string_equal(titles(&w), "closed: The broker at port was down;The site mill is down or cut off;");
    assert_true(kbn_uuid_equal(newest(&w)->id, id));
    world_wait(&w, 25 * INT64_C(3600000));
    world_restart(&w);
    assert_null(strstr(titles(&w), "port"));
    assert_contains(titles(&w), "The site mill is down");
}

TEST(more_causes_than_there_is_room_for_share_one_incident) {
    WORLD w = world_new("");
    for (int i = 0; i < KBN_MAX_OPEN_INCIDENTS + 50; i++) {
        char name[16];
        snprintf(name, sizeof name, "s%d", i);
        kbn_report sent = {.broker = name,
                           .seq = KBN_NOT_GIVEN,
                           .time_ms = KBN_NOT_GIVEN,
                           .interval_ms = 3600000,
                           .service = &(kbn_service){.state = KBN_SERVICE_DOWN}};
        require(kbn_engine_ingest(w.engine, &sent, 1, KBN_NOT_GIVEN, w.now, NULL));
    }
    world_wait(&w, 1);
    world_wait(&w, 1000);
    assert_int_equal(w.engine->incidents.all.count, KBN_MAX_OPEN_INCIDENTS + 1);
    assert_contains(titles(&w), ";50 alerts of many rules;");
}

static kbn_grant limited_to(const char *broker, const char *metric) {
    kbn_grant grant = {.role = KBN_OPERATOR};
    if (broker)
        kbn_strings_add(&grant.brokers, broker);
    if (metric)
        kbn_strings_add(&grant.metrics, metric);
    return grant;
}

static char *all_that_port_is_told(trouble first, trouble then) {
    WORLD w = company("");
    live(&w, 40, first);
    live(&w, 15, then);
    KBN_AUTO(kbn_grant_free) kbn_grant port = limited_to("port", NULL);
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    kbn_buffer told = {0};
    KBN_EACH (incident, w.engine->incidents.all) {
        kbn_incident cut;
        if ((*incident)->is_merged || !kbn_incident_cut(*incident, &port, w.now.wall_ms, &arena, &cut))
            continue;
        KBN_AUTO_FREE char *summary = kbn_incident_summary(&cut);
        kbn_buffer_printf(&told, "%s %d %d %d %zu", summary, cut.cause.kind, cut.level.severity,
                          cut.is_closed, cut.alerts.count);
    }
    return kbn_buffer_take(&told);
}

TEST(a_limited_account_cannot_tell_its_links_fault_from_a_wider_one) {
    KBN_AUTO_FREE char *alone = all_that_port_is_told((trouble){.lossy = "port-dc1"}, well);
    KBN_AUTO_FREE char *wide =
        all_that_port_is_told((trouble){.lossy = "dc1-*"}, (trouble){.lossy = "dc1-mill"});
    assert_contains(alone, "The link from port to dc1 was losing packets");
    assert_string_equal(alone, wide);

    WORLD w = company("");
    live(&w, 20, (trouble){.lossy = "dc1-*"});
    KBN_AUTO(kbn_grant_free) kbn_grant delay = limited_to(NULL, "rtt_ms"), port = limited_to("port", NULL);
    assert_string_equal(titles_for(&w, &delay), "");
    kbn_error err;
    kbn_acknowledgement mine = {.who = "kim"};
    assert_false(kbn_engine_acknowledge(w.engine, &delay, "kim", newest(&w)->id, mine, w.now, &err));
    assert_int_equal(err.fault, KBN_FAULT_MISSING);
    assert_false(kbn_engine_acknowledge(w.engine, &port, "kim", newest(&w)->id, mine, w.now, &err));
    assert_int_equal(err.fault, KBN_FAULT_DENIED);
}

TEST(a_section_without_when_gives_a_stock_rule_its_labels_and_runbook) {
    WORLD w =
        world_new("[rule link-down]\nlabel.Team = network\nrunbook = https://wiki.example.org/down#first\n");
    const kbn_rule *rule = kbn_rules_find(&w.engine->rules, "link-down");
    require(rule && rule->origin == KBN_RULE_STOCK && rule->spec.labels.count == 1);
    assert_string_equal(rule->spec.labels.items[0].name, "team");
    assert_string_equal(rule->spec.runbook, "https://wiki.example.org/down#first");
    static const char *const mistakes[][2] = {
        {"[rule link-dwon]\nlabel.team = x\n", "is no stock rule; did you mean \"link-down\"?"},
        {"[rule link-down]\nlabel.team = x\nfor = 1s\n", "has no \"when\""},
        {"[rule link-down]\nlabel.severity = x\n", "their own use for \"severity\""},
        {"[rule link-down]\nrunbook = javascript:alert(1)\n", "starts with https://"},
    };
    for (size_t i = 0; i < KBN_COUNT(mistakes); i++) {
        KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
        kbn_mesh *mesh = kbn_mesh_load(scratch_file("mesh.conf", mistakes[i][0]), NULL, &problems);
        KBN_AUTO(kbn_rules_free) kbn_rules rules = kbn_rules_compile(mesh, &problems);
        kbn_mesh_free(mesh);
        require(problems.count == 1 && rules.count > 0);
        assert_contains(problems.lines.items[0], mistakes[i][1]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_fault_is_one_incident_on_its_cause),
        cmocka_unit_test(the_summary_says_what_since_when_who_and_what_routes_did),
        cmocka_unit_test(the_summary_of_a_dead_hub_names_the_sites_that_have_no_other_way),
        cmocka_unit_test(an_outage_is_dated_by_its_own_alerts),
        cmocka_unit_test(a_pattern_that_an_earlier_fault_left_does_not_date_an_incident),
        cmocka_unit_test(a_dead_router_at_a_site_that_is_heard_is_no_part_of_its_neighbours_outage),
        cmocka_unit_test(a_router_that_is_cut_off_joins_only_an_outage_between_it_and_its_destination),
        cmocka_unit_test(an_outage_that_ends_with_a_change_of_the_file_is_no_recovery),
        cmocka_unit_test(an_alert_that_returns_long_after_is_news_though_its_incident_is_open),
        cmocka_unit_test(an_incident_that_loses_all_its_listed_alerts_lists_the_rest),
        cmocka_unit_test(a_fault_that_comes_back_at_once_is_the_same_incident_and_later_a_new_one),
        cmocka_unit_test(what_outlasts_a_fault_gets_a_cause_of_its_own),
        cmocka_unit_test(an_old_incident_does_not_swallow_a_new_fault),
        cmocka_unit_test(a_site_that_reports_seldom_turns_its_links_incident_into_its_own),
        cmocka_unit_test(alerts_of_one_rule_share_an_incident_only_while_it_gathers),
        cmocka_unit_test(an_alert_that_ends_within_its_batch_has_an_incident),
        cmocka_unit_test(incidents_outlast_a_restart_and_then_their_keeping),
        cmocka_unit_test(more_causes_than_there_is_room_for_share_one_incident),
        cmocka_unit_test(a_limited_account_cannot_tell_its_links_fault_from_a_wider_one),
        cmocka_unit_test(a_section_without_when_gives_a_stock_rule_its_labels_and_runbook),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
