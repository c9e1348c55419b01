/* It is strict about a packet's form. It is lenient about what a message says, such as a wildcard in a
 * response topic: a broker that has let that in would send it again after each reconnection. */
#include <assert.h>
#include <string.h>

#include "kbn/base/text.h"
#include "mqtt/wire.h"

enum { MAX_IDLE_BYTES = 256 << 10 }; /* of each of the decoder's buffers */

/* After the first flaw it yields zeros, so one check at the end is enough. */
typedef struct {
    kbn_mqtt_decoder *decoder;
    kbn_mqtt_packet *packet;
    kbn_cursor in;
    const char *flaw;
} reader;

static void require(reader *self, bool condition, const char *flaw) {
    if (condition || self->flaw)
        return;
    self->flaw = flaw;
}

static bool has_more(const reader *self) {
    return !self->flaw && self->in.at < self->in.end;
}

static bool is_v5(const reader *self) {
    return self->decoder->version == KBN_MQTT_5;
}

/* ---- Data types (section 1.5) ---- */

static kbn_cursor get_raw(reader *self, size_t size) {
    require(self, size <= kbn_cursor_left(self->in), "it ends too soon");
    kbn_cursor bytes = {.at = self->in.at, .end = self->in.at + (self->flaw ? 0 : size)};
    self->in.at = bytes.end;
    return bytes;
}

static uint32_t get_integer(reader *self, size_t width) {
    uint32_t value = 0;
    for (kbn_cursor bytes = get_raw(self, width); bytes.at < bytes.end; bytes.at++)
        value = value << 8 | *bytes.at;
    return value;
}

static uint32_t get_varint(reader *self) {
    uint32_t value = 0, byte = 0x80;
    for (unsigned shift = 0; byte & 0x80 && shift < 28; shift += 7) {
        byte = get_integer(self, 1);
        value |= (byte & 0x7f) << shift;
    }
    require(self, byte < 0x80, "a length has more than four bytes");
    return value;
}

static kbn_cursor get_binary(reader *self) {
    return get_raw(self, get_integer(self, 2));
}

static kbn_cursor get_utf8(reader *self) {
    kbn_cursor text = get_binary(self);
    size_t size = kbn_cursor_left(text);
    require(self, kbn_utf8_valid((const char *)text.at, size) && !memchr(text.at, 0, size),
            "a text is not UTF-8, or holds a NUL");
    return text;
}

/* Returns a copy that ends in a NUL. The room was reserved beforehand, so earlier copies do not move. */
static const char *keep(reader *self, kbn_cursor text) {
    kbn_buffer *texts = &self->decoder->texts;
    if (!kbn_cursor_left(text))
        return "";
    assert(texts->size + kbn_cursor_left(text) + 1 < texts->capacity);
    const char *copy = texts->data + texts->size;
    kbn_buffer_add(texts, text.at, kbn_cursor_left(text));
    kbn_buffer_add_char(texts, '\0');
    return copy;
}

static void get_packet_id(reader *self) {
    self->packet->packet_id = (int)get_integer(self, 2);
    require(self, self->packet->packet_id, "its packet identifier is 0");
}

/* ---- Properties (section 2.2.2) ---- */

#define IN(type) (1U << KBN_MQTT_##type)
enum {
    IN_WILL = 1, /* No packet has the type 0. */
    IN_MESSAGE = IN(PUBLISH) | IN_WILL,
    IN_HANDSHAKE = IN(CONNECT) | IN(CONNACK),
    IN_ANSWER = IN(CONNACK) | IN(PUBACK) | IN(PUBREC) | IN(PUBREL) | IN(PUBCOMP) | IN(SUBACK) | IN(UNSUBACK) |
                IN(DISCONNECT) | IN(AUTH),
};

typedef enum { BYTE, FLAG, TWO_BYTES, FOUR_BYTES, VARINT, BINARY, TEXT, TEXT_PAIR } property_type;

