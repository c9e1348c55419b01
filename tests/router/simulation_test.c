/* Single situations in the simulation. schedules_test.c tries random ones. */
#include "checks.h"
#include "faults.h"

enum { A, B, C, D, E };
static const unsigned only_b[MAX_SITES] = {0, 1}, everyone[MAX_SITES] = {1, 1, 1, 1, 1, 1, 1};

static const char subscribable[] = "[knowledge]\nsubscribable = #";

static void stream(world *w, int from, int count, size_t size) {
    for (int i = 0; i < count; i++) {
        world_publish(w, (publication){.origin = from, .topic = 0, .size = size, .qos = 1});
        world_run(w, 5);
    }
}

static world *started(const char *links, const unsigned *wants, const char *settings) {
    world *w = world_new(1, links, wants, settings);
    world_run(w, 2000);
    return w;
}

static void finish(world *w) {
    world_run(w, 10000);
    assert_true(world_all_delivered(w));
    world_free(w);
}

TEST(a_dead_hop_anywhere_on_the_way_pauses_delivery_briefly) {
    static const struct {
        const char *links;
        int from, to;
        bool both;
    } cases[] = {{"ab ac cb", A, B, true},
                 {"ab ac cb", A, B, false},
                 {"ab ac cb", B, A, false},
                 {"ac cb ad de eb", C, B, true}};
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        world *w = started(cases[i].links, only_b, "");
        world_give_map(w, A, false);
        stream(w, A, 100, 200);
        w->wires[cases[i].from][cases[i].to].cut = true;
        w->wires[cases[i].to][cases[i].from].cut = cases[i].both;
        stream(w, A, 600, 200);
        assert_in_range(w->sites[B].longest_pause_ms, 0, 1300);
        assert_in_range(world_now_ms(w) - w->sites[B].delivered_ms, 0, 50);
        finish(w);
    }
}

/* b's router has never run. It comes 11 minutes after a value and a large message, and 61 s and 59 s after
 * two more. */
static world *before_b_joins(void) {
    world *w = world_new_empty(1, "ab ac");
    w->sites[B].wants = 1;
    w->mesh = world_read_mesh(w, "", (const char *[]){NULL, "topics = t0/#", NULL});
    world_start(w, A);
    world_start(w, C);
    world_run(w, 1000);
    world_publish(w, (publication){.origin = A, .size = 10, .qos = 1, .retain = true});
    world_publish(w, (publication){.origin = A, .size = 100000, .qos = 1});
    world_run(w, 600000);
    stream(w, A, 1, 10);
    world_run(w, 2000);
    stream(w, A, 1, 10);
    world_run(w, 59000);
    return w;
}

TEST(a_site_that_joins_gets_the_values_and_only_the_last_minute) {
    world *w = before_b_joins();
    world_start(w, B);
    world_run(w, 2000);
    assert_int_equal(world_retained(w, B, 0), 0);
    for (int number = 1; number <= 3; number++)
        assert_int_equal(w->publications.items[number].copies[B], number == 3);
    assert_int_equal(world_counter(w, A, KBN_ROUTER_LOG_BYTES), 0);
    assert_int_equal(world_counter(w, A, KBN_ROUTER_OVERFLOWED), 0);
    world_free(w);
}

TEST(a_site_that_has_joined_is_owed_all_even_by_an_origin_that_has_never_reached_it) {
    world *w = world_new_empty(1, "ac cb");
    w->sites[B].wants = 1;
    w->mesh = world_read_mesh(w, "", (const char *[]){NULL, "topics = t0/#", NULL});
    world_cut(w, A, C, true);
    for (int i = A; i <= C; i++)
        world_start(w, i);
    world_run(w, 1000);
    stream(w, A, 5, 10);
    world_run(w, 600000);
    world_cut(w, A, C, false);
    finish(w);
}

