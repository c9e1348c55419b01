#include "cluster/outbox.h"

#include <string.h>

typedef struct {
    uint64_t position;
    int64_t seq;
    kbn_uuid run;
} full_report;

typedef struct {
    int64_t arrived_wall_ms;
    kbn_report report;
} spooled_report;

/* With a NULL arena, it leaves the links unread. */
static bool decode(const kbn_spool_record *record, kbn_arena *arena, spooled_report *out) {
    kbn_cursor in = kbn_cursor_over(record->bytes, record->size);
    bool known = kbn_get_uint(&in) == KBN_OUTBOX_VERSION;
    out->arrived_wall_ms = kbn_get_int(&in);
    return known && kbn_report_decode(&in, arena, &out->report) && out->report.run;
}

static void index_full_report(kbn_outbox *outbox, const kbn_report *report, uint64_t position) {
    if (report->partial || report->backlog)
        return;
    full_report *latest = kbn_table_get_text(&outbox->full_reports, report->broker);
    full_report fresh = {.position = position, .seq = report->seq, .run = kbn_uuid_of(&report->run, 1)};
    if (!latest)
        kbn_table_put_text(&outbox->full_reports, report->broker, kbn_memdup(&fresh, sizeof fresh));
    else if (fresh.seq > latest->seq || !kbn_uuid_equal(fresh.run, latest->run))
        *latest = fresh;
}

kbn_outbox kbn_outbox_open(kbn_spool *spool) {
    kbn_outbox outbox = {.spool = spool};
    spooled_report each;
    for (kbn_spool_record record = {0}; kbn_spool_read(spool, record.next, &record); outbox.waiting++)
        if (decode(&record, NULL, &each))
            index_full_report(&outbox, &each.report, record.position);
    return outbox;
}

void kbn_outbox_free(kbn_outbox *outbox) {
    kbn_table_clear(&outbox->full_reports, free);
}

bool kbn_outbox_add(kbn_outbox *outbox, const kbn_report *report, int64_t arrived_wall_ms, kbn_error *err) {
    KBN_AUTO_BUFFER record = {0};
    kbn_put_uint(&record, KBN_OUTBOX_VERSION);
    kbn_put_int(&record, arrived_wall_ms);
    kbn_report_encode(report, &record);
    kbn_spool_status before = kbn_spool_status_of(outbox->spool);
    if (!kbn_spool_append(outbox->spool, record.data, record.size, err))
        return false;
    outbox->waiting += 1 - (kbn_spool_status_of(outbox->spool).overflowed - before.overflowed);
    index_full_report(outbox, report, before.end);
    return true;
}

static bool may_skip(const kbn_outbox *outbox, const spooled_report *spooled, uint64_t position,
                     int64_t wall_ms) {
    if (wall_ms - spooled->arrived_wall_ms < KBN_OUTBOX_STALE_MS)
        return false;
    const full_report *latest = kbn_table_get_text(&outbox->full_reports, spooled->report.broker);
    return spooled->report.backlog || (latest && latest->position > position);
}

static void add_to_batch(const kbn_spool_record *record, kbn_outbox_batch *batch, kbn_buffer *xml) {
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    spooled_report whole;
    if (!decode(record, &arena, &whole))
        return;
    whole.report.backlog |= batch->lane == KBN_LANE_BACKFILL;
    kbn_report_write(&whole.report, xml);
    if (!batch->reports++)
        batch->oldest_wall_ms = whole.arrived_wall_ms;
}

kbn_outbox_batch kbn_outbox_fill(kbn_outbox *outbox, kbn_outbox_lane lane, size_t max_reports,
                                 int64_t wall_ms, kbn_buffer *xml) {
    kbn_outbox_batch batch = {
        .lane = lane, .end = lane == KBN_LANE_LIVE ? outbox->live_end : 0, .oldest_wall_ms = wall_ms};
    uint64_t stop = lane == KBN_LANE_LIVE ? kbn_spool_status_of(outbox->spool).end
                                          : KBN_MIN(outbox->backfill_end, outbox->live_end);
    while (batch.reports < max_reports && xml->size < KBN_OUTBOX_BATCH_BYTES && batch.end < stop) {
        kbn_spool_record record;
        if (!kbn_spool_read(outbox->spool, batch.end, &record) || record.position >= stop) {
            if (!kbn_spool_status_of(outbox->spool).read_error)
                batch.end = stop; /* The rest was dropped or is damaged. */
            break;
        }
        spooled_report head;
        if (lane == KBN_LANE_LIVE && decode(&record, NULL, &head) &&
            may_skip(outbox, &head, record.position, wall_ms))
            outbox->backfill_end = KBN_MAX(outbox->backfill_end, record.next);
        else
            add_to_batch(&record, &batch, xml);
        batch.end = record.next;
    }
    return batch;
}

static void release(kbn_outbox *outbox, uint64_t end) {
    kbn_spool_record record = {0};
    while (record.next < end && kbn_spool_read(outbox->spool, record.next, &record) && record.position < end)
        outbox->waiting -= outbox->waiting > 0;
    kbn_spool_release(outbox->spool, end);
}

void kbn_outbox_acknowledge(kbn_outbox *outbox, const kbn_outbox_batch *batch) {
    if (batch->lane == KBN_LANE_LIVE)
        outbox->live_end = batch->end;
    else
        release(outbox, batch->end);
    if (!kbn_outbox_has_backfill(outbox))
        release(outbox, outbox->live_end);
}

void kbn_outbox_defer(kbn_outbox *outbox, const kbn_outbox_batch *batch) {
    outbox->backfill_end = KBN_MAX(outbox->backfill_end, batch->end);
    kbn_outbox_acknowledge(outbox, batch);
}

bool kbn_outbox_has_backfill(const kbn_outbox *outbox) {
    return kbn_spool_status_of(outbox->spool).first < outbox->backfill_end;
}
