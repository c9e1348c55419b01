#include <string.h>

#include "engine/change_log.h"
#include "engine/pattern_runner.h"
#include "kbn/aggregator/attributes.h"
#include "patterns/pattern.h"
#include "world.h"

#define NO_STOCK "[aggregator]\nstock_rules = off\n"
#define SITES                                                                                                \
    "[broker a]\nhost = a\nlabel.region = eu\n[broker b]\nhost = b\n[broker c]\nhost = c\n"                  \
    "[link a -> b]\nlabel.provider = Acme \"1\"\n[link b -> a]\nlabel.provider = Acme \"1\"\n"               \
    "[link a -> c]\nlabel.provider = Acme \"1\"\n[link b -> c]\nlabel.provider = other\n"
#define PATTERN(columns, where)                                                                              \
    "[pattern p]\nquery = SELECT " columns " FROM STREAM kbn:events [RANGE 1m] WHERE { " where " }\n"
#define LOSS "?e a kbn:LossBegan ; kbn:link ?link . "
#define DELAY_THEN_LOSS                                                                                      \
    NO_STOCK SITES "[pattern p]\nquery = SELECT ?provider (COUNT(DISTINCT ?link) AS ?n) \\\n"                \
                   "  FROM STREAM kbn:events [RANGE 2m] WHERE { # both on one link \\\n"                     \
                   "  { ?x a kbn:DelayRose ; kbn:link ?link } BEFORE [30s] \\\n"                             \
                   "  { ?y a kbn:LossBegan ; kbn:link ?link } ?link label:provider ?provider } \\\n"         \
                   "  GROUP BY ?provider HAVING (COUNT(DISTINCT ?link) >= 2)\n"                              \
                   "summary = {?n} links of {?provider}\n"

#define WELL "rtt_ms='10' loss_pct='0'"
#define SLOW "rtt_ms='90' loss_pct='0'"
#define LOSSY "rtt_ms='10' loss_pct='4'"
#define DOWN "state='down'"

static void report(world *w, const char *a_to_b, const char *a_to_c, const char *b_to_a, const char *b_to_c) {
    world_wait(w, 1000);
    world_report(
        w,
        "<reports><report broker='a' interval_ms='3600000'><link to='b' %s/><link to='c' %s/></report>"
        "<report broker='b' interval_ms='3600000'><link to='a' %s/><link to='c' %s/></report>"
        "<report broker='c' interval_ms='3600000'><link to='a' " WELL "/><link to='b' " WELL
        "/></report></reports>",
        a_to_b, a_to_c, b_to_a, b_to_c);
}

static world calm_world(const char *mesh) {
    world w = world_new(mesh);
    for (int i = 0; i < 10; i++)
        report(&w, WELL, WELL, WELL, WELL);
    return w;
}

static void wait_seconds(world *w, int seconds) {
    for (int i = 0; i < seconds; i++)
        world_wait(w, 1000);
}

static const kbn_alert_facts *alert_of(const world *w, const char *rule) {
    KBN_TABLE_EACH (kbn_alert, alert, w->engine->alerts)
        if (strcmp(alert->facts.rule, rule) == 0)
            return &alert->facts;
    return NULL;
}

static const char *summary_of(const world *w, const char *rule) {
    const kbn_alert_facts *alert = alert_of(w, rule);
    return alert ? alert->summary : "none";
}

