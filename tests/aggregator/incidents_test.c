#include <stdio.h>
#include <string.h>

#include "engine/sharing.h"
#include "kbn/base/text.h"
#include "notify/calls.h"
#include "world.h"

/* The factories mill, mine and port each have a line of acme's to both hubs, and the hubs one of their own.
 */
#define FACTORY(name)                                                                                        \
    "[broker " name "]\nhost = 127.0.0.1\npeers = dc1, dc2\n"                                                \
    "[link " name " -> dc1]\nlabel.provider = acme\n[link " name " -> dc2]\nlabel.provider = acme\n"
#define COMPANY                                                                                              \
    "[broker dc1]\nhost = 127.0.0.1\npeers = dc2\n[broker dc2]\nhost = 127.0.0.1\n" FACTORY("mill")          \
        FACTORY("mine") FACTORY("port")

static const char *const sites[] = {"dc1", "dc2", "mill", "mine", "port"};
enum { HUBS = 2 };

/* Each is a list of words. A link is "a>b", or "a-b" for both directions, and either name may be "*". */
typedef struct {
    const char *down, *lossy, *silent, *hung;
} trouble;

static bool has_word(const char *list, const char *word) {
    KBN_AUTO_FREE char *padded = kbn_format(" %s ", list ? list : ""), *sought = kbn_format(" %s ", word);
    return strstr(padded, sought);
}

static bool has_link(const char *list, const char *from, const char *to) {
    const char *const forms[][3] = {
        {from, ">", to}, {from, "-", to}, {to, "-", from}, {from, "-", "*"}, {to, "-", "*"}};
    for (size_t i = 0; i < KBN_COUNT(forms); i++) {
        KBN_AUTO_FREE char *word = kbn_format("%s%s%s", forms[i][0], forms[i][1], forms[i][2]);
        if (has_word(list, word))
            return true;
    }
    return false;
}

static const char *link_values(trouble t, const char *from, const char *to) {
    if (has_link(t.down, from, to))
        return "state='down' reason='no reply'";
    if (has_word(t.hung, to))
        return "state='down' reason='its broker is silent' rtt_ms='10'";
    return has_link(t.lossy, from, to) ? "rtt_ms='10' loss_pct='15'" : "rtt_ms='10' loss_pct='0'";
}

static void report(world *w, trouble t) {
    for (size_t from = 0; from < KBN_COUNT(sites); from++) {
        KBN_AUTO_BUFFER links = {0};
        for (size_t to = 0; to < KBN_COUNT(sites); to++)
            if (to != from && (from < HUBS || to < HUBS))
                kbn_buffer_printf(&links, "<link to='%s' %s/>", sites[to],
                                  link_values(t, sites[from], sites[to]));
        if (!has_word(t.silent, sites[from]))
            world_report(w, "<report broker='%s' interval_ms='1000' service='%s'>%s</report>", sites[from],
                         has_word(t.hung, sites[from]) ? "down" : "up", links.data);
    }
}

static void live(world *w, int seconds, trouble t) {
    for (int i = 0; i < seconds; i++) {
        world_wait(w, 1000);
        report(w, t);
    }
}

static const trouble well = {0};
static const trouble power_cut = {.down = "mill-*", .silent = "mill"};

static world company(const char *more) {
    KBN_AUTO_FREE char *mesh = kbn_format("%s%s", COMPANY, more);
    world w = world_new(mesh);
    live(&w, 20, well);
    return w;
}

/* Returns the titles of the incidents that the grant sees, with "closed" before those that are. */
static const char *titles_for(world *w, const kbn_grant *grant) {
    kbn_buffer_truncate(&w->text, 0);
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    KBN_EACH (incident, w->engine->incidents.all) {
        kbn_incident cut;
        if ((*incident)->is_merged || !kbn_incident_cut(*incident, grant, w->now.wall_ms, &arena, &cut))
            continue;
        KBN_AUTO_FREE char *title = kbn_incident_title(&cut);
        kbn_buffer_printf(&w->text, "%s%s;", cut.is_closed ? "closed: " : "", title);
    }
    return kbn_buffer_text(&w->text);
}

static const char *titles(world *w) {
    return titles_for(w, &(kbn_grant){0});
}

