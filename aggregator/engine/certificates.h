/* certificates.h: runs the stock rules on the aggregator's own certificate and its authority. No report
 * changes those, so a timer does it. */
#pragma once

#include "kbn/aggregator/engine.h"

/* Runs the rules if that is due, and asks for the next tick. */
void kbn_certificates_tick(kbn_engine *engine, kbn_instant now);
