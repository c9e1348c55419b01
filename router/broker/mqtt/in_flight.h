/* in_flight.h: gives the core's deliveries to the broker, follows them until they are answered, and decides
 * when another may follow.
 *
 * A broker of MQTT 3.1.1 refuses a message by hanging up without a word, and what was sent behind that
 * message is lost. So there a message of QoS 0 stays in flight until the broker has answered a later request,
 * the fence. */
#pragma once

#include "env.h"
#include "refusals.h"

typedef struct {
    kbn_delivery_id delivery;
    int packet_id, qos;
    int fence; /* the packet identifier of the request behind it, or 0 */
    kbn_mqtt_shape shape;
    bool is_deep; /* Its topic has more levels than Mosquitto takes. */
} kbn_mqtt_publication;

/* A message that was in flight when the broker hung up over something that it was sent. */
typedef struct {
    kbn_delivery_id delivery;
    int hangups;
} kbn_mqtt_suspect;

/* Set `env`, and zero the rest. */
typedef struct {
    kbn_mqtt_env *env;
    kbn_mqtt *mqtt; /* It is NULL while there is no connection. */
    kbn_mqtt_connack broker;
    KBN_ARRAY(kbn_mqtt_publication) publications; /* the oldest first */
    size_t acknowledged;                          /* how many of those the broker must acknowledge */
    KBN_ARRAY(uint32_t) transactions;             /* the handles that take up room at the broker */
    KBN_ARRAY(kbn_mqtt_suspect) suspects;
    kbn_delivery_id suspects_end; /* Deliveries before this one go one at a time. */
    /* After the broker has said that it is busy, deliveries pause, and then go one at a time for a while. */
    bool was_busy;
    int64_t pause_ms, resume_ms, careful_until_ms, busy_since_ms;
    kbn_error busy_reason;
    int fence; /* the one that is unanswered, or 0 */
    kbn_mqtt_refusals refusals;
} kbn_mqtt_in_flight;

void kbn_mqtt_in_flight_begin(kbn_mqtt_in_flight *in_flight, kbn_mqtt *mqtt, kbn_mqtt_connack broker);
/* The connection has ended. It sends a `delivered` event for each publish. `objection`, unless NULL, is what
 * the broker said when it hung up over something that it was sent. */
void kbn_mqtt_in_flight_abort(kbn_mqtt_in_flight *in_flight, const char *objection);
void kbn_mqtt_in_flight_free(kbn_mqtt_in_flight *in_flight);

/* Whether nothing may be published now. MQTT 3.1.1 does not say how many transactions a broker holds, and
 * Mosquitto acknowledges and drops whatever comes while it is at its limit. So nothing follows an open one.
 */
bool kbn_mqtt_in_flight_may_be_full(const kbn_mqtt_in_flight *in_flight);

/* These four are the adapter's functions of the same name. */
bool kbn_mqtt_in_flight_is_ready(const kbn_mqtt_in_flight *in_flight);
bool kbn_mqtt_in_flight_has_room(const kbn_mqtt_in_flight *in_flight, kbn_broker_delivery delivery);
void kbn_mqtt_in_flight_publish(kbn_mqtt_in_flight *in_flight, kbn_broker_delivery delivery,
                                const kbn_message *message);
void kbn_mqtt_in_flight_commit(kbn_mqtt_in_flight *in_flight, uint32_t handle);

/* These two take the client's hooks `published` and `completed`, and send the events `delivered` and
 * `committed`. */
void kbn_mqtt_in_flight_take_answer(kbn_mqtt_in_flight *in_flight, const kbn_mqtt_answer *answer);
void kbn_mqtt_in_flight_take_completed(kbn_mqtt_in_flight *in_flight, int packet_id);
/* Takes a SUBACK or UNSUBACK, and returns whether it was the fence's. */
bool kbn_mqtt_in_flight_take_fence(kbn_mqtt_in_flight *in_flight, const kbn_mqtt_answer *answer);
/* Sends the fence, and times the pause after a busy broker's answer. Call it at each flush. */
void kbn_mqtt_in_flight_review(kbn_mqtt_in_flight *in_flight);
/* Returns what the broker says, if it has been too busy for every delivery for long; or NULL. */
const char *kbn_mqtt_in_flight_lasting_refusal(const kbn_mqtt_in_flight *in_flight);
