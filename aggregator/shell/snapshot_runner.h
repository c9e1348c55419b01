/* snapshot_runner.h: runs the snapshot rules in forked children, whenever the network has changed.
 * The rules run together in one child. When that fails, each is quarantined: it runs alone, in a second
 * child, until it has shown that it is quick. So one slow rule cannot stop the others. */
#pragma once

#include <uv.h>

#include "kbn/aggregator/engine.h"

typedef struct kbn_snapshot_runner kbn_snapshot_runner;

/* Borrows the engine. */
KBN_NONNULL kbn_snapshot_runner *kbn_snapshot_runner_open(uv_loop_t *loop, kbn_engine *engine);
/* Starts the runs that are due, and returns the time of the next poll. While a reader waits, `awaited` skips
 * the pause between two runs. */
int64_t kbn_snapshot_runner_poll(kbn_snapshot_runner *runner, bool awaited, kbn_instant now);
/* Returns the latest revision of the network that all rules outside quarantine have seen. */
uint64_t kbn_snapshot_runner_seen_revision(const kbn_snapshot_runner *runner);
/* Kills the children. Run the loop to its end before kbn_snapshot_runner_free(). */
void kbn_snapshot_runner_stop(kbn_snapshot_runner *runner);
void kbn_snapshot_runner_free(kbn_snapshot_runner *runner);
