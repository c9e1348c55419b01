/* record.h: an incident's stored form. Each record replaces the one before it with the same id. */
#pragma once

#include "kbn/aggregator/incidents.h"

/* Writes `incident->record` afresh. The incident then borrows its strings from that, and from nothing else.
 */
void kbn_incident_seal(kbn_incident *incident);
/* Returns a sealed incident, or NULL if the record is damaged or is a removal. */
kbn_incident *kbn_incident_decode(kbn_cursor record);
void kbn_incident_free(kbn_incident *incident); /* Accepts NULL. */

/* Appends the record that removes an incident. */
void kbn_incident_removal_encode(kbn_uuid id, kbn_buffer *out);
/* Reads the id of either kind of record. Returns false if the record is a removal. */
bool kbn_incident_record_id(kbn_cursor record, kbn_uuid *id);
