#include "engine/ingest.h"

#include "engine/capacity.h"
#include "engine/change_log.h"
#include "engine/full_links.h"
#include "engine/inventory.h"
#include "engine/journal_buffer.h"
#include "engine/link_paths.h"
#include "engine/native_rules.h"
#include "engine/network_edit.h"
#include "engine/runs.h"
#include "engine/schedule.h"
#include "engine/steering.h"
#include "engine/usage.h"
#include "rules/derived_reads.h"

/* A Date header counts whole seconds, and is late by the time that the request was in transit. */
enum { CLOCK_TOLERANCE_MS = 2000, HALF_A_SECOND_MS = 500 };
/* A sender whose report is refused waits a while before its next. */
enum { REFUSAL_GRACE_MS = 3000 };
/* A planned broker's neighbours and its router get this long to follow its first report. */
enum { ARRIVAL_GRACE_MS = 10000 };
enum { CACHE_LINE = 64, LINKS_AHEAD = 2 };

void kbn_engine_note_cost_source(kbn_engine *engine, const kbn_link *link) {
    if (!link->estimate.samples && kbn_values_has(&link->values, KBN_BROKER_RTT) &&
        !engine->network.cost_uses_broker_rtt && link->to) {
        engine->network.cost_uses_broker_rtt = true;
        kbn_rules_derive_reads(&engine->rules, &engine->network);
    }
}

static void change_state(kbn_engine *engine, kbn_link *link, kbn_link_state state, kbn_instant now) {
    kbn_change_log_add_link_state(engine, link, state, now);
    if (state == KBN_LINK_DOWN) {
        /* A link whose peer merely started later has not flapped. */
        if (link->estimate.samples || link->reported.wall_ms)
            kbn_hold_went_down(&link->hold, now.steady_ms);
        link->out = true;
        link->held = false;
    } else if (link->reported_state == KBN_LINK_DOWN) {
        kbn_hold_came_up(&link->hold, now.steady_ms);
        kbn_estimate_restart(&link->estimate);
        link->out = link->held = link->hold.until_ms > now.steady_ms;
        kbn_schedule_tick(engine->schedule, link->hold.until_ms);
    }
    link->reported_state = state;
    link->since_wall_ms = now.wall_ms;
    if (link->to) {
        link->from->cost_jumped = true;
        kbn_schedule_routes(engine->schedule, KBN_ROUTES_URGENT);
    }
}

static void update_estimate(kbn_engine *engine, kbn_link *link, kbn_instant now) {
    if (!link->to || link->reported_state != KBN_LINK_UP || kbn_link_is_settling(link, now))
        return;
    link->estimated_ms = now.steady_ms;
    bool moved = kbn_estimate_add(&link->estimate, &link->values);
    link->from->cost_jumped |= moved;
    kbn_schedule_routes(engine->schedule, moved ? KBN_ROUTES_URGENT : KBN_ROUTES_DRIFTED);
}

static void update_link(kbn_engine *engine, kbn_link *link, const kbn_link_report *sample, kbn_instant now) {
    if (sample->state != link->reported_state || !link->reported.wall_ms)
        change_state(engine, link, sample->state, now);
    kbn_link_set_values(link, sample, sample->state == KBN_LINK_UNKNOWN);
    for (size_t i = 0; i < KBN_COUNT(link->totals); i++)
        if (kbn_values_has(&sample->values, (kbn_metric)(KBN_SENT + i)))
            link->totals[i] += sample->values.of[KBN_SENT + i] / 1000;
    if (sample->state == KBN_LINK_UP && kbn_values_has(&sample->values, KBN_RTT))
        kbn_forecast_add(&link->forecast, (double)sample->values.of[KBN_RTT] / 1000,
                         now.steady_ms - link->reported.steady_ms);
    link->reported = now;
    update_estimate(engine, link, now);
    kbn_engine_note_cost_source(engine, link);
    if (engine->change_log)
        kbn_change_log_add_threshold_crossings(engine, link, now);
    kbn_native_rules_run(engine, (kbn_target){.broker = link->from, .link = link}, now);
}

