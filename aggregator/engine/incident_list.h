/* incident_list.h: keeps the engine's incidents. Memory holds all that are kept, and the store mirrors it. */
#pragma once

#include "kbn/aggregator/engine.h"

/* Seals an incident that has changed, and journals it. */
void kbn_incident_list_save(kbn_engine *engine, kbn_incident *incident);
/* Removes the incidents that nobody has heard of before they were merged, and the closed ones that are too
 * old or too many. */
void kbn_incident_list_trim(kbn_engine *engine, kbn_instant now);

/* Takes back a stored record. Returns false if it is damaged. */
bool kbn_incident_list_restore(kbn_incidents *incidents, kbn_cursor record);
/* Gives the restored alerts their incidents, and starts the timers of those again. */
void kbn_incident_list_resume(kbn_engine *engine, kbn_instant now);
void kbn_incident_list_free(kbn_incidents *incidents);
