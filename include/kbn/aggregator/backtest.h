/* backtest.h: what a rule would have done over stored history. */
#pragma once

#include "kbn/aggregator/aggregator.h"
#include "kbn/model/document.h"

enum { KBN_MAX_EPISODES = 1000, KBN_BACKTEST_LIMIT_MS = 5000, KBN_MAX_BACKTESTS = 2 };

/* `result` is NULL on failure, and otherwise the callee's to free:
 *
 *   <backtest rule start end samples brokers brokers_skipped [step_ms] episode_count firing_ms>
 *     <episode from to [name] | broker  fired [resolved] duration_ms summary/>
 *
 * `episode_count` counts all, and the first KBN_MAX_EPISODES are listed, by time. Brokers are skipped when
 * time runs out. A rule that is not native sees the means of each `step_ms`. */
typedef void kbn_backtest_done(void *context, xmlNode *result, const kbn_error *err);

/* Starts a backtest, which sees only what the grant sees. It copies its arguments, and calls back once,
 * later, on the loop. */
void kbn_aggregator_backtest(kbn_aggregator *aggregator, const kbn_grant *grant, const kbn_rule_spec *spec,
                             int64_t start_wall_ms, int64_t end_wall_ms, kbn_backtest_done *done,
                             void *context);
