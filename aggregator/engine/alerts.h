/* alerts.h: the state machine of alerts.
 *
 *   (none) --selected--> pending --selected for the rule's "for"--> firing
 *   pending --not selected--> (none), without an event
 *   firing --not selected, and "clear" is met--> resolved, and then freed
 *
 * The engine's table owns each live alert under an id that derives from its rule and its target, and the
 * target's list links to it. Each step is journalled. Firing and resolving also emit an event, before the
 * steering changes, so an alert's event always precedes the reroutes that it causes. */
#pragma once

#include "engine/target.h"
#include "kbn/aggregator/engine.h"
#include "records.h"

/* This is what one run of a rule found for one target. */
typedef struct {
    bool selected;              /* The rule's "when" selects the target. */
    bool holds;                 /* The rule's "clear" is not met, so a firing alert stays. */
    const char *summary;        /* This is NULL for a native rule, whose summary is made when it is needed. */
    const char *latest_summary; /* The same with the newest values, which may be NULL. */
    const char *about;          /* See kbn_alert_facts. */
} kbn_rule_result;

/* Moves the alert of that rule and target one step, and creates it if need be. */
void kbn_alerts_update(kbn_engine *engine, kbn_rule *rule, kbn_target target, kbn_rule_result result,
                       kbn_instant now);
/* Fires the pending alerts whose time has come. */
void kbn_alerts_tick(kbn_engine *engine, kbn_instant now);

/* Ends the alert, whatever its rule says, and frees it. */
void kbn_alert_resolve(kbn_engine *engine, kbn_alert *alert, kbn_instant now);
/* Ends the alerts of a target that goes away. Their last events say why. */
void kbn_alerts_end_on(kbn_engine *engine, kbn_target target, kbn_alert_ending ending, kbn_instant now);
/* Tells whether a site that the mesh file no longer has was removed or renamed. */
kbn_alert_ending kbn_alert_ending_of_site(const kbn_mesh *mesh, const char *gone);
/* Hands each alert to the new rule of its rule's name, or resolves it if that rule could not raise it.
 * Call it after the rules were replaced, and before the old ones are freed. */
void kbn_alerts_rebind(kbn_engine *engine, kbn_instant now);
/* Brings back a stored alert, or resolves it if its rule or its target is gone. */
void kbn_alert_restore(kbn_engine *engine, const kbn_alert_record *record, kbn_instant now);
/* Frees all alerts without resolving them. */
void kbn_alerts_free(kbn_engine *engine);
