/* wire.h: the numbers that the encoder and the decoder share. Sections are those of MQTT 5. */
#pragma once

#include "kbn/net/mqtt_codec.h"

/* Section 2.2.2.2 */
typedef enum {
    PAYLOAD_FORMAT_INDICATOR = 1,
    MESSAGE_EXPIRY_INTERVAL = 2,
    CONTENT_TYPE = 3,
    RESPONSE_TOPIC = 8,
    CORRELATION_DATA = 9,
    SUBSCRIPTION_IDENTIFIER = 11,
    SESSION_EXPIRY_INTERVAL = 17,
    ASSIGNED_CLIENT_IDENTIFIER = 18,
    SERVER_KEEP_ALIVE = 19,
    AUTHENTICATION_METHOD = 21,
    AUTHENTICATION_DATA = 22,
    REQUEST_PROBLEM_INFORMATION = 23,
    WILL_DELAY_INTERVAL = 24,
    REQUEST_RESPONSE_INFORMATION = 25,
    RESPONSE_INFORMATION = 26,
    SERVER_REFERENCE = 28,
    REASON_STRING = 31,
    RECEIVE_MAXIMUM = 33,
    TOPIC_ALIAS_MAXIMUM = 34,
    TOPIC_ALIAS = 35,
    MAXIMUM_QOS = 36,
    RETAIN_AVAILABLE = 37,
    USER_PROPERTY = KBN_USER_PROPERTY,
    MAXIMUM_PACKET_SIZE = 39,
    WILDCARD_SUBSCRIPTION_AVAILABLE = 40,
    SUBSCRIPTION_IDENTIFIER_AVAILABLE = 41,
    SHARED_SUBSCRIPTION_AVAILABLE = 42,
} property_id;

/* The flags of a CONNECT (3.1.2.3), a PUBLISH (3.3.1) and a subscription (3.8.3.1). */
enum {
    CLEAN_START = 2,
    WILL_FLAG = 4,
    WILL_QOS_SHIFT = 3,
    WILL_RETAIN = 32,
    PASSWORD_FLAG = 64,
    USER_NAME_FLAG = 128
};
enum { RETAIN = 1, QOS_SHIFT = 1, DUP = 8 };
enum { NO_LOCAL = 4, RETAIN_AS_PUBLISHED = 8, REPLAY_IF_NEW = 16, NO_REPLAY = 32 };

/* The flags in the fixed header of any packet but a PUBLISH (2.1.3). */
static inline unsigned reserved_flags(kbn_mqtt_packet_type type) {
    return type == KBN_MQTT_PUBREL || type == KBN_MQTT_SUBSCRIBE || type == KBN_MQTT_UNSUBSCRIBE ? 2 : 0;
}

/* The reason code for each return code of a CONNACK in MQTT 3.1.1. */
enum { RETURN_CODES = 6 };
extern const uint8_t kbn_mqtt_return_code_reasons[RETURN_CODES];
