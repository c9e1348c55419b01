/* A length comes before what it counts. So each part is first put to a writer that only counts, and nothing
 * has to be moved afterwards. */
#include <assert.h>
#include <string.h>

#include "mqtt/wire.h"

typedef struct {
    int version;
    uint8_t *bytes; /* With NULL, it only counts. */
    size_t size;
} writer;

enum { BRIDGE_BIT = 0x80 };

typedef void part(writer *out, const kbn_mqtt_packet *packet);

/* ---- Data types (section 1.5) ---- */

static void put_raw(writer *out, const void *bytes, size_t size) {
    if (out->bytes && size)
        memcpy(out->bytes + out->size, bytes, size);
    out->size += size;
}

static void put_integer(writer *out, size_t value, size_t width) {
    for (size_t i = 0; out->bytes && i < width; i++)
        out->bytes[out->size + i] = (uint8_t)(value >> 8 * (width - 1 - i));
    out->size += width;
}

static void put_byte(writer *out, size_t value) {
    put_integer(out, value, 1);
}

static void put_varint(writer *out, size_t value) {
    for (; value >= 0x80; value >>= 7)
        put_byte(out, value | 0x80);
    put_byte(out, value);
}

static void put_binary(writer *out, kbn_cursor value) {
    assert(kbn_cursor_left(value) <= UINT16_MAX);
    put_integer(out, kbn_cursor_left(value), 2);
    put_raw(out, value.at, kbn_cursor_left(value));
}

static void put_text(writer *out, const char *text) {
    put_binary(out, kbn_cursor_over(text, strlen(text)));
}

static size_t size_of(int version, part *put, const kbn_mqtt_packet *packet) {
    writer counter = {.version = version};
    put(&counter, packet);
    return counter.size;
}

/* ---- Properties ---- */

static void put_properties(writer *out, part *put, const kbn_mqtt_packet *packet) {
    if (out->version != KBN_MQTT_5)
        return;
    put_varint(out, size_of(out->version, put, packet));
    put(out, packet);
}

static void put_integer_property(writer *out, property_id id, size_t value, size_t width) {
    put_byte(out, id);
    put_integer(out, value, width);
}

static void put_text_property(writer *out, property_id id, const char *text) {
    if (!text)
        return;
    put_byte(out, id);
    put_text(out, text);
}

static void put_identifier(writer *out, uint32_t identifier) {
    assert(identifier < 1U << 28);
    if (!identifier)
        return;
    put_byte(out, SUBSCRIPTION_IDENTIFIER);
    put_varint(out, identifier);
}

static void reason_properties(writer *out, const kbn_mqtt_packet *packet) {
    put_text_property(out, REASON_STRING, packet->reason_string);
    if (packet->type == KBN_MQTT_CONNACK || packet->type == KBN_MQTT_DISCONNECT)
        put_text_property(out, SERVER_REFERENCE, packet->server_reference);
}

static void connect_properties(writer *out, const kbn_mqtt_packet *packet) {
    if (packet->connect.session_expiry_s)
        put_integer_property(out, SESSION_EXPIRY_INTERVAL, packet->connect.session_expiry_s, 4);
    if (packet->connect.receive_maximum)
        put_integer_property(out, RECEIVE_MAXIMUM, packet->connect.receive_maximum, 2);
    if (packet->connect.max_packet_bytes)
        put_integer_property(out, MAXIMUM_PACKET_SIZE, packet->connect.max_packet_bytes, 4);
}

static void connack_properties(writer *out, const kbn_mqtt_packet *packet) {
    const kbn_mqtt_connack *connack = &packet->connack;
    reason_properties(out, packet);
    if (packet->reason)
        return;
    if (packet->has_session_expiry)
        put_integer_property(out, SESSION_EXPIRY_INTERVAL, connack->session_expiry_s, 4);
    put_text_property(out, ASSIGNED_CLIENT_IDENTIFIER, packet->assigned_client_id);
    if (packet->has_keep_alive)
        put_integer_property(out, SERVER_KEEP_ALIVE, (size_t)connack->keep_alive_s, 2);
    if (connack->receive_maximum && connack->receive_maximum < UINT16_MAX)
        put_integer_property(out, RECEIVE_MAXIMUM, connack->receive_maximum, 2);
    if (connack->max_qos < 2)
        put_integer_property(out, MAXIMUM_QOS, (size_t)connack->max_qos, 1);
    if (!connack->retain_available)
        put_integer_property(out, RETAIN_AVAILABLE, 0, 1);
    if (connack->max_packet_bytes && connack->max_packet_bytes < KBN_MQTT_MAX_PACKET_BYTES)
        put_integer_property(out, MAXIMUM_PACKET_SIZE, connack->max_packet_bytes, 4);
    if (!connack->wildcards_available)
        put_integer_property(out, WILDCARD_SUBSCRIPTION_AVAILABLE, 0, 1);
    if (!connack->identifiers_available)
        put_integer_property(out, SUBSCRIPTION_IDENTIFIER_AVAILABLE, 0, 1);
    if (!connack->shared_available)
        put_integer_property(out, SHARED_SUBSCRIPTION_AVAILABLE, 0, 1);
}

