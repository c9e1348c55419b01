/* Narrow, far, metered and failing links, on the simulation's clock. The wires have a round trip of 20 ms. */
#include <string.h>

#include "checks.h"
#include "faults.h"

enum { A, B, C, D };
enum { NORMAL, HIGH, LOW, OTHER }; /* These are topics, and each has a flow from a to b. */
enum { MEGABIT = 125 };            /* in bytes a millisecond */
#define TRIANGLE "ab ac cb"
#define METERED "[link a -> b]\nmetered = on\n"

/* Each topic keeps its own order. */
static void note_delivery(site *at, const kbn_message *message) {
    int number = world_number_of(message);
    if (number < 0)
        return;
    world *w = at->world;
    publication *sent = &w->publications.items[number];
    check(w, !sent->copies[at->index]++ && message->payload_size == sent->size, "%d has come twice", number);
    check(w, number > at->latest_from[sent->topic], "%d is out of order", number);
    at->latest_from[sent->topic] = number;
    sent->delivered_ms = world_now_ms(w);
}

/* `other` has further settings for the flow of that name, and may go on with sections. */
static kbn_mesh *read_mesh(const world *w, const char *other) {
    KBN_AUTO_FREE char *settings = kbn_format(
        "[flow normal]\nto = b\ntopics = t0/#\n[flow high]\nto = b\ntopics = t1/#\npriority = high\n"
        "[flow low]\nto = b\ntopics = t2/#\npriority = low\n[flow other]\nto = b\ntopics = t3/#\n%s\n%s",
        other, strstr(other, "[router]") ? "" : "[router]\ntransit = all");
    return world_read_mesh(w, settings, NULL);
}

static world *prepared(const char *links, const char *other) {
    world *w = world_new_empty(1, links);
    w->mesh = read_mesh(w, other);
    w->check_published = note_delivery;
    w->has_noisy_payloads = true;
    return w;
}

static world *start(world *w) {
    for (int i = 0; i < w->site_count; i++)
        world_start(w, i);
    world_run(w, 8000);
    for (int i = 0; i < w->site_count; i++)
        w->sites[i].reroutes = 0;
    return w;
}

static void reload(world *w, const char *other) {
    kbn_mesh *former = w->mesh;
    w->mesh = read_mesh(w, other);
    for (int i = 0; i < w->site_count; i++)
        world_reload(w, i);
    kbn_mesh_free(former);
}

static void publish(world *w, int topic, size_t size) {
    world_publish(w, (publication){.origin = A, .topic = topic, .size = size, .qos = 1});
}

/* Publishes 200 messages a second. */
static void stream(world *w, int topic, size_t size, int64_t duration_ms) {
    for (int64_t left_ms = duration_ms; left_ms > 0; left_ms -= 5) {
        publish(w, topic, size);
        world_run(w, 5);
    }
}

static size_t count_delivered(const world *w, int topic) {
    size_t count = 0;
    KBN_EACH (sent, w->publications)
        count += sent->topic == topic && sent->delivered_ms;
    return count;
}

/* Returns the longest delay of a topic's messages that were published from then on. They must all have come.
 */
static int64_t worst_delay_ms(const world *w, int topic, int64_t from_ms) {
    int64_t worst_ms = 0;
    KBN_EACH (sent, w->publications) {
        if (sent->topic != topic || sent->published_ms < from_ms)
            continue;
        check(w, sent->delivered_ms, "%td has not come", sent - w->publications.items);
        worst_ms = KBN_MAX(worst_ms, sent->delivered_ms - sent->published_ms);
    }
    return worst_ms;
}

static int64_t carried(const world *w, int from, int to) {
    return world_link(w, from, to).counters[KBN_HOP_FORWARDED];
}

static void give_maps(world *w) {
    for (int i = 0; i < w->site_count; i++)
        world_give_map(w, i, false);
}

/* ---- Leaving a link ---- */

