/* What a router tells of its backlog, its tracers, and the dead letters that it resends. */
#include <string.h>

#include "checks.h"
#include "faults.h"

enum { A, B, C, D };
static const unsigned only_c[MAX_SITES] = {0, 0, 1}, b_and_c[MAX_SITES] = {0, 1, 1};

static world *started(const char *links, const unsigned *wants, const char *settings) {
    world *w = world_new(1, links, wants, settings);
    world_run(w, 2000);
    return w;
}

static void publish(world *w, int topic, int count, size_t size) {
    for (int i = 0; i < count; i++) {
        world_publish(w, (publication){.origin = A, .topic = topic, .size = size, .qos = 1});
        world_run(w, 2);
    }
}

/* Returns a's queue for the site, which is zeroed if there is none. */
static kbn_queue_status queue_for(const world *w, const char *to) {
    KBN_AUTO(kbn_router_status_free) kbn_router_status status = kbn_pipeline_status(w->sites[A].router);
    KBN_EACH (queue, status.whereabouts.queues)
        if (strcmp(queue->to, to) == 0)
            return *queue;
    return (kbn_queue_status){0};
}

/* ---- The backlog ---- */

TEST(messages_for_a_site_two_hops_away_are_shown_for_it_with_their_age_even_after_a_restart) {
    world *w = started("ab bc", b_and_c, "");
    world_kill(w, C);
    world_run(w, 3000);
    publish(w, 0, 500, 100);
    world_run(w, 39500);
    kbn_queue_status before = queue_for(w, "c");
    assert_int_equal(before.messages, 500);
    assert_int_equal(before.oldest_s, 40);
    assert_int_equal(before.state, KBN_QUEUE_NO_ROUTE);
    assert_in_range(before.bytes, 500 * 100, 500 * 200);
    assert_int_equal(queue_for(w, "b").messages, 0);
    assert_int_equal(world_link(w, A, B).counters[KBN_HOP_QUEUED], 0);

    world_cut_power(w, A);
    world_run(w, 20000);
    world_start(w, A);
    world_run(w, 5000);
    kbn_queue_status after = queue_for(w, "c");
    assert_int_equal(after.messages, 500);
    assert_int_equal(after.bytes, before.bytes);
    assert_int_equal(after.oldest_s, 65);

    world_start(w, C);
    world_run(w, 10000);
    assert_true(world_all_delivered(w));
    assert_int_equal(queue_for(w, "c").messages, 0);
    world_free(w);
}

TEST(a_link_shows_the_messages_for_its_far_end_whichever_way_they_take) {
    world *w = started("ab bc ac", only_c, "");
    world_cut(w, A, C, true);
    world_run(w, 3000);
    world_cut(w, B, C, true);
    publish(w, 0, 7, 100);
    world_run(w, 5000);
    assert_int_equal(world_link(w, A, C).counters[KBN_HOP_QUEUED], 7);
    assert_int_equal(world_link(w, A, B).counters[KBN_HOP_QUEUED], 0);
    world_free(w);
}

TEST(the_size_and_the_age_follow_what_a_full_log_drops) {
    world *w = started("ab bc", only_c, "[router]\nlog_size = 1MiB");
    world_kill(w, C);
    world_run(w, 3000);
    publish(w, 0, 1, 10000);
    world_run(w, 100000);
    int64_t bytes_each = queue_for(w, "c").bytes;
    publish(w, 0, 200, 10000);
    world_run(w, 5000);
    kbn_queue_status queue = queue_for(w, "c");
    assert_int_equal(queue.messages, 201 - world_counter(w, A, KBN_ROUTER_OVERFLOWED));
    assert_in_range(queue.messages, 1, 110);
    assert_in_range(queue.bytes, queue.messages * bytes_each, queue.messages * (bytes_each + 4));
    assert_int_equal(queue.oldest_s, 5);
    world_free(w);
}