static void message_properties(writer *out, const kbn_mqtt_packet *packet) {
    const kbn_message *message = &packet->message;
    for (kbn_cursor in = kbn_cursor_over(message->properties, message->properties_size);
         kbn_cursor_more(&in);) {
        uint32_t id = kbn_get_below(&in, UINT8_MAX);
        kbn_cursor value = kbn_get_bytes(&in);
        put_byte(out, id);
        if (id == PAYLOAD_FORMAT_INDICATOR)
            put_raw(out, value.at, kbn_cursor_left(value));
        else
            put_binary(out, value);
        if (id == USER_PROPERTY)
            put_binary(out, kbn_get_bytes(&in));
    }
    if (message->expires)
        put_integer_property(out, MESSAGE_EXPIRY_INTERVAL, message->expiry_s, 4);
}

static void publish_properties(writer *out, const kbn_mqtt_packet *packet) {
    message_properties(out, packet);
    if (packet->topic_alias)
        put_integer_property(out, TOPIC_ALIAS, (size_t)packet->topic_alias, 2);
    for (size_t i = 0; i < packet->identifier_count; i++)
        put_identifier(out, packet->identifiers[i]);
}

static void subscribe_properties(writer *out, const kbn_mqtt_packet *packet) {
    if (packet->type == KBN_MQTT_SUBSCRIBE)
        put_identifier(out, packet->subscriptions[0].identifier);
}

/* ---- Packets (section 3) ---- */

static unsigned connect_flags(const kbn_mqtt_packet *packet) {
    unsigned flags = packet->connect.clean_start ? CLEAN_START : 0;
    if (packet->connect.has_will)
        flags |= WILL_FLAG | (unsigned)packet->message.qos << WILL_QOS_SHIFT |
                 (packet->message.retain ? WILL_RETAIN : 0);
    if (packet->connect.username)
        flags |= USER_NAME_FLAG;
    /* MQTT 3.1.1 has no password without a user name. */
    if (packet->connect.password && (packet->connect.username || packet->connect.version == KBN_MQTT_5))
        flags |= PASSWORD_FLAG;
    return flags;
}

static void put_connect(writer *out, const kbn_mqtt_packet *packet) {
    unsigned flags = connect_flags(packet);
    out->version = packet->connect.version;
    put_text(out, "MQTT");
    put_byte(out, (size_t)out->version | (packet->connect.as_bridge ? BRIDGE_BIT : 0U));
    put_byte(out, flags);
    put_integer(out, (size_t)packet->connect.keep_alive_s, 2);
    put_properties(out, connect_properties, packet);
    put_text(out, packet->connect.client_id);
    if (packet->connect.has_will) {
        put_properties(out, message_properties, packet);
        put_text(out, packet->message.topic);
        put_binary(out, kbn_cursor_over(packet->message.payload, packet->message.payload_size));
    }
    if (packet->connect.username)
        put_text(out, packet->connect.username);
    if (packet->connect.password && flags & PASSWORD_FLAG)
        put_text(out, packet->connect.password);
}

static size_t return_code_of(int reason) {
    size_t code = 0;
    while (code < RETURN_CODES - 1 && kbn_mqtt_return_code_reasons[code] != reason)
        code++;
    return code;
}

static void put_connack(writer *out, const kbn_mqtt_packet *packet) {
    put_byte(out, packet->connack.session_present);
    put_byte(out, out->version == KBN_MQTT_5 ? (size_t)packet->reason : return_code_of(packet->reason));
    put_properties(out, connack_properties, packet);
}

static void put_publish(writer *out, const kbn_mqtt_packet *packet) {
    put_text(out, packet->message.topic);
    if (packet->message.qos)
        put_integer(out, (size_t)packet->packet_id, 2);
    put_properties(out, publish_properties, packet);
    put_raw(out, packet->message.payload, packet->message.payload_size);
}

