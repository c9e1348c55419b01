/* message.h: an MQTT 5 application message. It borrows all that it points to. */
#pragma once

#include "kbn/base/binary.h"

enum { KBN_MAX_MESSAGE_BYTES = 16 << 20 };
enum { KBN_USER_PROPERTY = 38 }; /* MQTT 5, section 2.2.2.2 */

typedef struct {
    const char *topic;
    const void *payload;
    size_t payload_size;
    /* These are the properties that are forwarded with the message, except the expiry. Each is its MQTT
     * identifier as a varint, and then its value as by kbn_put_bytes(). A user property has two values. */
    const void *properties;
    size_t properties_size;
    int qos;
    bool retain;
    bool expires;
    uint32_t expiry_s;
} kbn_message;
