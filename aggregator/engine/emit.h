/* emit.h: the one place where a new event gets its number and goes to all who read events. */
#pragma once

#include "kbn/aggregator/engine.h"

/* Sets the event's number and time, and adds it to the event log, the journal and the change log. */
void kbn_engine_emit(kbn_engine *engine, kbn_event *event, kbn_instant now);
