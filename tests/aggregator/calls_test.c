#include "notify/calls.h"

#include "company.h"
#include "engine/sharing.h"

/* A caller is one aggregator with one webhook. */
typedef struct {
    world world;
    kbn_callee webhook;
    kbn_peer_progress peer;
    bool cannot_call;
    int most_calls;         /* It makes so many in a second. With 0, it makes all that are due. */
    kbn_table *open_groups; /* Unless this is NULL, it holds the groups that the webhook knows as open. */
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
    for (int made = 0; !c->most_calls || made < c->most_calls; made++) {
        kbn_incident_call call = kbn_calls_begin(w->engine, &c->webhook, w->now, &due_ms);
        if (call.kind == KBN_CALL_NONE)
            return;
        kbn_calls_end(w->engine, &c->webhook, &call, !c->cannot_call, w->now);
        if (c->cannot_call)
            return;
        if (c->open_groups && call.kind == KBN_CALL_END)
            assert_non_null(kbn_table_remove(c->open_groups, &call.notice.group, sizeof call.notice.group));
        else if (c->open_groups)
            kbn_table_put(c->open_groups, &call.notice.group, sizeof call.notice.group, c);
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

TEST(an_outage_ends_and_is_told_again_while_a_lesser_alert_stands) {
    CALLER c = {.world = company("")};
    KBN_AUTO_BUFFER log = {0};
    trouble bridge = {.without_bridge = "mill"}, both = {.without_bridge = "mill", .hung = "mill"};
    live_and_call(&c, NULL, 60, bridge, &log);
    live_and_call(&c, NULL, 20, both, &log);
    acknowledge(&c.world, "kim");
    live_and_call(&c, NULL, 80, bridge, &log);
    assert_string_equal(titles(&c.world), "closed: The broker at mill was down;"
                                          "The broker at mill is without one of its bridges;");
    live_and_call(&c, NULL, 10, both, &log);
    assert_null(newest(&c.world)->acknowledgement.who);
    assert_string_equal(log.data, "37:start 84:start 161:end 167:start 184:start ");
}

TEST(dropped_messages_are_told_though_a_lost_bridge_is_acknowledged) {
    CALLER c = {.world = company("")};
    KBN_AUTO_BUFFER log = {0};
    live_and_call(&c, NULL, 60, (trouble){.without_bridge = "mill"}, &log);
    acknowledge(&c.world, "kim");
    live_and_call(&c, NULL, 10, (trouble){.without_bridge = "mill", .dropping = "mill"}, &log);
    assert_string_equal(log.data, "37:start 87:start ");
    assert_null(newest(&c.world)->acknowledgement.who);
}

TEST(a_silence_of_one_direction_covers_the_incident_of_its_link) {
    CALLER c = {.world = company("")};
    KBN_AUTO_BUFFER log = {0};
    kbn_override silence = {.kind = KBN_SILENCE,
                            .from = "mine",
                            .to = "dc1",
                            .who = "kim",
                            .until_wall_ms = c.world.now.wall_ms + 30000};
    require(kbn_engine_override(c.world.engine, &(kbn_grant){0}, &silence, c.world.now, NULL));
    live_and_call(&c, NULL, 40, (trouble){.down = "mine-dc1"}, &log);
    assert_string_equal(log.data, "50:start ");
}

TEST(a_pair_tells_a_webhook_that_was_away_of_each_incident) {
    PAIR(a, b);
    KBN_AUTO_BUFFER log = {0};
    a.cannot_call = b.cannot_call = true;
    for (int outage = 0; outage < 2; outage++) {
        live_and_call(&a, &b, 12, power_cut, &log);
        live_and_call(&a, &b, 18, well, &log);
    }
    a.cannot_call = b.cannot_call = false;
    live_and_call(&a, &b, 20, well, &log);
    assert_string_equal(log.data, "81:start 81:end 81:start 81:end ");
}

TEST(a_pair_tells_what_outlasts_an_incident_as_one_aggregator_does) {
    static const char *const leftovers[] = {"mill-dc1", "mill-dc2"};
    for (size_t i = 0; i < KBN_COUNT(leftovers); i++) {
        PAIR(a, b);
        kbn_table open = {0};
        a.open_groups = b.open_groups = &open;
        KBN_AUTO_BUFFER log = {0};
        live_and_call(&a, &b, 40, power_cut, &log);
        live_and_call(&a, &b, 100, (trouble){.down = leftovers[i]}, &log);
        live_and_call(&a, &b, 20, well, &log);
        assert_int_equal(kbn_table_count(&open), 0);
        kbn_table_clear(&open, NULL);
        assert_string_equal(log.data, "27:start 121:end 127:start 171:end ");
    }
}

TEST(the_second_of_a_pair_waits_while_the_first_works_off_a_backlog) {
    PAIR(a, b);
    a.most_calls = 1;
    trouble many = {.dropping = "dc1 dc2 mill mine port"};
    KBN_AUTO_BUFFER log = {0};
    live_and_call(&a, &b, 20, many, &log);
    assert_string_equal(log.data, "27:start 28:start 29:start 30:start 31:start ");
}

TEST(each_of_a_pair_ends_what_it_told_while_they_were_apart) {
    PAIR(a, b);
    kbn_table open = {0};
    a.open_groups = b.open_groups = &open;
    KBN_AUTO_BUFFER log = {0};
    live_and_call(&a, NULL, 20, power_cut, &log);
    b.world.engine->incidents.revision += 100; /* Its ids differ, as they do between real clocks. */
    live_and_call(&b, NULL, 20, power_cut, &log);
    assert_int_equal(kbn_table_count(&open), 2);
    live_and_call(&a, &b, 10, power_cut, &log);
    live_and_call(&a, &b, 30, well, &log);
    assert_int_equal(kbn_table_count(&open), 0);
    kbn_table_clear(&open, NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_webhook_is_reminded_until_acknowledged_and_told_of_what_gets_worse),
        cmocka_unit_test(a_webhook_that_was_away_hears_of_each_incident_in_order),
        cmocka_unit_test(a_silence_of_the_site_postpones_its_incident_and_hides_one_that_ends_under_it),
        cmocka_unit_test(a_pair_makes_each_call_once_and_shares_acknowledgements),
        cmocka_unit_test(the_second_of_a_pair_calls_when_the_first_cannot_or_has_gone),
        cmocka_unit_test(what_a_peer_told_before_it_died_hides_no_later_incident),
        cmocka_unit_test(an_outage_ends_and_is_told_again_while_a_lesser_alert_stands),
        cmocka_unit_test(dropped_messages_are_told_though_a_lost_bridge_is_acknowledged),
        cmocka_unit_test(a_silence_of_one_direction_covers_the_incident_of_its_link),
        cmocka_unit_test(a_pair_tells_a_webhook_that_was_away_of_each_incident),
        cmocka_unit_test(a_pair_tells_what_outlasts_an_incident_as_one_aggregator_does),
        cmocka_unit_test(the_second_of_a_pair_waits_while_the_first_works_off_a_backlog),
        cmocka_unit_test(each_of_a_pair_ends_what_it_told_while_they_were_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
