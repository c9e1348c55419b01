/* incident_view.h: an incident as the API and the pages both ask for it and describe it. */
#pragma once

#include "http/fields.h"
#include "kbn/model/document.h"
#include "reader/incidents.h"

/* Finds the incident that the field "id" names, or else the fields "alert" and "at". */
bool kbn_read_incident(const kbn_reader *reader, const kbn_fields *fields, kbn_arena *arena,
                       kbn_visible_incident *incident, kbn_error *err);

/* Returns a digest of what somebody who acknowledges the incident must have seen: how bad it is, and who has
 * acknowledged it. */
kbn_uuid_text kbn_incident_version(const kbn_incident *incident);

/* Sets the attributes of an <incident>. */
void kbn_describe_incident(const kbn_reader *reader, const kbn_visible_incident *incident, xmlNode *element);
/* Appends an <alert> for each that the incident lists. */
void kbn_describe_incident_alerts(const kbn_reader *reader, const kbn_incident *incident, xmlNode *element);