/* A success, and properties that are empty, are left out. An AUTH has both or neither. */
static void put_reason(writer *out, const kbn_mqtt_packet *packet) {
    bool has_properties = size_of(out->version, reason_properties, packet) > 0;
    if (out->version != KBN_MQTT_5 || !(packet->reason || has_properties))
        return;
    put_byte(out, (size_t)packet->reason);
    if (has_properties || packet->type == KBN_MQTT_AUTH)
        put_properties(out, reason_properties, packet);
}

static unsigned options_of(int version, const kbn_mqtt_subscription *subscription) {
    unsigned options = (unsigned)subscription->qos;
    if (version != KBN_MQTT_5)
        return options;
    if (subscription->no_local)
        options |= NO_LOCAL;
    if (subscription->retain_as_published)
        options |= RETAIN_AS_PUBLISHED;
    if (subscription->no_replay)
        options |= NO_REPLAY;
    else if (subscription->replay_if_new)
        options |= REPLAY_IF_NEW;
    return options;
}

static void put_filters(writer *out, const kbn_mqtt_packet *packet) {
    assert(packet->subscription_count > 0);
    put_integer(out, (size_t)packet->packet_id, 2);
    put_properties(out, subscribe_properties, packet);
    for (size_t i = 0; i < packet->subscription_count; i++) {
        put_text(out, packet->subscriptions[i].filter);
        if (packet->type == KBN_MQTT_SUBSCRIBE)
            put_byte(out, options_of(out->version, &packet->subscriptions[i]));
    }
}

static void put_reasons(writer *out, const kbn_mqtt_packet *packet) {
    put_integer(out, (size_t)packet->packet_id, 2);
    put_properties(out, reason_properties, packet);
    if (out->version == KBN_MQTT_5)
        put_raw(out, packet->reasons, packet->reason_count);
    else if (packet->type == KBN_MQTT_SUBACK)
        for (size_t i = 0; i < packet->reason_count; i++)
            put_byte(out, KBN_MIN(packet->reasons[i], (size_t)KBN_MQTT_RC_UNSPECIFIED_ERROR));
}

static void put_body(writer *out, const kbn_mqtt_packet *packet) {
    switch (packet->type) {
    case KBN_MQTT_CONNECT:
        put_connect(out, packet);
        break;
    case KBN_MQTT_CONNACK:
        put_connack(out, packet);
        break;
    case KBN_MQTT_PUBLISH:
        put_publish(out, packet);
        break;
    case KBN_MQTT_PUBACK:
    case KBN_MQTT_PUBREC:
    case KBN_MQTT_PUBREL:
    case KBN_MQTT_PUBCOMP:
        put_integer(out, (size_t)packet->packet_id, 2);
        put_reason(out, packet);
        break;
    case KBN_MQTT_SUBSCRIBE:
    case KBN_MQTT_UNSUBSCRIBE:
        put_filters(out, packet);
        break;
    case KBN_MQTT_SUBACK:
    case KBN_MQTT_UNSUBACK:
        put_reasons(out, packet);
        break;
    case KBN_MQTT_DISCONNECT:
    case KBN_MQTT_AUTH:
        put_reason(out, packet);
        break;
    case KBN_MQTT_PINGREQ:
    case KBN_MQTT_PINGRESP:
        break;
    }
}

static void put_fixed_header(writer *out, const kbn_mqtt_packet *packet, size_t remaining_length) {
    unsigned flags = reserved_flags(packet->type);
    if (packet->type == KBN_MQTT_PUBLISH)
        flags = (unsigned)packet->message.qos << QOS_SHIFT | (packet->message.retain ? RETAIN : 0) |
                (packet->dup ? DUP : 0);
    put_byte(out, (unsigned)packet->type << 4 | flags);
    put_varint(out, remaining_length);
}

size_t kbn_mqtt_encoded_size(int version, const kbn_mqtt_packet *packet) {
    writer counter = {.size = size_of(version, put_body, packet)};
    put_fixed_header(&counter, packet, counter.size);
    return counter.size;
}

void kbn_mqtt_encode(int version, const kbn_mqtt_packet *packet, kbn_buffer *out) {
    size_t remaining_length = size_of(version, put_body, packet);
    size_t most = 5 + remaining_length;
    assert(most <= KBN_MQTT_MAX_PACKET_BYTES);
    writer room = {.version = version, .bytes = (uint8_t *)kbn_buffer_reserve(out, most)};
    put_fixed_header(&room, packet, remaining_length);
    put_body(&room, packet);
    kbn_buffer_commit(out, room.size);
}
