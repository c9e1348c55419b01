/* channels.h: what the map needs to draw a channel. */
#pragma once

#include "kbn/aggregator/coordinator.h"
#include "page.h"

/* A hidden channel fails exactly as one that does not exist. */
const kbn_channel *kbn_find_visible_channel(const kbn_request *request, const char *name, kbn_error *err);
