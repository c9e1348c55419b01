/* plan_json.h: writes a channel plan in the form that routers get, which docs/channels.md describes. */
#pragma once

#include "kbn/aggregator/coordinator.h"

/* Fills in the `links`, `json` and `version` of channels that were planned on `graph`. */
void kbn_channels_write_json(kbn_channels *channels, const kbn_graph *graph);
