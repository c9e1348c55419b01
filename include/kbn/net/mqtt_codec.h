/* mqtt_codec.h: the control packets of MQTT 5 and 3.1.1, in both directions and without I/O. */
#pragma once

#include "kbn/base/error.h"
#include "kbn/model/message.h"

enum { KBN_MQTT_311 = 4, KBN_MQTT_5 = 5 };              /* the protocol levels */
enum { KBN_MQTT_MAX_PACKET_BYTES = 5 + (1 << 28) - 1 }; /* the most that a fixed header can announce */
enum { KBN_MQTT_MAX_IDENTIFIERS = 16 };                 /* A PUBLISH's further ones are left out. */

typedef enum {
    KBN_MQTT_CONNECT = 1,
    KBN_MQTT_CONNACK,
    KBN_MQTT_PUBLISH,
    KBN_MQTT_PUBACK,
    KBN_MQTT_PUBREC,
    KBN_MQTT_PUBREL,
    KBN_MQTT_PUBCOMP,
    KBN_MQTT_SUBSCRIBE,
    KBN_MQTT_SUBACK,
    KBN_MQTT_UNSUBSCRIBE,
    KBN_MQTT_UNSUBACK,
    KBN_MQTT_PINGREQ,
    KBN_MQTT_PINGRESP,
    KBN_MQTT_DISCONNECT,
    KBN_MQTT_AUTH,
} kbn_mqtt_packet_type;

/* The reason codes that need a name here (MQTT 5, section 2.4). Those from 0x80 on are failures. */
enum {
    KBN_MQTT_RC_SUCCESS = 0x00,
    KBN_MQTT_RC_UNSPECIFIED_ERROR = 0x80,
    KBN_MQTT_RC_MALFORMED_PACKET = 0x81,
    KBN_MQTT_RC_PROTOCOL_ERROR = 0x82,
    KBN_MQTT_RC_UNSUPPORTED_PROTOCOL_VERSION = 0x84,
    KBN_MQTT_RC_CLIENT_IDENTIFIER_NOT_VALID = 0x85,
    KBN_MQTT_RC_BAD_USER_NAME_OR_PASSWORD = 0x86,
    KBN_MQTT_RC_NOT_AUTHORIZED = 0x87,
    KBN_MQTT_RC_SERVER_UNAVAILABLE = 0x88,
    KBN_MQTT_RC_SERVER_BUSY = 0x89,
    KBN_MQTT_RC_SESSION_TAKEN_OVER = 0x8e,
    KBN_MQTT_RC_TOPIC_FILTER_INVALID = 0x8f,
    KBN_MQTT_RC_TOPIC_NAME_INVALID = 0x90,
    KBN_MQTT_RC_PACKET_IDENTIFIER_IN_USE = 0x91,
    KBN_MQTT_RC_PACKET_IDENTIFIER_NOT_FOUND = 0x92,
    KBN_MQTT_RC_RECEIVE_MAXIMUM_EXCEEDED = 0x93,
    KBN_MQTT_RC_PACKET_TOO_LARGE = 0x95,
    KBN_MQTT_RC_MESSAGE_RATE_TOO_HIGH = 0x96,
    KBN_MQTT_RC_QUOTA_EXCEEDED = 0x97,
    KBN_MQTT_RC_PAYLOAD_FORMAT_INVALID = 0x99,
    KBN_MQTT_RC_RETAIN_NOT_SUPPORTED = 0x9a,
    KBN_MQTT_RC_QOS_NOT_SUPPORTED = 0x9b,
    KBN_MQTT_RC_USE_ANOTHER_SERVER = 0x9c,
    KBN_MQTT_RC_SERVER_MOVED = 0x9d,
    KBN_MQTT_RC_SHARED_SUBSCRIPTIONS_NOT_SUPPORTED = 0x9e,
    KBN_MQTT_RC_CONNECTION_RATE_EXCEEDED = 0x9f,
    KBN_MQTT_RC_WILDCARD_SUBSCRIPTIONS_NOT_SUPPORTED = 0xa2,
};

/* These return the specification's names, such as "PUBACK" and "Not authorized". */
KBN_NONNULL const char *kbn_mqtt_packet_name(kbn_mqtt_packet_type type);
KBN_NONNULL const char *kbn_mqtt_reason_name(int reason);

/* What a broker says on connecting, with the specification's defaults for what it leaves out. */
typedef struct {
    int version; /* 5, or 4 for MQTT 3.1.1 */
    /* The broker has accepted a CONNECT of MQTT 3.1.1 with the top bit of its protocol level set. No
     * specification has that. Mosquitto then gives each subscription No Local and Retain As Published. */
    bool as_bridge;
    bool session_present;
    uint32_t session_expiry_s;
    size_t receive_maximum; /* how many publishes of QoS 1 and 2 may be unacknowledged */
    size_t max_packet_bytes;
    int max_qos, keep_alive_s;
    bool retain_available, wildcards_available, identifiers_available, shared_available;
} kbn_mqtt_connack;