TEST(a_cut_anywhere_on_the_way_delays_no_message_for_long) {
    static const struct {
        const char *links;
        int from, to;
        bool both;
    } cuts[] = {{TRIANGLE, A, B, true},
                {TRIANGLE, A, B, false},
                {TRIANGLE, B, A, false},
                {"ac cb ad de eb", C, B, true}};
    for (size_t i = 0; i < 2 * KBN_COUNT(cuts); i++) {
        world *w = start(prepared(cuts[i / 2].links, ""));
        if (i % 2)
            give_maps(w);
        stream(w, NORMAL, 200, 1000);
        w->wires[cuts[i / 2].from][cuts[i / 2].to].cut = true;
        w->wires[cuts[i / 2].to][cuts[i / 2].from].cut = cuts[i / 2].both;
        stream(w, NORMAL, 200, 3000);
        world_run(w, 1000);
        assert_in_range(worst_delay_ms(w, NORMAL, 0), 0, 300);
        assert_in_range(w->sites[A].reroutes, 1, 1);
        world_free(w);
    }
}

TEST(a_link_that_gets_slow_is_left_at_once_and_taken_again_later) {
    world *w = start(prepared(TRIANGLE, ""));
    give_maps(w);
    stream(w, NORMAL, 200, 1000);
    w->wires[A][B].delay_ms = w->wires[B][A].delay_ms = 160;
    stream(w, NORMAL, 200, 500);
    int64_t before = carried(w, A, B);
    stream(w, NORMAL, 200, 20000);
    assert_int_equal(carried(w, A, B), before);
    w->wires[A][B].delay_ms = w->wires[B][A].delay_ms = 10;
    stream(w, NORMAL, 200, 3000);
    assert_true(carried(w, A, B) > before && w->sites[A].reroutes == 2);
    world_free(w);
}

TEST(jitter_floods_no_adverts_and_moves_no_route) {
    int64_t bytes[2];
    for (int jittery = 0; jittery < 2; jittery++) {
        world *w = prepared("ab ac bc ad bd ae be af bf", "");
        for (int i = 0; i < MAX_SITES * MAX_SITES; i++) {
            w->wires[i / MAX_SITES][i % MAX_SITES].delay_ms = jittery ? 5 : 30;
            w->wires[i / MAX_SITES][i % MAX_SITES].jitter_ms = jittery ? 50 : 0;
        }
        world_run(start(w), 30000);
        int64_t before = world_link(w, A, C).counters[KBN_HOP_ROUTING_BYTES];
        world_run(w, 300000);
        bytes[jittery] = world_link(w, A, C).counters[KBN_HOP_ROUTING_BYTES] - before;
        world_free(w);
    }
    assert_int_equal(bytes[1], bytes[0]);
}

static int64_t sum_over_links(const world *w, int from, kbn_hop_counter counter) {
    KBN_AUTO(kbn_router_status_free) kbn_router_status status = kbn_pipeline_status(w->sites[from].router);
    int64_t sum = 0;
    KBN_EACH (link, status.links)
        sum += link->counters[counter];
    return sum;
}

TEST(parallel_links_cause_no_resends_and_no_adverts_but_a_restart_behind_them_is_noticed) {
    static const char *const settings[] = {"", "redundant = on", METERED};
    for (size_t i = 0; i < KBN_COUNT(settings); i++) {
        KBN_AUTO_FREE char *text =
            kbn_format("%s\n[link a -> b two]\n[link b -> a two]\n[link a -> b three]\n[link b -> a three]",
                       settings[i]);
        world *w = start(prepared("ab", text));
        for (int life = 0; life < 3; life++) {
            stream(w, OTHER, 200, 2000);
            int64_t resent = sum_over_links(w, A, KBN_HOP_RESENT),
                    adverts = sum_over_links(w, A, KBN_HOP_ROUTING_BYTES);
            stream(w, OTHER, 200, 5000);
            assert_int_equal(sum_over_links(w, A, KBN_HOP_RESENT), resent);
            assert_int_equal(sum_over_links(w, A, KBN_HOP_ROUTING_BYTES), adverts);
            world_stop(w, B);
            world_start(w, B);
        }
        world_run(w, 1000);
        assert_in_range(worst_delay_ms(w, OTHER, 0), 0, 1000);
        world_free(w);
    }
}

