/* mqtt_client.h: the client side of MQTT 5 and 3.1.1, without I/O. Bytes and the time go in, and bytes and
 * callbacks come out. mqtt.h puts it on a socket.
 *
 * It keeps nothing from one connection to the next: whoever wants a message sent again publishes it again. */
#pragma once

#include "kbn/net/mqtt_codec.h"

typedef struct kbn_mqtt kbn_mqtt;

/* The packet identifiers from 1 to this are the owner's, for kbn_mqtt_prepare(). The client uses the rest. */
enum { KBN_MQTT_MAX_OWN_ID = 32767 };
/* Of those, publishes get this many at a time, so that some are always left for subscribing. */
enum { KBN_MQTT_MAX_IN_FLIGHT = 30000 };
/* How long a CONNECT and any later request may go unanswered, not counting the time on a slow line. */
enum { KBN_MQTT_CONNECT_MS = 5000, KBN_MQTT_ANSWER_MS = 20000 };
enum { KBN_MQTT_KEEP_ALIVE_S = 10, KBN_MQTT_METERED_KEEP_ALIVE_S = 240 };

/* How a message has come. */
typedef struct {
    int packet_id; /* 0 at QoS 0 */
    bool dup;
    uint64_t token; /* It rises with each message and each PUBREL, from 1, and across connections. */
    uint32_t identifiers[KBN_MQTT_MAX_IDENTIFIERS]; /* of the subscriptions that it has matched */
    size_t identifier_count;
    /* Its payload was over KBN_MAX_MESSAGE_BYTES and was skipped. This is that size, and otherwise 0. */
    size_t skipped_bytes;
} kbn_mqtt_arrival;

typedef enum {
    KBN_MQTT_ACCEPTED,
    KBN_MQTT_BUSY,    /* It is refused for now, as with 0x97, and may work later. */
    KBN_MQTT_REFUSED, /* It is refused for good. */
} kbn_mqtt_verdict;

typedef struct {
    int packet_id;
    kbn_mqtt_verdict verdict; /* of a SUBACK: the worst among its filters */
    const char *reason;       /* in words; NULL if it is accepted */
    int granted_qos;          /* of a SUBACK: the lowest among its filters */
} kbn_mqtt_answer;

/* Any may be NULL. They may publish, subscribe and acknowledge, but not flush, reconnect or close. What they
 * are given is good only during the call. */
typedef struct {
    void (*up)(void *context, kbn_mqtt_connack connack);
    /* Called after each lost connection and each failed attempt. The fault is KBN_FAULT_INVALID if the broker
     * has hung up over something that it was sent, and KBN_FAULT_DENIED if it refuses the login. */
    void (*down)(void *context, const kbn_error *err);
    void (*message)(void *context, const kbn_message *message, const kbn_mqtt_arrival *arrival);
    /* A PUBREL has come. Only a client with manual acks gets this. */
    void (*released)(void *context, int packet_id, uint64_t token);
    /* A publish is over: at its PUBACK, its PUBCOMP or a refusal, and at QoS 0 once it is written. For
     * kbn_mqtt_prepare() it is called at the PUBREC. */
    void (*published)(void *context, const kbn_mqtt_answer *answer);
    void (*completed)(void *context, int packet_id); /* The PUBCOMP for kbn_mqtt_release() has come. */
    void (*subscribed)(void *context, const kbn_mqtt_answer *answer); /* A SUBACK or UNSUBACK has come. */
    void *context;
} kbn_mqtt_hooks;

/* ---- For its owner ---- */

bool kbn_mqtt_is_up(const kbn_mqtt *mqtt);
/* Whether it is up, and in MQTT 3.1.1. */
bool kbn_mqtt_is_311(const kbn_mqtt *mqtt);
/* How many bytes are queued and not yet written. */
size_t kbn_mqtt_unsent_bytes(const kbn_mqtt *mqtt);
/* Whether the broker's receive maximum allows another publish of QoS 1 or 2. */
bool kbn_mqtt_has_quota(const kbn_mqtt *mqtt);

/* Queues a PUBLISH. A QoS above the broker's highest is lowered, and the retain flag is cleared if the broker
 * retains nothing. MQTT 3.1.1 has no properties. It fails with KBN_FAULT_UNAVAILABLE if it may work later,
 * with KBN_FAULT_TOO_LARGE over the broker's packet size, and with KBN_FAULT_INVALID for a topic or a
 * property that MQTT forbids.
 *
 * With a `packet_id`, the caller keeps within the quota, bounds its own bytes, and hears of every answer.
 * With NULL, the client itself waits for quota and tries again what is refused for now, within
 * KBN_MQTT_MAX_UNSENT_BYTES, and only refusals for good reach `published`. */
bool kbn_mqtt_publish(kbn_mqtt *mqtt, const kbn_message *message, int *packet_id, kbn_error *err);
enum { KBN_MQTT_MAX_UNSENT_BYTES = 8 << 20 };

