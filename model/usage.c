#include "kbn/model/usage.h"

const kbn_purpose_info kbn_purposes[KBN_PURPOSE_COUNT] = {
    [KBN_FOR_PROBES] = {"probes", "probe_bytes", "month_probe_bytes"},
    [KBN_FOR_BANDWIDTH_TESTS] = {"bandwidth_tests", "bandwidth_test_bytes", "month_bandwidth_test_bytes"},
    [KBN_FOR_REPORTS] = {"reports", "report_bytes", "month_report_bytes"},
    [KBN_FOR_HEARTBEATS] = {"heartbeats", "heartbeat_bytes", "month_heartbeat_bytes"},
    [KBN_FOR_ROUTING] = {"routing", "routing_bytes", "month_routing_bytes"},
    [KBN_FOR_MESSAGES] = {"messages", "message_bytes", "month_message_bytes"},
};

int64_t kbn_usage_total(const kbn_usage *usage) {
    int64_t total = 0;
    for (kbn_purpose purpose = 0; purpose < KBN_PURPOSE_COUNT; purpose++)
        total += usage->of[purpose];
    return total;
}

const char *kbn_usage_attribute_name(int index) {
    static const char *const sums[] = {"month_bytes", "month_forecast_bytes", "monthly_budget_bytes"};
    return index < KBN_PURPOSE_COUNT ? kbn_purposes[index].month_attribute : sums[index - KBN_PURPOSE_COUNT];
}
