#include "trials.h"

#include "kbn/router/broker/mqtt.h"

void kbn_mqtt_trials_begin(kbn_mqtt_trials *trials, kbn_mqtt *mqtt, const char *site) {
    *trials = (kbn_mqtt_trials){0};
    KBN_AUTO_FREE char *topic = kbn_router_own_topic(site, "trial");
    trials->packet_ids[0] = kbn_mqtt_subscribe(mqtt, (kbn_mqtt_subscription){.filter = topic, .qos = 2});
    for (size_t i = 1; i < KBN_MQTT_TRIALS; i++) {
        KBN_AUTO_FREE char *filter = kbn_format("%s%cx", topic, KBN_DOUBTFUL_CHARACTERS[i - 1]);
        trials->packet_ids[i] = kbn_mqtt_subscribe(mqtt, (kbn_mqtt_subscription){.filter = filter});
    }
}

static void conclude(kbn_mqtt_trials *trials) {
    trials->is_over = true;
    /* An ACL that refuses all of the router's own topics says nothing of characters. */
    for (size_t i = 1, count = 0; i < KBN_MQTT_TRIALS && !trials->is_refused[0]; i++)
        if (trials->is_refused[i])
            trials->refused_characters[count++] = KBN_DOUBTFUL_CHARACTERS[i - 1];
}

bool kbn_mqtt_trials_take_answer(kbn_mqtt_trials *trials, const kbn_mqtt_answer *answer) {
    bool is_trial = false, awaits_more = false;
    if (answer->packet_id == trials->packet_ids[0])
        trials->max_qos = answer->reason ? 1 : answer->granted_qos;
    for (size_t i = 0; i < KBN_MQTT_TRIALS; i++) {
        if (trials->packet_ids[i] == answer->packet_id) {
            trials->packet_ids[i] = 0;
            trials->is_refused[i] = answer->reason != NULL;
            is_trial = true;
        }
        awaits_more |= trials->packet_ids[i] != 0;
    }
    if (is_trial && !awaits_more)
        conclude(trials);
    return is_trial;
}
