/* usage.h: enters the byte counts of monitors and routers in their links' ledgers. */
#pragma once

#include "kbn/aggregator/network.h"
#include "kbn/model/router_status.h"

/* `sample` is the link's part of `report`, and may be without counts. */
void kbn_usage_take_report(kbn_link *link, const kbn_report *report, const kbn_link_report *sample,
                           int64_t wall_ms);
/* Leaves out the links that no monitor has reported. A later status has their counts too. */
void kbn_usage_take_status(const kbn_network *network, const kbn_router_status *status, int64_t wall_ms);
