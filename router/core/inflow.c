/* Takes each origin's batches in order and once, and tells it how far they are delivered. */
#include "core/parts.h"

enum {
    RECEIPT_GAP_MS = 20,
    RECEIPT_EVERY_BYTES = 32 << 10,
    MOST_EARLY_BYTES = 8 << 20,
    LONGEST_WAIT_MS = 10000
};

/* The former one is a straggler, unless the origin has gone back to that log. */
static bool follow_epoch(kbn_site *origin, uint64_t epoch) {
    kbn_inflow *flow = &origin->in;
    if (epoch != flow->epoch && (epoch != flow->former_epoch || epoch == origin->advert.epoch))
        *flow = (kbn_inflow){epoch, flow->epoch, .unsaved = true};
    return epoch == flow->epoch;
}

static void accept_batch(kbn_core *core, kbn_site *origin, const kbn_parcel *parcel) {
    KBN_AUTO_BUFFER mask = {0}, batch = {0};
    kbn_mask_set(&mask, parcel->stops->slot);
    kbn_buffer_reserve(&batch, kbn_cursor_left(parcel->batch));
    origin->in.received = parcel->end;
    if (!kbn_batch_prune(parcel->batch, kbn_cursor_of(&mask), &batch))
        return;
    origin->in.batches++;
    kbn_deliveries_add(core, origin, parcel, &batch);
}

static size_t size_of(const kbn_early_batch *early) {
    return sizeof *early + early->batch.capacity;
}

static bool hold(kbn_core *core, kbn_site *origin, const kbn_parcel *parcel) {
    if (!parcel->stops->patient || core->early_bytes >= MOST_EARLY_BYTES)
        return false;
    kbn_early_batch early = {*parcel, *parcel->stops, .came_ms = core->now.steady_ms};
    kbn_buffer_add(&early.batch, parcel->batch.at, kbn_cursor_left(parcel->batch));
    size_t at = 0;
    while (at < origin->early.count && origin->early.items[at].parcel.end > parcel->end)
        at++;
    KBN_INSERT(origin->early, at, early);
    core->early_bytes += size_of(&early);
    return true;
}

static void take(kbn_core *core, kbn_site *origin, const kbn_parcel *parcel) {
    kbn_inflow *flow = &origin->in;
    const kbn_stop *here = parcel->stops;
    flow->received = KBN_MAX(flow->received, here->floor);
    bool fresh = parcel->end > flow->received, in_order = here->after <= flow->received;
    if (fresh && !in_order && hold(core, origin, parcel))
        return;
    /* When full it drops batches, and asks for them only once there is room. */
    bool full = kbn_deliveries_full(core);
    if (fresh && in_order && !full)
        accept_batch(core, origin, parcel);
    else if (!fresh || !full)
        flow->receipt_due = true;
    if (!fresh)
        core->counters[KBN_ROUTER_DUPLICATES] += (int64_t)kbn_batch_count(parcel->batch, here->slot);
    if (!in_order && !full)
        flow->gap_round = KBN_MAX(flow->gap_round, here->round);
    if (!flow->batches)
        flow->delivered = flow->received;
}

/* Takes those whose turn has come. One that has waited too long is dropped, and will be sent again. */
static void take_early(kbn_core *core, kbn_site *origin) {
    while (origin->early.count) {
        kbn_early_batch early = origin->early.items[origin->early.count - 1];
        bool current = early.parcel.epoch == origin->in.epoch,
             due = current && early.here.after <= origin->in.received;
        if (current && !due && core->now.steady_ms - early.came_ms < LONGEST_WAIT_MS)
            return;
        origin->early.count--;
        core->early_bytes -= size_of(&early);
        early.parcel.stops = &early.here;
        early.parcel.batch = kbn_cursor_of(&early.batch);
        early.parcel.age_ms += (uint64_t)(core->now.steady_ms - early.came_ms);
        if (due)
            take(core, origin, &early.parcel);
        kbn_buffer_free(&early.batch);
    }
}

void kbn_inflow_take(kbn_core *core, kbn_site *origin, const kbn_parcel *parcel) {
    if (follow_epoch(origin, parcel->epoch))
        take(core, origin, parcel);
    take_early(core, origin);
}

void kbn_inflow_delivered(kbn_site *origin, uint64_t epoch, uint64_t end, size_t bytes) {
    kbn_inflow *flow = &origin->in;
    if (epoch != flow->epoch)
        return;
    flow->delivered = --flow->batches ? end : flow->received;
    flow->unreceipted_bytes += bytes;
    flow->receipt_due = flow->unsaved = true;
}

static void send_receipt(kbn_core *core, kbn_site *origin) {
    kbn_inflow *flow = &origin->in;
    KBN_AUTO(kbn_itinerary_free) kbn_itinerary tree = {0};
    kbn_itinerary_reach(&tree, core, origin);
    kbn_forward(core,
                &(kbn_parcel){KBN_PARCEL_RECEIPT, core->self->name, flow->epoch, flow->delivered,
                              .gap_round = flow->gap_round, .stops = tree.stops.items,
                              .stop_count = tree.stops.count},
                false);
    flow->receipt_due = false;
    flow->gap_round = 0;
}

void kbn_inflow_step(kbn_core *core) {
    KBN_EACH (entry, core->sites) {
        kbn_site *origin = *entry;
        kbn_inflow *flow = &origin->in;
        take_early(core, origin);
        bool can_tell = flow->receipt_due && kbn_site_is_reachable(core, origin);
        if (!(can_tell || flow->unsaved) ||
            (flow->unreceipted_bytes < RECEIPT_EVERY_BYTES && !kbn_core_due(core, flow->receipt_ms)))
            continue;
        flow->receipt_ms = core->now.steady_ms + RECEIPT_GAP_MS;
        flow->unreceipted_bytes = 0;
        kbn_journal_save_inflow(core, origin);
        if (can_tell)
            send_receipt(core, origin);
    }
}
