/* refusals.h: remembers which messages a broker of MQTT 3.1.1 has hung up over.
 *
 * It takes several connections to find one such message, so a stream of them would hold up all others. For a
 * minute, a message counts as refused too if it has the same topic and is at least as large. */
#pragma once

#include "kbn/model/message.h"

enum { KBN_MQTT_MAX_REFUSALS = 256 };

typedef struct {
    uint64_t topic_hash;
    size_t payload_size;
} kbn_mqtt_shape;

/* A zeroed one is empty. The oldest refusal makes room for a new one. */
typedef struct {
    struct {
        kbn_mqtt_shape shape;
        int64_t until_ms;
    } items[KBN_MQTT_MAX_REFUSALS];
    size_t added;
} kbn_mqtt_refusals;

kbn_mqtt_shape kbn_mqtt_shape_of(const kbn_message *message);
void kbn_mqtt_refusals_add(kbn_mqtt_refusals *refusals, kbn_mqtt_shape shape, int64_t now_ms);
bool kbn_mqtt_refusals_have(const kbn_mqtt_refusals *refusals, kbn_mqtt_shape shape, int64_t now_ms);
