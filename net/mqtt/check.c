/* What a client may not send. A broker would hang up over it, often without saying why. */
#include <string.h>

#include "kbn/base/text.h"
#include "mqtt/wire.h"

bool kbn_mqtt_text_is_valid(const char *text, size_t size) {
    if (size > UINT16_MAX)
        return false;
    for (size_t length; size; text += length, size -= length) {
        uint32_t c = (uint8_t)*text;
        length = c < 0x80 ? 1 : kbn_utf8_next(text, size, &c);
        bool control = c < 0x20 || (c >= 0x7f && c < 0xa0);
        bool non_character = (c >= 0xfdd0 && c <= 0xfdef) || (c & 0xfffe) == 0xfffe;
        if (!length || control || non_character)
            return false;
    }
    return true;
}

static bool is_text(kbn_cursor value) {
    return kbn_mqtt_text_is_valid((const char *)value.at, kbn_cursor_left(value));
}

static bool has_wildcard(kbn_cursor topic) {
    size_t size = kbn_cursor_left(topic);
    return size && (memchr(topic.at, '+', size) || memchr(topic.at, '#', size));
}

static bool is_valid_property(uint32_t id, kbn_cursor *in) {
    kbn_cursor value = kbn_get_bytes(in);
    switch (id) {
    case PAYLOAD_FORMAT_INDICATOR:
        return kbn_cursor_left(value) == 1 && *value.at <= 1;
    case CONTENT_TYPE:
        return is_text(value);
    case RESPONSE_TOPIC:
        return is_text(value) && !has_wildcard(value);
    case CORRELATION_DATA:
        return kbn_cursor_left(value) <= UINT16_MAX;
    case USER_PROPERTY:
        return is_text(value) && is_text(kbn_get_bytes(in));
    default:
        return false;
    }
}

bool kbn_mqtt_message_check(const kbn_message *message, kbn_error *err) {
    kbn_cursor topic = kbn_cursor_over(message->topic, strlen(message->topic));
    if (!*message->topic || !is_text(topic) || has_wildcard(topic))
        return kbn_fail(err,
                        "a topic must be 1 to 65,535 bytes of UTF-8, without +, # or control characters");
    uint64_t seen = 0;
    for (kbn_cursor in = kbn_cursor_over(message->properties, message->properties_size);
         kbn_cursor_more(&in);) {
        uint32_t id = kbn_get_below(&in, UINT8_MAX);
        if (!is_valid_property(id, &in) || in.failed)
            return kbn_fail(err, "MQTT does not allow the value of its property %u", id);
        if (id != USER_PROPERTY && seen >> id & 1)
            return kbn_fail(err, "it has the property %u twice", id);
        seen |= UINT64_C(1) << id;
    }
    return true;
}