TEST(delay_and_then_loss_on_two_links_of_one_provider) {
    static const struct {
        const char *name, *first, *then;
        int gap_s;
        bool same_provider, fires;
    } cases[] = {
        {"as asked", SLOW, LOSSY, 29, true, true},
        {"too late", SLOW, LOSSY, 30, true, false},
        {"the other way round", LOSSY, SLOW, 1, true, false},
        {"two providers", SLOW, LOSSY, 1, false, false},
    };
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        WORLD w = calm_world(DELAY_THEN_LOSS);
        bool same = cases[i].same_provider;
        report(&w, cases[i].first, same ? cases[i].first : WELL, WELL, same ? WELL : cases[i].first);
        wait_seconds(&w, cases[i].gap_s);
        report(&w, cases[i].then, same ? cases[i].then : WELL, WELL, same ? WELL : cases[i].then);
        if (strcmp(summary_of(&w, "p"), cases[i].fires ? "2 links of Acme \"1\"" : "none") != 0)
            fail_with("%s: %s", cases[i].name, summary_of(&w, "p"));
        wait_seconds(&w, 120);
        assert_string_equal(world_events(&w, KBN_EVENT_ALERT, NULL),
                            cases[i].fires ? "p * firing;p * resolved;" : "");
    }
}

TEST(a_reload_keeps_half_a_match_and_a_restart_keeps_the_alert_for_a_window) {
    WORLD w = calm_world(DELAY_THEN_LOSS);
    report(&w, SLOW, SLOW, WELL, WELL);
    world_reload(&w, DELAY_THEN_LOSS);
    report(&w, LOSSY, LOSSY, WELL, WELL);
    world_reload(&w, DELAY_THEN_LOSS);
    world_restart(&w);
    wait_seconds(&w, 119);
    assert_string_equal(world_events(&w, KBN_EVENT_ALERT, NULL), "p * firing;");
    assert_string_equal(alert_of(&w, "p")->about, "Acme \"1\"");
    wait_seconds(&w, 1);
    assert_string_equal(world_events(&w, KBN_EVENT_ALERT, NULL), "p * resolved;");
}

TEST(an_alert_ends_when_a_reload_takes_its_row_or_its_pattern_away) {
    static const char *const meshes[] = {
        NO_STOCK SITES,
        NO_STOCK SITES "[rule p]\nwhen = count(//link) > 100\n",
        NO_STOCK SITES PATTERN("?x", LOSS "?link label:provider ?x FILTER (?x = 'other')"),
    };
    for (size_t i = 0; i < KBN_COUNT(meshes); i++) {
        WORLD w = calm_world(NO_STOCK SITES PATTERN("?x", LOSS "?link label:provider ?x"));
        wait_seconds(&w, 60);
        report(&w, LOSSY, WELL, WELL, WELL);
        world_reload(&w, meshes[i]);
        assert_string_equal(world_events(&w, KBN_EVENT_ALERT, NULL), "p * firing;p * resolved;");
        assert_true((w.engine->change_log != NULL) == (i == 2));
    }
}

TEST(each_value_of_the_first_column_is_one_alert) {
    WORLD w = calm_world(NO_STOCK SITES PATTERN("?provider ?link", LOSS "?link label:provider ?provider"));
    report(&w, LOSSY, WELL, WELL, WELL);
    assert_string_equal(summary_of(&w, "p"), "p: provider is Acme \"1\", link is a -> b");
    wait_seconds(&w, 29);
    report(&w, LOSSY, LOSSY, WELL, LOSSY);
    wait_seconds(&w, 59);
    assert_string_equal(world_events(&w, KBN_EVENT_ALERT, NULL), "p * firing;p * firing;");
    wait_seconds(&w, 1);
    assert_string_equal(world_alerts(&w), "");
}

TEST(an_action_steers_the_links_that_a_row_names_after_the_hold) {
    WORLD w = calm_world(NO_STOCK SITES PATTERN(
        "?region ?link ?site", LOSS
        "?e kbn:from ?site . ?site label:region ?region") "on = ?link, ?site\nfor = 2s\naction = avoid\n");
    report(&w, WELL, LOSSY, WELL, LOSSY);
    assert_string_equal(world_alerts(&w), "p a pending;p a>c pending;");
    report(&w, WELL, WELL, WELL, WELL);
    wait_seconds(&w, 1);
    assert_string_equal(world_alerts(&w), "p a firing;p a>c firing;");
    assert_string_equal(world_next_hop(&w, "a", "c"), "b");
}