static const struct {
    property_type type;
    unsigned places;
    bool not_zero;
} property_rules[] = {
    [PAYLOAD_FORMAT_INDICATOR] = {.type = BYTE, .places = IN_MESSAGE},
    [MESSAGE_EXPIRY_INTERVAL] = {.type = FOUR_BYTES, .places = IN_MESSAGE},
    [CONTENT_TYPE] = {.type = TEXT, .places = IN_MESSAGE},
    [RESPONSE_TOPIC] = {.type = TEXT, .places = IN_MESSAGE},
    [CORRELATION_DATA] = {.type = BINARY, .places = IN_MESSAGE},
    [SUBSCRIPTION_IDENTIFIER] = {.type = VARINT, .places = IN(PUBLISH) | IN(SUBSCRIBE), .not_zero = true},
    [SESSION_EXPIRY_INTERVAL] = {.type = FOUR_BYTES, .places = IN_HANDSHAKE | IN(DISCONNECT)},
    [ASSIGNED_CLIENT_IDENTIFIER] = {.type = TEXT, .places = IN(CONNACK)},
    [SERVER_KEEP_ALIVE] = {.type = TWO_BYTES, .places = IN(CONNACK)},
    [AUTHENTICATION_METHOD] = {.type = TEXT, .places = IN_HANDSHAKE | IN(AUTH)},
    [AUTHENTICATION_DATA] = {.type = BINARY, .places = IN_HANDSHAKE | IN(AUTH)},
    [REQUEST_PROBLEM_INFORMATION] = {.type = FLAG, .places = IN(CONNECT)},
    [WILL_DELAY_INTERVAL] = {.type = FOUR_BYTES, .places = IN_WILL},
    [REQUEST_RESPONSE_INFORMATION] = {.type = FLAG, .places = IN(CONNECT)},
    [RESPONSE_INFORMATION] = {.type = TEXT, .places = IN(CONNACK)},
    [SERVER_REFERENCE] = {.type = TEXT, .places = IN(CONNACK) | IN(DISCONNECT)},
    [REASON_STRING] = {.type = TEXT, .places = IN_ANSWER},
    [RECEIVE_MAXIMUM] = {.type = TWO_BYTES, .places = IN_HANDSHAKE, .not_zero = true},
    [TOPIC_ALIAS_MAXIMUM] = {.type = TWO_BYTES, .places = IN_HANDSHAKE},
    [TOPIC_ALIAS] = {.type = TWO_BYTES, .places = IN(PUBLISH), .not_zero = true},
    [MAXIMUM_QOS] = {.type = BYTE,
                     .places = IN(CONNACK)}, /* Some brokers say 2, which they should leave out. */
    [RETAIN_AVAILABLE] = {.type = FLAG, .places = IN(CONNACK)},
    [USER_PROPERTY] = {.type = TEXT_PAIR, .places = ~0U},
    [MAXIMUM_PACKET_SIZE] = {.type = FOUR_BYTES, .places = IN_HANDSHAKE, .not_zero = true},
    [WILDCARD_SUBSCRIPTION_AVAILABLE] = {.type = FLAG, .places = IN(CONNACK)},
    [SUBSCRIPTION_IDENTIFIER_AVAILABLE] = {.type = FLAG, .places = IN(CONNACK)},
    [SHARED_SUBSCRIPTION_AVAILABLE] = {.type = FLAG, .places = IN(CONNACK)},
};

typedef struct {
    uint32_t id, number;
    kbn_cursor bytes, second;
} property;

static property get_property_value(reader *self, uint32_t id) {
    property value = {.id = id};
    property_type type = property_rules[id].type;
    switch (type) {
    case BYTE:
    case FLAG:
        value.number = get_integer(self, 1);
        break;
    case TWO_BYTES:
        value.number = get_integer(self, 2);
        break;
    case FOUR_BYTES:
        value.number = get_integer(self, 4);
        break;
    case VARINT:
        value.number = get_varint(self);
        break;
    case BINARY:
        value.bytes = get_binary(self);
        break;
    case TEXT:
        value.bytes = get_utf8(self);
        break;
    case TEXT_PAIR:
        value.bytes = get_utf8(self);
        value.second = get_utf8(self);
        break;
    }
    require(self, (value.number || !property_rules[id].not_zero) && (type != FLAG || value.number <= 1),
            "a property's value is out of range");
    return value;
}

