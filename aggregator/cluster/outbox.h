/* outbox.h: the reports that one parent has not acknowledged, and the order in which they are sent.
 *
 * They lie in a spool, and leave by two lanes. The live lane goes in order, but skips an old report when a
 * later full one of its broker is waiting, so that after an outage the present comes first. The backfill lane
 * then sends what was skipped, marked as backlog. Some reports thus go twice, and the parent counts them
 * once. */
#pragma once

#include "kbn/base/spool.h"
#include "kbn/base/table.h"
#include "kbn/model/report.h"

enum { KBN_OUTBOX_VERSION = 1, KBN_OUTBOX_BATCH_BYTES = 512 << 10, KBN_OUTBOX_STALE_MS = 5000 };

typedef enum { KBN_LANE_LIVE, KBN_LANE_BACKFILL, KBN_OUTBOX_LANE_COUNT } kbn_outbox_lane;

typedef struct {
    kbn_spool *spool;
    uint64_t waiting;      /* The spool holds this many reports. */
    uint64_t live_end;     /* The live lane has had acknowledged, or has skipped, all before this position. */
    uint64_t backfill_end; /* Nothing from this position on was skipped. */
    kbn_table full_reports; /* This holds the position of each broker's latest full report. */
} kbn_outbox;

/* Returns an outbox with the reports that the spool holds. It borrows the spool. */
kbn_outbox kbn_outbox_open(kbn_spool *spool);
void kbn_outbox_free(kbn_outbox *outbox);

/* Appends a report, which must have its `run`, `seq` and `time_ms`. */
bool kbn_outbox_add(kbn_outbox *outbox, const kbn_report *report, int64_t arrived_wall_ms, kbn_error *err);

typedef struct {
    kbn_outbox_lane lane;
    size_t reports;
    uint64_t end;
    int64_t oldest_wall_ms; /* The batch's first report arrived at this time. */
} kbn_outbox_batch;

/* Appends the lane's next reports to `xml`, at most `max_reports` and perhaps none. */
kbn_outbox_batch kbn_outbox_fill(kbn_outbox *outbox, kbn_outbox_lane lane, size_t max_reports,
                                 int64_t wall_ms, kbn_buffer *xml);
/* Notes that the batch need not be sent again. */
void kbn_outbox_acknowledge(kbn_outbox *outbox, const kbn_outbox_batch *batch);
/* Leaves a batch of the live lane to the backfill lane. */
void kbn_outbox_defer(kbn_outbox *outbox, const kbn_outbox_batch *batch);
bool kbn_outbox_has_backfill(const kbn_outbox *outbox);
