/* marker.h: writes the marker, as a retained message of the session. The session's order puts it behind the
 * retained values that it stands for. */
#pragma once

#include "env.h"

/* Set `env`, and zero the rest. */
typedef struct {
    kbn_mqtt_env *env;
    bool is_due;
    uint64_t next, sent;
    int packet_id;    /* of the one that is in flight, or 0 */
    int64_t retry_ms; /* A busy broker is not asked again before this. */
    bool unwritable;
} kbn_mqtt_marker;

/* It replaces any marker that has not been sent yet. */
void kbn_mqtt_marker_set(kbn_mqtt_marker *marker, uint64_t value);
/* Sends the marker that is due, if the broker has room. */
void kbn_mqtt_marker_send(kbn_mqtt_marker *marker, kbn_mqtt *mqtt);
/* Returns whether the answer was for the marker. It sends the `marker_set` event. */
bool kbn_mqtt_marker_take_answer(kbn_mqtt_marker *marker, const kbn_mqtt_answer *answer);
/* The connection has ended. A marker that is left must not be sent, since the broker may have lost its
 * values. */
void kbn_mqtt_marker_abort(kbn_mqtt_marker *marker);

/* Returns the marker in a message on its topic, or 0 if that is none. */
uint64_t kbn_mqtt_marker_parse(const kbn_message *message);