TEST(the_size_and_the_age_follow_the_acks_of_a_slow_link) {
    world *w = started("ab bc", only_c, "");
    w->has_noisy_payloads = true;
    world_kill(w, C);
    publish(w, 0, 1, 5000);
    world_run(w, 100000);
    int64_t bytes_each = queue_for(w, "c").bytes, first_ms = world_now_ms(w);
    publish(w, 0, 400, 5000);
    w->wires[B][C].bytes_per_ms = 50;
    world_start(w, C);
    world_run(w, 20000);
    kbn_queue_status queue = queue_for(w, "c");
    assert_in_range(queue.messages, 1, 390);
    assert_in_range(queue.bytes, queue.messages * bytes_each, queue.messages * (bytes_each + 4));
    assert_in_range(queue.oldest_s, 20, (world_now_ms(w) - first_ms) / 1000);
    assert_int_equal(queue.state, KBN_QUEUE_SENDING);
    world_free(w);
}

/* ---- Traces ---- */

static void ask(world *w, const char *request) {
    broker_publish(
        &w->sites[A].broker,
        &(kbn_message){.topic = "kbn/router/a/trace", .payload = request, .payload_size = strlen(request)});
}

static size_t count_traces(const world *w) {
    KBN_AUTO(kbn_router_status_free) kbn_router_status status = kbn_pipeline_status(w->sites[A].router);
    return status.whereabouts.traces.count;
}

/* The result is good until a's next trace. */
static kbn_trace trace_to_c(world *w) {
    ask(w, "word c");
    world_run(w, KBN_TRACE_PATIENCE_MS + 1000);
    KBN_AUTO(kbn_router_status_free) kbn_router_status status = kbn_pipeline_status(w->sites[A].router);
    assert_int_equal(status.whereabouts.traces.count, 1);
    return status.whereabouts.traces.items[0];
}

static void assert_ends(world *w, const char *words) {
    kbn_trace trace = trace_to_c(w);
    KBN_AUTO_FREE char *summary = kbn_trace_explain(&trace);
    if (!strstr(summary, words) || kbn_trace_has_arrived(&trace))
        fail_with("\"%s\" lacks \"%s\"", summary, words);
    world_free(w);
}

TEST(a_tracer_gives_each_hop_its_delay_whatever_the_clocks_say) {
    world *w = world_new(1, "ab bc", only_c, "");
    w->wires[A][B].delay_ms = w->wires[B][A].delay_ms = 10;
    w->wires[B][C].delay_ms = w->wires[C][B].delay_ms = 60;
    w->sites[B].clock_offset_ms = 3600000;
    world_run(w, 30000);
    kbn_trace trace = trace_to_c(w);
    assert_true(kbn_trace_has_arrived(&trace) && trace.is_routed);
    assert_int_equal(trace.hop_count, 3);
    assert_string_equal(trace.hops[1].site, "b");
    assert_in_range(trace.hops[0].delay_ms, 9000, 14000);
    assert_in_range(trace.hops[1].delay_ms, 57000, 64000);
    assert_in_range(trace.hops[0].wait_ms + trace.hops[1].wait_ms, 0, 5);
    assert_in_range(trace.round_trip_ms, 140, 155);
    world_run(w, 3600000);
    assert_int_equal(count_traces(w), 0);
    world_free(w);
}

TEST(a_tracer_waits_where_the_messages_do) {
    world *w = started("ab bc", only_c, "");
    w->has_noisy_payloads = true;
    w->wires[B][C].bytes_per_ms = 50;
    publish(w, 0, 400, 5000);
    world_run(w, 5000);
    kbn_trace trace = trace_to_c(w);
    assert_true(kbn_trace_has_arrived(&trace));
    assert_in_range(trace.hops[0].wait_ms, 0, 50);
    assert_in_range(trace.hops[1].wait_ms, 500, 5000);
    world_free(w);
}

TEST(a_tracer_says_where_it_has_stopped) {
    world *w = started("ab bc", only_c, "");
    world_kill(w, C);
    world_run(w, 5000);
    assert_ends(
        w, "no route, so it took the mesh file's shortest path. It stopped at b, whose link to c is down");

    w = started("ab bc", only_c, "");
    world_cut(w, B, C, true);
    assert_ends(w, "It left b, and c did not answer");
}

TEST(a_tracer_is_held_to_the_mesh_file_of_each_site) {
    static const struct {
        int site;
        const char *settings, *of_c, *words;
    } cases[] = {
        {B, "[router]\ntransit = a", "topics = t0/#", "at b, whose mesh file gives a site on the path no"},
        {B, "[router]\ntransit = b", NULL, "at b, whose mesh file has no flow"},
        {C, "", NULL, "at c, whose mesh file has no flow"}};
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        world *w = started("ab bc", only_c, "");
        w->sites[cases[i].site].own_mesh =
            world_read_mesh(w, cases[i].settings, (const char *[]){NULL, NULL, cases[i].of_c});
        world_reload(w, cases[i].site);
        assert_ends(w, cases[i].words);
    }
}