TEST(a_site_that_has_lost_its_folder_is_still_owed_what_has_waited) {
    world *w = started("ab", only_b, "");
    world_kill(w, B);
    stream(w, A, 5, 10);
    world_stop(w, A);
    world_start(w, A);
    world_run(w, 600000);
    world_restore(w, B);
    world_start(w, B);
    finish(w);
}

TEST(a_somewhat_slow_link_is_left_only_when_no_aggregator_answers) {
    world *w = started("ab ac cb", only_b, "");
    world_give_map(w, A, false);
    w->wires[A][B].delay_ms += 80;
    stream(w, A, 1000, 200);
    assert_int_equal(world_link(w, A, C).counters[KBN_HOP_FORWARDED], 0);
    world_lose_aggregator(w, A);
    stream(w, A, 100, 200);
    assert_in_range(world_link(w, A, C).counters[KBN_HOP_FORWARDED], 100, 200);
    finish(w);
}

/* Topic 0 is for b and c, and goes through b. Topic 1 is for c alone, and overtakes it on the direct link. */
static void publish_to_both_and_to_c(world *w, int count) {
    for (int i = 0; i < 2 * count; i++) {
        world_publish(w, (publication){.origin = A, .topic = i % 2, .size = 200, .qos = 1});
        world_run(w, 10);
    }
}

static int64_t carried(const world *w, int from, int to) {
    return world_link(w, from, to).counters[KBN_HOP_FORWARDED];
}

TEST(a_channel_keeps_order_without_resends_and_is_left_when_stale_or_cut) {
    for (int cut = 0; cut < 2; cut++) {
        world *w = world_new(1, "ab ac bc", (const unsigned[MAX_SITES]){0}, subscribable);
        w->wires[A][B].delay_ms = w->wires[A][C].delay_ms = w->wires[B][A].delay_ms =
            w->wires[C][A].delay_ms = 100;
        w->wires[B][C].delay_ms = w->wires[C][B].delay_ms = 40;
        world_subscribe(w, B, 0);
        world_subscribe(w, C, 0);
        world_subscribe(w, C, 1);
        world_give_map(w, A, false);
        world_run(w, 3000);
        world_give_channel(w, A, "ab bc", cut ? 100000 : 2500);
        publish_to_both_and_to_c(w, 100);
        world_run(w, 1000);
        assert_true(carried(w, A, B) + carried(w, A, C) == 200 && carried(w, B, C) + carried(w, C, B) == 100);
        world_cut(w, B, C, cut);
        publish_to_both_and_to_c(w, 300);
        assert_int_equal(world_link(w, A, C).counters[KBN_HOP_RESENT] > 0, cut);
        int64_t before = carried(w, A, B) + carried(w, A, C);
        publish_to_both_and_to_c(w, 100);
        assert_in_range(carried(w, A, B) + carried(w, A, C) - before, 298, 302);
        finish(w);
    }
}

TEST(a_link_carries_a_message_once_however_many_sites_lie_behind_it) {
    world *w = started("ab bc bd cd de", everyone, "");
    stream(w, A, 50, 200);
    world_run(w, 1000);
    int64_t total = 0;
    for (int i = 0; i < w->site_count; i++)
        for (int j = 0; j < w->site_count; j++)
            total += w->wires[i][j].exists ? world_link(w, i, j).counters[KBN_HOP_FORWARDED] : 0;
    assert_int_equal(total, 4 * 50);
    finish(w);
}

TEST(large_messages_pass_a_broker_that_drops_large_frames) {
    world *w = started("ac cb", only_b, "");
    w->wires[A][C].size_limit = 1000;
    stream(w, A, 20, 100000);
    finish(w);
}

