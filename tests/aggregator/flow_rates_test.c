#include "kbn/aggregator/flow_rates.h"

#include "testing.h"

enum { UNKNOWN = -1, LEFT_OUT = -1 };

TEST(a_rate_follows_the_counter_and_makes_no_spike) {
    static const struct {
        const char *name;
        int64_t now_ms, sent, want;
    } steps[] = {
        {"what was counted before the first status is no rate", 50000, 1000000, UNKNOWN},
        {"a status that follows at once gives none", 50010, 1000009, UNKNOWN},
        {"the second status gives one", 55000, 1000050, 10},
        {"it holds when the marks move", 60000, 1000100, 10},
        {"an early status makes no spike", 60010, 1000105, 10},
        {"it falls when the messages stop", 70000, 1000105, 0},
        {"a reload has removed the flow", 75000, LEFT_OUT, 0},
        {"it starts from nothing again", 80000, 200, 20},
        {"it was removed and added between two statuses", 90000, 30, 3},
    };
    KBN_AUTO(kbn_flow_rates_clear) kbn_flow_rates rates = {0};
    for (size_t i = 0; i < KBN_COUNT(steps); i++) {
        kbn_flow_status flow = {.name = "telemetry", .counters = {[KBN_FLOW_SENT] = steps[i].sent}};
        kbn_router_status status = {.flows = {.items = &flow, .count = steps[i].sent != LEFT_OUT}};
        kbn_flow_rates_take(&rates, &status, steps[i].now_ms);
        int64_t rate = UNKNOWN;
        if (kbn_flow_rates_are_known(&rates))
            rate = status.flows.count ? (int64_t)kbn_flow_rate(&rates, &flow, KBN_FLOW_SENT) : 0;
        if (rate != steps[i].want)
            fail_with("%s: the rate is %lld", steps[i].name, (long long)rate);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_rate_follows_the_counter_and_makes_no_spike)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
