/* incident_review.h: the life of incidents.
 *
 *   young       New evidence can change its cause, split it, or merge it into another.
 *   settled     It keeps its alerts, and takes the new ones that its cause explains.
 *   recovering  Some alerts have resolved. Those that last a minute longer are diagnosed afresh.
 *   lingering   All have resolved. One that fires again comes back into it.
 *   closed
 *
 * Alerts never wait for any of this. They only ask for a review. */
#pragma once

#include "kbn/aggregator/engine.h"

/* Brings the incidents up to date, if the schedule asks for that. Its time grows with the alerts, and with
 * the network while an alert on a link needs a cause. */
void kbn_incidents_review(kbn_engine *engine, kbn_instant now);
