/* response.h: what routes have done about an incident. */
#pragma once

#include "kbn/aggregator/incidents.h"
#include "kbn/topology/routes.h"

/* Sets the incident's response from the present routes between the ends of its links. Returns whether that
 * has changed. The incident then borrows from the routes until it is sealed. */
bool kbn_incident_update_response(kbn_incident *incident, const kbn_network *network,
                                  const kbn_routes *routes);
