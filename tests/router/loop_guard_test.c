#include "mesh/loop_guard.h"
#include "testing.h"

typedef struct {
    kbn_router_context context;
    kbn_loop_guard *guard;
} rig;

static void open_rig(rig *r, bool bridged) {
    *r = (rig){.context.now.steady_ms = 100000};
    r->guard = kbn_loop_guard_new(&r->context);
    kbn_loop_guard_set_bridged(r->guard, bridged);
    kbn_loop_guard_set_rtt(r->guard, 10);
}

static bool drops(rig *r, const char *topic, kbn_loop_direction direction) {
    return kbn_loop_guard_check(r->guard, &(kbn_message){.topic = topic}, direction);
}

/* The message comes back by a bridge, 10 ms after the router has sent it. Returns how often it has gone
 * round. */
static int circle(rig *r, const char *topic) {
    int turns = 0;
    for (; turns < 100 && !drops(r, topic, KBN_FROM_BROKER); turns++) {
        while (kbn_loop_guard_holds_back(r->guard))
            r->context.now.steady_ms++;
        r->context.now.steady_ms += 10;
    }
    return turns;
}

TEST(a_loop_is_stopped_only_beside_a_bridge) {
    rig r;
    for (int bridged = 0; bridged < 2; bridged++) {
        open_rig(&r, bridged);
        assert_in_range(circle(&r, "plant/a"), bridged ? 1 : 100, bridged ? 5 : 100);
        assert_in_range(circle(&r, "plant/b"), bridged ? 1 : 100, bridged ? 3 : 100);
        assert_int_equal(r.context.counters[KBN_ROUTER_ECHOES], 2 * bridged);
        kbn_loop_guard_free(r.guard);
    }
}

TEST(a_client_may_repeat_itself_at_any_pace_beside_a_bridge) {
    static const int64_t gaps_ms[] = {0, 1, 10, 50, 100, 200, 269, 271, 500, 1000};
    for (size_t i = 0; i < KBN_COUNT(gaps_ms); i++) {
        rig r;
        open_rig(&r, true);
        for (int count = 0; count < 2000; count++, r.context.now.steady_ms += gaps_ms[i])
            assert_false(drops(&r, "data/pulse", KBN_FROM_BROKER));
        assert_int_equal(r.context.counters[KBN_ROUTER_ECHOES], 0);
        kbn_loop_guard_free(r.guard);
    }
}

TEST(a_storm_without_a_known_bridge_is_reported_and_not_dropped) {
    rig r;
    open_rig(&r, false);
    for (int turn = 0; turn < 2000; turn++, r.context.now.steady_ms += 50)
        assert_false(drops(&r, "ping-pong", turn % 2));
    for (int turn = 1; turn <= 4000; turn++) {
        assert_false(drops(&r, "storm", turn % 2));
        assert_int_equal(r.context.counters[KBN_ROUTER_ECHOES] > 0, turn >= 2000);
    }
    kbn_loop_guard_free(r.guard);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_loop_is_stopped_only_beside_a_bridge),
        cmocka_unit_test(a_client_may_repeat_itself_at_any_pace_beside_a_bridge),
        cmocka_unit_test(a_storm_without_a_known_bridge_is_reported_and_not_dropped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