TEST(an_overflow_is_counted_exactly_and_retained_values_still_converge) {
    world *w = started("ab", (unsigned[]){1, 1}, "[router]\nlog_size = 100kB");
    world_cut(w, A, B, true);
    world_publish(w, (publication){.origin = A, .topic = 0, .size = 10, .qos = 1, .retain = true});
    stream(w, A, 1000, 500);
    assert_in_range(world_counter(w, A, KBN_ROUTER_LOG_BYTES), 90000, 100000);
    world_cut(w, A, B, false);
    world_run(w, 10000);
    int64_t delivered = 0;
    KBN_EACH (sent, w->publications)
        delivered += sent->copies[B];
    assert_int_equal(delivered + world_counter(w, A, KBN_ROUTER_OVERFLOWED), 1001);
    assert_int_equal(w->publications.items[1000].copies[B], 1);
    assert_int_equal(world_retained(w, B, 0), 0);
    world_free(w);
}

TEST(a_router_that_has_lost_its_folder_is_not_taken_for_a_repeat) {
    for (int loser = A; loser <= B; loser++) {
        world *w = started("ab", only_b, "");
        stream(w, A, 100, 200);
        world_run(w, 1000);
        world_restore(w, loser);
        world_start(w, loser);
        stream(w, A, 10, 200);
        finish(w);
    }
}

TEST(retained_values_outlast_restarts_and_the_rewriting_of_the_journal) {
    world *w = started("ab", (unsigned[]){7, 7}, "");
    world_publish(w, (publication){.origin = A, .topic = 1, .size = 10, .qos = 1, .retain = true});
    for (int i = 0; i < 100; i++) {
        world_publish(w, (publication){.origin = A, .topic = 0, .size = 50000, .qos = 1, .retain = true});
        world_run(w, 100);
    }
    world_cut(w, A, B, true);
    for (int i = 0; i < 3; i++) {
        world_kill(w, B);
        world_start(w, B);
        world_run(w, 100);
        assert_int_equal(world_counter(w, B, KBN_ROUTER_RETAINED), 2);
    }
    kbn_spool_status journal = kbn_spool_status_of(w->sites[B].journal);
    assert_in_range(journal.end - journal.first, 50000, 1500000);
    world_free(w);
}

TEST(a_broker_that_comes_back_empty_keeps_what_its_clients_have_set_since) {
    world *w = world_new(1, "ab", (unsigned[]){3, 3}, "");
    const kbn_message online = {
        .topic = "t0/-1", .payload = "online", .payload_size = 6, .qos = 1, .retain = true};
    w->unchecked = true;
    broker_publish(&w->sites[A].broker, &online);
    world_run(w, 2000);
    world_publish(w, (publication){.origin = A, .topic = 0, .size = 10, .qos = 1, .retain = true});
    world_publish(w, (publication){.origin = B, .topic = 1, .size = 10, .qos = 1, .retain = true});
    world_run(w, INT64_C(2) * 3600 * 1000);
    world_stop(w, A);
    world_crash_broker(w, A);
    broker_publish(&w->sites[A].broker, &online);
    world_start(w, A);
    world_run(w, 10000);
    for (int i = A; i <= B; i++) {
        const kbn_message *value = broker_retained(&w->sites[i].broker, online.topic);
        assert_true(value && value->payload_size == online.payload_size);
        assert_int_equal(world_retained(w, i, 1), 1);
    }
    world_free(w);
}

TEST(a_value_from_a_lost_folder_and_a_fast_clock_does_not_beat_a_new_one) {
    world *w = started("ab", (unsigned[]){1, 1}, "");
    const publication value = {.origin = A, .topic = 0, .size = 10, .qos = 1, .retain = true};
    world_back_up(w, A);
    w->sites[A].clock_offset_ms = 3600000;
    world_publish(w, value);
    world_run(w, 2000);
    world_restore(w, A);
    w->sites[A].clock_offset_ms = 0;
    world_publish(w, value);
    world_start(w, A);
    world_run(w, 60000);
    assert_true(world_retained(w, A, 0) == 1 && world_retained(w, B, 0) == 1);
    world_free(w);
}