TEST(a_parallel_link_takes_over_from_one_that_is_cut) {
    static const struct {
        const char *settings;
        int64_t most_ms;
    } flows[] = {{"", 300}, {"redundant = on", 60}};
    for (size_t i = 0; i < 3 * KBN_COUNT(flows); i++) {
        KBN_AUTO_FREE char *text =
            kbn_format("%s\n[link a -> b two]\n[link b -> a two]", flows[i / 3].settings);
        world *w = prepared("ab", text);
        w->named_wires[A][B] = w->named_wires[B][A] = (wire){.exists = true, .delay_ms = 20};
        stream(start(w), OTHER, 200, 3000);
        assert_int_equal(sum_over_links(w, A, KBN_HOP_RESENT), 0);
        w->wires[A][B].cut = i % 3 != 0;
        w->wires[B][A].cut = i % 3 != 1;
        stream(w, OTHER, 200, 3000);
        world_run(w, 1000);
        assert_in_range(worst_delay_ms(w, OTHER, 0), 0, flows[i / 3].most_ms);
        world_free(w);
    }
}

/* ---- Redundant flows ---- */

TEST(a_redundant_message_does_not_wait_for_a_cut_link_nor_for_those_before_it) {
    world *w = start(prepared(TRIANGLE, "redundant = on"));
    stream(w, NORMAL, 200, 1000);
    assert_int_equal(carried(w, A, C), 0);
    for (int i = 0; i < 400; i++) {
        world_cut(w, A, B, i >= 200);
        stream(w, i % 4 ? NORMAL : OTHER, 200, 5);
    }
    world_run(w, 2000);
    assert_in_range(worst_delay_ms(w, OTHER, 0), 0, 40);
    assert_in_range(worst_delay_ms(w, NORMAL, 0), 0, 300);
    assert_int_equal(world_counter(w, A, KBN_ROUTER_SINGLE_PATHS), 1);
    world_cut(w, A, B, false);
    world_run(w, 40000);
    assert_int_equal(world_counter(w, A, KBN_ROUTER_SINGLE_PATHS), 0);
    world_free(w);
}

TEST(a_second_route_shares_no_site_where_it_can) {
    world *w = prepared("ac cb cd db ae ef fg gb", "redundant = on");
    stream(start(w), OTHER, 200, 500);
    world_run(w, 500);
    assert_int_equal(carried(w, 'g' - 'a', B), 100);
    assert_int_equal(carried(w, D, B), 0);
    world_free(w);
}

TEST(a_flow_that_may_not_be_metered_is_redundant_on_the_other_links_or_says_that_it_is_not) {
    static const struct {
        const char *links, *metered;
        int64_t by_d, single_paths;
    } cases[] = {{"ab ac cb ad de eb", "a -> c", 100, 0},
                 {"ab ac cb ad de eb", "c -> b", 100, 0},
                 {"ab ac cb ad de eb", "a -> b", 100, 0},
                 {"ab ac cb ad", "c -> b", 0, 1},
                 {"ab ac cb ad", "a -> b", 0, 1}};
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        KBN_AUTO_FREE char *settings =
            kbn_format("redundant = on\nmetered = off\n[link %s]\nmetered = on", cases[i].metered);
        world *w = start(prepared(cases[i].links, settings));
        stream(w, OTHER, 200, 500);
        world_run(w, 500);
        assert_int_equal(count_delivered(w, OTHER), 100);
        assert_int_equal(carried(w, cases[i].metered[0] - 'a', cases[i].metered[5] - 'a'), 0);
        assert_int_equal(carried(w, A, D), cases[i].by_d);
        assert_int_equal(world_counter(w, A, KBN_ROUTER_SINGLE_PATHS), cases[i].single_paths);
        world_free(w);
    }
}

TEST(a_reload_turns_the_second_copy_on_and_off) {
    world *w = start(prepared(TRIANGLE, ""));
    for (int step = 1; step <= 4; step++) {
        reload(w, step % 2 ? "redundant = on" : "");
        stream(w, OTHER, 200, 500);
        world_run(w, 500);
        assert_int_equal(carried(w, C, B), (step + 1) / 2 * 100);
    }
    assert_int_equal(count_delivered(w, OTHER), 400);
    world_free(w);
}

/* ---- Priorities ---- */

static void publish_bulk(world *w, int topic) {
    publish(w, topic, 10000000);
    for (int i = 0; i < 100; i++)
        publish(w, topic, 200000);
}

TEST(high_overtakes_in_the_middle_of_a_large_message_on_every_hop) {
    const char *links[] = {"ab", "ac cb"};
    for (int hops = 0; hops < 2; hops++) {
        world *w = prepared(links[hops], "");
        w->wires[hops ? C : A][B].bytes_per_ms = 10 * MEGABIT;
        publish_bulk(start(w), NORMAL);
        for (int i = 0; i < 60; i++) {
            world_run(w, 500);
            publish(w, HIGH, 200);
        }
        world_run(w, 1000);
        assert_in_range(worst_delay_ms(w, HIGH, 0), 0, 300);
        assert_in_range(worst_delay_ms(w, NORMAL, 0), 24000, 28000);
        world_free(w);
    }
}

