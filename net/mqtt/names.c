/* The specification's names and defaults. */
#include <assert.h>

#include "mqtt/wire.h"

const uint8_t kbn_mqtt_return_code_reasons[RETURN_CODES] = {
    KBN_MQTT_RC_SUCCESS,
    KBN_MQTT_RC_UNSUPPORTED_PROTOCOL_VERSION,
    KBN_MQTT_RC_CLIENT_IDENTIFIER_NOT_VALID,
    KBN_MQTT_RC_SERVER_UNAVAILABLE,
    KBN_MQTT_RC_BAD_USER_NAME_OR_PASSWORD,
    KBN_MQTT_RC_NOT_AUTHORIZED,
};

const char *kbn_mqtt_packet_name(kbn_mqtt_packet_type type) {
    static const char *const names[] = {"reserved packet", "CONNECT",  "CONNACK",     "PUBLISH",
                                        "PUBACK",          "PUBREC",   "PUBREL",      "PUBCOMP",
                                        "SUBSCRIBE",       "SUBACK",   "UNSUBSCRIBE", "UNSUBACK",
                                        "PINGREQ",         "PINGRESP", "DISCONNECT",  "AUTH"};
    assert((size_t)type < KBN_COUNT(names));
    return names[type];
}

const char *kbn_mqtt_reason_name(int reason) {
    static const char *const names[] = {
        [0x00] = "Success",
        [0x80] = "Unspecified error",
        [0x81] = "Malformed Packet",
        [0x82] = "Protocol Error",
        [0x83] = "Implementation specific error",
        [0x84] = "Unsupported Protocol Version",
        [0x85] = "Client Identifier not valid",
        [0x86] = "Bad User Name or Password",
        [0x87] = "Not authorized",
        [0x88] = "Server unavailable",
        [0x89] = "Server busy",
        [0x8a] = "Banned",
        [0x8b] = "Server shutting down",
        [0x8c] = "Bad authentication method",
        [0x8d] = "Keep Alive timeout",
        [0x8e] = "Session taken over",
        [0x8f] = "Topic Filter invalid",
        [0x90] = "Topic Name invalid",
        [0x91] = "Packet Identifier in use",
        [0x92] = "Packet Identifier not found",
        [0x93] = "Receive Maximum exceeded",
        [0x94] = "Topic Alias invalid",
        [0x95] = "Packet too large",
        [0x96] = "Message rate too high",
        [0x97] = "Quota exceeded",
        [0x98] = "Administrative action",
        [0x99] = "Payload format invalid",
        [0x9a] = "Retain not supported",
        [0x9b] = "QoS not supported",
        [0x9c] = "Use another server",
        [0x9d] = "Server moved",
        [0x9e] = "Shared Subscriptions not supported",
        [0x9f] = "Connection rate exceeded",
        [0xa0] = "Maximum connect time",
        [0xa1] = "Subscription Identifiers not supported",
        [0xa2] = "Wildcard Subscriptions not supported",
    };
    return (size_t)reason < KBN_COUNT(names) && names[reason] ? names[reason] : "Unknown reason";
}

kbn_mqtt_connack kbn_mqtt_connack_defaults(int version) {
    return (kbn_mqtt_connack){.version = version,
                              .receive_maximum = UINT16_MAX,
                              .max_packet_bytes = KBN_MQTT_MAX_PACKET_BYTES,
                              .max_qos = 2,
                              .retain_available = true,
                              .wildcards_available = true,
                              .identifiers_available = version == KBN_MQTT_5,
                              .shared_available = true};
}
