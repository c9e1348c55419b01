/* steering.h: sums up what firing alerts, drains and standby links do to routing, in each kbn_steering. */
#pragma once

#include "engine/target.h"
#include "kbn/aggregator/engine.h"

/* Recomputes the target's steering. If it has changed, this asks for new routes and for the rules to run. */
void kbn_steering_update(kbn_engine *engine, kbn_target target);
/* Does the same for every broker and link. */
void kbn_steering_update_all(kbn_engine *engine);
/* Whether the mesh file keeps the broker from carrying other sites' messages. */
bool kbn_steering_lacks_transit(const kbn_engine *engine, const kbn_broker *broker);