TEST(high_overtakes_a_backlog_at_a_slow_broker) {
    world *w = prepared("ab", "");
    w->sites[B].broker.answer_ms = 100;
    start(w);
    for (int i = 0; i < 10; i++) {
        for (int k = 0; k < 300; k++)
            publish(w, LOW, 20);
        world_run(w, 100);
    }
    publish(w, HIGH, 20);
    world_run(w, 1000);
    assert_in_range(worst_delay_ms(w, HIGH, 0), 0, 1000);
    assert_in_range(count_delivered(w, LOW), 1, 1000);
    world_free(w);
}

TEST(low_is_not_starved) {
    world *w = prepared("ab", "");
    w->wires[A][B].bytes_per_ms = MEGABIT;
    start(w);
    for (int i = 0; i < 4000; i++) {
        publish(w, LOW, 500);
        stream(w, HIGH, 1000, 5);
    }
    assert_in_range(count_delivered(w, LOW), 100, 500);
    assert_in_range(count_delivered(w, HIGH), 2000, 2500);
    world_free(w);
}

TEST(priorities_outlast_a_restart) {
    world *w = prepared("ab", "");
    w->wires[A][B].bytes_per_ms = MEGABIT;
    world_cut(start(w), A, B, true);
    static const int topics[] = {LOW, NORMAL, HIGH};
    for (size_t i = 0; i < KBN_COUNT(topics); i++)
        stream(w, topics[i], 1000, 2000);
    world_stop(w, A);
    world_start(w, A);
    world_cut(w, A, B, false);
    for (int rank = 2; rank > 0; rank--) {
        for (int waited = 0; count_delivered(w, topics[rank]) < 400; waited++, world_run(w, 10))
            assert_in_range(waited, 0, 1000);
        assert_in_range(count_delivered(w, topics[rank - 1]), 0, 100);
    }
    world_run(w, 10000);
    assert_int_equal(count_delivered(w, LOW), 400);
    world_free(w);
}

TEST(a_full_log_drops_low_first) {
    world *w = start(prepared("ab", "[router]\ntransit = all\nlog_size = 1MB"));
    world_cut(w, A, B, true);
    for (int i = 0; i < 800; i++) {
        publish(w, LOW, 300);
        stream(w, i % 2 ? HIGH : NORMAL, 1000, 5);
    }
    world_cut(w, A, B, false);
    world_run(w, 10000);
    assert_int_equal(count_delivered(w, HIGH) + count_delivered(w, NORMAL), 800);
    assert_in_range(count_delivered(w, LOW), 1, 799);
    assert_int_equal(world_counter(w, A, KBN_ROUTER_OVERFLOWED), 800 - count_delivered(w, LOW));
    world_free(w);
}

/* ---- Capacity ---- */

TEST(a_load_that_does_not_fit_leaves_the_link_and_returns_when_it_does) {
    static const size_t sizes[] = {750, 1250, 2500};
    for (size_t i = 0; i < 2 * KBN_COUNT(sizes); i++) {
        world *w = start(prepared(TRIANGLE, ""));
        if (i % 2)
            give_maps(w);
        stream(w, NORMAL, sizes[i / 2], 2000);
        w->wires[A][B].bytes_per_ms = MEGABIT;
        int64_t began_ms = world_now_ms(w);
        stream(w, NORMAL, sizes[i / 2], 80000);
        assert_in_range(w->sites[A].reroutes, 1, 1);
        assert_in_range(world_link(w, A, B).counters[KBN_HOP_FULL_KBPS], 850, 1100);
        assert_int_equal(world_link(w, A, B).counters[KBN_HOP_SATURATED], 0);
        stream(w, NORMAL, 100, 30000);
        assert_int_equal(w->sites[A].reroutes, 2);
        world_run(w, 100);
        assert_in_range(worst_delay_ms(w, NORMAL, began_ms + 10000), 0, 100);
        world_free(w);
    }
}

