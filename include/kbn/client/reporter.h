/* reporter.h: gets reports to every aggregator or to the stream, on the event loop, and loses none.
 * What an aggregator cannot take at once goes to its own spool. When it is back it gets the newest report
 * first, and then the spool as backlog. It logs when an aggregator goes and when it returns. */
#pragma once

#include <uv.h>

#include "kbn/client/egress.h"
#include "kbn/model/mesh.h"
#include "kbn/model/report.h"

enum { KBN_MEMORY_SPOOL_BYTES = 4 << 20, KBN_REPORT_TIMEOUT_MS = 10000 };

/* Everything is copied. */
typedef struct {
    kbn_urls urls;
    const char *token, *ca_file; /* Each may be NULL. */
    /* The spools lie here. With NULL they are in memory, and hold at most KBN_MEMORY_SPOOL_BYTES. */
    const char *folder;
    int64_t spool_bytes; /* This limit is for each aggregator. */
    /* Where this has URLs, reports go to its `subject`, and not to the aggregators. */
    const kbn_jetstream_settings *jetstream;
    const char *subject;
} kbn_reporter_settings;

typedef struct kbn_reporter kbn_reporter;

/* Returns a reporter that has no aggregator yet. It borrows `egress`. */
KBN_NONNULL kbn_reporter *kbn_reporter_open(uv_loop_t *loop, const kbn_egress *egress);
/* Sets the aggregators. Those that stay keep their spools and connections, and the others' spools are
 * migrated. On failure nothing has changed. */
bool kbn_reporter_configure(kbn_reporter *reporter, const kbn_reporter_settings *settings, kbn_error *err);
/* Spools what has not been acknowledged. Accepts NULL. */
void kbn_reporter_close(kbn_reporter *reporter);

bool kbn_reporter_has_receivers(const kbn_reporter *reporter);
/* Returns whether some aggregator may have missed a report, so that the next one should not be partial. */
bool kbn_reporter_needs_full(const kbn_reporter *reporter);
/* Counts how often an aggregator has been reached for the first time, or again after a failure. */
uint64_t kbn_reporter_contacts(const kbn_reporter *reporter);
/* Sends a copy of the report. It needs its `run`, `seq` and `time_ms`, since it may arrive twice, and late.
 */
void kbn_reporter_send(kbn_reporter *reporter, const kbn_report *report);
