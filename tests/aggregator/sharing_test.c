#include <string.h>

#include "engine/local_state.h"
#include "engine/sharing.h"
#include "kbn/base/text.h"
#include "world.h"

typedef struct {
    world world;
    kbn_sharer sharer;
    kbn_peer_progress progress;
} side;

static void begin_run(side *s) {
    s->sharer = (kbn_sharer){.engine = s->world.engine, .run = kbn_uuid_format(kbn_uuid_random())};
    s->progress = (kbn_peer_progress){0};
}

static side side_new(void) {
    side s = {.world = world_new("")};
    begin_run(&s);
    return s;
}

static void side_free(side *s) {
    world_free(&s->world);
}

#define SIDE KBN_AUTO(side_free) side

static void restart(side *s) {
    world_restart(&s->world);
    begin_run(s);
}

static void exchange(side *asker, side *peer, bool answer_arrives) {
    KBN_AUTO_BUFFER question = {0};
    KBN_AUTO_BUFFER answer = {0};
    kbn_sharing_ask(&asker->sharer, &asker->progress, &question);
    require(kbn_sharing_answer(&peer->sharer, &question, peer->world.now, &answer, NULL));
    if (answer_arrives)
        require(kbn_sharing_merge_answer(&asker->sharer, &asker->progress, &answer, asker->world.now, NULL));
}

static size_t catch_up(side *asker, side *peer) {
    size_t exchanges = 0;
    do {
        exchange(asker, peer, true);
        require(++exchanges < 100);
    } while (kbn_sharing_has_changes(&asker->sharer, &asker->progress));
    return exchanges;
}

static void set(side *s, const char *kind, const char *key, const char *value) {
    require(kbn_engine_set(s->world.engine, kind, key, value, s->world.now, NULL));
}

static const char *get(const side *s, const char *kind, const char *key) {
    return kbn_settings_get(&s->world.engine->settings, kind, key);
}

TEST(both_end_with_the_last_change_whatever_is_lost_or_restarted) {
    enum { KEYS = 5 };
    static const char *const keys[KEYS] = {"a", "b", "c", "d", "é"};
    for (uint64_t seed = 0; seed < 20; seed++) {
        kbn_random random = {.state = seed};
        SIDE first = side_new();
        SIDE second = side_new();
        side *both[] = {&first, &second};
        const char *want[KEYS] = {0};
        for (int step = 0; step < 100; step++) {
            size_t at = kbn_random_below(&random, 2), key = kbn_random_below(&random, KEYS);
            first.world.now.wall_ms = second.world.now.wall_ms = 1800000000000 + step;
            uint64_t choice = kbn_random_below(&random, 10);
            if (choice < 4)
                set(both[at], "home", keys[key], want[key] = PICK(&random, "1", "2", "\"3\""));
            else if (choice < 6 && get(both[at], "home", keys[key]))
                set(both[at], "home", keys[key], want[key] = NULL);
            else if (choice < 9)
                exchange(both[at], both[1 - at], kbn_random_chance(&random, 0.7));
            else
                restart(both[at]);
        }
        catch_up(&first, &second);
        for (size_t key = 0; key < KEYS; key++)
            if (!kbn_text_equal(get(&first, "home", keys[key]), want[key]) ||
                !kbn_text_equal(get(&second, "home", keys[key]), want[key]))
                fail_with("seed %d, key %s", (int)seed, keys[key]);
    }
}

TEST(a_change_wins_over_one_that_it_has_seen_although_its_clock_is_behind) {
    SIDE first = side_new();
    SIDE second = side_new();
    first.world.now.wall_ms += 3600000;
    set(&first, "token", "t", "old");
    catch_up(&first, &second);
    set(&second, "token", "t", NULL);
    catch_up(&first, &second);
    assert_null(get(&first, "token", "t"));
}

TEST(changes_in_the_same_millisecond_end_alike) {
    SIDE first = side_new();
    SIDE second = side_new();
    set(&first, "home", "k", "1");
    set(&second, "home", "k", "2");
    catch_up(&first, &second);
    assert_string_equal(get(&first, "home", "k"), get(&second, "home", "k"));
}

static void drain(side *s, int64_t for_ms) {
    kbn_override override = {
        .kind = KBN_DRAIN, .from = "a", .who = "me", .until_wall_ms = s->world.now.wall_ms + for_ms};
    require(kbn_engine_override(s->world.engine, &(kbn_grant){0}, &override, s->world.now, NULL));
}