static void take_message_property(reader *self, const property *value) {
    kbn_mqtt_packet *packet = self->packet;
    kbn_buffer *forwarded = &self->decoder->properties;
    if (value->id == MESSAGE_EXPIRY_INTERVAL) {
        packet->message.expires = true;
        packet->message.expiry_s = value->number;
    } else if (value->id == TOPIC_ALIAS) {
        packet->topic_alias = (int)value->number;
    } else if (value->id != WILL_DELAY_INTERVAL) {
        kbn_put_uint(forwarded, value->id);
        if (value->id == PAYLOAD_FORMAT_INDICATOR)
            kbn_put_bytes(forwarded, &(uint8_t){(uint8_t)value->number}, 1);
        else
            kbn_put_bytes(forwarded, value->bytes.at, kbn_cursor_left(value->bytes));
        if (value->id == USER_PROPERTY)
            kbn_put_bytes(forwarded, value->second.at, kbn_cursor_left(value->second));
        packet->message.properties = forwarded->data;
        packet->message.properties_size = forwarded->size;
    }
}

static void take_connect_property(kbn_mqtt_packet *packet, const property *value) {
    if (value->id == SESSION_EXPIRY_INTERVAL)
        packet->connect.session_expiry_s = value->number;
    else if (value->id == RECEIVE_MAXIMUM)
        packet->connect.receive_maximum = value->number;
    else if (value->id == MAXIMUM_PACKET_SIZE)
        packet->connect.max_packet_bytes = value->number;
}

static void take_connack_property(reader *self, const property *value) {
    kbn_mqtt_connack *connack = &self->packet->connack;
    switch (value->id) {
    case SESSION_EXPIRY_INTERVAL:
        self->packet->has_session_expiry = true;
        connack->session_expiry_s = value->number;
        break;
    case SERVER_KEEP_ALIVE:
        self->packet->has_keep_alive = true;
        connack->keep_alive_s = (int)value->number;
        break;
    case ASSIGNED_CLIENT_IDENTIFIER:
        self->packet->assigned_client_id = keep(self, value->bytes);
        break;
    case RECEIVE_MAXIMUM:
        connack->receive_maximum = value->number;
        break;
    case MAXIMUM_PACKET_SIZE:
        connack->max_packet_bytes = KBN_MIN(value->number, (uint32_t)KBN_MQTT_MAX_PACKET_BYTES);
        break;
    case MAXIMUM_QOS:
        connack->max_qos = (int)KBN_MIN(value->number, 2U);
        break;
    case RETAIN_AVAILABLE:
        connack->retain_available = value->number;
        break;
    case WILDCARD_SUBSCRIPTION_AVAILABLE:
        connack->wildcards_available = value->number;
        break;
    case SUBSCRIPTION_IDENTIFIER_AVAILABLE:
        connack->identifiers_available = value->number;
        break;
    case SHARED_SUBSCRIPTION_AVAILABLE:
        connack->shared_available = value->number;
        break;
    default:
        break;
    }
}

static void take_property(reader *self, unsigned place, const property *value) {
    kbn_mqtt_packet *packet = self->packet;
    if (value->id == SUBSCRIPTION_IDENTIFIER) {
        if (packet->identifier_count < KBN_MQTT_MAX_IDENTIFIERS)
            packet->identifiers[packet->identifier_count++] = value->number;
    } else if (value->id == REASON_STRING) {
        packet->reason_string = keep(self, value->bytes);
    } else if (value->id == SERVER_REFERENCE) {
        packet->server_reference = keep(self, value->bytes);
    } else if (place & IN_MESSAGE) {
        take_message_property(self, value);
    } else if (place == IN(CONNECT)) {
        take_connect_property(packet, value);
    } else if (place == IN(CONNACK)) {
        take_connack_property(self, value);
    }
}

