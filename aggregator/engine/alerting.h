/* alerting.h: the life of alerts, and the steering that follows from them. */
#pragma once

#include "engine/work.h"

/* What an alert is on: a link, a broker, or with neither the whole network. */
typedef struct {
    kbn_broker *broker;
    kbn_link *link;
} kbn_target;

/* What one run of a rule found for one target. */
typedef struct {
    bool selected;
    bool holds;          /* its "clear" is not met */
    const char *summary; /* NULL if the rule is native */
    const char *about;   /* see kbn_alert_facts */
} kbn_verdict;

/* False if there is no such broker or link. */
bool kbn_target_find(const kbn_engine *engine, const kbn_link_key *subject, kbn_target *target);
kbn_link_key kbn_target_key(kbn_target target);

/* Returns the target's alert of that rule, if it has one afterwards. */
kbn_alert *kbn_alerts_judge(kbn_engine *engine, kbn_rule *rule, kbn_target target, kbn_verdict verdict,
                            kbn_instant now);
/* These run the native rules. */
void kbn_alerts_run_on(kbn_engine *engine, kbn_target target, kbn_instant now);
void kbn_alerts_run_on_all_of(kbn_engine *engine, kbn_broker *broker, kbn_instant now);
void kbn_alerts_tick(kbn_engine *engine, kbn_instant now);

void kbn_alert_end(kbn_engine *engine, kbn_alert *alert, kbn_instant now);
void kbn_alerts_end_on(kbn_engine *engine, kbn_target target, kbn_instant now);
/* Whether the rule, which may be NULL, runs and can have alerts like this one. */
bool kbn_rule_can_hold(const kbn_engine *engine, const kbn_rule *rule, const kbn_alert_facts *alert);
/* Gives the alert a rule, whose severity and action it takes. */
void kbn_alert_bind(kbn_engine *engine, kbn_alert *alert, kbn_rule *rule);
/* Brings back a stored alert, or resolves it if its rule or target is gone. */
void kbn_alert_restore(kbn_engine *engine, const kbn_alert_record *record, kbn_instant now);
void kbn_alert_free(void *alert);

/* Adds up what alerts and drains do to the target. */
void kbn_target_steer(kbn_engine *engine, kbn_target target);
void kbn_engine_steer_all(kbn_engine *engine);
