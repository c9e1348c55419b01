/* mqtt.h: an MQTT 5 client on the event loop, which stays connected to one of several URLs.
 *
 * Nothing leaves, acknowledgements included, until kbn_mqtt_flush(). So an owner can make a message durable
 * first, and many packets share a segment. Callbacks come from the loop or from a flush. They may publish and
 * subscribe, but not flush, reconnect or close. */
#pragma once

#include <uv.h>

#include "kbn/model/mesh.h"
#include "kbn/model/message.h"

enum { KBN_MQTT_CONNECT_MS = 5000, KBN_MQTT_MAX_UNSENT_BYTES = 8 << 20 };

typedef struct kbn_mqtt kbn_mqtt;

/* What a broker says on connecting. */
typedef struct {
    bool session_present;
    size_t receive_maximum; /* how many publishes may be unacknowledged */
} kbn_mqtt_connack;

typedef struct {
    kbn_urls urls; /* those that are not mqtt:// or mqtts:// are left out, and one must remain */
    const char *client_id;
    kbn_login login;           /* `password_file` is read at each attempt */
    uint32_t session_expiry_s; /* 0 for a clean session */
    bool nearby;               /* it is tried again without backing off, unless it has refused the login */
} kbn_mqtt_target;

/* Any may be NULL. A `refusal` is NULL for a success. */
typedef struct {
    void (*up)(void *context, kbn_mqtt_connack connack);
    /* After each lost connection and failed attempt. KBN_FAULT_INVALID: it hung up over what it was sent. */
    void (*down)(void *context, const kbn_error *err);
    void (*message)(void *context, const kbn_message *message, uint32_t identifier);
    void (*published)(void *context, int id, const char *refusal);  /* For QoS 0: once it is written. */
    void (*subscribed)(void *context, int id, const char *refusal); /* And unsubscribed. */
    void *context;
} kbn_mqtt_hooks;

/* Whether its files can be read and fit together. */
bool kbn_login_check(const kbn_login *login, kbn_error *err);

KBN_NONNULL kbn_mqtt *kbn_mqtt_open(uv_loop_t *loop, const kbn_mqtt_target *target,
                                    kbn_mqtt_hooks hooks); /* Copies. */
void kbn_mqtt_close(kbn_mqtt *mqtt); /* Sends nothing more. No callback follows. Accepts NULL. */
bool kbn_mqtt_has_target(const kbn_mqtt *mqtt, const kbn_mqtt_target *target);

bool kbn_mqtt_is_up(const kbn_mqtt *mqtt);
const char *kbn_mqtt_url(const kbn_mqtt *mqtt);
/* Drops the connection, if there is one, and tries the next URL. */
void kbn_mqtt_reconnect(kbn_mqtt *mqtt, const char *why);

/* KBN_FAULT_UNAVAILABLE if it may work later. `id` may be NULL. A QoS above the broker's highest is lowered.
 */
bool kbn_mqtt_publish(kbn_mqtt *mqtt, const kbn_message *message, int *id, kbn_error *err);

typedef struct {
    const char *filter;
    int qos;
    uint32_t identifier; /* comes with each message that it matches; 1 to 2^28 - 1, or 0 for none */
    bool no_local, retain_as_published, no_replay;
} kbn_mqtt_subscription;

/* Both return the id that `subscribed` will get, or 0 without a connection. */
int kbn_mqtt_subscribe(kbn_mqtt *mqtt, kbn_mqtt_subscription subscription);
int kbn_mqtt_unsubscribe(kbn_mqtt *mqtt, const char *filter);

/* Sends what has gathered, and goes on reading if it had paused. Call it before the loop sleeps. */
void kbn_mqtt_flush(kbn_mqtt *mqtt);
void kbn_mqtt_pause(kbn_mqtt *mqtt); /* Reads nothing until the next flush. */
void kbn_mqtt_leave(kbn_mqtt *mqtt); /* Flushes, and says goodbye. Close it next. */