TEST(a_router_may_go_back_to_an_earlier_folder) {
    world *w = started("ab", only_b, "");
    stream(w, A, 10, 200);
    world_back_up(w, A);
    for (int start = 0; start < 3; start++) {
        stream(w, A, 100, 200);
        world_run(w, 2000);
        world_restore(w, A);
        world_cut(w, A, B, true);
        world_start(w, A);
        stream(w, A, 150, 200);
        world_cut(w, A, B, false);
        world_run(w, 10000);
        assert_true(world_all_delivered(w));
    }
    world_free(w);
}

TEST(a_site_that_is_cut_off_opens_its_standby_link_and_closes_it_again) {
    world *w = started("ab cb", only_b, "[link a -> c]\nstandby = on\nmetered = off");
    w->wires[A][C] = w->wires[C][A] = (wire){.delay_ms = 10};
    assert_int_equal(world_link(w, A, C).state, KBN_HOP_STANDBY);
    world_cut(w, A, B, true);
    stream(w, A, 1600, 200);
    assert_int_equal(world_link(w, C, A).state, KBN_HOP_UP);
    assert_in_range(world_now_ms(w) - w->sites[B].delivered_ms, 0, 50);
    world_cut(w, A, B, false);
    stream(w, A, 1000, 200);
    assert_int_equal(world_link(w, A, C).state, KBN_HOP_STANDBY);
    assert_int_equal(world_link(w, C, A).state, KBN_HOP_STANDBY);
    finish(w);
}

/* The answers to the router's subscriptions take up half of the room behind its socket. */
TEST(a_burst_behind_many_subscriptions_is_fetched_from_the_broker) {
    KBN_AUTO_BUFFER topics = {0};
    kbn_buffer_add_text(&topics, "topics = t0/#");
    for (int i = 0; i < 20; i++)
        kbn_buffer_printf(&topics, ", other%d/#", i);
    world *w = world_new_empty(1, "ab");
    w->mesh = world_read_mesh(w, "", (const char *const[]){NULL, topics.data});
    w->sites[B].wants = 1;
    w->sites[A].broker.max_waiting = 40;
    world_start(w, A);
    world_start(w, B);
    world_run(w, 10);
    w->simulator.stalled_until_ms[A] = world_now_ms(w) + 1000;
    for (int i = 0; i < 35; i++)
        world_publish(w, (publication){.origin = A, .size = 20, .qos = 1});
    world_run(w, 30000);
    KBN_EACH (sent, w->publications)
        assert_int_equal(sent->copies[B], 1);
    world_free(w);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_dead_hop_anywhere_on_the_way_pauses_delivery_briefly),
        cmocka_unit_test(a_site_that_joins_gets_the_values_and_only_the_last_minute),
        cmocka_unit_test(a_site_that_has_joined_is_owed_all_even_by_an_origin_that_has_never_reached_it),
        cmocka_unit_test(a_site_that_has_lost_its_folder_is_still_owed_what_has_waited),
        cmocka_unit_test(a_somewhat_slow_link_is_left_only_when_no_aggregator_answers),
        cmocka_unit_test(a_channel_keeps_order_without_resends_and_is_left_when_stale_or_cut),
        cmocka_unit_test(a_link_carries_a_message_once_however_many_sites_lie_behind_it),
        cmocka_unit_test(large_messages_pass_a_broker_that_drops_large_frames),
        cmocka_unit_test(an_overflow_is_counted_exactly_and_retained_values_still_converge),
        cmocka_unit_test(a_router_that_has_lost_its_folder_is_not_taken_for_a_repeat),
        cmocka_unit_test(retained_values_outlast_restarts_and_the_rewriting_of_the_journal),
        cmocka_unit_test(a_broker_that_comes_back_empty_keeps_what_its_clients_have_set_since),
        cmocka_unit_test(a_value_from_a_lost_folder_and_a_fast_clock_does_not_beat_a_new_one),
        cmocka_unit_test(a_burst_behind_many_subscriptions_is_fetched_from_the_broker),
        cmocka_unit_test(a_router_may_go_back_to_an_earlier_folder),
        cmocka_unit_test(a_site_that_is_cut_off_opens_its_standby_link_and_closes_it_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
