/* incident.h: turns an aggregator's history back into the reports that made it. */
#pragma once

#include "kbn/client/api.h"

enum { KBN_MAX_INCIDENT_BYTES = 256 << 20 };

/* Prints the reports as records, oldest first, for the links that the aggregator has now. An empty
 * `brokers` means all brokers. */
bool kbn_incident_print(const kbn_api *api, const kbn_strings *brokers, int64_t start_ms, int64_t end_ms,
                        kbn_error *err);
