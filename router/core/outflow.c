/* Sends the log to each site, and again from the last receipt whenever something may have been lost.
 *
 * A batch is known by its position in the log, and names the end of the one before it for each target. So a
 * target sees every gap and every repeat, and holds one back only if channels let it overtake. Silence is met
 * with a question, not with a resend, which would only lengthen the queue before a slow link. */
#include <string.h>

#include "core/parts.h"

enum {
    LEAST_WINDOW_BYTES = 64 << 10,
    MOST_WINDOW_BYTES = 4 << 20,
    HORIZON_MS = 1000,
    FIRST_POLL_MS = 500,
    LAST_POLL_MS = 4000,
    ON_ROUTE_MS = 2000,
    STEP_BYTES = 2 << 20, /* of the log, so that a long backlog delays no heartbeat */
};

static void expect_receipt(kbn_core *core, kbn_outflow *flow) {
    flow->poll_gap_ms = FIRST_POLL_MS;
    flow->poll_ms = core->now.steady_ms + FIRST_POLL_MS;
}

void kbn_outflow_add(kbn_core *core, kbn_site *site, uint64_t position, size_t messages) {
    kbn_outflow *flow = &site->out;
    if (!flow->queued) {
        flow->floor = flow->cursor = flow->after = position;
        flow->heard_ms = core->now.steady_ms;
    }
    flow->queued += (int64_t)messages;
}

/* Returns the messages of the flights that end. */
static size_t raise_floor(kbn_outflow *flow, uint64_t floor) {
    size_t ended = 0, messages = 0;
    for (; ended < flow->flights.count && flow->flights.items[ended].end <= floor; ended++) {
        flow->flight_bytes -= flow->flights.items[ended].bytes;
        messages += flow->flights.items[ended].messages;
    }
    flow->flights.count -= ended;
    if (ended)
        memmove(flow->flights.items, flow->flights.items + ended, flow->flights.count * sizeof(kbn_flight));
    flow->floor = KBN_MAX(flow->floor, floor);
    flow->cursor = KBN_MAX(flow->cursor, floor);
    flow->after = KBN_MAX(flow->after, floor);
    flow->unsaved = true;
    return messages;
}

void kbn_outflow_overflow(kbn_site *site, uint64_t end, size_t messages) {
    raise_floor(&site->out, end);
    site->out.queued -= (int64_t)messages;
    site->out.repaired = 0;
}

void kbn_outflow_start_over(kbn_core *core, kbn_site *site) {
    kbn_outflow *flow = &site->out;
    flow->cursor = flow->after = flow->floor;
    flow->round++;
    flow->detour_end = 0;
    if (flow->flights.count)
        flow->on_route_until_ms = core->now.steady_ms + ON_ROUTE_MS;
    expect_receipt(core, flow);
}

static uint64_t sent_end(const kbn_outflow *flow) {
    return flow->flights.count ? flow->flights.items[flow->flights.count - 1].end : flow->floor;
}

void kbn_outflow_receipt(kbn_core *core, kbn_site *site, const kbn_parcel *receipt) {
    kbn_outflow *flow = &site->out;
    if (receipt->epoch != core->epoch)
        return;
    if (receipt->end > kbn_spool_status_of(core->log).end) {
        /* The log is an older copy, whose positions the others take for repeats. */
        kbn_journal_new_epoch(core);
        return;
    }
    flow->heard_ms = core->now.steady_ms;
    flow->delivered = KBN_MAX(flow->delivered, receipt->end);
    if (flow->flights.count && receipt->end > flow->floor) {
        size_t bytes = flow->flight_bytes;
        flow->queued -= (int64_t)raise_floor(flow, KBN_MIN(receipt->end, sent_end(flow)));
        kbn_pace_add(&flow->pace, bytes - flow->flight_bytes, HORIZON_MS, core->now.steady_ms);
        expect_receipt(core, flow);
    }
    if (receipt->gap_round == flow->round)
        kbn_outflow_start_over(core, site);
}

static void aim_at(kbn_itinerary *tree, const kbn_core *core, const kbn_site *site, uint32_t slot) {
    kbn_stop *stop = kbn_itinerary_reach(tree, core, site);
    stop->slot = slot;
    stop->after = site->out.after;
    stop->floor = site->out.floor;
    stop->round = site->out.round;
}

static kbn_parcel parcel_for(const kbn_core *core, const kbn_itinerary *tree) {
    return (kbn_parcel){KBN_PARCEL_DATA, core->self->name, core->epoch, .stops = tree->stops.items,
                        .stop_count = tree->stops.count};
}

static void poll(kbn_core *core, kbn_site *site) {
    kbn_outflow *flow = &site->out;
    KBN_AUTO(kbn_itinerary_free) kbn_itinerary tree = {0};
    aim_at(&tree, core, site, 0);
    kbn_parcel question = parcel_for(core, &tree);
    kbn_forward(core, &question, false);
    flow->poll_gap_ms = KBN_MIN(2 * flow->poll_gap_ms, LAST_POLL_MS);
    flow->poll_ms = core->now.steady_ms + flow->poll_gap_ms;
}

