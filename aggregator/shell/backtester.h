/* backtester.h: replays stored history against one rule, off the event loop.
 * A native rule sees one broker at a time, so it is replayed exactly, broker by broker, on a worker thread.
 * Any other rule needs all brokers at once and may never end, so it gets means, in a child that can be
 * killed. */
#pragma once

#include "kbn/aggregator/backtest.h"
#include "shell/committer.h"
#include "shell/isolation.h"

/* Set the pointers, which it borrows, and zero the rest. */
typedef struct {
    uv_loop_t *loop;
    const kbn_engine *engine;
    kbn_store *store;
    const kbn_committer *committer;
    kbn_isolation *children;
    size_t running;
} kbn_backtester;

/* See kbn_aggregator_backtest(). */
void kbn_backtester_start(kbn_backtester *backtester, const kbn_grant *grant, const kbn_rule_spec *spec,
                          int64_t start_wall_ms, int64_t end_wall_ms, kbn_backtest_done *done, void *context);
