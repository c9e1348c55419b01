/* A report's way through the engine. */
#include <string.h>

#include "engine/alerting.h"
#include "engine/chronicle.h"
#include "engine/network_edit.h"
#include "engine/runs.h"

/* A Date header counts whole seconds, and is late by the request's way. */
enum { CLOCK_TOLERANCE_MS = 2000, HALF_A_SECOND_MS = 500, MOST_GRACE_MS = 1000 };
enum { CACHE_LINE = 64, LINKS_AHEAD = 2 };

static void add_new(kbn_table *set, const void *key, size_t size) {
    kbn_table_put(set, key, size, set);
}

static void note_broker(const kbn_network *network, const char *name, kbn_table *added) {
    if (!kbn_network_find_broker(network, name))
        add_new(added, name, strlen(name));
}

static void set_free(kbn_table *set) {
    kbn_table_clear(set, NULL);
}

/* Errs on the side of refusing: links that the same reports retire still count. */
static bool check_room(const kbn_network *network, const kbn_report *reports, size_t count, kbn_error *err) {
    KBN_AUTO(set_free) kbn_table brokers = {0};
    KBN_AUTO(set_free) kbn_table links = {0};
    size_t added_by_parts = 0;
    for (const kbn_report *report = reports; report < reports + count; report++) {
        const kbn_broker *broker = kbn_network_find_broker(network, report->broker);
        note_broker(network, report->broker, &brokers);
        size_t before = kbn_table_count(&links);
        for (size_t i = 0; i < report->link_count && !report->backlog; i++) {
            kbn_link_key key = kbn_link_report_key(report, &report->links[i]);
            if (kbn_network_find_link(network, &key))
                continue;
            kbn_uuid id = kbn_link_id(&key);
            add_new(&links, &id, sizeof id);
            if (key.kind == KBN_KIND_BROKER)
                note_broker(network, key.to, &brokers);
        }
        bool same = report > reports && strcmp(report[-1].broker, report->broker) == 0;
        added_by_parts = (same ? added_by_parts : 0) + kbn_table_count(&links) - before;
        if (report->partial && (broker ? broker->links.count : 0) + added_by_parts > KBN_MAX_LINKS_PER_BROKER)
            return kbn_fail(err, "\"%s\" would have more than %d links; a full report retires old ones",
                            report->broker, KBN_MAX_LINKS_PER_BROKER);
    }
    if (network->brokers.count + kbn_table_count(&brokers) > KBN_MAX_BROKERS)
        return kbn_fail(err, "the network would have more than %d brokers; forget old ones", KBN_MAX_BROKERS);
    if (network->link_count + kbn_table_count(&links) > KBN_MAX_LINKS)
        return kbn_fail(err, "the network would have more than %d links", KBN_MAX_LINKS);
    return true;
}

static bool surely_fits(const kbn_network *network, const kbn_report *reports, size_t count) {
    size_t links = 0, most_held = 0;
    for (const kbn_report *report = reports; report < reports + count; report++) {
        const kbn_broker *broker = report->partial ? kbn_network_find_broker(network, report->broker) : NULL;
        most_held = KBN_MAX(most_held, broker ? broker->links.count : 0);
        links += report->link_count;
    }
    return most_held + links <= KBN_MAX_LINKS_PER_BROKER && network->link_count + links <= KBN_MAX_LINKS &&
           network->brokers.count + count + links <= KBN_MAX_BROKERS;
}

void kbn_engine_note_cost_source(kbn_engine *engine, const kbn_link *link) {
    if (!link->estimate.samples && kbn_values_has(&link->values, KBN_BROKER_RTT) &&
        !engine->work->cost_uses_broker_rtt && link->to) {
        engine->work->cost_uses_broker_rtt = true;
        kbn_engine_derive_reads(engine);
    }
}

static void change_state(kbn_engine *engine, kbn_link *link, kbn_link_state state, kbn_instant now) {
    kbn_chronicle_note_link(engine, link, state, now);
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
        kbn_engine_due(engine, link->hold.until_ms);
    }
    link->reported_state = state;
    link->since_wall_ms = now.wall_ms;
    if (link->to) {
        link->from->jolted = true;
        kbn_engine_need_routes(engine, KBN_ROUTES_URGENT);
    }
}

static void estimate(kbn_engine *engine, kbn_link *link, kbn_instant now) {
    if (!link->to || link->reported_state != KBN_LINK_UP)
        return;
    link->estimated_ms = now.steady_ms;
    bool moved = kbn_estimate_add(&link->estimate, &link->values);
    link->from->jolted |= moved;
    kbn_engine_need_routes(engine, moved ? KBN_ROUTES_URGENT : KBN_ROUTES_DRIFTED);
}

static void update_link(kbn_engine *engine, kbn_link *link, const kbn_link_report *news, kbn_instant now) {
    if (news->state != link->reported_state || !link->reported.wall_ms)
        change_state(engine, link, news->state, now);
    kbn_link_set_values(link, news, news->state == KBN_LINK_UNKNOWN);
    for (size_t i = 0; i < KBN_COUNT(link->totals); i++)
        if (kbn_values_has(&news->values, (kbn_metric)(KBN_SENT + i)))
            link->totals[i] += news->values.of[KBN_SENT + i] / 1000;
    if (news->state == KBN_LINK_UP && kbn_values_has(&news->values, KBN_RTT))
        kbn_forecast_add(&link->forecast, (double)news->values.of[KBN_RTT] / 1000,
                         now.steady_ms - link->reported.steady_ms);
    link->reported = now;
    estimate(engine, link, now);
    kbn_engine_note_cost_source(engine, link);
    if (engine->work->chronicle)
        kbn_chronicle_look_at_values(engine, link, now);
    kbn_alerts_run_on(engine, (kbn_target){link->from, link}, now);
}

