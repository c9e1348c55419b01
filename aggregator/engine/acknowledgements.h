/* acknowledgements.h: who is working on an incident.
 *
 * An acknowledgement is a shared setting. Each aggregator of a pair has its own ids for incidents, but the
 * same for alerts, so the setting's key is the id of one of the incident's alerts. */
#pragma once

#include <jansson.h>

#include "engine/incident_grouping.h"

/* Gives the open incidents the acknowledgements that hold for them, and takes those that have lapsed. */
void kbn_acknowledgements_apply(kbn_engine *engine, const kbn_open_incidents *open, kbn_instant now);

/* These write a level into a setting's JSON, and read it back. */
void kbn_level_to_json(kbn_incident_level level, json_t *object);
kbn_incident_level kbn_level_from_json(const json_t *object);