static void get_properties(reader *self, unsigned place) {
    if (!is_v5(self))
        return;
    kbn_cursor properties = get_raw(self, get_varint(self)), rest = self->in;
    uint64_t seen = 0;
    for (self->in = properties; has_more(self);) {
        uint32_t id = get_varint(self);
        if (id >= KBN_COUNT(property_rules) || !(property_rules[id].places & place)) {
            require(self, false, "it has a property that does not belong there");
            break;
        }
        bool may_repeat = id == USER_PROPERTY || (id == SUBSCRIPTION_IDENTIFIER && place == IN(PUBLISH));
        require(self, may_repeat || !(seen >> id & 1), "it has a property twice");
        seen |= UINT64_C(1) << id;
        property value = get_property_value(self, id);
        if (!self->flaw)
            take_property(self, place, &value);
    }
    self->in = rest;
}

/* ---- Packets (section 3) ---- */

static void get_will(reader *self, uint32_t flags) {
    kbn_message *will = &self->packet->message;
    will->qos = (int)(flags >> WILL_QOS_SHIFT & 3);
    will->retain = flags & WILL_RETAIN;
    require(self, flags & WILL_FLAG ? will->qos < 3 : !will->qos && !will->retain, "its flags are wrong");
    if (!(flags & WILL_FLAG))
        return;
    self->packet->connect.has_will = true;
    get_properties(self, IN_WILL);
    will->topic = keep(self, get_utf8(self));
    kbn_cursor payload = get_binary(self);
    will->payload = payload.at;
    will->payload_size = kbn_cursor_left(payload);
}

static void get_connect(reader *self) {
    kbn_mqtt_packet *packet = self->packet;
    bool is_mqtt = strcmp(keep(self, get_utf8(self)), "MQTT") == 0;
    int version = packet->connect.version = (int)get_integer(self, 1);
    require(self, is_mqtt && (version == KBN_MQTT_5 || version == KBN_MQTT_311),
            "it is neither MQTT 5 nor MQTT 3.1.1");
    if (self->flaw)
        return;
    self->decoder->version = version;
    uint32_t flags = get_integer(self, 1);
    require(self, !(flags & 1) && (is_v5(self) || flags & USER_NAME_FLAG || !(flags & PASSWORD_FLAG)),
            "its flags are wrong");
    packet->connect.clean_start = flags & CLEAN_START;
    packet->connect.keep_alive_s = (int)get_integer(self, 2);
    get_properties(self, IN(CONNECT));
    packet->connect.client_id = keep(self, get_utf8(self));
    get_will(self, flags);
    if (flags & USER_NAME_FLAG)
        packet->connect.username = keep(self, get_utf8(self));
    if (flags & PASSWORD_FLAG)
        packet->connect.password = keep(self, get_binary(self));
}

static void get_connack(reader *self) {
    kbn_mqtt_packet *packet = self->packet;
    uint32_t flags = get_integer(self, 1), code = get_integer(self, 1);
    require(self, flags <= 1, "its flags are wrong");
    packet->connack = kbn_mqtt_connack_defaults(self->decoder->version);
    packet->connack.session_present = flags;
    /* A broker that knows only MQTT 3.1.1 refuses a CONNECT of MQTT 5 in its own form. */
    packet->reason = code < RETURN_CODES ? kbn_mqtt_return_code_reasons[code] : (int)code;
    /* The reverse happens to a protocol level that a newer broker does not know. */
    if (!is_v5(self) && code == KBN_MQTT_RC_UNSUPPORTED_PROTOCOL_VERSION) {
        get_raw(self, kbn_cursor_left(self->in));
        return;
    }
    require(self, code < RETURN_CODES || (is_v5(self) && code >= KBN_MQTT_RC_UNSPECIFIED_ERROR),
            "its reason code is unknown");
    if (!code || has_more(self))
        get_properties(self, IN(CONNACK));
}

static void get_publish_start(reader *self, unsigned flags) {
    kbn_mqtt_packet *packet = self->packet;
    packet->message.qos = (int)(flags >> QOS_SHIFT & 3);
    packet->message.retain = flags & RETAIN;
    packet->dup = flags & DUP && packet->message.qos;
    require(self, packet->message.qos < 3, "its QoS is 3");
    packet->message.topic = keep(self, get_utf8(self));
    if (packet->message.qos)
        get_packet_id(self);
}

