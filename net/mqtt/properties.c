/* Between libmosquitto's lists of properties and kbn_message. A received list cannot be published again as it
 * is: the library would keep only its first property. */
#include <string.h>

#include "kbn/base/text.h"
#include "mqtt/parts.h"

static void put_text(kbn_buffer *out, char *text) {
    kbn_put_bytes(out, text, text ? strlen(text) : 0);
    free(text);
}

static void put_property(const mosquitto_property *property, int id, kbn_buffer *out) {
    char *name = NULL, *value = NULL;
    KBN_AUTO_FREE void *bytes = NULL;
    uint16_t size = 0;
    uint8_t byte = 0;
    kbn_put_uint(out, (uint64_t)id);
    if (id == MQTT_PROP_PAYLOAD_FORMAT_INDICATOR) {
        mosquitto_property_read_byte(property, id, &byte, false);
        kbn_put_bytes(out, &byte, 1);
    } else if (id == MQTT_PROP_CORRELATION_DATA) {
        mosquitto_property_read_binary(property, id, &bytes, &size, false);
        kbn_put_bytes(out, bytes, size);
    } else if (id == MQTT_PROP_USER_PROPERTY) {
        mosquitto_property_read_string_pair(property, id, &name, &value, false);
        put_text(out, name);
        put_text(out, value);
    } else {
        mosquitto_property_read_string(property, id, &value, false);
        put_text(out, value);
    }
}

uint32_t kbn_properties_read(const mosquitto_property *list, kbn_buffer *room, kbn_message *message) {
    uint32_t subscription = 0;
    kbn_buffer_truncate(room, 0);
    for (; list; list = mosquitto_property_next(list)) {
        int id = mosquitto_property_identifier(list);
        if (id == MQTT_PROP_MESSAGE_EXPIRY_INTERVAL)
            message->expires = mosquitto_property_read_int32(list, id, &message->expiry_s, false);
        else if (id == MQTT_PROP_SUBSCRIPTION_IDENTIFIER)
            mosquitto_property_read_varint(list, id, &subscription, false);
        else if (id != MQTT_PROP_TOPIC_ALIAS)
            put_property(list, id, room);
    }
    message->properties = room->data;
    message->properties_size = room->size;
    return subscription;
}

static char *copy_text(kbn_cursor text) {
    return kbn_strndup((const char *)text.at, (size_t)(text.end - text.at));
}

static int add_property(kbn_cursor *in, int qos, mosquitto_property **list) {
    int id = (int)kbn_get_below(in, UINT8_MAX);
    kbn_cursor value = kbn_get_bytes(in);
    size_t size = (size_t)(value.end - value.at);
    if (size > UINT16_MAX)
        return MOSQ_ERR_INVAL;
    if (id == MQTT_PROP_PAYLOAD_FORMAT_INDICATOR)
        return size == 1 ? mosquitto_property_add_byte(list, id, *value.at) : MOSQ_ERR_INVAL;
    if (id == MQTT_PROP_CORRELATION_DATA)
        return mosquitto_property_add_binary(list, id, value.at, (uint16_t)size);
    /* The library crashes on copying an empty string, which it does above QoS 0. */
    if (id != MQTT_PROP_USER_PROPERTY && qos && (!size || !*value.at))
        return MOSQ_ERR_SUCCESS;
    KBN_AUTO_FREE char *text = copy_text(value);
    if (id != MQTT_PROP_USER_PROPERTY)
        return mosquitto_property_add_string(list, id, text);
    KBN_AUTO_FREE char *second = copy_text(kbn_get_bytes(in));
    return mosquitto_property_add_string_pair(list, id, text, second);
}

bool kbn_properties_write(const kbn_message *message, mosquitto_property **list) {
    kbn_cursor in = kbn_cursor_over(message->properties, message->properties_size);
    while (kbn_cursor_more(&in))
        if (add_property(&in, message->qos, list) != MOSQ_ERR_SUCCESS || in.failed)
            return false;
    return !message->expires || mosquitto_property_add_int32(list, MQTT_PROP_MESSAGE_EXPIRY_INTERVAL,
                                                             message->expiry_s) == MOSQ_ERR_SUCCESS;
}
