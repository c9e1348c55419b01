/* flow_rates.h: turns one router's counters of flows into rates. It has no clock of its own.
 *
 * A rate is the rise of a counter since a mark that is between one and two windows old. So a status that a
 * router sends early, as it does in trouble, makes no spike. */
#pragma once

#include "kbn/base/table.h"
#include "kbn/model/router_status.h"

enum { KBN_FLOW_RATE_WINDOW_MS = 10000 };
enum { KBN_FLOW_RATE_LEAST_MS = 900 }; /* Statuses that are closer together give no rate. */

/* A zeroed one is empty. */
typedef struct {
    kbn_table marks; /* For each flow's name, it has the counts at the two marks. */
    bool has_marks;
    int64_t older_ms, newer_ms, latest_ms;
} kbn_flow_rates;

/* Forgets all. Call it before a status whose counters do not continue those of the one before. */
void kbn_flow_rates_clear(kbn_flow_rates *rates);
void kbn_flow_rates_take(kbn_flow_rates *rates, const kbn_router_status *status, int64_t now_ms);
bool kbn_flow_rates_are_known(const kbn_flow_rates *rates);
/* Returns a counter's rise in a second. The rates must be known, and `flow` of the status last taken. */
double kbn_flow_rate(const kbn_flow_rates *rates, const kbn_flow_status *flow, kbn_flow_counter counter);
