/* self_checks.h: runs the stock rules on the aggregator itself: its certificate, its authority and its store.
 * No report changes those, so a timer or the change itself does it. */
#pragma once

#include "kbn/aggregator/engine.h"

/* Runs the rules if that is due, and asks for the next tick. */
void kbn_self_checks_tick(kbn_engine *engine, kbn_instant now);