TEST(where_no_way_has_room_the_widest_is_kept) {
    world *w = prepared(TRIANGLE, "");
    w->wires[A][B].bytes_per_ms = MEGABIT;
    w->wires[C][B].bytes_per_ms = MEGABIT / 4.0;
    stream(start(w), NORMAL, 1250, 80000);
    assert_in_range(w->sites[A].reroutes, 2, 2);
    assert_int_equal(world_link(w, A, B).counters[KBN_HOP_SATURATED], 1);
    world_free(w);
}

/* ---- Slow and far links ---- */

TEST(a_far_or_a_slow_link_never_goes_down_and_is_kept_busy) {
    static const struct {
        int64_t delay_ms;
        double bytes_per_ms;
        size_t size;
        int64_t most_ms;
    } links[] = {{1300, 10 * MEGABIT, 5000000, 45000}, {10, 16, 200000, 16000}, {300, 4, 50000, 18000}};
    for (size_t i = 0; i < KBN_COUNT(links); i++) {
        world *w = prepared("ab", "[flow back]\nto = a\ntopics = t3/#");
        w->wires[A][B].delay_ms = w->wires[B][A].delay_ms = links[i].delay_ms;
        w->wires[A][B].bytes_per_ms = w->wires[B][A].bytes_per_ms = links[i].bytes_per_ms;
        world_run(start(w), 5000);
        publish(w, NORMAL, links[i].size);
        publish(w, NORMAL, 100);
        world_publish(w, (publication){.origin = B, .topic = OTHER, .size = links[i].size, .qos = 1});
        world_run(w, 60000);
        assert_in_range(worst_delay_ms(w, NORMAL, 0), 0, links[i].most_ms);
        assert_in_range(worst_delay_ms(w, OTHER, 0), 0, links[i].most_ms);
        assert_int_equal(w->sites[A].reroutes + w->sites[B].reroutes, 0);
        world_free(w);
    }
}

/* ---- Metered links ---- */

static int64_t counted_bytes(const world *w, int from, int to) {
    kbn_hop_status link = world_link(w, from, to);
    return link.counters[KBN_HOP_MESSAGE_BYTES] + link.counters[KBN_HOP_ROUTING_BYTES] +
           link.counters[KBN_HOP_HEARTBEAT_BYTES];
}

TEST(an_idle_metered_link_is_nearly_silent_and_is_left_soon_when_it_is_dead) {
    world *w = start(prepared(TRIANGLE, METERED));
    world_run(w, 60000);
    int64_t before = counted_bytes(w, A, B) + counted_bytes(w, B, A);
    world_run(w, 3600000);
    int64_t megabytes_a_month =
        (counted_bytes(w, A, B) + counted_bytes(w, B, A) - before) * 24 * 30 / 1000000;
    assert_in_range(megabytes_a_month, 1, 45);
    assert_int_equal(w->sites[A].reroutes, 0);
    world_cut(w, A, B, true);
    publish(w, NORMAL, 100);
    world_run(w, 5000);
    assert_in_range(worst_delay_ms(w, NORMAL, 0), 0, 1000);
    assert_int_equal(world_link(w, A, B).state, KBN_HOP_DOWN);
    world_run(w, 600000);
    world_cut(w, A, B, false);
    world_run(w, 31000);
    assert_true(world_link(w, A, B).state == KBN_HOP_UP && world_link(w, B, A).state == KBN_HOP_UP);
    world_free(w);
}

/* The link between a and c changes its round trip every 5 s. b has one metered link, and perhaps another. */
TEST(an_idle_metered_link_is_spared_the_adverts_of_a_restless_mesh_but_misses_no_cut) {
    static const char *const meshes[] = {"ab ac ad cd", "ab ac ad cd db"};
    for (size_t i = 0; i < KBN_COUNT(meshes); i++) {
        world *w = start(prepared(meshes[i], METERED));
        world_run(w, 60000);
        int64_t before = counted_bytes(w, A, B) + counted_bytes(w, B, A);
        for (int change = 0; change < 720; change++) {
            w->wires[A][C].delay_ms = change % 2 ? 10 : 60;
            world_run(w, 5000);
        }
        int64_t bytes = counted_bytes(w, A, B) + counted_bytes(w, B, A) - before;
        assert_in_range(bytes * 24 * 30 / 1000000, 1, 45);
        /* b must learn of these cuts, or its acks would go astray. */
        world_cut(w, A, C, true);
        if (w->wires[B][D].exists)
            world_cut(w, B, D, true);
        world_run(w, 3000);
        world_publish(w, (publication){.origin = C, .topic = NORMAL, .size = 100, .qos = 1});
        world_run(w, 1000);
        assert_true(count_delivered(w, NORMAL) == 1 && world_counter(w, C, KBN_ROUTER_LOG_BYTES) == 0);
        world_free(w);
    }
}