/* Returns what a CONNACK without properties says. Whoever encodes one starts from this. */
kbn_mqtt_connack kbn_mqtt_connack_defaults(int version);

typedef struct {
    const char *filter;
    int qos;
    uint32_t identifier; /* 1 to 2^28 - 1, or 0 for none; it is left out if the broker has no identifiers */
    bool no_local, retain_as_published, no_replay;
    bool replay_if_new; /* Retained messages come only if the session has no such subscription yet. */
} kbn_mqtt_subscription;

/* Any packet. It borrows all that it points to. A field that its type does not have is zero when decoded and
 * ignored when encoded, and so is one that MQTT 3.1.1 does not have. */
typedef struct {
    kbn_mqtt_packet_type type;
    int packet_id;
    /* The return codes of a CONNACK of MQTT 3.1.1 are translated to and from reason codes. */
    int reason;
    const char *reason_string;    /* or NULL */
    const char *server_reference; /* CONNACK and DISCONNECT; or NULL */

    /* CONNECT */
    struct {
        int version;
        bool as_bridge;             /* It is only ever encoded. */
        bool clean_start, has_will; /* The will is in `message`. */
        int keep_alive_s;
        const char *client_id, *username, *password; /* The last two may be NULL. */
        uint32_t session_expiry_s;
        size_t receive_maximum, max_packet_bytes; /* 0 if it is left out */
    } connect;

    /* CONNACK. Its session expiry and keep-alive count only with these flags; else the CONNECT's hold. */
    kbn_mqtt_connack connack;
    bool has_session_expiry, has_keep_alive;
    const char *assigned_client_id; /* or NULL */

    /* PUBLISH */
    kbn_message message;
    bool dup;
    int topic_alias;
    uint32_t identifiers[KBN_MQTT_MAX_IDENTIFIERS];
    size_t identifier_count;

    /* SUBSCRIBE, whose identifier is that of its first subscription, and UNSUBSCRIBE, which has only filters
     */
    const kbn_mqtt_subscription *subscriptions;
    size_t subscription_count;

    /* SUBACK and UNSUBACK: a reason code for each filter. In a SUBACK, 0 to 2 is the granted QoS. */
    const uint8_t *reasons;
    size_t reason_count;
} kbn_mqtt_packet;

/* ---- Encoding ---- */

/* Whether a client may send this text. It must be UTF-8 of at most 65,535 bytes, without the control
 * characters and non-characters over which a broker may hang up (MQTT 5, section 1.5.4). */
bool kbn_mqtt_text_is_valid(const char *text, size_t size);
/* Checks that MQTT allows the message's topic and properties. */
bool kbn_mqtt_message_check(const kbn_message *message, kbn_error *err);

/* The packet's texts and message must have passed those checks. A CONNECT has its own version. */
size_t kbn_mqtt_encoded_size(int version, const kbn_mqtt_packet *packet);
/* Appends the packet, whose size must be at most KBN_MQTT_MAX_PACKET_BYTES. */
void kbn_mqtt_encode(int version, const kbn_mqtt_packet *packet, kbn_buffer *out);

/* ---- Decoding ---- */

typedef enum { KBN_MQTT_COMPLETE, KBN_MQTT_INCOMPLETE, KBN_MQTT_MALFORMED } kbn_mqtt_decoded;

/* Set `version` and zero the rest, which is room for what cannot point into the input. Decoding a CONNECT
 * sets the version. */
typedef struct {
    int version;
    kbn_buffer texts, properties;
    KBN_ARRAY(kbn_mqtt_subscription) subscriptions;
} kbn_mqtt_decoder;

void kbn_mqtt_decoder_free(kbn_mqtt_decoder *decoder);

/* Reads only the fixed header, and gives the size of the whole packet. */
kbn_mqtt_decoded kbn_mqtt_measure(kbn_cursor in, size_t *packet_bytes);
/* Reads one packet, and moves `in` past it if it is complete. It fills `err` if it is malformed. The packet
 * points into the input and into the decoder, until the decoder's next use. */
kbn_mqtt_decoded kbn_mqtt_decode(kbn_mqtt_decoder *decoder, kbn_cursor *in, kbn_mqtt_packet *packet,
                                 kbn_error *err);
/* Reads a PUBLISH from only its first bytes, which must reach past its packet identifier. The payload is
 * NULL, and has its true size. Properties that do not end within `head` are counted as payload. */
bool kbn_mqtt_decode_head(kbn_mqtt_decoder *decoder, kbn_cursor head, kbn_mqtt_packet *packet,
                          kbn_error *err);
