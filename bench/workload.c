#include "workload.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "kbn/base/random.h"

static const char *name_of(int64_t broker, kbn_arena *arena) {
    char name[32];
    snprintf(name, sizeof name, "site-%05" PRId64, broker);
    return kbn_arena_strdup(arena, name);
}

/* Links go both ways round a ring, at distances that grow so that any two brokers are few hops apart. */
static int64_t far_end(const kbn_workload *w, int64_t broker, int64_t link) {
    int64_t pairs = (w->links + 1) / 2, pair = link / 2, spare = KBN_MAX((w->brokers - 1) / 2 - pairs, 0);
    int64_t distance = pair + (int64_t)pow((double)spare + 1, (double)pair / (double)pairs);
    return (broker + (link % 2 ? w->brokers - distance : distance)) % w->brokers;
}

/* Each link has its own delay of 5 to 150 ms, jitter of 0.1 to 1 ms and capacity of 10 to 100 Mbit/s. */
static void measure(kbn_random nature, kbn_random *chance, kbn_values *values) {
    double delay = 5 + 145 * kbn_random_unit(&nature), jitter = 0.1 * pow(10, kbn_random_unit(&nature));
    double capacity = 10 + 90 * kbn_random_unit(&nature), rtt = delay + jitter * kbn_random_normal(chance);
    kbn_values_measure(values, KBN_RTT, rtt);
    kbn_values_measure(values, KBN_RTT_MIN, rtt - jitter * (1 + 0.5 * fabs(kbn_random_normal(chance))));
    kbn_values_measure(values, KBN_RTT_P99, rtt + jitter * (2 - log(1 - kbn_random_unit(chance))));
    for (kbn_metric metric = KBN_JITTER; metric <= KBN_JITTER_IN; metric++)
        kbn_values_measure(values, metric, jitter * (1 + 0.25 * kbn_random_normal(chance)));
    kbn_values_measure(values, KBN_LOSS, floor(-0.4 * log(1 - kbn_random_unit(chance))));
    kbn_values_measure(values, KBN_BANDWIDTH, capacity * (1 + 0.01 * kbn_random_normal(chance)));
    kbn_values_measure(values, KBN_BROKER_RTT, rtt + 0.2 + jitter * fabs(kbn_random_normal(chance)));
}

kbn_report kbn_workload_report(const kbn_workload *w, int64_t broker, int64_t round, kbn_arena *arena) {
    kbn_report report = {.broker = name_of(broker, arena),
                         .run = "5b0e7c3e-6a53-4d0c-9d6f-0c1f6f3f8a11",
                         .seq = round,
                         .time_ms = KBN_NOT_GIVEN,
                         .interval_ms = KBN_DEFAULT_INTERVAL_MS,
                         .link_count = (size_t)w->links};
    report.links = kbn_arena_alloc(arena, report.link_count, sizeof *report.links);
    kbn_random chance = {.state = (uint64_t)(round * w->brokers + broker)};
    chance.state = kbn_random_next(&chance);
    for (int64_t link = 0; link < w->links; link++) {
        int64_t to = far_end(w, broker, link);
        report.links[link].to = name_of(to, arena);
        kbn_random nature = {.state = (uint64_t)(KBN_MIN(broker, to) << 32 | KBN_MAX(broker, to))};
        measure(nature, &chance, &report.links[link].values);
    }
    kbn_report_sort(&report);
    return report;
}