static kbn_incident *newest(const world *w) {
    for (size_t i = w->engine->incidents.all.count; i--;)
        if (!w->engine->incidents.all.items[i]->is_merged)
            return w->engine->incidents.all.items[i];
    fail_with("there is no incident");
}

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
                   "dc1 and dc2. No other route is left.");
    live(&w, 40, well);
    assert_summary(newest(&w),
                   "The site mill was down or cut off for 10 s from 2026-03-01 09:30:21 UTC. This "
                   "affected dc1 and dc2. No other route was left.");
    live(&w, 10, (trouble){.down = "mine-dc1"});
    assert_summary(newest(&w),
                   "The link between dc1 and mine has been down since 2026-03-01 09:31:11 UTC. There is "
                   "a way around, through dc2, but no router to take it.");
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

/* ---- Calls ---- */

/* A caller is one aggregator with one webhook. */
typedef struct {
    world world;
    kbn_callee webhook;
    kbn_peer_progress peer;
    bool cannot_call;
} caller;

static void free_caller(caller *c) {
    world_free(&c->world);
}

#define CALLER KBN_AUTO(free_caller) caller

/* Notes "SECOND:start" or "SECOND:end" for each call, with the seconds since the worlds began. */
static void make_calls(caller *c, kbn_buffer *log) {
    world *w = &c->world;
    int64_t due_ms;
    kbn_calls_enrol(w->engine, c->webhook.id);
    for (kbn_incident_call call; (call = kbn_calls_begin(w->engine, &c->webhook, w->now, &due_ms)).kind;) {
        kbn_calls_end(w->engine, &c->webhook, &call, !c->cannot_call, w->now);
        if (c->cannot_call)
            return;
        kbn_buffer_printf(log, "%d:%s ", (int)(w->now.wall_ms / 1000 % 600),
                          call.kind == KBN_CALL_END ? "end" : "start");
    }
}

static void exchange(caller *asker, caller *other) {
    kbn_sharer ours = {.engine = asker->world.engine, .run = {"a"}};
    kbn_sharer theirs = {.engine = other->world.engine, .run = {"b"}};
    KBN_AUTO_BUFFER question = {0}, answer = {0};
    kbn_sharing_ask(&ours, &asker->peer, &question);
    require(kbn_sharing_answer(&theirs, &question, other->world.now, &answer, NULL));
    require(kbn_sharing_merge_answer(&ours, &asker->peer, &answer, asker->world.now, NULL));
}

/* `second` may be NULL. */
static void live_and_call(caller *first, caller *second, int seconds, trouble t, kbn_buffer *log) {
    for (int i = 0; i < seconds; i++) {
        live(&first->world, 1, t);
        make_calls(first, log);
        if (!second)
            continue;
        exchange(first, second);
        live(&second->world, 1, t);
        make_calls(second, log);
        exchange(first, second);
    }
}

static void acknowledge(world *w, const char *who) {
    require(kbn_engine_acknowledge(w->engine, &(kbn_grant){0}, "kim", newest(w)->id,
                                   (kbn_acknowledgement){.who = who, .comment = "on my way"}, w->now, NULL));
}

TEST(a_webhook_is_reminded_until_acknowledged_and_told_of_what_gets_worse) {
    CALLER c = {.world = company(""), .webhook.repeat_ms = 30000};
    KBN_AUTO_BUFFER log = {0};
    live_and_call(&c, NULL, 60, (trouble){.lossy = "mine-dc1"}, &log);
    assert_string_equal(log.data, "42:start 72:start ");
    acknowledge(&c.world, "kim");
    world_restart(&c.world);
    live_and_call(&c, NULL, 60, (trouble){.lossy = "mine-dc1"}, &log);
    assert_string_equal(newest(&c.world)->acknowledgement.comment, "on my way");
    live_and_call(&c, NULL, 10, (trouble){.down = "mine-dc1"}, &log);
    assert_null(newest(&c.world)->acknowledgement.who);
    live_and_call(&c, NULL, 60, well, &log);
    assert_string_equal(log.data, "42:start 72:start 144:start 161:end ");
}

TEST(a_webhook_that_was_away_hears_of_each_incident_in_order) {
    CALLER c = {.world = company(""), .cannot_call = true};
    KBN_AUTO_BUFFER log = {0};
    live_and_call(&c, NULL, 5, power_cut, &log);
    live_and_call(&c, NULL, 20, well, &log);
    live_and_call(&c, NULL, 10, power_cut, &log);
    world_restart(&c.world);
    c.cannot_call = false;
    live_and_call(&c, NULL, 1, power_cut, &log);
    assert_string_equal(log.data, "56:start 56:end 56:start ");
}