TEST(any_name_survives_its_iri) {
    WORLD w = world_new(NO_STOCK PATTERN("?link", "?e a kbn:LinkDown ; kbn:link ?link"));
    world_report(&w,
                 "<report broker='a/b %%41'><link to='Z\u00fcrich&gt;' name='&quot;/' " DOWN "/></report>");
    assert_string_equal(world_alerts(&w), "p a/b %41>Z\u00fcrich> firing;");
    assert_string_equal(summary_of(&w, "p"), "p: link is a/b %41 -> Z\u00fcrich> (\"/)");
}

TEST(patterns_see_the_alerts_of_rules_but_not_of_patterns) {
    WORLD w =
        calm_world(NO_STOCK SITES "[rule r]\nwhen = //link[@loss_pct > 3 and @provider = 'other']\n" PATTERN(
            "?rule", "?e a kbn:AlertChange ; kbn:rule ?rule"));
    report(&w, LOSSY, WELL, WELL, LOSSY);
    assert_string_equal(world_alerts(&w), "p * firing;r b>c firing;");
    wait_seconds(&w, 200);
    assert_string_equal(world_events(&w, KBN_EVENT_ALERT, NULL), "r b>c firing;p * firing;p * resolved;");
}

TEST(reroutes_and_silent_brokers_are_in_the_stream) {
    WORLD w = calm_world(NO_STOCK SITES PATTERN(
        "?site ?next",
        "{ ?d a kbn:LinkDown ; kbn:from ?site } AND { ?e a kbn:Reroute ; kbn:broker ?site ; "
        "kbn:destination broker:c ; kbn:oldNext broker:c ; kbn:next ?next }") "[pattern q]\nquery = ASK FROM "
                                                                              "STREAM kbn:events [RANGE 1m] "
                                                                              "{ ?e a kbn:BrokerSilent }\n");
    report(&w, WELL, DOWN, WELL, WELL);
    assert_string_equal(summary_of(&w, "p"), "p: site is a, next is b");
    world_wait(&w, 4 * INT64_C(3600000));
    assert_string_equal(world_alerts(&w), "q * firing;");
}

TEST(the_stock_patterns_last_as_long_as_the_trouble) {
    WORLD w = calm_world(SITES);
    report(&w, DOWN, WELL, DOWN, WELL);
    wait_seconds(&w, 2);
    assert_string_equal(world_alerts(&w), "link-down a>b firing;link-down b>a firing;"); /* one circuit */
    report(&w, DOWN, DOWN, WELL, DOWN);
    wait_seconds(&w, 100);
    world_restart(&w);
    wait_seconds(&w, 100);
    assert_contains(summary_of(&w, "shared-cause"), "provider Acme \"1\" are");
    assert_contains(summary_of(&w, "shared-cause"), "a <-> c");
    assert_string_equal(summary_of(&w, "failing-site"),
                        "c is failing: 2 of the 2 links to it are down, slow or lossy");
    assert_null(strstr(strstr(world_events(&w, KBN_EVENT_ALERT, NULL), "shared-cause"), "resolved"));
    report(&w, WELL, WELL, WELL, WELL);
    wait_seconds(&w, 16);
    assert_string_equal(world_alerts(&w), "");
}

TEST(an_account_sees_a_patterns_alert_only_with_all_that_it_can_tell_of) {
    WORLD w = calm_world(NO_STOCK SITES PATTERN("?link", LOSS));
    report(&w, LOSSY, WELL, WELL, WELL);
    const kbn_alert_facts *alert = alert_of(&w, "p");
    require(alert);
    KBN_AUTO(kbn_grant_free) kbn_grant grant = {.role = KBN_VIEWER};
    kbn_strings_add(&grant.metrics, "rtt_ms");
    assert_false(kbn_sees_alert(&grant, alert));
    kbn_strings_add(&grant.metrics, "loss_pct");
    kbn_strings_add(&grant.brokers, "a");
    assert_true(kbn_sees_alert(&grant, alert));
    assert_string_equal(kbn_alert_summary_for(&grant, alert), "p");
}

