/* mqtt.h: puts the client of mqtt_client.h on the event loop, and keeps it connected to one of several URLs.
 *
 * Nothing leaves, acknowledgements included, until kbn_mqtt_flush(), so that many packets share a segment.
 * Hooks are called from the loop, from a flush, and from the two functions that drop a connection. */
#pragma once

#include <uv.h>

#include "kbn/model/mesh.h"
#include "kbn/net/mqtt_client.h"

typedef struct {
    kbn_urls urls; /* those that are not mqtt:// or mqtts:// are left out, and one must remain */
    const char *client_id;
    const char *source;        /* the local address to leave from, or NULL */
    bool metered;              /* its keep-alives are rare, and so are its attempts after a refusal */
    kbn_login login;           /* `password_file` is read at each attempt */
    uint32_t session_expiry_s; /* 0 for a clean session */
    bool nearby;               /* it is tried again without backing off, unless it has refused the login */
    bool manual_acks;          /* see kbn_mqtt_ack_through() */
    bool allow_311;            /* a broker that refuses MQTT 5 is tried with MQTT 3.1.1 */
    bool as_bridge;            /* and then first with the bridge bit */
} kbn_mqtt_target;

/* Whether its files can be read and fit together. */
bool kbn_login_check(const kbn_login *login, kbn_error *err);

/* Copies the target, and starts connecting. */
KBN_NONNULL kbn_mqtt *kbn_mqtt_open(uv_loop_t *loop, const kbn_mqtt_target *target, kbn_mqtt_hooks hooks);
void kbn_mqtt_close(kbn_mqtt *mqtt); /* Sends nothing more. No callback follows. Accepts NULL. */
bool kbn_mqtt_has_target(const kbn_mqtt *mqtt, const kbn_mqtt_target *target);
const char *kbn_mqtt_url(const kbn_mqtt *mqtt);
/* During the hook `down`: whether it has just come to the end of its URLs. */
bool kbn_mqtt_is_exhausted(const kbn_mqtt *mqtt);

/* Drops the connection, if it is up, and tries the next URL. */
void kbn_mqtt_reconnect(kbn_mqtt *mqtt, const char *why);
/* Replaces the connection, if it is up, by a new one to the same address. The old socket stays open and
 * unread until that attempt is over, so the broker never sees the session offline. What was not flushed is
 * dropped. The hooks get `down` during this call, and `up` later. */
void kbn_mqtt_take_over(kbn_mqtt *mqtt);

/* Sends what has gathered, and goes on reading if it had paused. Call it before the loop sleeps. */
void kbn_mqtt_flush(kbn_mqtt *mqtt);
/* Lets most of the `count` acks that the broker owes gather, for a few milliseconds at most, before they are
 * read. Call it after each flush, or never. */
void kbn_mqtt_expect_acks(kbn_mqtt *mqtt, size_t count);
/* Reads nothing until the next flush. If a hook calls it, the rest of that one read is still passed on. */
void kbn_mqtt_pause(kbn_mqtt *mqtt);
void kbn_mqtt_leave(kbn_mqtt *mqtt); /* Flushes, and says goodbye. Close it next. */