static void get_publish(reader *self, unsigned flags) {
    kbn_message *message = &self->packet->message;
    get_publish_start(self, flags);
    get_properties(self, IN(PUBLISH));
    require(self, *message->topic || self->packet->topic_alias, "it has no topic");
    message->payload_size = kbn_cursor_left(self->in);
    message->payload = get_raw(self, message->payload_size).at;
}

static void get_reason(reader *self) {
    if (is_v5(self) && has_more(self))
        self->packet->reason = (int)get_integer(self, 1);
    if (has_more(self))
        get_properties(self, 1U << self->packet->type);
}

static void get_options(reader *self, kbn_mqtt_subscription *subscription) {
    uint32_t options = get_integer(self, 1);
    subscription->qos = (int)(options & 3);
    subscription->no_local = options & NO_LOCAL;
    subscription->retain_as_published = options & RETAIN_AS_PUBLISHED;
    subscription->replay_if_new = options & REPLAY_IF_NEW;
    subscription->no_replay = options & NO_REPLAY;
    require(self, subscription->qos < 3 && options < (is_v5(self) ? NO_REPLAY | REPLAY_IF_NEW : 3),
            "a subscription's options are wrong");
}

static void get_filters(reader *self) {
    kbn_mqtt_packet *packet = self->packet;
    get_packet_id(self);
    get_properties(self, 1U << packet->type);
    uint32_t identifier = packet->identifiers[0];
    packet->identifier_count = packet->identifiers[0] = 0;
    require(self, has_more(self), "it has no filter");
    while (has_more(self)) {
        kbn_mqtt_subscription next = {.filter = keep(self, get_utf8(self)), .identifier = identifier};
        if (packet->type == KBN_MQTT_SUBSCRIBE)
            get_options(self, &next);
        KBN_APPEND(self->decoder->subscriptions, next);
    }
    packet->subscriptions = self->decoder->subscriptions.items;
    packet->subscription_count = self->decoder->subscriptions.count;
}

static void get_reasons(reader *self) {
    kbn_mqtt_packet *packet = self->packet;
    get_packet_id(self);
    get_properties(self, 1U << packet->type);
    if (!is_v5(self) && packet->type == KBN_MQTT_UNSUBACK)
        return;
    require(self, has_more(self), "it has no reason code");
    packet->reason_count = kbn_cursor_left(self->in);
    packet->reasons = self->in.at;
    while (has_more(self)) {
        uint32_t code = get_integer(self, 1);
        require(self, packet->type == KBN_MQTT_UNSUBACK || code <= 2 || code >= KBN_MQTT_RC_UNSPECIFIED_ERROR,
                "a reason code is unknown");
    }
}

static void get_body(reader *self, unsigned flags) {
    kbn_mqtt_packet_type type = self->packet->type;
    require(self, type && (type != KBN_MQTT_AUTH || is_v5(self)), "there is no such packet");
    require(self, type == KBN_MQTT_PUBLISH || flags == reserved_flags(type), "its flags are wrong");
    switch (type) {
    case KBN_MQTT_CONNECT:
        get_connect(self);
        break;
    case KBN_MQTT_CONNACK:
        get_connack(self);
        break;
    case KBN_MQTT_PUBLISH:
        get_publish(self, flags);
        break;
    case KBN_MQTT_PUBACK:
    case KBN_MQTT_PUBREC:
    case KBN_MQTT_PUBREL:
    case KBN_MQTT_PUBCOMP:
        get_packet_id(self);
        get_reason(self);
        break;
    case KBN_MQTT_SUBSCRIBE:
    case KBN_MQTT_UNSUBSCRIBE:
        get_filters(self);
        break;
    case KBN_MQTT_SUBACK:
    case KBN_MQTT_UNSUBACK:
        get_reasons(self);
        break;
    case KBN_MQTT_DISCONNECT:
    case KBN_MQTT_AUTH:
        get_reason(self);
        break;
    case KBN_MQTT_PINGREQ:
    case KBN_MQTT_PINGRESP:
        break;
    }
    require(self, !has_more(self), "bytes are left over");
}

