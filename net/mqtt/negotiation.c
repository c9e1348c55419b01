#include "mqtt/negotiation.h"

enum { MAX_CLOSES = 3 };

kbn_mqtt_negotiation kbn_mqtt_negotiation_begin(bool wants_bridge) {
    return (kbn_mqtt_negotiation){.version = KBN_MQTT_5, .wants_bridge = wants_bridge};
}

static void step_down(kbn_mqtt_negotiation *negotiation) {
    negotiation->as_bridge = negotiation->version == KBN_MQTT_5 && negotiation->wants_bridge;
    negotiation->version = KBN_MQTT_311;
    negotiation->closes = 0;
}

bool kbn_mqtt_negotiation_step(kbn_mqtt_negotiation *negotiation, kbn_mqtt_reply reply, bool was_closed) {
    if (negotiation->is_witness) {
        negotiation->is_witness = false;
        return reply == KBN_MQTT_REPLY_CONNACK;
    }
    if (negotiation->version == KBN_MQTT_311 && !negotiation->as_bridge)
        return false;
    if (reply == KBN_MQTT_REPLY_WRONG_VERSION) {
        step_down(negotiation);
        return true;
    }
    if (reply != KBN_MQTT_REPLY_NONE || !was_closed)
        return false;
    negotiation->is_witness = ++negotiation->closes == 1;
    if (negotiation->closes == MAX_CLOSES) {
        negotiation->is_guess |= negotiation->version == KBN_MQTT_5;
        step_down(negotiation);
    }
    return true;
}
