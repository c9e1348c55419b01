/* native_rules.h: runs the native rules on brokers and links, and updates their alerts. */
#pragma once

#include "engine/target.h"
#include "kbn/aggregator/engine.h"

/* Runs them on one link or one broker. Every link of every report comes through here. */
void kbn_native_rules_run(kbn_engine *engine, kbn_target target, kbn_instant now);
/* Runs them on each of the broker's links, and then on the broker. */
void kbn_native_rules_run_on_broker(kbn_engine *engine, kbn_broker *broker, kbn_instant now);
void kbn_native_rules_run_on_all(kbn_engine *engine, kbn_instant now);
