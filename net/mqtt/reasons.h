/* reasons.h: what a broker's reason codes mean for its client. */
#pragma once

#include "kbn/net/mqtt_client.h"

kbn_mqtt_verdict kbn_mqtt_verdict_of(int reason);
/* Puts a reason code into plain words, with whatever the packet adds to it. `packet` may be NULL. */
void kbn_mqtt_explain(int reason, const kbn_mqtt_packet *packet, kbn_error *words);

/* Each fills `err` for a packet that ends the connection, and returns false. */
bool kbn_mqtt_fail_connack(const kbn_mqtt_packet *connack, kbn_error *err);
bool kbn_mqtt_fail_disconnect(const kbn_mqtt_packet *disconnect, kbn_error *err);