/* Deals with a link that the report leaves out, and returns the position of the next link. */
static size_t handle_unreported(kbn_engine *engine, kbn_broker *broker, size_t position, bool partial,
                                kbn_instant now) {
    if (!partial) {
        kbn_inventory_retire_link(engine, broker, position, KBN_ENDED_BY_LINK_REMOVAL, now);
        return position;
    }
    /* A partial report leaves out what is unchanged, which confirms a new level as well as a sample does. */
    kbn_link *link = broker->links.items[position];
    if (now.steady_ms - link->estimated_ms >= broker->interval_ms * 3 / 4)
        update_estimate(engine, link, now);
    return position + 1;
}

/* A link has left the CPU's cache since its last report. Prefetching overlaps the misses with other work. */
static void prefetch_links(const kbn_broker *broker, size_t first, size_t count) {
    for (size_t i = first; i < KBN_MIN(first + count, broker->links.count); i++)
        for (size_t offset = 0; offset < sizeof(kbn_link) + CACHE_LINE; offset += CACHE_LINE)
            __builtin_prefetch((const char *)broker->links.items[i] + offset);
}

/* The broker's links and the report's are both sorted, so one pass matches them. */
static void merge_links(kbn_engine *engine, kbn_broker *broker, const kbn_report_record *record) {
    const kbn_report *report = &record->report;
    kbn_instant now = record->arrived;
    size_t at = 0;
    prefetch_links(broker, 0, LINKS_AHEAD);
    for (const kbn_link_report *sample = report->links; sample && sample < report->links + report->link_count;
         sample++) {
        kbn_link_key key = {
            .from = broker->name, .to = sample->to, .name = sample->name, .kind = sample->kind};
        int order = 1;
        prefetch_links(broker, at + LINKS_AHEAD, 1);
        while (at < broker->links.count &&
               (order = kbn_link_key_compare(&broker->links.items[at]->key, &key)) < 0)
            at = handle_unreported(engine, broker, at, report->partial, now);
        if (order != 0) {
            kbn_link *added = kbn_network_insert_link(&engine->network, broker, at, &key);
            kbn_steering_update(engine, (kbn_target){.broker = broker, .link = added});
        }
        kbn_usage_take_report(broker->links.items[at], report, sample, now.wall_ms);
        if (sample->traceroute)
            kbn_link_paths_take(engine, broker->links.items[at], sample->traceroute, record);
        update_link(engine, broker->links.items[at++], sample, now);
    }
    while (at < broker->links.count)
        at = handle_unreported(engine, broker, at, report->partial, now);
}

static void update_service(kbn_broker *broker, const kbn_report *report) {
    if (report->partial && !report->service)
        return;
    kbn_service *earlier = broker->service;
    broker->service = report->service ? kbn_service_copy(report->service, earlier) : NULL;
    free(earlier);
}

static void apply_current(kbn_engine *engine, kbn_broker *broker, const kbn_report_record *record) {
    kbn_instant now = record->arrived;
    int64_t interval_ms = record->report.interval_ms;
    bool returned = broker->state != KBN_BROKER_UP;
    if (returned) {
        kbn_inventory_set_broker_state(engine, broker, KBN_BROKER_UP, now);
        kbn_steering_update(engine, (kbn_target){.broker = broker, .link = NULL});
        kbn_schedule_routes(engine->schedule, KBN_ROUTES_URGENT);
    }
    if (broker->planned && !broker->reported_wall_ms) {
        broker->in_service_ms = now.steady_ms + ARRIVAL_GRACE_MS;
        kbn_schedule_tick(engine->schedule, broker->in_service_ms);
    }
    broker->reported_wall_ms = now.wall_ms;
    broker->interval_ms = interval_ms;
    broker->clock_offset_ms = record->clock_offset_ms;
    broker->certificate_ends_wall_ms = record->report.certificate_ends_ms;
    broker->silent_at_ms =
        now.steady_ms + kbn_silent_after_ms(interval_ms) + engine->schedule->report_grace_ms;
    kbn_schedule_tick(engine->schedule, broker->silent_at_ms);
    update_service(broker, &record->report);
    merge_links(engine, broker, record);
    kbn_full_links_take_report(engine, broker, now);
    if (returned)
        kbn_native_rules_run_on_broker(engine, broker, now);
    else
        kbn_native_rules_run(engine, (kbn_target){.broker = broker, .link = NULL}, now);
    kbn_schedule_snapshot_rules(engine->schedule);
}

