/* inventory.h: changes a broker's state or retires a link, and does all that must follow from that. */
#pragma once

#include "kbn/aggregator/engine.h"

/* Sets the broker's state, and lists it in the network. The caller runs the rules. */
void kbn_inventory_set_broker_state(kbn_engine *engine, kbn_broker *broker, kbn_broker_state state,
                                    kbn_instant now);
/* Resolves the alerts of the broker's link at `position`, frees the link, and asks for new routes. */
void kbn_inventory_retire_link(kbn_engine *engine, kbn_broker *from, size_t position, kbn_alert_ending ending,
                               kbn_instant now);