/* These two publish at QoS 2 in separate steps, so that the owner can make each step durable and go on after
 * a crash. The first fails like kbn_mqtt_publish(). The second needs no first step on this connection. A
 * message takes up quota until its PUBCOMP. At a broker without QoS 2, the first is KBN_FAULT_UNAVAILABLE. */
bool kbn_mqtt_prepare(kbn_mqtt *mqtt, const kbn_message *message, int packet_id, bool dup, kbn_error *err);
void kbn_mqtt_release(kbn_mqtt *mqtt, int packet_id);

/* With manual acks: queues the PUBACK, PUBREC or PUBCOMP of all that has come on this connection up to
 * `token`. Such a client passes on every PUBLISH, so its owner must know a repeated one of QoS 2 by itself.
 */
void kbn_mqtt_ack_through(kbn_mqtt *mqtt, uint64_t token);

/* Each returns the packet identifier that `subscribed` will get, or 0 without a connection or if the packet
 * would be too large. A packet has one identifier, which is that of its first subscription. A filter that
 * MQTT or this broker forbids is not sent, and the answer is a refusal. */
int kbn_mqtt_subscribe(kbn_mqtt *mqtt, kbn_mqtt_subscription subscription);
int kbn_mqtt_subscribe_all(kbn_mqtt *mqtt, const kbn_mqtt_subscription *subscriptions, size_t count);
int kbn_mqtt_unsubscribe(kbn_mqtt *mqtt, const char *filter);
int kbn_mqtt_unsubscribe_all(kbn_mqtt *mqtt, const kbn_strings *filters);

/* ---- For whoever does its I/O ---- */

typedef struct {
    int version; /* 5 or 4 */
    const char *client_id, *username, *password;
    uint32_t session_expiry_s; /* 0 for a clean session */
    uint16_t keep_alive_s;     /* 0 for KBN_MQTT_KEEP_ALIVE_S */
    bool manual_acks;
    bool as_bridge; /* MQTT 3.1.1 only; see kbn_mqtt_connack */
    bool only_asks; /* The connection fails at its CONNACK, whatever that says, and `up` is not called. */
} kbn_mqtt_connect;

/* What a broker has sent on a connection that has failed. */
typedef enum {
    KBN_MQTT_REPLY_NONE,
    KBN_MQTT_REPLY_WRONG_VERSION,
    KBN_MQTT_REPLY_CONNACK, /* to a CONNECT with `only_asks` */
    KBN_MQTT_REPLY_OTHER,
} kbn_mqtt_reply;

/* `io` is the caller's, and kbn_mqtt_io() returns it. */
KBN_NONNULL kbn_mqtt *kbn_mqtt_new(kbn_mqtt_hooks hooks, void *io);
void *kbn_mqtt_io(const kbn_mqtt *mqtt);
void kbn_mqtt_free(kbn_mqtt *mqtt);

/* A connection is open. It queues the CONNECT. */
void kbn_mqtt_begin(kbn_mqtt *mqtt, const kbn_mqtt_connect *connect, int64_t now_ms);
/* Takes any number of bytes. After a failure of this or the next, the caller must end the connection. */
bool kbn_mqtt_receive(kbn_mqtt *mqtt, kbn_cursor bytes, int64_t now_ms, kbn_error *err);
/* Keeps the connection alive, tries again what is due, and fails if a request has missed its deadline. Call
 * it about once a second, and sooner if `*wake_ms` says so. */
bool kbn_mqtt_tick(kbn_mqtt *mqtt, int64_t now_ms, int64_t *wake_ms, kbn_error *err);
/* Returns bytes to write, until the next call. The caller then says how many of them it has written. */
kbn_cursor kbn_mqtt_output(kbn_mqtt *mqtt);
void kbn_mqtt_written(kbn_mqtt *mqtt, size_t size, int64_t now_ms);
/* Says how many of the written bytes still wait in the system's buffer. No deadline runs while that drains.
 */
void kbn_mqtt_in_transit(kbn_mqtt *mqtt, size_t size, int64_t now_ms);
/* Lengthens the deadlines for a CONNACK and a PINGRESP by `grace_ms`, for a line with a long round trip. */
void kbn_mqtt_set_grace(kbn_mqtt *mqtt, int64_t grace_ms);
/* Says that the broker is not to blame for the silence so far: reading is paused, or bytes have come that
 * cannot be passed on yet. */
void kbn_mqtt_excuse_silence(kbn_mqtt *mqtt, int64_t now_ms);
/* Queues a DISCONNECT, if it is up. No hook is called from then on. */
void kbn_mqtt_disconnect(kbn_mqtt *mqtt);
/* Unless the reply is KBN_MQTT_REPLY_OTHER, the caller may begin again without an end. */
kbn_mqtt_reply kbn_mqtt_reply_to_connect(const kbn_mqtt *mqtt);
/* The connection has ended, or an attempt has failed. It drops all that is queued, and calls `down`. */
void kbn_mqtt_end(kbn_mqtt *mqtt, const kbn_error *why);
