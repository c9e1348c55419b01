/* incident_grouping.h: puts diagnosed alerts into the incidents of their causes. */
#pragma once

#include "incidents/diagnosis.h"
#include "kbn/aggregator/engine.h"

typedef KBN_ARRAY(kbn_incident *) kbn_open_incidents;

/* Returns whether the incident's cause still follows the evidence. Once alerts resolve, the rest of them
 * would suggest a smaller cause than the true one. */
static inline bool kbn_incident_is_young(const kbn_incident *incident, kbn_instant now) {
    return now.steady_ms < incident->settles_ms && !incident->is_recovering;
}

/* Returns whether some of its alerts have outlasted the others for so long that they need a cause of their
 * own. */
static inline bool kbn_incident_needs_recheck(const kbn_incident *incident, kbn_instant now) {
    return incident->firing && incident->is_recovering && now.steady_ms >= incident->recheck_ms &&
           incident->cause.kind != KBN_CAUSE_OTHER;
}

/* Opens, changes and merges incidents, and adds the new ones to `open`. Those that change have `needs_saving`
 * set, and borrow strings from the findings until they are saved. */
void kbn_incidents_group(kbn_engine *engine, const kbn_alert_findings *findings, kbn_open_incidents *open,
                         kbn_instant now);
