/* parts.h: what the connection needs beside libmosquitto. */
#pragma once

#include <mosquitto.h>
#include <mqtt_protocol.h>
#include <openssl/ssl.h>

#include "kbn/net/mqtt.h"

/* Sets the message's properties, which it keeps in `room`, and returns the subscription's number or 0. */
uint32_t kbn_properties_read(const mosquitto_property *list, kbn_buffer *room, kbn_message *message);
/* Either way the caller frees `*list`. */
bool kbn_properties_write(const kbn_message *message, mosquitto_property **list);

/* A context that accepts only a certificate for `host`, which must outlive it. NULL on failure. */
SSL_CTX *kbn_tls_context(const kbn_login *login, const char *host, kbn_error *err);

kbn_mqtt_target kbn_mqtt_target_copy(const kbn_mqtt_target *target,
                                     kbn_arena *arena); /* With only its MQTT URLs. */
bool kbn_mqtt_target_equal(const kbn_mqtt_target *a, const kbn_mqtt_target *b);