/* Returns the position after it. */
static size_t pass_over(kbn_engine *engine, kbn_broker *broker, size_t position, bool partial,
                        kbn_instant now) {
    if (!partial) {
        kbn_engine_retire_link(engine, broker, position, now);
        return position;
    }
    /* Left out means unchanged, and that confirms a new level as well as a sample does. */
    kbn_link *link = broker->links.items[position];
    if (now.steady_ms - link->estimated_ms >= broker->interval_ms * 3 / 4)
        estimate(engine, link, now);
    return position + 1;
}

/* A link has left the cache since its last report. Asked for ahead, its misses overlap with other work. */
static void prefetch_links(const kbn_broker *broker, size_t first, size_t count) {
    for (size_t i = first; i < KBN_MIN(first + count, broker->links.count); i++)
        for (size_t offset = 0; offset < sizeof(kbn_link) + CACHE_LINE; offset += CACHE_LINE)
            __builtin_prefetch((const char *)broker->links.items[i] + offset);
}

/* Both lists are in order, so one pass matches them. */
static void merge_links(kbn_engine *engine, kbn_broker *broker, const kbn_report *report, kbn_instant now) {
    size_t at = 0;
    prefetch_links(broker, 0, LINKS_AHEAD);
    for (const kbn_link_report *news = report->links; news && news < report->links + report->link_count;
         news++) {
        kbn_link_key key = {broker->name, news->to, news->name, news->kind};
        int order = 1;
        prefetch_links(broker, at + LINKS_AHEAD, 1);
        while (at < broker->links.count &&
               (order = kbn_link_key_compare(&broker->links.items[at]->key, &key)) < 0)
            at = pass_over(engine, broker, at, report->partial, now);
        if (order != 0)
            kbn_target_steer(
                engine, (kbn_target){broker, kbn_network_insert_link(&engine->network, broker, at, &key)});
        update_link(engine, broker->links.items[at++], news, now);
    }
    while (at < broker->links.count)
        at = pass_over(engine, broker, at, report->partial, now);
}

static void apply_current(kbn_engine *engine, kbn_broker *broker, const kbn_report_record *record) {
    kbn_instant now = record->arrived;
    int64_t interval_ms = record->report.interval_ms;
    bool returned = broker->state != KBN_BROKER_UP;
    if (returned) {
        kbn_engine_set_broker_state(engine, broker, KBN_BROKER_UP, now);
        kbn_target_steer(engine, (kbn_target){broker, NULL});
        kbn_engine_need_routes(engine, KBN_ROUTES_URGENT);
    }
    broker->reported_wall_ms = now.wall_ms;
    broker->interval_ms = interval_ms;
    broker->clock_offset_ms = record->clock_offset_ms;
    broker->silent_at_ms = now.steady_ms + 3 * interval_ms + KBN_MIN(interval_ms / 2, MOST_GRACE_MS) +
                           engine->work->way_grace_ms;
    kbn_engine_due(engine, broker->silent_at_ms);
    merge_links(engine, broker, &record->report, now);
    if (returned)
        kbn_alerts_run_on_all_of(engine, broker, now);
    else
        kbn_alerts_run_on(engine, (kbn_target){broker, NULL}, now);
    engine->work->changes++;
}

bool kbn_engine_apply(kbn_engine *engine, const kbn_report_record *record) {
    kbn_broker *broker = kbn_network_need_broker(&engine->network, record->report.broker);
    kbn_arrival arrival = kbn_runs_note(&broker->runs, &record->report);
    if (arrival == KBN_ARRIVAL_CURRENT)
        apply_current(engine, broker, record);
    else
        kbn_network_release_broker(&engine->network, broker);
    return arrival != KBN_ARRIVAL_REPEAT;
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

bool kbn_engine_take(kbn_engine *engine, const kbn_report *reports, size_t count, int64_t sender_wall_ms,
                     kbn_instant now, kbn_error *err) {
    if (count == 0)
        return true;
    if (!surely_fits(&engine->network, reports, count) && !check_room(&engine->network, reports, count, err))
        return false;
    for (size_t i = 0; i < count; i++) {
        const kbn_report *report = &reports[i];
        kbn_report_record record = {now, now.wall_ms,
                                    clock_offset(engine, report->broker, sender_wall_ms, now), *report};
        if (report->time_ms != KBN_NOT_GIVEN)
            record.sample_wall_ms = KBN_MAX(report->time_ms - record.clock_offset_ms, 0);
        if (!kbn_engine_apply(engine, &record)) {
            engine->counters.repeated_reports++;
            continue;
        }
        engine->counters.reports++;
        engine->counters.samples += report->link_count;
        if (engine->work->keeps_records) {
            kbn_report_record_encode(&record, kbn_engine_scratch(engine));
            kbn_engine_keep(engine, KBN_RECORD_REPORT);
        }
    }
    return true;
}
