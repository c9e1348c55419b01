/* episodes.h: pairs the alert events of a replay into the <episode>s of backtest.h. */
#pragma once

#include "kbn/model/document.h"
#include "records.h"

/* Adds the episodes and their totals to `backtest`. The events of any one subject must be in order. */
void kbn_episodes_view(kbn_cursor events, int64_t end_wall_ms, xmlNode *backtest);
