/* derived_reads.h: works out which metrics each rule reads indirectly, so that a reader who may not see a
 * metric cannot learn it from an alert. Actions change costs, rules read costs, and patterns read alerts. */
#pragma once

#include "kbn/aggregator/rules.h"

/* Sets each rule's `reads` and the network's `cost_reads`. It replaces the network's `reads_arena`, which
 * holds their lists of custom metrics. */
void kbn_rules_derive_reads(const kbn_rules *rules, kbn_network *network);
