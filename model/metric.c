#include "kbn/model/metric.h"

#include <string.h>

static const kbn_unit milliseconds = {
    .symbol = "ms", .to_base = 1e-3, .most = INT64_C(86400000) * 1000, .adds_up = false};
static const kbn_unit percent = {
    .symbol = "%", .to_base = 1e-2, .most = INT64_C(100) * 1000, .adds_up = false};
static const kbn_unit megabits = {
    .symbol = "Mbit/s", .to_base = 1e6 / 8, .most = INT64_C(1000000000) * 1000, .adds_up = false};
static const kbn_unit probes = {
    .symbol = "", .to_base = 1, .most = INT64_C(1000000000) * 1000, .adds_up = true};
static const kbn_unit things = {
    .symbol = "", .to_base = 1, .most = INT64_C(1000000000000) * 1000, .adds_up = false};
static const kbn_unit per_second = {
    .symbol = "/s", .to_base = 1, .most = INT64_C(1000000000000) * 1000, .adds_up = false};

const kbn_metric_info kbn_metrics[KBN_METRIC_COUNT] = {
    [KBN_RTT] = {"rtt_ms", "Round trip", "kbn_link_rtt_seconds", &milliseconds},
    [KBN_RTT_MIN] = {"rtt_min_ms", "Least round trip", "kbn_link_rtt_min_seconds", &milliseconds},
    [KBN_RTT_P99] = {"rtt_p99_ms", "Round trip, p99", "kbn_link_rtt_p99_seconds", &milliseconds},
    [KBN_DELAY_OUT] = {"delay_out_ms", "Delay out", "kbn_link_delay_out_seconds", &milliseconds},
    [KBN_DELAY_IN] = {"delay_in_ms", "Delay in", "kbn_link_delay_in_seconds", &milliseconds},
    [KBN_JITTER] = {"jitter_ms", "Jitter", "kbn_link_jitter_seconds", &milliseconds},
    [KBN_JITTER_OUT] = {"jitter_out_ms", "Jitter out", "kbn_link_jitter_out_seconds", &milliseconds},
    [KBN_JITTER_IN] = {"jitter_in_ms", "Jitter in", "kbn_link_jitter_in_seconds", &milliseconds},
    [KBN_LOSS] = {"loss_pct", "Loss", "kbn_link_loss_ratio", &percent},
    [KBN_LOSS_OUT] = {"loss_out_pct", "Loss out", "kbn_link_loss_out_ratio", &percent},
    [KBN_LOSS_IN] = {"loss_in_pct", "Loss in", "kbn_link_loss_in_ratio", &percent},
    [KBN_SENT] = {"sent", "Probes sent", "kbn_link_probes_sent_total", &probes},
    [KBN_LOST_OUT] = {"lost_out", "Probes lost out", "kbn_link_probes_lost_out_total", &probes},
    [KBN_LOST_IN] = {"lost_in", "Probes lost in", "kbn_link_probes_lost_in_total", &probes},
    [KBN_BANDWIDTH] = {"bandwidth_mbps", "Bandwidth", "kbn_link_bandwidth_bytes_per_second", &megabits},
    [KBN_THROUGHPUT] = {"throughput_mbps", "Throughput", "kbn_link_throughput_bytes_per_second", &megabits},
    [KBN_RETRANSMIT] = {"retransmit_pct", "Retransmissions", "kbn_link_retransmit_ratio", &percent},
    [KBN_BROKER_RTT] = {"broker_rtt_ms", "Broker round trip", "kbn_link_broker_rtt_seconds", &milliseconds},
};

const kbn_metric_info kbn_broker_metrics[KBN_BROKER_METRIC_COUNT] = {
    [KBN_SERVICE_RTT] = {"service_rtt_ms", "Time to answer", "kbn_broker_service_rtt_seconds", &milliseconds},
    [KBN_CLIENTS] = {"clients", "Clients", "kbn_broker_clients", &things},
    [KBN_MESSAGES_IN] = {"messages_in_per_s", "Messages in", "kbn_broker_messages_in_per_second",
                         &per_second},
    [KBN_MESSAGES_OUT] = {"messages_out_per_s", "Messages out", "kbn_broker_messages_out_per_second",
                          &per_second},
    [KBN_QUEUED] = {"queued", "Queued", "kbn_broker_queued_messages", &things},
    [KBN_DROPPED] = {"dropped_per_s", "Dropped", "kbn_broker_dropped_per_second", &per_second},
    [KBN_BRIDGES_DOWN] = {"bridges_down", "Bridges down", "kbn_broker_bridges_down", &things},
    [KBN_CPU] = {"cpu_pct", "CPU", "kbn_broker_cpu_ratio", &percent},
    [KBN_MEMORY] = {"memory_pct", "Memory", "kbn_broker_memory_ratio", &percent},
    [KBN_DISK] = {"disk_pct", "Disk", "kbn_broker_disk_ratio", &percent},
};

kbn_broker_metric kbn_broker_metric_find(const char *name) {
    kbn_broker_metric metric = 0;
    while (metric < KBN_BROKER_METRIC_COUNT && strcmp(kbn_broker_metrics[metric].name, name) != 0)
        metric++;
    return metric;
}

const kbn_metric_info *kbn_metric_info_of(const char *name) {
    kbn_metric of_link = kbn_metric_find(name);
    if (of_link < KBN_METRIC_COUNT)
        return &kbn_metrics[of_link];
    kbn_broker_metric of_broker = kbn_broker_metric_find(name);
    return of_broker < KBN_BROKER_METRIC_COUNT ? &kbn_broker_metrics[of_broker] : NULL;
}

kbn_metric kbn_metric_find(const char *name) {
    kbn_metric metric = 0;
    while (metric < KBN_METRIC_COUNT &&
           (kbn_metrics[metric].name[0] != name[0] || strcmp(kbn_metrics[metric].name, name) != 0))
        metric++;
    return metric;
}

bool kbn_metric_is_custom(const char *name) {
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.");
    return length > 2 && length <= KBN_MAX_CUSTOM_NAME && !name[length] && name[0] == 'x' && name[1] == '_';
}

void kbn_values_measure(kbn_values *values, kbn_metric metric, double value) {
    kbn_milli rounded = kbn_milli_from_double(value);
    kbn_values_set(values, metric, KBN_MAX(0, KBN_MIN(rounded, kbn_metrics[metric].unit->most)));
}

const kbn_custom_value *kbn_values_find_custom(const kbn_values *values, const char *name) {
    for (size_t i = 0; i < values->custom_count; i++)
        if (strcmp(values->custom[i].name, name) == 0)
            return &values->custom[i];
    return NULL;
}
