#include <string.h>
#include <strings.h>

#include "kbn/base/hash.h"
#include "kbn/base/text.h"
#include "kbn/net/nats_properties.h"
#include "mqtt/wire.h"

#define ID_HEADER "Nats-Msg-Id"
#define ID_PREFIX "kbn-"
/* The server obeys headers that start like this. One purges a stream, and one keeps a message from MQTT
 * clients. */
#define SERVER_PREFIX "Nats-"
#define GATEWAY_PREFIX "Nmqtt-"
#define RENAMED_PREFIX "Original-"
enum { ID_DIGITS = 32, SEAL_DIGITS = 8, ID_LENGTH = sizeof ID_PREFIX - 1 + ID_DIGITS + SEAL_DIGITS };

static const struct {
    property_id id;
    const char *name;
} named[] = {{PAYLOAD_FORMAT_INDICATOR, "Mqtt-Payload-Format"},
             {CONTENT_TYPE, "Content-Type"},
             {RESPONSE_TOPIC, "Mqtt-Response-Topic"},
             {CORRELATION_DATA, "Mqtt-Correlation-Data"}};

static bool starts_with(kbn_cursor text, const char *prefix) {
    return kbn_cursor_left(text) >= strlen(prefix) &&
           strncasecmp((const char *)text.at, prefix, strlen(prefix)) == 0;
}

static bool is_named(kbn_cursor name, const char *text) {
    return kbn_cursor_left(name) == strlen(text) && starts_with(name, text);
}

static bool is_text(kbn_cursor text) {
    return kbn_mqtt_text_is_valid((const char *)text.at, kbn_cursor_left(text));
}

static void add_bytes(kbn_buffer *out, kbn_cursor bytes) {
    kbn_buffer_add(out, bytes.at, kbn_cursor_left(bytes));
}

static bool refuse(const char *kind, kbn_cursor name, const char *why, kbn_error *err) {
    KBN_AUTO_FREE char *shown = kbn_strndup((const char *)name.at, KBN_MIN(kbn_cursor_left(name), 60));
    kbn_text_make_plain(shown);
    return kbn_fail(err, "its %s \"%s\" %s", kind, shown, why);
}

/* ---- The mark of a delivery ---- */

static void write_hex(char *out, uint64_t number, size_t digits) {
    for (; digits; digits--, number >>= 4)
        out[digits - 1] = "0123456789abcdef"[number & 15];
}

static void write_seal(const char *id, const char *subject, char *seal) {
    write_hex(seal, kbn_hash_text(kbn_hash(0, id, ID_LENGTH - SEAL_DIGITS), subject), SEAL_DIGITS);
}

static void add_id(kbn_buffer *headers, const uint64_t id[2], const char *subject) {
    char text[ID_LENGTH] = ID_PREFIX, *digits = text + strlen(ID_PREFIX);
    write_hex(digits, id[0], ID_DIGITS / 2);
    write_hex(digits + ID_DIGITS / 2, id[1], ID_DIGITS / 2);
    write_seal(text, subject, digits + ID_DIGITS);
    kbn_buffer_add_text(headers, ID_HEADER ": ");
    kbn_buffer_add(headers, text, sizeof text);
    kbn_buffer_add_text(headers, "\r\n");
}

static bool is_routers_id(kbn_cursor value) {
    return kbn_cursor_left(value) == ID_LENGTH && starts_with(value, ID_PREFIX);
}

bool kbn_nats_is_delivery(const kbn_nats_message *message) {
    kbn_cursor id;
    if (!kbn_nats_header_find(message->headers, ID_HEADER, &id) || !is_routers_id(id))
        return false;
    char seal[SEAL_DIGITS];
    write_seal((const char *)id.at, message->subject, seal);
    return memcmp(seal, id.end - SEAL_DIGITS, SEAL_DIGITS) == 0;
}

/* ---- From properties to headers ---- */

kbn_nats_response kbn_nats_response_of(kbn_cursor properties) {
    kbn_nats_response response = {0};
    while (kbn_cursor_more(&properties)) {
        uint64_t id = kbn_get_uint(&properties);
        kbn_cursor value = kbn_get_bytes(&properties);
        if (id == RESPONSE_TOPIC && kbn_cursor_left(value))
            response.topic = value;
        else if (id == CORRELATION_DATA)
            response.correlation = value;
        else if (id == USER_PROPERTY)
            kbn_get_bytes(&properties);
    }
    return response;
}

static bool is_visible(uint8_t byte) {
    return byte > ' ' && byte < 0x7f;
}

static bool add_header(kbn_buffer *headers, kbn_cursor name, kbn_cursor value, kbn_error *err) {
    bool is_valid = kbn_cursor_left(name);
    for (const uint8_t *at = name.at; is_valid && at < name.end; at++)
        is_valid = is_visible(*at) && *at != ':';
    if (!is_valid)
        return refuse("property", name,
                      "cannot be a NATS header, whose name is ASCII without blanks or colons", err);
    if (!is_text(value))
        return refuse("property", name, "cannot be a NATS header, because its value is not one line of text",
                      err);
    if (starts_with(name, SERVER_PREFIX) || starts_with(name, GATEWAY_PREFIX))
        kbn_buffer_add_text(headers, RENAMED_PREFIX);
    add_bytes(headers, name);
    kbn_buffer_add_text(headers, ": ");
    add_bytes(headers, value);
    kbn_buffer_add_text(headers, "\r\n");
    return true;
}

