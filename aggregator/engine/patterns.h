/* patterns.h: runs each pattern's query over the chronicle, and makes alerts of its rows. */
#pragma once

#include "engine/work.h"

enum { KBN_MAX_PATTERN_ALERTS = 10000, KBN_PATTERN_RETRY_MS = 60000 };

/* Runs borrow the rules, so they go first. The chronicle stays. */
void kbn_patterns_drop(kbn_engine_work *work);
/* For the engine's rules. They start at the next tick, with what the chronicle holds. */
void kbn_patterns_install(kbn_engine *engine, kbn_instant now);
void kbn_patterns_tick(kbn_engine *engine, kbn_instant now);
