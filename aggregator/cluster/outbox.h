/* outbox.h: the reports that one parent has not acknowledged, and the order in which they go.
 *
 * They lie in a spool, and leave by two lanes. News goes in order, but passes over an old report once a later
 * full one of its broker waits, so that after an outage the present comes first. History follows behind it
 * as backlog. Some reports then go twice, and the parent counts them once. */
#pragma once

#include "kbn/base/spool.h"
#include "kbn/base/table.h"
#include "kbn/model/report.h"

enum { KBN_OUTBOX_VERSION = 1, KBN_OUTBOX_BATCH_BYTES = 512 << 10, KBN_OUTBOX_STALE_MS = 5000 };

typedef enum { KBN_LANE_LIVE, KBN_LANE_BACKFILL, KBN_OUTBOX_LANE_COUNT } kbn_outbox_lane;

typedef struct {
    kbn_spool *spool;
    uint64_t waiting;       /* reports in the spool */
    uint64_t news_end;      /* all before here was acknowledged or passed over */
    uint64_t history_end;   /* nothing from here on was passed over */
    kbn_table full_reports; /* each broker's latest */
} kbn_outbox;

/* Takes up what the spool holds. The outbox borrows it. */
kbn_outbox kbn_outbox_over(kbn_spool *spool);
void kbn_outbox_free(kbn_outbox *outbox);

/* The report needs its `run`, `seq` and `time_ms`. */
bool kbn_outbox_add(kbn_outbox *outbox, const kbn_report *report, int64_t arrived_wall_ms, kbn_error *err);

typedef struct {
    kbn_outbox_lane lane;
    size_t reports;
    uint64_t end;
    int64_t oldest_wall_ms; /* the first report's arrival */
} kbn_outbox_batch;

/* Appends the lane's next reports to `xml`, at most `max_reports` and perhaps none. */
kbn_outbox_batch kbn_outbox_fill(kbn_outbox *outbox, kbn_outbox_lane lane, size_t max_reports,
                                 int64_t wall_ms, kbn_buffer *xml);
/* The batch need not be sent again. */
void kbn_outbox_finish(kbn_outbox *outbox, const kbn_outbox_batch *batch);
/* Leaves a batch of news to the history lane. */
void kbn_outbox_put_off(kbn_outbox *outbox, const kbn_outbox_batch *batch);
bool kbn_outbox_has_history(const kbn_outbox *outbox);