static void take_late_traceroutes(kbn_engine *engine, const kbn_report_record *record) {
    const kbn_report *report = &record->report;
    for (size_t i = 0; i < report->link_count; i++) {
        const kbn_link_report *sample = &report->links[i];
        kbn_link_key key = kbn_link_report_key(report, sample);
        kbn_link *link = sample->traceroute ? kbn_network_find_link(&engine->network, &key) : NULL;
        if (!link || !kbn_link_paths_take_late(engine, link, sample->traceroute, record))
            continue;
        kbn_native_rules_run(engine, (kbn_target){.broker = link->from, .link = link}, record->arrived);
        kbn_schedule_snapshot_rules(engine->schedule);
    }
}

bool kbn_engine_apply_report(kbn_engine *engine, const kbn_report_record *record) {
    kbn_broker *broker = kbn_network_ensure_broker(&engine->network, record->report.broker);
    kbn_report_order order = kbn_runs_add_report(&broker->runs, &record->report);
    if (order == KBN_REPORT_LATE)
        take_late_traceroutes(engine, record);
    if (order == KBN_REPORT_CURRENT)
        apply_current(engine, broker, record);
    else
        kbn_network_release_broker(&engine->network, broker);
    return order != KBN_REPORT_DUPLICATE;
}

/* The known offset stays while it is plausible, so that corrected times are as even as the sender's. */
static int64_t clock_offset(const kbn_engine *engine, const char *name, int64_t sender_wall_ms,
                            kbn_instant now) {
    int64_t offset_ms = sender_wall_ms + HALF_A_SECOND_MS - now.wall_ms;
    if (sender_wall_ms == KBN_NOT_GIVEN || llabs(offset_ms) <= CLOCK_TOLERANCE_MS)
        return 0;
    const kbn_broker *broker = kbn_network_find_broker(&engine->network, name);
    int64_t known_ms = broker ? broker->clock_offset_ms : 0;
    return llabs(offset_ms - known_ms) <= CLOCK_TOLERANCE_MS ? known_ms : offset_ms;
}

static kbn_report_record record_of(const kbn_engine *engine, const kbn_report *report, int64_t sender_wall_ms,
                                   kbn_instant now) {
    kbn_report_record record = {.arrived = now,
                                .sample_wall_ms = now.wall_ms,
                                .clock_offset_ms = clock_offset(engine, report->broker, sender_wall_ms, now),
                                .report = *report};
    if (report->time_ms != KBN_NOT_GIVEN)
        record.sample_wall_ms = KBN_MAX(report->time_ms - record.clock_offset_ms, 0);
    return record;
}

void kbn_engine_preview(kbn_engine *engine, const kbn_report *reports, size_t count, int64_t sender_wall_ms,
                        kbn_instant now) {
    if (count == 0 || !kbn_network_has_room(&engine->network, reports, count, NULL))
        return;
    for (const kbn_report *report = reports; report < reports + count; report++) {
        kbn_report_record record = record_of(engine, report, sender_wall_ms, now);
        kbn_broker *broker = kbn_network_ensure_broker(&engine->network, report->broker);
        if (!kbn_runs_preview_report(&broker->runs, report)) {
            kbn_network_release_broker(&engine->network, broker);
            continue;
        }
        apply_current(engine, broker, &record);
        broker->silent_at_ms += REFUSAL_GRACE_MS;
        engine->counters.previewed_reports++;
        engine->journal->wants_checkpoint = true;
    }
}

bool kbn_engine_ingest(kbn_engine *engine, const kbn_report *reports, size_t count, int64_t sender_wall_ms,
                       kbn_instant now, kbn_error *err) {
    if (count == 0)
        return true;
    if (!kbn_network_has_room(&engine->network, reports, count, err))
        return false;
    for (size_t i = 0; i < count; i++) {
        const kbn_report *report = &reports[i];
        kbn_report_record record = record_of(engine, report, sender_wall_ms, now);
        if (!kbn_engine_apply_report(engine, &record)) {
            engine->counters.repeated_reports++;
            continue;
        }
        engine->counters.reports++;
        engine->counters.samples += report->link_count;
        if (engine->journal->enabled) {
            kbn_report_record_encode(&record, kbn_journal_buffer_begin(engine->journal));
            kbn_journal_buffer_append(engine->journal, KBN_RECORD_REPORT);
        }
    }
    return true;
}
