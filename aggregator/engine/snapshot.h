/* snapshot.h: runs the rules that are not native, in libxml2, on the whole <network> document.
 * Running them only reads the engine, so a forked child can do it and hand its findings back. */
#pragma once

#include "kbn/aggregator/engine.h"

/* Runs the rules, and appends what they select to `findings`. Nothing bounds its time. */
void kbn_snapshot_run(const kbn_engine *engine, const kbn_rules *rules, int64_t wall_ms,
                      kbn_buffer *findings);
/* Updates the alerts from the findings. The network may have changed since, but the rules must be the same.
 */
void kbn_snapshot_apply(kbn_engine *engine, const kbn_rules *rules, kbn_cursor findings, kbn_instant now);
/* Does both steps for all snapshot rules, on this thread. */
void kbn_snapshot_run_now(kbn_engine *engine, kbn_instant now);
/* Runs and applies the stock rules that read only the attributes of <network>. That takes no time. */
void kbn_snapshot_run_on_root(kbn_engine *engine, kbn_instant now);