TEST(a_metered_link_gathers_all_but_what_is_urgent) {
    world *w = start(prepared("ab", METERED));
    for (int i = 0; i < 2000; i++)
        stream(w, i % 200 ? NORMAL : HIGH, 20, 5);
    world_run(w, 1000);
    assert_in_range(worst_delay_ms(w, NORMAL, 0), 150, 250);
    assert_in_range(worst_delay_ms(w, HIGH, 0), 0, 25);
    world_free(w);
}

TEST(a_flow_that_may_not_be_metered_waits_and_holds_up_no_other) {
    world *w = start(prepared(TRIANGLE, "metered = off\n" METERED));
    stream(w, OTHER, 200, 500);
    world_run(w, 500);
    assert_true(count_delivered(w, OTHER) == 100 && carried(w, A, B) == 0);
    world_cut(w, A, C, true);
    for (int i = 0; i < 6000; i++)
        stream(w, i % 2 ? NORMAL : OTHER, 20, 5);
    world_run(w, 500);
    assert_true(count_delivered(w, OTHER) == 100 && count_delivered(w, NORMAL) == 3000);
    /* A few go twice, while the cut link is not yet known to be down. */
    assert_in_range(carried(w, A, B), 3000, 3060);
    assert_int_equal(world_counter(w, A, KBN_ROUTER_UNREACHABLE), 0);
    world_cut(w, A, C, false);
    world_run(w, 10000);
    assert_int_equal(count_delivered(w, OTHER), 3100);
    world_free(w);
}

TEST(what_waits_stays_off_the_first_metered_link_that_a_mesh_gets) {
    world *w = start(prepared("ab", "metered = off"));
    world_cut(w, A, B, true);
    world_run(w, 2000);
    stream(w, OTHER, 200, 500);
    stream(w, NORMAL, 200, 500);
    reload(w, "metered = off\n" METERED);
    world_cut(w, A, B, false);
    world_run(w, 30000);
    assert_int_equal(count_delivered(w, NORMAL), 100);
    assert_int_equal(carried(w, A, B), 100);
    reload(w, "metered = off");
    world_run(w, 5000);
    assert_int_equal(count_delivered(w, OTHER), 100);
    world_free(w);
}

TEST(a_hub_keeps_a_flow_off_a_link_that_only_its_own_file_calls_metered) {
    world *w = prepared("ac cb", "metered = off");
    w->sites[C].own_mesh = read_mesh(w, "metered = off\n[link c -> b]\nmetered = on");
    stream(start(w), OTHER, 200, 500);
    stream(w, NORMAL, 200, 500);
    world_run(w, 15000);
    assert_int_equal(count_delivered(w, NORMAL), 100);
    assert_int_equal(carried(w, C, B), 100);
    assert_int_equal(world_counter(w, A, KBN_ROUTER_UNREACHABLE), 1);
    world_free(w);
}

TEST(a_standby_link_stays_open_while_it_is_needed_and_then_closes_at_both_ends) {
    world *w = start(prepared(TRIANGLE, "[link a -> b]\nstandby = on\n[link b -> a]\nstandby = on"));
    world_cut(w, A, C, true);
    world_run(w, 300000);
    assert_true(world_link(w, A, B).state == KBN_HOP_UP && world_link(w, B, A).state == KBN_HOP_UP);
    assert_in_range(w->sites[A].reroutes, 1, 3);
    world_cut(w, A, C, false);
    world_run(w, 3000);
    assert_true(world_link(w, A, B).state == KBN_HOP_STANDBY && world_link(w, B, A).state == KBN_HOP_STANDBY);
    world_free(w);
}

/* ---- Compression ---- */

TEST(frames_are_compressed_unless_that_is_turned_off) {
    int64_t bytes[2];
    for (int on = 0; on < 2; on++) {
        world *w = start(prepared("ab", on ? "" : "[router]\ntransit = all\ncompression = off"));
        w->has_noisy_payloads = false;
        publish(w, NORMAL, 3000000);
        world_run(w, 5000);
        assert_int_equal(count_delivered(w, NORMAL), 1);
        bytes[on] = w->wires[A][B].bytes;
        world_free(w);
    }
    assert_true(bytes[0] > 3000000 && bytes[1] < 300000);
}