TEST(a_silence_of_the_site_postpones_its_incident_and_hides_one_that_ends_under_it) {
    CALLER c = {.world = company("")};
    KBN_AUTO_BUFFER log = {0};
    kbn_override silence = {
        .kind = KBN_SILENCE, .from = "mill", .who = "kim", .until_wall_ms = c.world.now.wall_ms + 60000};
    require(kbn_engine_override(c.world.engine, &(kbn_grant){0}, &silence, c.world.now, NULL));
    live_and_call(&c, NULL, 10, power_cut, &log);
    live_and_call(&c, NULL, 20, well, &log);
    live_and_call(&c, NULL, 40, power_cut, &log);
    assert_string_equal(log.data, "80:start ");
}

#define PAIR(first, second)                                                                                  \
    CALLER first = {.world = company(""), .webhook.turn = {.has_peers = true, .peer_is_up = true}};          \
    CALLER second = {.world = company(""),                                                                   \
                     .webhook.turn = {.has_peers = true, .peer_is_up = true, .place = 1}}

TEST(a_pair_makes_each_call_once_and_shares_acknowledgements) {
    PAIR(a, b);
    a.webhook.repeat_ms = b.webhook.repeat_ms = 30000;
    KBN_AUTO_BUFFER log = {0};
    live_and_call(&a, &b, 45, power_cut, &log);
    acknowledge(&b.world, "kim");
    live_and_call(&a, &b, 60, power_cut, &log);
    assert_string_equal(newest(&a.world)->acknowledgement.who, "kim");
    live_and_call(&a, &b, 15, well, &log);
    live_and_call(&a, &b, 10, power_cut, &log);
    live_and_call(&a, &b, 30, well, &log);
    assert_string_equal(log.data, "27:start 57:start 136:end 147:start 161:end ");
}

TEST(the_second_of_a_pair_calls_when_the_first_cannot_or_has_gone) {
    PAIR(a, b);
    KBN_AUTO_BUFFER log = {0};
    a.cannot_call = true;
    live_and_call(&a, &b, 20, power_cut, &log);
    a.cannot_call = false;
    live_and_call(&a, &b, 20, well, &log);
    assert_string_equal(log.data, "30:start 51:end ");

    live_and_call(&a, &b, 20, power_cut, &log);
    kbn_uuid group = newest(&a.world)->notices.items[0].group;
    b.webhook.turn = (kbn_turn){.has_peers = true};
    live_and_call(&b, NULL, 20, well, &log);
    assert_string_equal(log.data, "30:start 51:end 67:start 91:end ");
    assert_true(kbn_uuid_equal(newest(&b.world)->notices.items[0].group, group));
}

TEST(what_a_peer_told_before_it_died_hides_no_later_incident) {
    PAIR(a, b);
    KBN_AUTO_BUFFER log = {0};
    live_and_call(&a, NULL, 20, power_cut, &log);
    exchange(&a, &b);
    b.webhook.turn = (kbn_turn){.has_peers = true};
    live_and_call(&b, NULL, 200, well, &log);
    live_and_call(&b, NULL, 10, power_cut, &log);
    assert_string_equal(log.data, "27:start 227:start ");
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
        cmocka_unit_test(a_fault_that_comes_back_at_once_is_the_same_incident_and_later_a_new_one),
        cmocka_unit_test(what_outlasts_a_fault_gets_a_cause_of_its_own),
        cmocka_unit_test(an_old_incident_does_not_swallow_a_new_fault),
        cmocka_unit_test(a_site_that_reports_seldom_turns_its_links_incident_into_its_own),
        cmocka_unit_test(alerts_of_one_rule_share_an_incident_only_while_it_gathers),
        cmocka_unit_test(an_alert_that_ends_within_its_batch_has_an_incident),
        cmocka_unit_test(incidents_outlast_a_restart_and_then_their_keeping),
        cmocka_unit_test(more_causes_than_there_is_room_for_share_one_incident),
        cmocka_unit_test(a_limited_account_cannot_tell_its_links_fault_from_a_wider_one),
        cmocka_unit_test(a_webhook_is_reminded_until_acknowledged_and_told_of_what_gets_worse),
        cmocka_unit_test(a_webhook_that_was_away_hears_of_each_incident_in_order),
        cmocka_unit_test(a_silence_of_the_site_postpones_its_incident_and_hides_one_that_ends_under_it),
        cmocka_unit_test(a_pair_makes_each_call_once_and_shares_acknowledgements),
        cmocka_unit_test(the_second_of_a_pair_calls_when_the_first_cannot_or_has_gone),
        cmocka_unit_test(what_a_peer_told_before_it_died_hides_no_later_incident),
        cmocka_unit_test(a_section_without_when_gives_a_stock_rule_its_labels_and_runbook),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
