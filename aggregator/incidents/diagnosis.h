/* diagnosis.h: finds a cause for each alert that needs one. It only reads, and has no clock of its own.
 *
 * The alerts on links come first, since only they tell where a fault lies. The others mostly follow from such
 * a fault: a site behind it falls silent, a router is cut off, a bridge goes down. */
#pragma once

#include "kbn/aggregator/incidents.h"

typedef struct {
    kbn_alert_facts facts;
    kbn_symptom symptom;
    const kbn_broker *broker; /* Either is NULL if the alert has none, or if it is gone. */
    const kbn_link *link;
    bool is_of_stock_rule;
    kbn_alert *alert; /* This is NULL for one that fired and resolved between two reviews. */
    /* The diagnosis sets these. It leaves only an echo without a cause. */
    bool has_cause;
    kbn_cause cause;
    kbn_incident *joins; /* The cause is that of this settled incident. Otherwise this is NULL. */
} kbn_alert_finding;
typedef KBN_ARRAY(kbn_alert_finding) kbn_alert_findings;

typedef struct {
    const kbn_mesh *mesh;
    const kbn_network *network;
    const kbn_table *alerts; /* Those that are pending, or are settled in an incident, count as evidence. */
    KBN_ARRAY(kbn_incident *) settled; /* These are the open incidents that keep their cause. */
    int64_t now_wall_ms;
    kbn_arena *names; /* Causes borrow from this, from the network and from the alerts. */
} kbn_diagnosis_input;

/* An alert that is among the findings must have `is_being_diagnosed` set. */
void kbn_diagnose(const kbn_diagnosis_input *input, kbn_alert_findings *findings);