TEST(an_expiry_at_one_that_was_away_does_not_end_a_prolonged_drain) {
    SIDE away = side_new();
    SIDE other = side_new();
    world_report(&other.world, "<report broker='a'/>");
    drain(&other, 1000);
    catch_up(&away, &other);
    assert_contains(world_events(&away.world, KBN_EVENT_ACTION, "a"), "drained the broker a");
    world_wait(&other.world, 500);
    drain(&other, 60000);
    world_wait(&away.world, 2000);
    assert_int_equal(away.world.engine->overrides.active.count, 0);
    catch_up(&away, &other);
    assert_int_equal(away.world.engine->overrides.active.count, 1);
    assert_int_equal(other.world.engine->overrides.active.count, 1);
}

TEST(what_is_about_one_aggregator_stays_there) {
    static const char *const own[][2] = {{"token", "admin"}, {"sessions", "user:u"}, {"notified", "x"}};
    SIDE first = side_new();
    SIDE second = side_new();
    for (size_t i = 0; i < KBN_COUNT(own); i++)
        set(&first, own[i][0], own[i][1], "1");
    catch_up(&first, &second);
    assert_int_equal(kbn_table_count(&second.world.engine->settings.all), 0);
}

TEST(many_settings_travel_in_pages_and_again_to_a_replacement) {
    static char large[100000];
    memset(large, 'x', sizeof large - 1);
    SIDE full = side_new();
    for (char key[] = "a"; *key <= 't'; key[0]++)
        set(&full, "portlet", key, large);
    for (int round = 0; round < 3; round++) {
        SIDE empty = side_new();
        assert_true(round ? catch_up(&full, &empty) > 3 : catch_up(&empty, &full) > 3);
        assert_int_equal(kbn_table_count(&empty.world.engine->settings.all), 20);
    }
}

TEST(a_bad_message_is_refused_by_name) {
    static const char *const cases[][2] = {
        {"<html/>", "not an aggregator's"},
        {"{\"version\":2}", "upgrade"},
        {"{\"version\":1,\"run\":\"r\",\"settings\":[{\"kind\":\"user\"}]}", "setting 1"},
        {"{\"version\":1,\"run\":\"r\",\"settings\":[{\"kind\":\"user\",\"key\":\"u\",\"value\":null,"
         "\"changed_ms\":9223372036854775807}]}",
         "setting 1"},
    };
    SIDE s = side_new();
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        KBN_AUTO_BUFFER message = {0};
        kbn_buffer_add_text(&message, cases[i][0]);
        kbn_error err;
        assert_false(kbn_sharing_merge_answer(&s.sharer, &s.progress, &message, s.world.now, &err));
        assert_contains(err.text, cases[i][1]);
    }
}

TEST(local_state_outlives_a_restart_and_is_neither_a_setting_nor_shared) {
    SIDE first = side_new();
    SIDE second = side_new();
    for (kbn_local_kind kind = 0; kind < KBN_LOCAL_KIND_COUNT; kind++)
        require(kbn_local_state_set(first.world.engine, kind, "key", "{}", first.world.now, NULL));
    restart(&first);
    catch_up(&first, &second);
    assert_int_equal(kbn_table_count(&first.world.engine->settings.all), 0);
    for (kbn_local_kind kind = 0; kind < KBN_LOCAL_KIND_COUNT; kind++) {
        assert_string_equal(kbn_local_state_get(first.world.engine, kind, "key"), "{}");
        assert_null(kbn_local_state_get(second.world.engine, kind, "key"));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_end_with_the_last_change_whatever_is_lost_or_restarted),
        cmocka_unit_test(a_change_wins_over_one_that_it_has_seen_although_its_clock_is_behind),
        cmocka_unit_test(changes_in_the_same_millisecond_end_alike),
        cmocka_unit_test(an_expiry_at_one_that_was_away_does_not_end_a_prolonged_drain),
        cmocka_unit_test(what_is_about_one_aggregator_stays_there),
        cmocka_unit_test(local_state_outlives_a_restart_and_is_neither_a_setting_nor_shared),
        cmocka_unit_test(many_settings_travel_in_pages_and_again_to_a_replacement),
        cmocka_unit_test(a_bad_message_is_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
