/* demand.h: the limits on what a router sends to POST /api/v1/demand: its subscriptions, and how often
 * they match. docs/channels.md has the format. */
#pragma once

enum {
    KBN_DEMAND_VERSION = 1,
    KBN_MAX_DEMAND_BYTES = 8 << 20,
    KBN_MAX_SUBSCRIPTIONS = 10000,
    KBN_MAX_SAMPLES = 500,
    KBN_MAX_SAMPLED_FILTERS = 10000, /* It counts over all of one router's samples, with repeats. */
};
