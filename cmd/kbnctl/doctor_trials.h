/* doctor_trials.h: finds out what a broker does, where its CONNACK does not say or cannot be trusted. */
#pragma once

#include "kbn/net/mqtt.h"

#define KBNCTL_TRIAL_TOPICS "kbn/doctor/"
enum { KBNCTL_SESSION_EXPIRY_S = 7 * 24 * 3600 }; /* This is what a router asks for. */

typedef enum { KBNCTL_UNTRIED, KBNCTL_YES, KBNCTL_NO } kbnctl_outcome;

typedef struct {
    bool connected;
    kbn_mqtt_connack connack;
    kbnctl_outcome evicts; /* Two clients with one login throw each other out. */
    kbnctl_outcome keeps_session, answers_subscribe;
    int granted_qos; /* It is -1 if no subscription was granted. */
    kbnctl_outcome honours_no_local, sends_identifiers, replays_to_wildcard, replays_by_name;
    char *obstacle; /* This says why the trials have ended early, or is NULL. The caller frees it. */
} kbnctl_abilities;

/* Makes up to four connections and sends four short messages, on topics of its own under
 * KBNCTL_TRIAL_TOPICS. It removes the session and the retained value that it has made. The first step that
 * is not answered within a few seconds ends the trials. */
kbnctl_abilities kbnctl_run_trials(const kbn_urls *urls, kbn_login login);
