/* snapshot.h: the rules that libxml2 runs on the whole document. Running them only reads the engine, so a
 * forked child can do it and hand its findings back. */
#pragma once

#include "engine/work.h"

/* Nothing bounds its time. */
void kbn_snapshot_run(const kbn_engine *engine, const kbn_rules *rules, int64_t wall_ms,
                      kbn_buffer *findings);
/* The network may have changed since, but the rules must be the same. */
void kbn_snapshot_apply(kbn_engine *engine, const kbn_rules *rules, kbn_cursor findings, kbn_instant now);