TEST(requests_reach_only_the_sites_of_flows_and_only_at_a_bounded_rate) {
    world *w = started("ab bc", only_c, "");
    static const char *const refused[] = {"w b", "w a", "w nobody", "", "c", " c", "<w> c"};
    for (size_t i = 0; i < KBN_COUNT(refused); i++)
        ask(w, refused[i]);
    world_run(w, 1000);
    assert_int_equal(count_traces(w), 0);
    int64_t quiet_bytes = w->wires[A][B].bytes;
    world_run(w, 5000);
    quiet_bytes = w->wires[A][B].bytes - quiet_bytes;
    int64_t bytes = w->wires[A][B].bytes;
    for (int i = 0; i < 1000; i++) {
        KBN_AUTO_FREE char *request = kbn_format("%d c", i);
        ask(w, request);
        world_run(w, 5);
    }
    assert_in_range(w->wires[A][B].bytes - bytes, 0, quiet_bytes + 2000);
    assert_int_equal(count_traces(w), KBN_MAX_TRACES);
    world_free(w);
}

/* ---- Resending ---- */

static kbn_resend resend(world *w, kbn_message message) {
    kbn_core_resend(kbn_pipeline_core(w->sites[B].router), &message);
    world_wake(&w->sites[B]);
    world_run(w, 3000);
    return *kbn_core_latest_resend(kbn_pipeline_core(w->sites[B].router));
}

TEST(a_resend_waits_for_the_broker_stays_at_its_site_and_replaces_no_other_value) {
    world *w = started("ab", (unsigned[]){1, 1}, "");
    w->unchecked = true;
    kbn_message old = {.topic = "t0/x", .payload = "old", .payload_size = 3, .qos = 2}, later = old;
    world_set_broker(w, B, false);
    assert_int_equal(resend(w, old).state, KBN_RESEND_PENDING);
    world_set_broker(w, B, true);
    world_run(w, 10000);
    assert_int_equal(kbn_core_latest_resend(kbn_pipeline_core(w->sites[B].router))->state, KBN_RESEND_TAKEN);
    assert_int_equal(world_counter(w, B, KBN_ROUTER_DELIVERED), 1);
    assert_int_equal(world_counter(w, B, KBN_ROUTER_ACCEPTED), 0);

    later.payload = "new";
    later.retain = old.retain = true;
    broker_publish(&w->sites[A].broker, &later);
    world_run(w, 3000);
    assert_int_equal(resend(w, old).state, KBN_RESEND_TAKEN);
    assert_int_equal(world_counter(w, B, KBN_ROUTER_DELIVERED), 3);
    assert_memory_equal(broker_retained(&w->sites[B].broker, "t0/x")->payload, "new", 3);

    kbn_message edited = {.topic = "t0/#", .payload = "", .qos = 1};
    assert_int_equal(resend(w, edited).state, KBN_RESEND_REFUSED);
    edited = (kbn_message){.topic = "t0/x", .payload = "", .properties = "\xff", .properties_size = 1};
    assert_int_equal(resend(w, edited).state, KBN_RESEND_REFUSED);
    world_free(w);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(
            messages_for_a_site_two_hops_away_are_shown_for_it_with_their_age_even_after_a_restart),
        cmocka_unit_test(a_link_shows_the_messages_for_its_far_end_whichever_way_they_take),
        cmocka_unit_test(the_size_and_the_age_follow_what_a_full_log_drops),
        cmocka_unit_test(the_size_and_the_age_follow_the_acks_of_a_slow_link),
        cmocka_unit_test(a_tracer_gives_each_hop_its_delay_whatever_the_clocks_say),
        cmocka_unit_test(a_tracer_waits_where_the_messages_do),
        cmocka_unit_test(a_tracer_says_where_it_has_stopped),
        cmocka_unit_test(a_tracer_is_held_to_the_mesh_file_of_each_site),
        cmocka_unit_test(requests_reach_only_the_sites_of_flows_and_only_at_a_bounded_rate),
        cmocka_unit_test(a_resend_waits_for_the_broker_stays_at_its_site_and_replaces_no_other_value),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
