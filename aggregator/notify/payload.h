/* payload.h: alerts and incidents in the JSON of Alertmanager's API, version 2, and of its webhooks,
 * version 4. */
#pragma once

#include <jansson.h>

#include "kbn/aggregator/engine.h"

enum { KBN_ALERTS_PER_NOTIFICATION = 200 };
/* Alertmanager gets each incident as an alert of this name. */
#define KBN_INCIDENT_ALERT "kbn-incident"

/* Returns the alert that always fires, so that a receiver notices when the aggregator stops. */
kbn_alert_facts kbn_watchdog_alert(int64_t since_wall_ms);

/* These return one alert, which the caller owns. `ends_wall_ms` is when it was resolved, when it should count
 * as resolved, or 0. */
json_t *kbn_alertmanager_alert(const kbn_engine *engine, const kbn_alert_facts *alert, int64_t ends_wall_ms);
json_t *kbn_webhook_alert(const kbn_engine *engine, const kbn_alert_facts *alert, int64_t ends_wall_ms);
/* Returns a webhook's message, and takes over `alerts`, which is an array of kbn_webhook_alert(). */
json_t *kbn_webhook_message(const kbn_engine *engine, json_t *alerts);

/* Returns an incident as one alert for Alertmanager. Its labels are the same at both aggregators of a pair.
 */
json_t *kbn_alertmanager_incident(const kbn_engine *engine, const kbn_incident *incident,
                                  int64_t ends_wall_ms);
/* Returns a copy of such an alert that ends at that time. */
json_t *kbn_alertmanager_ended(const json_t *alert, int64_t ends_wall_ms);
/* Returns the webhook's message that gives a receiver `news` of the incident, with its alerts. */
json_t *kbn_webhook_incident(const kbn_engine *engine, const kbn_incident *incident, const kbn_notice *news);
