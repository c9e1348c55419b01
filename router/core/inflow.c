/* Takes each origin's batches in order and once, and tells it how far they are delivered. */
#include "core/parts.h"

enum { RECEIPT_GAP_MS = 20, RECEIPT_EVERY_BYTES = 32 << 10 };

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

void kbn_inflow_take(kbn_core *core, kbn_site *origin, const kbn_parcel *parcel) {
    kbn_inflow *flow = &origin->in;
    const kbn_stop *here = parcel->stops;
    if (!follow_epoch(origin, parcel->epoch))
        return;
    flow->received = KBN_MAX(flow->received, here->floor);
    bool fresh = parcel->end > flow->received, in_order = here->after <= flow->received;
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
