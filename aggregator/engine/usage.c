#include "engine/usage.h"

#include <string.h>

#include "kbn/base/hash.h"

static void enter(kbn_link *link, const kbn_usage_reading *reading, int64_t wall_ms) {
    if (!link->ledger)
        link->ledger = kbn_alloc(1, sizeof *link->ledger);
    kbn_ledger_add(link->ledger, reading, wall_ms);
}

void kbn_usage_take_report(kbn_link *link, const kbn_report *report, const kbn_link_report *sample,
                           int64_t wall_ms) {
    if (!link->to || !kbn_link_report_has_usage(sample))
        return;
    const char *run = report->run ? report->run : "";
    /* A report does not say when its run began, but each before it took an interval at most. */
    int64_t reports = KBN_MIN(KBN_MAX(report->seq - 1, 0), wall_ms / report->interval_ms);
    kbn_usage_reading reading = {.by = KBN_BY_MONITOR,
                                 .run = kbn_hash(0, run, strlen(run)) | 1,
                                 .began_wall_ms = wall_ms - reports * report->interval_ms};
    memcpy(reading.counts.of, sample->used_bytes, sizeof sample->used_bytes);
    enter(link, &reading, wall_ms);
}

void kbn_usage_take_status(const kbn_network *network, const kbn_router_status *status, int64_t wall_ms) {
    KBN_EACH (hop, status->links) {
        kbn_link *link = kbn_network_find_link(
            network, &(kbn_link_key){.from = status->broker, .to = hop->to, .name = hop->name});
        kbn_usage_reading reading = {
            .by = KBN_BY_ROUTER,
            .run = (uint64_t)status->started_ms + 1,
            .began_wall_ms = status->started_ms,
            .counts.of = {[KBN_FOR_REPORTS] = hop->counters[KBN_HOP_REPORT_BYTES],
                          [KBN_FOR_HEARTBEATS] = hop->counters[KBN_HOP_HEARTBEAT_BYTES],
                          [KBN_FOR_ROUTING] = hop->counters[KBN_HOP_ROUTING_BYTES],
                          [KBN_FOR_MESSAGES] = hop->counters[KBN_HOP_MESSAGE_BYTES]}};
        if (link)
            enter(link, &reading, wall_ms);
    }
}
