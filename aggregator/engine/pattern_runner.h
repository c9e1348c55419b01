/* pattern_runner.h: runs each pattern's query over the change log, and turns its rows into alerts. */
#pragma once

#include "kbn/aggregator/engine.h"

enum { KBN_MAX_PATTERN_ALERTS = 10000, KBN_PATTERN_RETRY_MS = 60000 };

/* Prepares a run for each of the engine's patterns, which starts at the next tick with what the change log
 * holds. It creates the change log for the first pattern, and frees it if there is none. */
void kbn_patterns_install(kbn_engine *engine, kbn_instant now);
/* Frees the runs, which borrow the rules, so call it before the rules are freed. The change log stays. */
void kbn_patterns_uninstall(kbn_engine *engine);
/* Feeds each pattern the new change events, moves its windows on, and updates its alerts. */
void kbn_patterns_tick(kbn_engine *engine, kbn_instant now);
