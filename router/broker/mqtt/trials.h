/* trials.h: asks a broker of MQTT 3.1.1 for what its CONNACK cannot say.
 *
 * Such a broker's only way to refuse a PUBLISH is to hang up, but it does answer a SUBSCRIBE. So the trials
 * are subscriptions to topics on which nothing is ever published. */
#pragma once

#include "env.h"

/* nats-server has no subject for a topic with one of these. */
#define KBN_DOUBTFUL_CHARACTERS ". "
enum { KBN_MQTT_TRIALS = sizeof KBN_DOUBTFUL_CHARACTERS }; /* one for each, and the first for the QoS */

/* A zeroed one knows nothing. */
typedef struct {
    int packet_ids[KBN_MQTT_TRIALS]; /* Each is 0 once it is answered. */
    bool is_refused[KBN_MQTT_TRIALS];
    /* The results. */
    bool is_over;
    int max_qos;
    char refused_characters[KBN_MQTT_TRIALS];
} kbn_mqtt_trials;

void kbn_mqtt_trials_begin(kbn_mqtt_trials *trials, kbn_mqtt *mqtt, const char *site);
/* Returns whether the answer was for a trial. */
bool kbn_mqtt_trials_take_answer(kbn_mqtt_trials *trials, const kbn_mqtt_answer *answer);