TEST(a_pattern_that_outgrows_a_bound_stops_with_an_alert) {
    WORLD w = calm_world(NO_STOCK SITES PATTERN(
        "?a",
        "?a ?b ?c . ?d ?e ?f . ?g ?h ?i . ?j a kbn:LinkDown") "[rule r]\nwhen = //link[@loss_pct > 3]\n");
    report(&w, DOWN, DOWN, WELL, WELL);
    assert_contains(summary_of(&w, KBN_PATTERN_STOPPED), "the pattern p has stopped: ");
    require(kbn_rules_find(&w.engine->rules, "p")->failure);
    report(&w, WELL, WELL, WELL, LOSSY);
    assert_string_equal(world_alerts(&w), "pattern-stopped * firing;r b>c firing;");
    world_reload(&w, NO_STOCK SITES);
    assert_string_equal(world_alerts(&w), "");
}

static void report_many_down(world *w, int brokers) {
    for (int broker = 0; broker < brokers; broker++) {
        KBN_AUTO_BUFFER links = {0};
        for (int i = 0; i < 100; i++)
            kbn_buffer_printf(&links, "<link to='b' name='%d' " DOWN "/>", i);
        world_report(w, "<report broker='s%d' interval_ms='3600000'>%s</report>", broker, links.data);
    }
}

TEST(a_pattern_with_too_many_alerts_stops_and_runs_again_later) {
    WORLD w = world_new(NO_STOCK PATTERN(
        "?x ?y", "?x a kbn:LinkDown ; kbn:link ?l BIND (STR(?l) AS ?y)") "on = x, y\nfor = 1h\n");
    report_many_down(&w, KBN_MAX_PATTERN_ALERTS / 200 + 1);
    assert_contains(summary_of(&w, KBN_PATTERN_STOPPED), "over 10000 alerts");
    world_wait(&w, KBN_PATTERN_RETRY_MS);
    require(alert_of(&w, KBN_PATTERN_STOPPED));
    world_wait(&w, 60000);
    assert_string_equal(world_alerts(&w), "");
    assert_null(kbn_rules_find(&w.engine->rules, "p")->failure);
}

TEST(the_change_log_keeps_only_its_newest_part) {
    WORLD w = world_new(SITES);
    kbn_change_log *log = w.engine->change_log;
    for (int64_t i = 1; log->events.size <= KBN_CHANGE_LOG_BYTES; i++)
        kbn_change_event_encode(&(kbn_change_event){.time_ms = w.now.wall_ms + i}, &log->events);
    kbn_change_log_mark_consumed(log);
    assert_in_range(log->events.size, KBN_CHANGE_LOG_BYTES / 2 - 100, KBN_CHANGE_LOG_BYTES / 2);
    kbn_cursor rest = kbn_cursor_of(&log->events);
    kbn_change_event first;
    require(kbn_change_event_next(&rest, &first));
    assert_int_equal(first.time_ms, log->complete_since_ms + 1);
}

static void assert_refused(const char *text, const char *want) {
    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    kbn_mesh *mesh = kbn_mesh_load(scratch_file("bad.conf", text), NULL, &problems);
    kbn_rules rules = kbn_rules_compile(mesh, &problems);
    kbn_rules_free(&rules);
    kbn_mesh_free(mesh);
    if (problems.count != 1 || !strstr(problems.lines.items[0], want))
        fail_with("%s: %zu problems: %s", want, problems.count,
                  problems.count ? problems.lines.items[0] : "");
}