static bool has_room(const kbn_core *core, const kbn_site *site) {
    return site == core->self ? !kbn_deliveries_full(core) : kbn_link_has_room(site->way.first);
}

static bool is_ready(const kbn_core *core, const kbn_site *site) {
    const kbn_outflow *flow = &site->out;
    if (!flow->queued || flow->cursor >= core->durable_end || !has_room(core, site))
        return false;
    size_t window = LEAST_WINDOW_BYTES + kbn_pace_bytes(&flow->pace, HORIZON_MS, core->now.steady_ms);
    return flow->cursor < sent_end(flow) || flow->flight_bytes < KBN_MIN(window, MOST_WINDOW_BYTES);
}

/* Returns whether the record goes to this site for the first time. */
static bool launch(kbn_core *core, kbn_site *site, const kbn_record *record, uint32_t slot) {
    kbn_outflow *flow = &site->out;
    flow->after = record->next;
    if (record->next <= sent_end(flow))
        return false;
    if (!flow->flights.count)
        expect_receipt(core, flow);
    size_t bytes = kbn_cursor_left(record->batch);
    KBN_APPEND(flow->flights, (kbn_flight){record->next, bytes, kbn_batch_count(record->batch, slot)});
    flow->flight_bytes += bytes;
    return true;
}

/* For those that have nothing more to get before `end`. */
static void skip_to(kbn_core *core, uint64_t end) {
    KBN_EACH (site, core->sites)
        if ((*site)->out.cursor < end && is_ready(core, *site))
            (*site)->out.cursor = end;
}

/* While one of its batches is off the route, a target must expect them in any order. A loss then shows only
 * at the next question. */
static void ask_for_patience(const kbn_core *core, kbn_itinerary *tree, bool detour, uint64_t end) {
    for (size_t at = 1; at < tree->stops.count; at++) {
        kbn_stop *stop = &tree->stops.items[at];
        kbn_outflow *flow = &core->sites.items[tree->edges.items[at]->to]->out;
        if (stop->target && detour)
            flow->detour_end = end;
        stop->patient = flow->detour_end > flow->floor;
    }
}

static void send_record(kbn_core *core, const kbn_record *record) {
    KBN_AUTO(kbn_itinerary_free) kbn_itinerary tree = {0};
    bool again = true;
    for (uint32_t slot = 0; slot < record->slots.count; slot++) {
        kbn_site *site = record->slots.items[slot];
        if (!site || site->out.cursor > record->position || !is_ready(core, site))
            continue;
        site->out.cursor = record->next;
        if (record->next <= site->out.delivered) { /* before a restart */
            site->out.queued -= (int64_t)kbn_batch_count(record->batch, slot);
            raise_floor(&site->out, record->next);
            continue;
        }
        aim_at(&tree, core, site, slot);
        again &= !launch(core, site, record, slot);
    }
    skip_to(core, record->next);
    ask_for_patience(core, &tree, !again && kbn_channels_improve(core, &tree, record->batch), record->next);
    kbn_parcel parcel = parcel_for(core, &tree);
    parcel.end = record->next;
    parcel.age_ms = (uint64_t)KBN_MAX(core->now.wall_ms - record->wall_ms, 0);
    parcel.batch = record->batch;
    kbn_forward(core, &parcel, again);
}

/* The one that lags goes first, so that it catches up and then shares its parcels with the others. */
static uint64_t hindmost(const kbn_core *core) {
    uint64_t cursor = core->durable_end;
    KBN_EACH (site, core->sites)
        if ((*site)->out.cursor < cursor && is_ready(core, *site))
            cursor = (*site)->out.cursor;
    return cursor;
}

static void pump(kbn_core *core) {
    KBN_AUTO(kbn_record_free) kbn_record record = {0};
    size_t bytes = 0;
    for (uint64_t cursor; (cursor = hindmost(core)) < core->durable_end;
         bytes += record.next - record.position) {
        if (bytes > STEP_BYTES) {
            kbn_core_wake(core, core->now.steady_ms);
            return;
        }
        if (kbn_log_read(core, cursor, &record) && record.next <= core->durable_end)
            send_record(core, &record);
        else
            skip_to(core, core->durable_end);
    }
}

static void follow_up(kbn_core *core, kbn_site *site) {
    if (site->out.flights.count && kbn_site_is_reachable(core, site) && kbn_core_due(core, site->out.poll_ms))
        poll(core, site);
    /* Only damage to the log leaves messages that were counted and never read. */
    if (site->out.queued && !site->out.flights.count &&
        site->out.cursor >= kbn_spool_status_of(core->log).end)
        kbn_outflow_overflow(site, site->out.cursor, (size_t)site->out.queued);
}

void kbn_outflow_step(kbn_core *core) {
    /* Positions mean nothing to others until their epoch is sure to last. */
    if (core->journal.epoch_unsynced)
        return;
    pump(core);
    KBN_EACH (site, core->sites)
        follow_up(core, *site);
}
