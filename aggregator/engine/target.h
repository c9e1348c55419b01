/* target.h: what an alert or a drain is on: a link, a broker, or the whole network. */
#pragma once

#include "kbn/aggregator/alerts.h"
#include "kbn/aggregator/attributes.h"

/* For a link both fields are set, for a broker only the first, and for the whole network neither. */
typedef struct {
    kbn_broker *broker;
    kbn_link *link;
} kbn_target;

/* Looks up the target that `key` names. Returns false if there is no such broker or link. */
bool kbn_target_find(const kbn_network *network, const kbn_link_key *key, kbn_target *target);
/* Returns the target's key, which borrows its names from the network. */
kbn_link_key kbn_target_key(kbn_target target);

static inline kbn_target kbn_target_of(const kbn_alert *alert) {
    return (kbn_target){.broker = alert->broker, .link = alert->link};
}

/* Returns the target in the form from which rules read attributes. */
static inline kbn_subject kbn_target_subject(const kbn_network *network, kbn_target target) {
    return (kbn_subject){.network = network, .broker = target.broker, .link = target.link};
}

/* Returns the head of the list of the target's alerts. */
static inline kbn_alert **kbn_target_alerts(kbn_network *network, kbn_target target) {
    if (target.link)
        return &target.link->alerts;
    return target.broker ? &target.broker->alerts : &network->alerts;
}

/* Returns the first of the target's alerts that belongs to `rule`, or NULL. */
static inline kbn_alert *kbn_target_find_alert(kbn_network *network, kbn_target target,
                                               const kbn_rule *rule) {
    kbn_alert *alert = *kbn_target_alerts(network, target);
    while (alert && alert->rule != rule)
        alert = alert->next;
    return alert;
}