TEST(a_wrong_pattern_is_refused_with_its_place_and_cause) {
    static const struct {
        const char *text, *want;
    } cases[] = {
        {"[pattern p]\n", ":1: [pattern p] has no \"query\""},
        {"[pattern p]\n  query = CONSTRUCT {}\n", ":2: pattern \"p\", query: column 11: "},
        {"[pattern p]\nquery = SELECT * \\\n# why\n   WHERE { ?a ?b } \n",
         ":4: pattern \"p\", query: column 18: "},
        {"[pattern p]\nquery = SELECT * { ?a ?b ?c }\n", "it has no window"},
        {"[pattern p]\nquery = SELECT DSTREAM * FROM STREAM kbn:events [RANGE 1m] { ?a ?b ?c }\n",
         "DSTREAM is of no"},
        {"[pattern p]\nquery = ASK FROM STREAM kbn:events [RANGE 1s STEP 1ms] { ?a ?b ?c }\n",
         "100ms or more"},
        {"[pattern p]\nquery = ASK FROM STREAM kbn:events [RANGE 5s] { ?a a kbn:FiringAlert }\n",
         "twice that"},
        {PATTERN("?e", "\\\n ?e a kbn:LinkDwon"),
         ":3: pattern \"p\", query: column 11: there is no kbn:LinkDwon; did you mean kbn:LinkDown?"},
        {SITES PATTERN("?e", "?e label:provder ?x"), "did you mean label:provider?"},
        {SITES PATTERN("?lnk", "?e kbn:link ?link"), "nothing gives ?lnk a value; did you mean ?link?"},
        {PATTERN("?link", LOSS) "on = ?e\n",
         ":3: pattern \"p\", on: the query has no column \"?e\"; it selects ?link"},
        {PATTERN("?link", LOSS) "summary = {@to}\n",
         ":3: pattern \"p\", summary: {@to}: the query has no column"},
        {PATTERN("?b", "?e a kbn:Reroute ; kbn:broker ?b") "action = avoid\n", "its action would cause"},
        {PATTERN("?link", LOSS) "[rule p]\nwhen = //link\n", "there is a [rule p] too"},
        {"[rule pattern-stopped]\nwhen = //link\n", "built-in rule"},
        {SITES "[rule r]\nwhen = //link[@provder]\n", "did you mean @provider?"},
        {SITES "label.x_load = 1\n", "<link> has its own use"},
    };
    for (size_t i = 0; i < KBN_COUNT(cases); i++)
        assert_refused(cases[i].text, cases[i].want);
    for (size_t i = 0; kbn_link_attribute_name(i); i++) {
        KBN_AUTO_FREE char *text = kbn_format(SITES "label.%s = 1\n", kbn_link_attribute_name(i));
        assert_refused(text, "<link> has its own use");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(delay_and_then_loss_on_two_links_of_one_provider),
        cmocka_unit_test(a_reload_keeps_half_a_match_and_a_restart_keeps_the_alert_for_a_window),
        cmocka_unit_test(an_alert_ends_when_a_reload_takes_its_row_or_its_pattern_away),
        cmocka_unit_test(each_value_of_the_first_column_is_one_alert),
        cmocka_unit_test(an_action_steers_the_links_that_a_row_names_after_the_hold),
        cmocka_unit_test(any_name_survives_its_iri),
        cmocka_unit_test(patterns_see_the_alerts_of_rules_but_not_of_patterns),
        cmocka_unit_test(reroutes_and_silent_brokers_are_in_the_stream),
        cmocka_unit_test(the_stock_patterns_last_as_long_as_the_trouble),
        cmocka_unit_test(an_account_sees_a_patterns_alert_only_with_all_that_it_can_tell_of),
        cmocka_unit_test(a_pattern_that_outgrows_a_bound_stops_with_an_alert),
        cmocka_unit_test(a_pattern_with_too_many_alerts_stops_and_runs_again_later),
        cmocka_unit_test(the_change_log_keeps_only_its_newest_part),
        cmocka_unit_test(a_wrong_pattern_is_refused_with_its_place_and_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
