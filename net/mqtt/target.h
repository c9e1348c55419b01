/* target.h: copies and compares where a client connects to. */
#pragma once

#include "kbn/net/mqtt.h"

/* The copy has only the MQTT URLs. */
kbn_mqtt_target kbn_mqtt_target_copy(const kbn_mqtt_target *target, kbn_arena *arena);
bool kbn_mqtt_target_equal(const kbn_mqtt_target *a, const kbn_mqtt_target *b);