/* Returns the bytes that cross the link in the last of three seconds, in each of which 4 MB are published. */
static int64_t bytes_under_a_heavy_load(const char *other, int64_t delay_ms, double bytes_per_ms) {
    world *w = prepared("ab", other);
    w->wires[A][B].delay_ms = w->wires[B][A].delay_ms = delay_ms;
    w->wires[A][B].bytes_per_ms = bytes_per_ms;
    w->has_noisy_payloads = false;
    start(w);
    stream(w, NORMAL, 20000, 2000);
    int64_t before = w->wires[A][B].bytes, from_ms = world_now_ms(w);
    stream(w, NORMAL, 20000, 1000);
    int64_t bytes = w->wires[A][B].bytes - before;
    world_run(w, 1000);
    assert_in_range(worst_delay_ms(w, NORMAL, from_ms), 0, 500);
    assert_int_equal(w->sites[A].reroutes, 0);
    world_free(w);
    return bytes;
}

TEST(a_heavy_load_goes_uncompressed_only_on_a_near_link_that_has_room_and_is_not_metered) {
    assert_in_range(bytes_under_a_heavy_load("", 0, 0), 3900000, 4200000);
    assert_in_range(bytes_under_a_heavy_load("", 2, 0), 1, 400000);
    assert_in_range(bytes_under_a_heavy_load("", 0, 10 * MEGABIT), 1, 400000);
    assert_in_range(bytes_under_a_heavy_load(METERED, 0, 0), 1, 400000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cut_anywhere_on_the_way_delays_no_message_for_long),
        cmocka_unit_test(a_link_that_gets_slow_is_left_at_once_and_taken_again_later),
        cmocka_unit_test(jitter_floods_no_adverts_and_moves_no_route),
        cmocka_unit_test(parallel_links_cause_no_resends_and_no_adverts_but_a_restart_behind_them_is_noticed),
        cmocka_unit_test(a_parallel_link_takes_over_from_one_that_is_cut),
        cmocka_unit_test(a_redundant_message_does_not_wait_for_a_cut_link_nor_for_those_before_it),
        cmocka_unit_test(a_second_route_shares_no_site_where_it_can),
        cmocka_unit_test(
            a_flow_that_may_not_be_metered_is_redundant_on_the_other_links_or_says_that_it_is_not),
        cmocka_unit_test(a_reload_turns_the_second_copy_on_and_off),
        cmocka_unit_test(high_overtakes_in_the_middle_of_a_large_message_on_every_hop),
        cmocka_unit_test(high_overtakes_a_backlog_at_a_slow_broker),
        cmocka_unit_test(low_is_not_starved),
        cmocka_unit_test(priorities_outlast_a_restart),
        cmocka_unit_test(a_full_log_drops_low_first),
        cmocka_unit_test(a_load_that_does_not_fit_leaves_the_link_and_returns_when_it_does),
        cmocka_unit_test(where_no_way_has_room_the_widest_is_kept),
        cmocka_unit_test(a_far_or_a_slow_link_never_goes_down_and_is_kept_busy),
        cmocka_unit_test(an_idle_metered_link_is_nearly_silent_and_is_left_soon_when_it_is_dead),
        cmocka_unit_test(an_idle_metered_link_is_spared_the_adverts_of_a_restless_mesh_but_misses_no_cut),
        cmocka_unit_test(a_metered_link_gathers_all_but_what_is_urgent),
        cmocka_unit_test(a_flow_that_may_not_be_metered_waits_and_holds_up_no_other),
        cmocka_unit_test(what_waits_stays_off_the_first_metered_link_that_a_mesh_gets),
        cmocka_unit_test(a_hub_keeps_a_flow_off_a_link_that_only_its_own_file_calls_metered),
        cmocka_unit_test(a_standby_link_stays_open_while_it_is_needed_and_then_closes_at_both_ends),
        cmocka_unit_test(frames_are_compressed_unless_that_is_turned_off),
        cmocka_unit_test(a_heavy_load_goes_uncompressed_only_on_a_near_link_that_has_room_and_is_not_metered),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