static void empty(kbn_buffer *buffer) {
    if (buffer->capacity > MAX_IDLE_BYTES)
        kbn_buffer_free(buffer);
    kbn_buffer_truncate(buffer, 0);
}

/* Reads the fixed header, which must be whole, and returns its flags. */
static unsigned start(reader *self) {
    uint32_t first = get_integer(self, 1);
    get_varint(self);
    *self->packet = (kbn_mqtt_packet){.type = first >> 4};
    empty(&self->decoder->texts);
    empty(&self->decoder->properties);
    self->decoder->subscriptions.count = 0;
    /* A text's copy is shorter than the text with its length. Of a PUBLISH, only the topic is copied. */
    size_t size = kbn_cursor_left(self->in);
    kbn_buffer_reserve(&self->decoder->texts,
                       self->packet->type == KBN_MQTT_PUBLISH ? KBN_MIN(size, UINT16_MAX + 1U) : size);
    return first & 15;
}

static bool finish(const reader *self, kbn_error *err) {
    return !self->flaw ||
           kbn_fail(err, "a malformed %s: %s", kbn_mqtt_packet_name(self->packet->type), self->flaw);
}

kbn_mqtt_decoded kbn_mqtt_measure(kbn_cursor in, size_t *packet_bytes) {
    size_t remaining_length = 0;
    for (size_t i = 1; i <= 4; i++) {
        if (i >= kbn_cursor_left(in))
            return KBN_MQTT_INCOMPLETE;
        remaining_length |= (size_t)(in.at[i] & 0x7f) << 7 * (i - 1);
        if (in.at[i] < 0x80) {
            *packet_bytes = 1 + i + remaining_length;
            return KBN_MQTT_COMPLETE;
        }
    }
    return KBN_MQTT_MALFORMED;
}

kbn_mqtt_decoded kbn_mqtt_decode(kbn_mqtt_decoder *decoder, kbn_cursor *in, kbn_mqtt_packet *packet,
                                 kbn_error *err) {
    size_t size = 0;
    kbn_mqtt_decoded header = kbn_mqtt_measure(*in, &size);
    if (header == KBN_MQTT_MALFORMED) {
        kbn_error_set(err, KBN_FAULT_INVALID, "a malformed packet: its length has more than four bytes");
        return header;
    }
    if (header == KBN_MQTT_INCOMPLETE || size > kbn_cursor_left(*in))
        return KBN_MQTT_INCOMPLETE;
    reader self = {.decoder = decoder, .packet = packet, .in = kbn_cursor_over(in->at, size)};
    get_body(&self, start(&self));
    if (!finish(&self, err))
        return KBN_MQTT_MALFORMED;
    in->at += size;
    return KBN_MQTT_COMPLETE;
}

bool kbn_mqtt_decode_head(kbn_mqtt_decoder *decoder, kbn_cursor head, kbn_mqtt_packet *packet,
                          kbn_error *err) {
    size_t size = 0;
    if (kbn_mqtt_measure(head, &size) != KBN_MQTT_COMPLETE || *head.at >> 4 != KBN_MQTT_PUBLISH)
        return kbn_fail(err, "an oversized packet that is no PUBLISH");
    reader self = {.decoder = decoder,
                   .packet = packet,
                   .in = kbn_cursor_over(head.at, KBN_MIN(size, kbn_cursor_left(head)))};
    get_publish_start(&self, start(&self));
    reader ahead = self;
    get_raw(&ahead, get_varint(&ahead));
    if (!ahead.flaw)
        get_properties(&self, IN(PUBLISH));
    packet->message.payload_size = size - (size_t)(self.in.at - head.at);
    return finish(&self, err);
}

void kbn_mqtt_decoder_free(kbn_mqtt_decoder *decoder) {
    kbn_buffer_free(&decoder->texts);
    kbn_buffer_free(&decoder->properties);
    free(decoder->subscriptions.items);
    *decoder = (kbn_mqtt_decoder){0};
}
