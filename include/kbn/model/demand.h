/* demand.h: the bounds of what a router tells each aggregator at POST /api/v1/demand. docs/channels.md has
 * the format. */
#pragma once

enum {
    KBN_DEMAND_VERSION = 1,
    KBN_MAX_DEMAND_BYTES = 8 << 20,
    KBN_MAX_SUBSCRIPTIONS = 10000,
    KBN_MAX_SAMPLES = 500,
    KBN_MAX_SAMPLED_FILTERS = 10000, /* in all of one router's samples, with repeats */
};