static void add_percent_encoded(kbn_buffer *out, kbn_cursor bytes) {
    for (; bytes.at < bytes.end; bytes.at++) {
        if (is_visible(*bytes.at) && *bytes.at != '%')
            kbn_buffer_add_char(out, (char)*bytes.at);
        else
            kbn_buffer_printf(out, "%%%02X", *bytes.at);
    }
}

static bool add_named_header(kbn_buffer *headers, uint64_t id, kbn_cursor value, kbn_error *err) {
    for (size_t i = 0; i < KBN_COUNT(named); i++) {
        if (named[i].id != id)
            continue;
        if (id == CONTENT_TYPE || id == RESPONSE_TOPIC)
            return add_header(headers, kbn_cursor_over(named[i].name, strlen(named[i].name)), value, err);
        kbn_buffer_printf(headers, "%s: ", named[i].name);
        if (id == CORRELATION_DATA)
            add_percent_encoded(headers, value);
        else
            kbn_buffer_add_char(headers, kbn_cursor_left(value) && *value.at ? '1' : '0');
        kbn_buffer_add_text(headers, "\r\n");
    }
    return true;
}

bool kbn_nats_headers_of(kbn_cursor properties, const char *subject, const uint64_t id[2], bool has_reply,
                         kbn_buffer *headers, kbn_error *err) {
    kbn_buffer_add_text(headers, "NATS/1.0\r\n");
    /* It comes first, since nats-server 2.9 looks no further than the first place where its name stands. */
    add_id(headers, id, subject);
    while (kbn_cursor_more(&properties)) {
        uint64_t kind = kbn_get_uint(&properties);
        kbn_cursor first = kbn_get_bytes(&properties);
        if (kind == RESPONSE_TOPIC && has_reply)
            continue;
        if (kind == USER_PROPERTY ? !add_header(headers, first, kbn_get_bytes(&properties), err)
                                  : !add_named_header(headers, kind, first, err))
            return false;
    }
    kbn_buffer_add_text(headers, "\r\n");
    return !properties.failed || kbn_fail(err, "its properties are damaged");
}

/* ---- From headers to properties ---- */

static void put_property(kbn_buffer *properties, property_id id, kbn_cursor value) {
    kbn_put_uint(properties, id);
    kbn_put_bytes(properties, value.at, kbn_cursor_left(value));
}

/* Returns false if the property cannot have this value. */
static bool put_named_property(kbn_buffer *properties, property_id id, kbn_cursor value) {
    KBN_AUTO_BUFFER decoded = {0};
    add_bytes(&decoded, value);
    if (id == CORRELATION_DATA && decoded.size)
        kbn_buffer_truncate(&decoded, kbn_percent_decode(decoded.data, decoded.size));
    if (id == PAYLOAD_FORMAT_INDICATOR) {
        if (!is_named(value, "0") && !is_named(value, "1"))
            return false;
        decoded.data[0] = (char)(decoded.data[0] == '1');
    } else if (id == CORRELATION_DATA ? decoded.size > UINT16_MAX : !is_text(value)) {
        return false;
    }
    if (id == RESPONSE_TOPIC && (!decoded.size || strpbrk(kbn_buffer_text(&decoded), "+#")))
        return false;
    put_property(properties, id, kbn_cursor_of(&decoded));
    return true;
}

static property_id id_of(kbn_cursor name) {
    for (size_t i = 0; i < KBN_COUNT(named); i++)
        if (is_named(name, named[i].name))
            return named[i].id;
    return USER_PROPERTY;
}

bool kbn_nats_properties_of(kbn_cursor headers, kbn_nats_response response, kbn_buffer *properties,
                            kbn_error *err) {
    if (response.topic.at)
        put_property(properties, RESPONSE_TOPIC, response.topic);
    if (response.correlation.at)
        put_property(properties, CORRELATION_DATA, response.correlation);
    uint64_t seen = 0;
    kbn_nats_header header;
    kbn_cursor lines = kbn_nats_header_lines(headers);
    while (kbn_nats_header_next(&lines, &header)) {
        property_id id = id_of(header.name);
        if ((id == RESPONSE_TOPIC && response.topic.at) ||
            (id == CORRELATION_DATA && response.correlation.at) ||
            (is_named(header.name, ID_HEADER) && is_routers_id(header.value)))
            continue;
        if (id != USER_PROPERTY && !(seen >> id & 1) && put_named_property(properties, id, header.value)) {
            seen |= UINT64_C(1) << id;
            continue;
        }
        if (!is_text(header.name) || !is_text(header.value))
            return refuse(
                "NATS header", header.name,
                "cannot be a property, which is at most 65,535 bytes of UTF-8 without control characters",
                err);
        put_property(properties, USER_PROPERTY, header.name);
        kbn_put_bytes(properties, header.value.at, kbn_cursor_left(header.value));
    }
    return !lines.failed || kbn_fail(err, "its NATS headers are not lines of the form NAME: VALUE");
}
