/* capacity.h: keeps the network within its limits on brokers and links. */
#pragma once

#include "kbn/aggregator/network.h"

/* Fails if applying the reports could take the network beyond a limit. */
bool kbn_network_has_room(const kbn_network *network, const kbn_report *reports, size_t count,
                          kbn_error *err);
